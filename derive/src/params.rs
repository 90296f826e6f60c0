//! `derive(Params)`, which hands the fields to the macro that `trainable_module!` also uses.

use crate::model::{Field, Model, Role};
use proc_macro2::TokenStream;
use quote::quote;

pub fn derive(model: &Model) -> syn::Result<TokenStream> {
    let [generics, ty, bounds] = model.header();
    let parts = model.generic_parts();
    let fields = model.fields.iter().filter_map(|Field { member, name, role, .. }| {
        let method = match role {
            Role::Part => quote!(field),
            Role::Flatten => quote!(inline),
            Role::Buffer => quote!(buffer),
            Role::State => quote!(state),
            Role::Skip => return None,
        };
        Some(quote!(#method #member #name))
    });
    Ok(quote! {
        ::shapegrad::__params!(
            [#generics] [#ty] [#bounds #(#parts: ::shapegrad::module::Params,)*] AsModel { #(#fields),* }
        );
    })
}
