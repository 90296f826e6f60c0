//! What a transform can differentiate with respect to.

use super::call::Call;
use super::frame::{Frame, ModelFrame, TensorFrame, for_tuples, into_array};
use crate::autodiff::Var;
use crate::element::{Float, with_rust_types};
use crate::error::Result;
use crate::module::{AsConstant, AsModel, Differentiable, Params};
use crate::shape::Shape;
use crate::tensor::{Device, IntoTensor, Merge, Merged, NoneTape, OwnedTape, Tape, Tensor};
use std::marker::PhantomData;

/// The inputs of a transform such as [`grad`](super::grad).
///
/// | input | the function gets | its gradient is |
/// | --- | --- | --- |
/// | a float tensor, or `&` one | the tensor, traced, under a new id | a tensor; zeros if it is unused |
/// | `&` or `&mut` a module | the same reference | [`Gradients`](crate::Gradients) for its trainable tensors |
/// | a number, `bool` or `String`, or `&` a `non_differentiable!` type | the same | `()` |
/// | a tuple, array, `Vec` or `Option` of these | the same structure | the same structure |
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the input of a transform",
    label = "expected float tensors and borrowed modules",
    note = "capture integer tensors in the closure; a type of your own needs `#[derive(Params)]` or `non_differentiable!`"
)]
pub trait Inputs: Sized {
    /// What the function gets.
    type Args;
    /// `OwnedTape` if any of the tensors is traced. It is the tape of the results.
    type Tape: Tape;
    #[doc(hidden)]
    type Frame: Frame;

    #[doc(hidden)]
    fn enter(self, call: &mut Call) -> Result<(Self::Args, Self::Frame)>;
}

/// The structure of the inputs `I`, with a tensor of the tape `T` for each tensor, `Gradients` for
/// each module and `()` for each constant. It is the type of their gradient.
pub type Like<I, T = <I as Inputs>::Tape> = <<I as Inputs>::Frame as Frame>::Filled<T>;

/// [`Inputs`] that are tensors only: a float tensor, or tuples, arrays, `Vec`s and `Option`s of them.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a float tensor, or a tuple of them")]
pub trait Tensors: Inputs {}

/// Starts a call of the transform `name`, whose results have the tape of `inputs`.
pub(super) fn enter<I: Inputs>(name: &'static str, inputs: I) -> Result<(Call, I::Args, I::Frame)> {
    let mut call = Call::new(name, I::Tape::TRACED);
    let (arguments, frame) = inputs.enter(&mut call)?;
    Ok((call, arguments, frame))
}

/// Takes `tensors` apart.
pub(super) fn open<I: Tensors>(tensors: I) -> Result<(Vec<Var>, I::Frame)> {
    let mut call = Call::collector();
    let (_, frame) = tensors.enter(&mut call)?;
    Ok((call.given, frame))
}

macro_rules! tensor {
    ($($Type:ty),*) => {$(
        impl<S: Shape, E: Float, D: Device, T: Tape> Tensors for $Type {}

        impl<S: Shape, E: Float, D: Device, T: Tape> Inputs for $Type {
            type Args = Tensor<S, E, D, OwnedTape>;
            type Tape = T;
            type Frame = TensorFrame<S, E, D>;

            fn enter(self, call: &mut Call) -> Result<(Self::Args, Self::Frame)> {
                let tensor = self.into_tensor();
                let frame = TensorFrame { device: tensor.device.clone(), types: PhantomData };
                Ok((tensor.try_apply(|x| call.tensor(x))?, frame))
            }
        }
    )*};
}
tensor!(Tensor<S, E, D, T>, &Tensor<S, E, D, T>);

/// What [`Differentiable::Role`] means to a transform.
pub trait Role {
    type Frame: Frame;

    fn frame(value: &dyn Params, call: &mut Call) -> Self::Frame;
}

impl Role for AsModel {
    type Frame = ModelFrame;

    fn frame(model: &dyn Params, call: &mut Call) -> ModelFrame {
        ModelFrame { trainables: call.model(model) }
    }
}

impl Role for AsConstant {
    type Frame = ();

    fn frame(_: &dyn Params, _: &mut Call) {}
}

macro_rules! passed_on {
    ($([$($generics:tt)*] $Type:ty as $Role:ty;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Inputs for $Type {
            type Args = Self;
            type Tape = NoneTape;
            type Frame = <$Role as Role>::Frame;

            fn enter(self, call: &mut Call) -> Result<(Self, Self::Frame)> {
                let frame = <$Role>::frame(&self, call);
                Ok((self, frame))
            }
        }
    )*};
    ($($Type:ty),*) => { passed_on!($([] $Type as AsConstant;)*); };
}
passed_on! {
    [M: Differentiable<Role: Role> + Params + ?Sized] &M as M::Role;
    [M: Differentiable<Role: Role> + Params + ?Sized] &mut M as M::Role;
}
with_rust_types!(passed_on);
passed_on!(i128, isize, u16, u32, u64, u128, usize, char, String);

/// Enters each of `items`.
fn enter_each<I: Inputs>(
    items: impl IntoIterator<Item = I>,
    call: &mut Call,
) -> Result<(Vec<I::Args>, Vec<I::Frame>)> {
    items.into_iter().map(|item| item.enter(call)).collect()
}

macro_rules! container {
    ($([$($generics:tt)*] $Type:ty, $Args:ty, $Frame:ty, $from_vec:expr;)*) => {$(
        impl<I: Tensors, $($generics)*> Tensors for $Type {}

        impl<I: Inputs, $($generics)*> Inputs for $Type {
            type Args = $Args;
            type Tape = I::Tape;
            type Frame = $Frame;

            fn enter(self, call: &mut Call) -> Result<(Self::Args, Self::Frame)> {
                let (arguments, frames) = enter_each(self, call)?;
                Ok(($from_vec(arguments), $from_vec(frames)))
            }
        }
    )*};
}
container! {
    [] Vec<I>, Vec<I::Args>, Vec<I::Frame>, std::convert::identity;
    [const N: usize] [I; N], [I::Args; N], [I::Frame; N], into_array;
    [] Option<I>, Option<I::Args>, Option<I::Frame>, into_option;
}

fn into_option<T>(mut items: Vec<T>) -> Option<T> {
    items.pop()
}

macro_rules! tuple {
    () => { tuple!(@impl [] NoneTape;); };
    ($First:ident $first:tt $($A:ident $n:tt)*) => {
        tuple!(
            @impl [($($A,)*): Inputs, $First::Tape: Merge<<($($A,)*) as Inputs>::Tape>]
            Merged<$First::Tape, <($($A,)*) as Inputs>::Tape>; $First $first $($A $n)*
        );
    };
    (@impl [$($bounds:tt)*] $Tape:ty; $($A:ident $n:tt)*) => {
        impl<$($A: Tensors),*> Tensors for ($($A,)*) where Self: Inputs {}

        impl<$($A: Inputs),*> Inputs for ($($A,)*) where $($bounds)* {
            type Args = ($($A::Args,)*);
            type Tape = $Tape;
            type Frame = ($($A::Frame,)*);

            fn enter(self, _call: &mut Call) -> Result<(Self::Args, Self::Frame)> {
                let _entered = ($(self.$n.enter(_call)?,)*);
                Ok((($(_entered.$n.0,)*), ($(_entered.$n.1,)*)))
            }
        }
    };
}
for_tuples!(tuple);
