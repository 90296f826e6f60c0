//! Whole Jacobians and Hessians, in the structure of the inputs.

use super::Inputs;
use super::call::Call;
use super::frame::{ModelFrame, TensorFrame, for_tuples, into_array};
use super::inputs::enter;
use super::rows::differentiate;
use crate::autodiff::{Gradients, Pass, Swept, Var};
use crate::element::Float;
use crate::error::{OrPanic, Result};
use crate::shape::{IsScalar, Join, Shape};
use crate::tensor::{Device, IsTraced, Tape, Tensor};
use crate::user_line::note_caller;
use std::marker::PhantomData;

/// The derivative of each element of `f(inputs)` for each element of the inputs.
///
/// The result has the structure of the [`Inputs`]. For a tensor it has the output's axes and then
/// that tensor's, and for a module it is a `Vec` with the `Gradients` of each output element in
/// row-major order. The backward passes of the output's elements run as one, under
/// [`vmap`](super::vmap); those through a [`custom_op`](super::custom_op) run one by one.
///
/// ```
/// # use shapegrad::prelude::*;
/// let x = Cpu::default().tensor([1.0f32, 3.0]);
/// assert_eq!(jacobian(&x, |x| x.square()).array(), [[2.0, 0.0], [0.0, 6.0]]);
/// ```
#[track_caller]
pub fn jacobian<I: Inputs, R: Shape, E: Float, D: Device, T: IsTraced>(
    inputs: I,
    f: impl FnOnce(I::Args) -> Tensor<R, E, D, T>,
) -> <I::Frame as Blocks<JacobianRows<R, I::Tape>>>::Output
where
    I::Frame: Blocks<JacobianRows<R, I::Tape>>,
{
    let _line = note_caller();
    let (mut call, arguments, frame) = enter("jacobian", inputs).or_panic();
    let output = f(arguments).var;
    call.returned(std::slice::from_ref(&output));
    frame.blocks(&mut JacobianRows::of(&call, &output).or_panic()).or_panic()
}

/// The second derivatives of the scalar `f(inputs)`: the [`jacobian`] of its gradient.
///
/// For one tensor the result has its axes twice. For several, it has the structure of the inputs
/// twice: `result.0.1` has the axes of the first and then of the second. A module cannot be an
/// input: pass its [vector](crate::module::Weights::to_vector), and call
/// [`with_weights`](crate::module::Duplicate::with_weights) in `f`. For only a product with its
/// Hessian, differentiate [`Tensor::grad`] of its parameters.
///
/// ```
/// # use shapegrad::prelude::*;
/// let x = Cpu::default().tensor([1.0f64, 2.0]);
/// assert_eq!(hessian(&x, |x| x.powi(3).sum()).array(), [[6.0, 0.0], [0.0, 12.0]]);
/// ```
#[track_caller]
pub fn hessian<I: Inputs, S: Shape + IsScalar, E: Float, D: Device, T: IsTraced>(
    inputs: I,
    f: impl FnOnce(I::Args) -> Tensor<S, E, D, T>,
) -> <I::Frame as Blocks<RecordedGradient<I::Frame, I::Tape>>>::Output
where
    I::Frame: Blocks<RecordedGradient<I::Frame, I::Tape>>,
{
    let _line = note_caller();
    let (mut call, arguments, frame) = enter("hessian", inputs).or_panic();
    let loss = f(arguments).var;
    call.returned(std::slice::from_ref(&loss));
    let swept = call.pull(loss.seeded(), Pass::Recorded).or_panic();
    let mut gradient =
        RecordedGradient { call, swept, next: 0, frame: frame.clone(), tape: PhantomData };
    frame.blocks(&mut gradient).or_panic()
}

/// A frame that `B` can fill with the blocks of a matrix.
#[diagnostic::on_unimplemented(
    message = "no tensor can hold these derivatives",
    label = "they would have over 8 axes, or `hessian` is given a module",
    note = "for a module, pass `model.to_vector(&dev)?`, and run the model on it with `with_weights`"
)]
pub trait Blocks<B> {
    type Output;

    fn blocks(&self, from: &mut B) -> Result<Self::Output>;
}

/// The Jacobian of an output of the shape `R`.
pub struct JacobianRows<R, T> {
    /// The block for each tensor.
    blocks: std::vec::IntoIter<Var>,
    /// The parameters' gradients for each row.
    models: Vec<Swept>,
    types: PhantomData<(R, T)>,
}

impl<R, T> JacobianRows<R, T> {
    fn of(call: &Call, output: &Var) -> Result<Self> {
        let (blocks, models) = differentiate(call, output)?;
        Ok(Self { blocks: blocks.into_iter(), models, types: PhantomData })
    }
}

impl<R: Join<S>, T: Tape, S, E: Float, D: Device> Blocks<JacobianRows<R, T>>
    for TensorFrame<S, E, D>
{
    type Output = Tensor<R::Output, E, D, T>;

    fn blocks(&self, from: &mut JacobianRows<R, T>) -> Result<Self::Output> {
        Tensor::try_wrap(Ok(from.blocks.next().expect("one for each")), self.device.clone())
    }
}

impl<R, T: Tape> Blocks<JacobianRows<R, T>> for ModelFrame {
    type Output = Vec<Gradients>;

    fn blocks(&self, from: &mut JacobianRows<R, T>) -> Result<Self::Output> {
        Ok(from.models.iter().map(|swept| Gradients::among(swept, &self.trainables)).collect())
    }
}

/// The recorded gradient of a scalar, for inputs with the frame `F`.
pub struct RecordedGradient<F, T> {
    call: Call,
    swept: Swept,
    /// The argument whose gradient is differentiated next.
    next: usize,
    frame: F,
    tape: PhantomData<T>,
}

impl<F: Blocks<JacobianRows<S, T>>, T, S, E, D> Blocks<RecordedGradient<F, T>>
    for TensorFrame<S, E, D>
{
    type Output = F::Output;

    fn blocks(&self, from: &mut RecordedGradient<F, T>) -> Result<F::Output> {
        let slope = from.swept.or_zeros(&from.call.arguments[from.next])?;
        from.next += 1;
        from.frame.blocks(&mut JacobianRows::of(&from.call, &slope)?)
    }
}

impl<B, F: Blocks<B>> Blocks<B> for Vec<F> {
    type Output = Vec<F::Output>;

    fn blocks(&self, from: &mut B) -> Result<Self::Output> {
        self.iter().map(|frame| frame.blocks(from)).collect()
    }
}

impl<B, F: Blocks<B>, const N: usize> Blocks<B> for [F; N] {
    type Output = [F::Output; N];

    fn blocks(&self, from: &mut B) -> Result<Self::Output> {
        self.iter().map(|frame| frame.blocks(from)).collect::<Result<_>>().map(into_array)
    }
}

impl<B, F: Blocks<B>> Blocks<B> for Option<F> {
    type Output = Option<F::Output>;

    fn blocks(&self, from: &mut B) -> Result<Self::Output> {
        self.as_ref().map(|frame| frame.blocks(from)).transpose()
    }
}

macro_rules! tuple {
    ($($A:ident $n:tt)*) => {
        impl<B, $($A: Blocks<B>),*> Blocks<B> for ($($A,)*) {
            type Output = ($($A::Output,)*);

            fn blocks(&self, _from: &mut B) -> Result<Self::Output> {
                Ok(($(self.$n.blocks(_from)?,)*))
            }
        }
    };
}
for_tuples!(tuple);
