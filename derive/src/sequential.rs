//! `derive(Sequential)`

use crate::model::{Model, Role};
use proc_macro2::TokenStream;
use quote::{format_ident, quote};

pub fn derive(model: &Model) -> syn::Result<TokenStream> {
    model.require_struct("Sequential", "for an enum, write `Module` with a `match`")?;
    let [generics, ty, bounds] = model.header();
    let layers = model
        .fields
        .iter()
        .filter(|field| matches!(field.role, Role::Part | Role::ByRows | Role::Flatten));
    let (members, types): (Vec<_>, Vec<_>) = layers.map(|field| (&field.member, &field.ty)).unzip();
    // One type parameter for what goes into each layer, and one for what comes out of the last.
    let values: Vec<_> = (0..=types.len()).map(|n| format_ident!("__X{n}")).collect();
    let (inputs, outputs, last) = (&values[..types.len()], &values[1..], &values[types.len()]);
    Ok(quote! {
        impl<#generics #(#values),*> ::shapegrad::module::Module<__X0> for #ty
        where
            #bounds
            Self: ::shapegrad::module::Params,
            #(#types: ::shapegrad::module::Module<#inputs, Output = #outputs>,)*
        {
            type Output = #last;

            fn try_forward(&self, x: __X0) -> ::core::result::Result<#last, ::shapegrad::Error> {
                #(let x = ::shapegrad::module::Module::try_forward(&self.#members, x)?;)*
                ::core::result::Result::Ok(x)
            }
        }
    })
}
