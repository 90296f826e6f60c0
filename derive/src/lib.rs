//! The macros of `shapegrad`. Use them through that crate.

mod build;
mod convert;
mod einsum;
mod model;
mod params;
mod sequential;

use model::Model;
use proc_macro::TokenStream;

fn expand(
    input: TokenStream,
    derive: fn(&Model) -> syn::Result<proc_macro2::TokenStream>,
) -> TokenStream {
    let output = syn::parse(input).and_then(Model::new).and_then(|model| derive(&model));
    output.unwrap_or_else(syn::Error::into_compile_error).into()
}

/// Lets optimizers, files and transforms reach a struct's tensors, under its field names.
///
/// An enum has the fields of its present variant. The variant adds no segment to a path, and nor
/// does the field of one such as `Dense(Linear<4, 4>)`.
///
/// A field takes these options, in `#[shapegrad(..)]`:
///
/// | option | effect |
/// | --- | --- |
/// | `skip` | it is not part of the model: `Build` uses `Default`, and `Convert` clones it |
/// | `rename = "name"` | its segment in a path |
/// | `flatten` | it adds no segment |
/// | `buffer` | its tensors are saved, but never trained |
/// | `state` | it is a `u64`, `usize` or `f64` that is saved; `Build` starts it at 0 |
#[proc_macro_derive(Params, attributes(shapegrad))]
pub fn derive_params(input: TokenStream) -> TokenStream {
    expand(input, params::derive)
}

/// Lets `dev.build()` make the struct, by building each field in order.
///
/// The device is the type parameter with the bound `Device`, or else any that the fields allow.
#[proc_macro_derive(Build, attributes(shapegrad))]
pub fn derive_build(input: TokenStream) -> TokenStream {
    expand(input, build::derive)
}

/// Gives a struct or an enum `cast` and `to_device`.
///
/// They replace the type parameters with the bounds `Float` and `Device`, and convert those that
/// have no bound, or the bound `Params` or `Convert`, as modules.
#[proc_macro_derive(Convert, attributes(shapegrad))]
pub fn derive_convert(input: TokenStream) -> TokenStream {
    expand(input, convert::derive)
}

/// Makes the struct a `Module` that runs its fields in order, as a tuple does.
#[proc_macro_derive(Sequential, attributes(shapegrad))]
pub fn derive_sequential(input: TokenStream) -> TokenStream {
    expand(input, sequential::derive)
}

/// The equation must be a string literal. For one that is known only at run time, use
/// `Value::einsum`.
#[proc_macro]
pub fn einsum(input: TokenStream) -> TokenStream {
    syn::parse(input).and_then(einsum::expand).unwrap_or_else(syn::Error::into_compile_error).into()
}
