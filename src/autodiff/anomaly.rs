//! The search for the first op that makes a NaN or an infinity.

use super::var::Var;
use crate::array::Array;
use crate::backend::observer::observe;
use crate::error::{Error, Result};
use crate::shape::Dims;
use std::backtrace::{Backtrace, BacktraceStatus};
use std::cell::{Cell, RefCell};

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Off,
    Forward,
    /// Inside a backward closure, which is judged only by the gradients that it hands out.
    Backward,
}

thread_local! {
    /// All that an op reads while nobody is watching.
    static PHASE: Cell<Phase> = const { Cell::new(Phase::Off) };
    static FINDING: RefCell<Option<Error>> = const { RefCell::new(None) };
}

/// Restores the phase when it is dropped.
struct Resume(Phase);

impl Drop for Resume {
    fn drop(&mut self) {
        PHASE.set(self.0);
    }
}

/// Runs `code`, and names the first op in it that made a NaN or an infinity, forward or backward,
/// traced or not.
///
/// An infinity that an op only passes on, such as a mask's, does not count. A NaN always does, and
/// the message says if it was there before the op. With `RUST_BACKTRACE=1` it has a backtrace too.
///
/// `code` runs to its end either way, and only this thread is watched. Every op's operands and
/// result are read, so this is for debugging.
///
/// ```
/// # use shapegrad::prelude::*;
/// let x = Cpu::default().tensor([4.0f32, 0.0]);
/// let error = detect_anomaly(|| x.trace().sqrt().sum().backward()).unwrap_err();
/// assert!(error.to_string().starts_with("the backward pass of `sqrt` produced inf at [1]"));
/// ```
pub fn detect_anomaly<R>(code: impl FnOnce() -> R) -> Result<R, Error> {
    let outer = Resume(PHASE.replace(Phase::Forward));
    let earlier = FINDING.take().filter(|_| outer.0 != Phase::Off);
    let result = code();
    FINDING.replace(earlier).map_or(Ok(result), Err)
}

/// Whether this thread is inside [`detect_anomaly`].
pub fn is_watching_for_anomalies() -> bool {
    PHASE.get() != Phase::Off
}

/// What a watched op was given.
pub(super) struct Watch {
    op: &'static str,
    operands: Vec<Dims>,
    given_nan: bool,
    given_infinity: bool,
    /// For a backward closure, whose phase lasts as long as this.
    backward: Option<Resume>,
}

/// The elements of a float array. One that cannot be read is left to the op to report. A `vmap`
/// is not told of the read, since no result depends on it.
fn floats(array: &Array) -> Vec<f64> {
    let read = || observe(None, || array.to_vec()).unwrap_or_default();
    if array.dtype().is_float() { read() } else { Vec::new() }
}

impl Watch {
    #[inline]
    pub fn forward<'a>(
        op: &'static str,
        mut inputs: impl Iterator<Item = &'a Var>,
    ) -> Option<Box<Self>> {
        (PHASE.get() == Phase::Forward).then(|| Self::begin(op, &mut inputs, false))
    }

    #[inline]
    pub fn backward(op: &'static str, gradients: &[Option<Var>]) -> Option<Box<Self>> {
        (PHASE.get() != Phase::Off).then(|| Self::begin(op, &mut gradients.iter().flatten(), true))
    }

    #[cold]
    fn begin(op: &'static str, given: &mut dyn Iterator<Item = &Var>, backward: bool) -> Box<Self> {
        let backward = backward.then(|| Resume(PHASE.replace(Phase::Backward)));
        let mut watch =
            Self { op, operands: Vec::new(), given_nan: false, given_infinity: false, backward };
        for var in given {
            let values = floats(var.array());
            watch.operands.push(*var.dims());
            watch.given_nan |= values.iter().any(|value| value.is_nan());
            watch.given_infinity |= values.iter().any(|value| value.is_infinite());
        }
        Box::new(watch)
    }

    #[cold]
    pub fn inspect(&self, result: &Array) {
        if FINDING.with_borrow(Option::is_some) {
            return;
        }
        let values = floats(result);
        let anomalous = |value: &f64| value.is_nan() || value.is_infinite() && !self.given_infinity;
        let Some(position) = values.iter().position(anomalous) else { return };
        let (op, value, dims) = (self.op, values[position], result.dims());
        let verb = if self.given_nan { "was given a NaN, and passed on" } else { "produced" };
        let place = format!("{verb} {value} at {:?}", dims.index_of(position));
        let mut message = match self.backward {
            Some(_) => {
                format!("the backward pass of `{op}` {place} in a gradient of shape {dims:?}")
            }
            None => format!("`{op}` {place} in shape {dims:?}, from shapes {:?}", self.operands),
        };
        let backtrace = Backtrace::capture();
        if backtrace.status() == BacktraceStatus::Captured {
            message += &format!("\n{backtrace}");
        }
        FINDING.set(Some(Error::Gradient(message)));
    }
}
