//! Nested Rust arrays as tensor data.

use super::sealed::Sealed;
use crate::element::Element;
use crate::shape::{Const, StaticShape};

/// A number, or arrays of them nested up to eight deep.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a number or a nested array of numbers",
    note = "for a `Vec` or a slice, use `tensor_from_vec` or `tensor_from_slice`",
    note = "`usize` is not an element type; labels and indices are `i64`"
)]
pub trait Literal: Sealed {
    /// The array lengths, outermost first.
    type Shape: StaticShape;
    /// The type of the numbers.
    type Element: Element;

    /// The numbers in row-major order.
    #[doc(hidden)]
    fn flat(&self) -> &[Self::Element];
}

#[diagnostic::do_not_recommend]
impl<E: Element> Literal for E {
    type Shape = ();
    type Element = E;

    fn flat(&self) -> &[E] {
        std::slice::from_ref(self)
    }
}

macro_rules! nested {
    (type $E:ty;) => { $E };
    (type $E:ty; $N:ident $($rest:ident)*) => { [nested!(type $E; $($rest)*); $N] };
    (flat $x:expr; $N:ident) => { $x };
    (flat $x:expr; $N:ident $($rest:ident)+) => { nested!(flat $x.as_flattened(); $($rest)+) };
}

macro_rules! literals {
    () => {};
    ($First:ident $($N:ident)*) => {
        #[diagnostic::do_not_recommend]
        impl<E: Element, const $First: usize, $(const $N: usize),*> Literal for nested!(type E; $First $($N)*) {
            type Shape = (Const<$First>, $(Const<$N>,)*);
            type Element = E;

            fn flat(&self) -> &[E] {
                nested!(flat self; $First $($N)*)
            }
        }
        literals!($($N)*);
    };
}
literals!(M N O P Q R S T);
