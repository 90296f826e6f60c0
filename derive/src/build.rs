//! `derive(Build)`

use crate::model::{Field, Model, Role};
use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;

pub fn derive(model: &Model) -> syn::Result<TokenStream> {
    model.require_struct("Build", "the type of an enum does not say which variant to make")?;
    let [generics, ty, bounds] = model.header();
    let parts = model.fields.iter().filter(|field| field.is_part()).map(|field| &field.ty);
    // A struct with neither a device nor a module as a parameter has its layers on the CPU.
    let is_module = |parameter: &syn::TypeParam| crate::convert::is_module(model, &parameter.ident);
    let (device, extra) = match model.parameter("Device") {
        Some(device) => (quote!(#device), None),
        None if model.generics.type_params().any(is_module) => (quote!(__D), Some(quote!(__D))),
        None => (quote!(::shapegrad::Cpu), None),
    };
    let bounded: Vec<_> =
        if extra.is_some() { parts.collect() } else { model.generic_parts().collect() };
    let fields = model.fields.iter().map(|Field { member, ty, role, .. }| {
        let built =
            quote_spanned!(ty.span()=> <#ty as ::shapegrad::module::Build<#device>>::build(device));
        let value = match role {
            Role::Part | Role::ByRows | Role::Flatten => built,
            Role::Buffer => quote!(::shapegrad::module::Duplicate::detached(&#built)),
            Role::State | Role::Skip => {
                quote_spanned!(ty.span()=> ::core::default::Default::default())
            }
        };
        quote!(#member: #value)
    });
    Ok(quote! {
        impl<#generics #extra> ::shapegrad::module::Build<#device> for #ty
        where
            #bounds
            #(#bounded: ::shapegrad::module::Build<#device>,)*
        {
            #[allow(unused_variables, clippy::init_numbered_fields)]
            fn build(device: &#device) -> Self {
                Self { #(#fields),* }
            }
        }
    })
}
