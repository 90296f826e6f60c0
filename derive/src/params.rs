//! `derive(Params)`. A struct's fields go to the macro that `trainable_module!` also uses.

use crate::model::{Field, Model, Role, Variant, mentions};
use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::{Type, spanned::Spanned};

/// The visitor's method for `field`, unless that is skipped.
fn method(field: &Field) -> Option<TokenStream> {
    match field.role {
        Role::Part => Some(quote!(field)),
        Role::ByRows => Some(quote!(by_rows)),
        Role::Flatten => Some(quote!(inline)),
        Role::Buffer => Some(quote!(buffer)),
        Role::State => Some(quote!(state)),
        Role::Skip => None,
    }
}

pub fn derive(model: &Model) -> syn::Result<TokenStream> {
    let [generics, ty, bounds] = model.header();
    // With a bound at each part, one that is not `Params` gives a single error, at its field. A part
    // that holds the struct itself gets none, since that bound would depend on itself.
    let recurses = |ty: &Type| {
        [&model.name, &format_ident!("Self")].iter().any(|name| mentions(quote!(#ty), name))
    };
    let parts = model.fields.iter().filter(|field| field.is_part() && !recurses(&field.ty));
    let parts =
        parts.map(|Field { ty, .. }| quote_spanned!(ty.span()=> #ty: ::shapegrad::module::Params));
    let bounds = quote!(#bounds #(#parts,)*);
    let Some(variants) = &model.variants else {
        let fields = model.fields.iter().filter_map(|field @ Field { member, name, .. }| {
            method(field).map(|method| quote!(#method #member #name))
        });
        return Ok(quote! {
            ::shapegrad::__params!([#generics] [#ty] [#bounds] AsModel { #(#fields),* });
        });
    };
    let arms = |binding: TokenStream| {
        let arm = |variant: &Variant| {
            let fields = model.fields_of(variant);
            let pattern = variant.pattern(fields, &binding);
            let visits = fields.iter().filter_map(|field| {
                let (name, value) = (&field.name, field.binding());
                method(field).map(|method| quote!(_visitor.#method(#name, #value);))
            });
            quote!(#pattern => { #(#visits)* })
        };
        variants.iter().map(arm).collect::<TokenStream>()
    };
    let (reading, writing) = (arms(quote!(ref)), arms(quote!(ref mut)));
    Ok(quote! {
        impl<#generics> ::shapegrad::module::Params for #ty where #bounds {
            fn visit<'visit>(&'visit self, _visitor: &mut ::shapegrad::module::Visitor<'visit>) {
                match *self { #reading }
            }

            fn visit_mut<'visit>(
                &'visit mut self,
                _visitor: &mut ::shapegrad::module::VisitorMut<'visit>,
            ) {
                match *self { #writing }
            }
        }

        impl<#generics> ::shapegrad::module::Differentiable for #ty where #bounds {
            type Role = ::shapegrad::module::AsModel;
        }
    })
}
