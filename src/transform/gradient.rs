//! The gradient of a scalar.

use super::frame::Frame;
use super::inputs::{enter, open};
use super::{Inputs, Like, Tensors};
use crate::autodiff::{Goal, Pass, Var, sweep};
use crate::element::{Element, Float};
use crate::error::{OrPanic, Result};
use crate::shape::{IsScalar, Shape};
use crate::tensor::{Device, IsTraced, OwnedTape, Tape, Tensor};
use crate::user_line::note_caller;

/// The gradient of the scalar `f(inputs)`, in the structure of the [`Inputs`].
///
/// ```
/// # use shapegrad::prelude::*;
/// let dev = Cpu::default();
/// let (a, b) = (dev.tensor(2.0f32), dev.tensor(5.0f32));
/// let (da, db) = grad((&a, &b), |(a, b)| a * b);
/// assert_eq!((da.item(), db.item()), (5.0, 2.0));
/// ```
#[track_caller]
pub fn grad<I: Inputs, S: Shape + IsScalar, E: Float, D: Device, T: IsTraced>(
    inputs: I,
    f: impl FnOnce(I::Args) -> Tensor<S, E, D, T>,
) -> Like<I> {
    value_and_grad(inputs, f).1
}

/// `f(inputs)` and its [`grad`].
///
/// ```
/// # use shapegrad::prelude::*;
/// let dev = Cpu::default();
/// let mut model: Linear<2, 1> = dev.build();
/// let x = dev.tensor([1.0, 2.0]);
/// let (loss, gradients) = value_and_grad(&mut model, |model| model.forward_mut(x.trace()).sum());
/// assert_eq!(loss.item(), model.forward(x).sum().item());
/// assert_eq!(gradients.get(&model.weight).array(), [[1.0, 2.0]]);
/// ```
#[track_caller]
pub fn value_and_grad<I: Inputs, S: Shape + IsScalar, E: Float, D: Device, T: IsTraced>(
    inputs: I,
    f: impl FnOnce(I::Args) -> Tensor<S, E, D, T>,
) -> (Tensor<S, E, D, I::Tape>, Like<I>) {
    let ((loss, ()), gradients) = value_and_grad_aux(inputs, |arguments| (f(arguments), ()));
    (loss, gradients)
}

/// [`value_and_grad`] for a function that returns something else beside the loss. That is passed
/// on as it is, so a traced tensor in it keeps its part of the tape alive.
#[track_caller]
pub fn value_and_grad_aux<I: Inputs, S: Shape + IsScalar, E: Float, D: Device, T: IsTraced, A>(
    inputs: I,
    f: impl FnOnce(I::Args) -> (Tensor<S, E, D, T>, A),
) -> ((Tensor<S, E, D, I::Tape>, A), Like<I>) {
    let _line = note_caller();
    let (mut call, arguments, frame) = enter("grad", inputs).or_panic();
    let (Tensor { var: loss, device, .. }, extra) = f(arguments);
    call.returned(std::slice::from_ref(&loss));
    let value = Tensor::wrap(Ok(call.hand_back(loss.clone())), device);
    let swept = call.pull(loss.seeded(), call.pass()).or_panic();
    let gradients = frame.fill(call.gradients(&swept).or_panic(), Some(&swept)).or_panic();
    ((value, extra), gradients)
}

/// The recorded gradient of `loss` for each of `tensors`.
pub(super) fn traced_gradients(loss: &Var, tensors: &[Var]) -> Result<Vec<Var>> {
    let ids = tensors.iter().map(Var::id).collect();
    let swept = sweep(loss.clone().seeded(), Goal::Each(&ids), Pass::Recorded)?;
    tensors.iter().map(|tensor| swept.or_zeros(tensor)).collect()
}

impl<S: Shape, E: Element, D: Device, T: Tape> Tensor<S, E, D, T> {
    /// The gradient of this scalar for a tensor, or for a tuple, array or `Vec` of them. It is
    /// traced, so it can be differentiated again, to any order.
    ///
    /// The tensors may be traced ones, trainable ones, or results on the tape. One that the scalar
    /// does not depend on gets zeros.
    ///
    /// ```
    /// # use shapegrad::prelude::*;
    /// let x = Cpu::default().tensor(2.0f64);
    /// let slope = x.trace().powi(3).grad(&x);
    /// assert_eq!((slope.item(), slope.grad(&x).item()), (12.0, 12.0));
    /// ```
    ///
    /// # Panics
    /// If one of them was never traced, or was used before it was.
    #[track_caller]
    pub fn grad<I: Tensors>(&self, tensors: I) -> Like<I, OwnedTape>
    where
        S: IsScalar,
        E: Float,
        T: IsTraced,
    {
        let _line = note_caller();
        let (tensors, frame) = open(tensors).or_panic();
        frame.fill(traced_gradients(&self.var, &tensors).or_panic(), None).or_panic()
    }
}
