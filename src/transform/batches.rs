//! What `vmap` takes, and what its function returns.

use super::frame::{for_tuples, into_array};
use super::mapped::Mapped;
use crate::autodiff::Var;
use crate::element::Element;
use crate::error::{Error, OrPanic, Result};
use crate::shape::{At, Axis, HasAxis, HasGap, SameShape};
use crate::tensor::{Device, IntoTensor, Tape, Tensor};

/// The inputs of [`vmap`](super::vmap): a tensor of any element type, owned or borrowed, or a tuple,
/// array, `Vec` or `Option` of these. The samples lie along each tensor's first axis.
#[diagnostic::on_unimplemented(
    message = "`vmap` cannot map over `{Self}`",
    label = "expected tensors whose first axes are the same",
    note = "capture in the closure what the samples share, such as a model"
)]
pub trait Batched: Sized {
    /// The first axis of the first tensor.
    type Axis: Axis;
    /// What the function gets: the same structure, where each tensor has lost its first axis.
    type Sample;

    #[doc(hidden)]
    fn sample(self, mapped: &mut Mapped) -> Result<Self::Sample>;
}

/// What the function of [`vmap`](super::vmap) returns: a tensor, or a tuple, array, `Vec`, `Option` or
/// `Result` of these.
#[diagnostic::on_unimplemented(
    message = "`vmap` cannot stack `{Self}`",
    label = "expected tensors of up to 7 axes",
    note = "`to_vector` makes a tensor of a model or of its `Gradients`"
)]
pub trait Stackable: Sized {
    /// The same structure, where each tensor has the new first axis `N`.
    type Stacked<N: Axis>;

    #[doc(hidden)]
    fn list(&self, tensors: &mut Vec<Var>) -> Result<()>;

    #[doc(hidden)]
    fn stack<N: Axis>(self, tensors: &mut std::vec::IntoIter<Var>) -> Result<Self::Stacked<N>>;

    /// How an error of the `vmap` reaches its caller.
    #[doc(hidden)]
    #[track_caller]
    fn fail<N: Axis>(error: Error) -> Self::Stacked<N> {
        Err(error).or_panic()
    }
}

macro_rules! tensor {
    ($($Type:ty),*) => {$(
        impl<S: HasAxis<0>, E: Element, D: Device, T: Tape> Batched for $Type {
            type Axis = At<S, 0>;
            type Sample = Tensor<S::Without, E, D, T>;

            fn sample(self, mapped: &mut Mapped) -> Result<Self::Sample> {
                self.into_tensor().try_apply(|batch| mapped.argument(batch))
            }
        }
    )*};
}
tensor!(Tensor<S, E, D, T>, &Tensor<S, E, D, T>);

impl<S: HasGap<0>, E: Element, D: Device, T: Tape> Stackable for Tensor<S, E, D, T> {
    type Stacked<N: Axis> = Tensor<S::Insert<N>, E, D, T>;

    fn list(&self, tensors: &mut Vec<Var>) -> Result<()> {
        tensors.push(self.var.clone());
        Ok(())
    }

    fn stack<N: Axis>(self, tensors: &mut std::vec::IntoIter<Var>) -> Result<Self::Stacked<N>> {
        Tensor::try_wrap(Ok(tensors.next().expect("one for each")), self.device)
    }
}

impl<Y: Stackable> Stackable for Result<Y, Error> {
    type Stacked<N: Axis> = Result<Y::Stacked<N>, Error>;

    fn list(&self, tensors: &mut Vec<Var>) -> Result<()> {
        self.as_ref().map_err(Error::clone)?.list(tensors)
    }

    fn stack<N: Axis>(self, tensors: &mut std::vec::IntoIter<Var>) -> Result<Self::Stacked<N>> {
        self?.stack(tensors).map(Ok)
    }

    fn fail<N: Axis>(error: Error) -> Self::Stacked<N> {
        Err(error)
    }
}

macro_rules! container {
    ($([$($generics:tt)*] $Type:ty, $Sample:ty, $Stacked:ty, $from_vec:expr;)*) => {$(
        impl<X: Batched, $($generics)*> Batched for $Type {
            type Axis = X::Axis;
            type Sample = $Sample;

            fn sample(self, mapped: &mut Mapped) -> Result<Self::Sample> {
                self.into_iter().map(|item| item.sample(mapped)).collect::<Result<_>>().map($from_vec)
            }
        }

        impl<X: Stackable, $($generics)*> Stackable for $Type {
            type Stacked<N: Axis> = $Stacked;

            fn list(&self, tensors: &mut Vec<Var>) -> Result<()> {
                self.iter().try_for_each(|item| item.list(tensors))
            }

            fn stack<N: Axis>(self, tensors: &mut std::vec::IntoIter<Var>) -> Result<$Stacked> {
                self.into_iter().map(|item| item.stack(tensors)).collect::<Result<_>>().map($from_vec)
            }
        }
    )*};
}
container! {
    [] Vec<X>, Vec<X::Sample>, Vec<X::Stacked<N>>, std::convert::identity;
    [const M: usize] [X; M], [X::Sample; M], [X::Stacked<N>; M], into_array;
    [] Option<X>, Option<X::Sample>, Option<X::Stacked<N>>, |mut items: Vec<_>| items.pop();
}

macro_rules! tuple {
    () => {};
    ($First:ident $first:tt $($A:ident $n:tt)*) => {
        impl<$First: Batched, $($A: Batched),*> Batched for ($First, $($A,)*)
        where
            $(($First::Axis,): SameShape<($A::Axis,)>,)*
        {
            type Axis = $First::Axis;
            type Sample = ($First::Sample, $($A::Sample,)*);

            fn sample(self, mapped: &mut Mapped) -> Result<Self::Sample> {
                Ok((self.$first.sample(mapped)?, $(self.$n.sample(mapped)?,)*))
            }
        }

        impl<$First: Stackable, $($A: Stackable),*> Stackable for ($First, $($A,)*) {
            type Stacked<N: Axis> = ($First::Stacked<N>, $($A::Stacked<N>,)*);

            fn list(&self, tensors: &mut Vec<Var>) -> Result<()> {
                self.$first.list(tensors)?;
                $(self.$n.list(tensors)?;)*
                Ok(())
            }

            fn stack<N: Axis>(self, tensors: &mut std::vec::IntoIter<Var>) -> Result<Self::Stacked<N>> {
                Ok((self.$first.stack(tensors)?, $(self.$n.stack(tensors)?,)*))
            }
        }
    };
}
for_tuples!(tuple);
