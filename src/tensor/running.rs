//! Ops that carry a state along an axis.

use super::index::Ranked;
use super::operand::check_broadcast;
use super::{Device, IntoTensor, Merge, Merged, Tape, Tensor, TensorOrNumber};
use crate::autodiff::Var;
use crate::element::{Element, Float, Number};
use crate::error::Result;
use crate::ops::running;
use crate::shape::{Expands, HasAxis, Shape};

impl<S: Shape, E: Element, D: Device, T: Tape> Tensor<S, E, D, T> {
    /// The running product along axis `I`: `y[i] = x[0] · .. · x[i]`. Its derivatives are exact at
    /// zeros.
    #[track_caller]
    pub fn cumprod<const I: isize>(self) -> Self
    where
        S: HasAxis<I>,
        E: Number,
    {
        self.apply(|x| Ok(running::cumprod(x, S::INDEX)))
    }

    /// The largest element so far along axis `I`, and its position. The last of equals wins, and so
    /// does NaN.
    #[track_caller]
    pub fn cummax<const I: isize>(self) -> Ranked<S, E, D, T>
    where
        S: HasAxis<I>,
    {
        self.ranked(|x| running::cummax(x, S::INDEX))
    }
}

/// The linear recurrence of state-space models such as Mamba, with a decay `Y` that broadcasts to the
/// input. It is a trait so that the axis is the only generic argument to write.
///
/// ```
/// # use shapegrad::prelude::*;
/// let dev = Cpu::default();
/// let (x, decay) = (dev.tensor([4.0f32, 1.0, 1.0]), dev.tensor([0.5, 0.5, 2.0]));
/// assert_eq!(x.linear_scan::<0>(decay).array(), [4.0, 3.0, 7.0]);
/// ```
pub trait LinearScan<
    S: Shape,
    E: Float,
    D: Device,
    T: Tape + Merge<Y::Tape>,
    Y: TensorOrNumber<E, D>,
>: IntoTensor<Shape = S, Element = E, Device = D, Tape = T> + Sized
{
    /// `h[t] = decay[t] · h[t − 1] + x[t]` along axis `I`, from a state of 0. To go on from another
    /// state, add `decay[0]` times that to `x[0]`.
    #[track_caller]
    fn linear_scan<const I: isize>(self, decay: Y) -> Tensor<S, E, D, Merged<T, Y::Tape>>
    where
        S: HasAxis<I>,
        Y::Shape: Expands<S>,
    {
        self.into_tensor().apply(|x| checked::<S, E, D, Y>(x, decay, S::INDEX, false))
    }

    /// `h[t] = decay[t] · h[t + 1] + x[t]`, from the end of axis `I`.
    #[track_caller]
    fn linear_scan_reversed<const I: isize>(self, decay: Y) -> Tensor<S, E, D, Merged<T, Y::Tape>>
    where
        S: HasAxis<I>,
        Y::Shape: Expands<S>,
    {
        self.into_tensor().apply(|x| checked::<S, E, D, Y>(x, decay, S::INDEX, true))
    }
}

impl<S: Shape, E: Float, D: Device, T: Tape + Merge<Y::Tape>, Y: TensorOrNumber<E, D>>
    LinearScan<S, E, D, T, Y> for Tensor<S, E, D, T>
{
}

fn checked<S: Shape, E, D, Y: TensorOrNumber<E, D>>(
    x: Var,
    decay: Y,
    axis: usize,
    reverse: bool,
) -> Result<Var> {
    let decay = decay.erase().beside(&x);
    check_broadcast::<S, Y::Shape>("linear_scan", &x, &decay)?;
    running::linear_scan(x, decay, axis, reverse)
}
