//! `derive(Params)`, which hands the fields to the macro that `trainable_module!` also uses.

use crate::model::{Field, Model, Role, mentions};
use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::{Type, spanned::Spanned};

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
    let fields = model.fields.iter().filter_map(|Field { member, name, role, .. }| {
        let method = match role {
            Role::Part => quote!(field),
            Role::Flatten => quote!(inline),
            Role::Buffer => quote!(buffer),
            Role::ByRows => quote!(by_rows),
            Role::State => quote!(state),
            Role::Skip => return None,
        };
        Some(quote!(#method #member #name))
    });
    Ok(quote! {
        ::shapegrad::__params!(
            [#generics] [#ty] [#bounds #(#parts,)*] AsModel { #(#fields),* }
        );
    })
}
