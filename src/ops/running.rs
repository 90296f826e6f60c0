//! Ops that carry a state along an axis: linear recurrences, running products and maxima.

use super::checks::{expands, same_device};
use super::index::gather;
use super::slicing::shift;
use crate::autodiff::{Record, Save, Var, share_tape};
use crate::error::Result;
use crate::kernel::{Op, Operand};

/// `y[i] = decay[i] * y[i - 1] + x[i]` from 0, or with `y[i + 1]` if `reverse`, for floats. `decay`
/// broadcasts to `x`.
pub fn linear_scan(x: Var, decay: Var, axis: usize, reverse: bool) -> Result<Var> {
    same_device("linear_scan", &x, &decay)?;
    expands("linear_scan", decay.dims(), x.dims())?;
    let (dims, dtype) = (*x.dims(), x.dtype());
    let [x, decay] = share_tape("linear_scan", [x, decay]).map(Var::widen);
    Ok(recur(decay.broadcast(dims), Some(x), axis, reverse).cast(dtype))
}

/// `y[i] = x[0] * .. * x[i]`. Nothing is divided, so the derivatives are exact at zeros.
pub fn cumprod(x: Var, axis: usize) -> Var {
    let dtype = x.dtype();
    recur(x.cast(dtype.working()), None, axis, false).cast(dtype)
}

/// An `Op::LinearScan`. Its gradient is another, which runs the other way.
fn recur(decay: Var, x: Option<Var>, axis: usize, reverse: bool) -> Var {
    let (name, start) = if x.is_some() { ("linear_scan", 0) } else { ("cumprod", 1) };
    let inputs = [&decay].into_iter().chain(&x);
    let operands: Vec<Operand> = inputs.clone().map(|input| input.array().into()).collect();
    let y = Op::LinearScan { axis, reverse }.run(operands);
    Record::of_all(name, inputs, Save::InputsAndOutput).finish(y, move |cx, dy| {
        let onward = if reverse { -1 } else { 1 };
        let next_decay = shift(cx.input(0), axis, -onward, 0.into());
        let dx = recur(next_decay, Some(dy), axis, !reverse);
        let last_y = || shift(cx.output(), axis, onward, start.into());
        [cx.wants(0).then(|| dx.clone() * last_y()), cx.wants(1).then_some(dx)]
    })
}

/// The largest element so far, and its constant `i64` position. The last of equals wins, and so
/// does NaN.
pub fn cummax(x: Var, axis: usize) -> Result<(Var, Var)> {
    let widened = x.array().clone().cast(x.dtype().working());
    let positions = Var::from(Op::RunningArgMax { axis }.try_run([widened.into()])?);
    Ok((gather(x, &positions, axis)?, positions))
}
