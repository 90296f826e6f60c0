//! `derive(Convert)`

use crate::model::{Field, Model};
use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::{GenericParam, Ident, spanned::Spanned};

/// Whether the type parameter stands for a layer.
pub fn is_module(model: &Model, parameter: &Ident) -> bool {
    let bounds = model.bounds(parameter);
    bounds.is_empty() || bounds.iter().any(|bound| bound == "Params" || bound == "Convert")
}

pub fn derive(model: &Model) -> syn::Result<TokenStream> {
    let ([generics, ty, bounds], name) = (model.header(), &model.name);
    let parameters = model.generics.type_params().map(|parameter| &parameter.ident);
    let modules: Vec<_> = parameters.filter(|parameter| is_module(model, parameter)).collect();
    let retypes = model.parameter("Float").is_some() && model.parameter("Device").is_some();
    if !retypes && modules.is_empty() && model.fields.iter().any(Field::is_part) {
        let message = format!(
            "`Convert` changes type parameters, so `{name}` needs `E: Float = f32` and \
             `D: Device = Cpu`, passed on to its layers"
        );
        return Err(syn::Error::new_spanned(name, message));
    }
    let arguments = model.generics.params.iter().map(|parameter| match parameter {
        GenericParam::Lifetime(parameter) => parameter.lifetime.to_token_stream(),
        GenericParam::Const(syn::ConstParam { ident, .. }) => quote!(#ident),
        GenericParam::Type(syn::TypeParam { ident, .. }) => {
            let has = |bound: &str| model.bounds(ident).iter().any(|found| found == bound);
            match () {
                () if has("Float") => quote!(__Map::Float<#ident>),
                () if has("Device") => quote!(__Map::Device<#ident>),
                () if modules.contains(&ident) => {
                    quote!(<#ident as ::shapegrad::module::Convert>::To<__Map>)
                }
                () => quote!(#ident),
            }
        }
    });
    let converted = |field @ Field { member, ty, .. }: &Field, value: TokenStream| match field
        .is_part()
    {
        true => {
            quote_spanned!(ty.span()=> #member: ::shapegrad::module::Convert::convert(#value, converter))
        }
        false => quote_spanned!(ty.span()=> #member: ::core::clone::Clone::clone(#value)),
    };
    let copy = match &model.variants {
        None => {
            let fields = model.fields.iter().map(|field @ Field { member, ty, .. }| {
                converted(field, quote_spanned!(ty.span()=> &self.#member))
            });
            quote!(#name { #(#fields),* })
        }
        Some(variants) => {
            let arms = variants.iter().map(|variant| {
                let (fields, variant_name) = (model.fields_of(variant), &variant.name);
                let pattern = variant.pattern(fields, &quote!(ref));
                let fields =
                    fields.iter().map(|field| converted(field, field.binding().to_token_stream()));
                quote!(#pattern => #name::#variant_name { #(#fields),* })
            });
            quote!(match *self { #(#arms),* })
        }
    };
    Ok(quote! {
        impl<#generics> ::shapegrad::module::Convert for #ty
        where
            #bounds
            #(#modules: ::shapegrad::module::Convert,)*
        {
            type To<__Map: ::shapegrad::module::Mapping> = #name<#(#arguments),*>;

            #[allow(unused_variables, clippy::init_numbered_fields)]
            fn convert<__Map: ::shapegrad::module::Mapping>(
                &self,
                converter: &mut ::shapegrad::module::Converter<__Map>,
            ) -> Self::To<__Map> {
                #copy
            }
        }
    })
}
