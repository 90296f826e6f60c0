//! Kernels that carry a state along each line: linear recurrences, running products and maxima.
//!
//! A step must wait for the last, so the speed comes from going along many lines at once. Each line
//! is still worked out in order, so its bits do not depend on the layout.

use super::memory;
use super::threads::{self, PIECE, STRIPS_TASK, Shared};
use crate::array::Array;
use crate::element::{Number, Working};
use std::hint::select_unpredictable;
use std::ops::{Add, Mul, Range};

/// The most lines side by side in memory that take each step together, in vectors.
const STRIP: usize = 256;
/// How many contiguous lines take turns, so that the processor can overlap their steps.
const GROUP: usize = 4;
/// The steps that one of those takes in its turn.
const TURN: usize = 8;

/// The operands and the output, all as `[blocks, len, width]` with the lines along `len`.
struct Lines<'a, T, Y> {
    inputs: [&'a [T]; 2],
    output: Shared<'a, Y>,
    len: usize,
    width: usize,
    reverse: bool,
}

impl<T: Copy, Y> Lines<'_, T, Y> {
    #[inline(always)]
    fn position(&self, step: usize) -> usize {
        if self.reverse { self.len - 1 - step } else { step }
    }

    /// # Safety
    /// `width` is 1, and no other task has these `lines`.
    #[inline(always)]
    unsafe fn contiguous<S: Copy>(&self, lines: Range<usize>, start: S, step: impl Step<S, T, Y>) {
        let [a, b] = self.inputs.map(<[T]>::as_ptr);
        let output = self.output.at(0);
        let stride = if self.reverse { -1 } else { 1 };
        for first in lines.clone().step_by(GROUP) {
            let mut states = [start; GROUP];
            for done in (0..self.len).step_by(TURN) {
                for (line, kept) in (first..lines.end).zip(&mut states) {
                    let mut at = line * self.len + self.position(done);
                    let mut state = *kept;
                    for _ in 0..TURN.min(self.len - done) {
                        // SAFETY: it is a position of this line, which the three arrays all have.
                        unsafe { *output.add(at) = step(&mut state, *a.add(at), *b.add(at)) };
                        at = at.wrapping_add_signed(stride);
                    }
                    *kept = state;
                }
            }
        }
    }

    /// # Safety
    /// No other task has this `strip`.
    #[inline(always)]
    unsafe fn side_by_side<S: Copy>(&self, strip: usize, start: S, step: impl Step<S, T, Y>) {
        let strips = self.width.div_ceil(STRIP);
        let (block, column) = (strip / strips, strip % strips * STRIP);
        let mut states = [start; STRIP];
        let states = &mut states[..STRIP.min(self.width - column)];
        for n in 0..self.len {
            let at = (block * self.len + self.position(n)) * self.width + column;
            let [a, b] = self.inputs.map(|input| &input[at..][..states.len()]);
            // SAFETY: the output has the positions that the inputs have, and these are the strip's.
            let output = unsafe { self.output.slice(at..at + states.len()) };
            for lane in 0..states.len() {
                output[lane] = step(&mut states[lane], a[lane], b[lane]);
            }
        }
    }
}

/// Takes an element of each operand into a line's state, and gives the result at that position.
trait Step<S, T, Y>: Fn(&mut S, T, T) -> Y + Copy + Sync {}
impl<S, T, Y, F: Fn(&mut S, T, T) -> Y + Copy + Sync> Step<S, T, Y> for F {}

/// Runs `step` along each line, from the state `start`. The result has the order of `b` in memory.
fn scan<S: Copy + Sync, T: Number, Y: Number>(
    [a, b]: [&Array; 2],
    axis: usize,
    reverse: bool,
    start: S,
    step: impl Step<S, T, Y>,
) -> Array {
    let layout = b.layout().packed();
    let arranged = |x: &Array| x.clone().arranged(layout, T::DTYPE);
    let second = arranged(b);
    let first = if a.is_same(b) { second.clone() } else { arranged(a) };
    let mut output = memory::empty(layout, Y::DTYPE);
    let (len, width) = (layout.dims[axis], layout.strides[axis]);
    let blocks = output.count() / (len * width);
    let inputs = [first.elements(), second.elements()];
    let lines = Lines { inputs, output: Shared::of(output.elements_mut()), len, width, reverse };
    if width == 1 {
        let piece = PIECE.div_ceil(len).next_multiple_of(GROUP);
        // SAFETY: the ranges are disjoint.
        threads::for_ranges(blocks, piece, |range| unsafe { lines.contiguous(range, start, step) });
    } else {
        let piece = STRIPS_TASK.div_ceil(len * width.min(STRIP));
        threads::for_ranges(blocks * width.div_ceil(STRIP), piece, |strips| {
            // SAFETY: the ranges are disjoint.
            strips.for_each(|strip| unsafe { lines.side_by_side(strip, start, step) });
        });
    }
    output
}

/// The step whose result is its new state: `next(decay, last, x)`.
fn recurrence<T: Copy>(next: impl Fn(T, T, T) -> T + Copy + Sync) -> impl Step<T, T, T> {
    move |state: &mut T, decay, x| {
        *state = next(decay, *state, x);
        *state
    }
}

fn on_floats<T>(decay: &Array, x: Option<&Array>, axis: usize, reverse: bool) -> Array
where
    T: Number + Add<Output = T> + Mul<Output = T>,
{
    match x {
        Some(x) => scan([decay, x], axis, reverse, T::ZERO, recurrence(|a: T, y, x| a * y + x)),
        None => scan([decay; 2], axis, reverse, T::ONE, recurrence(|a: T, y, _| a * y)),
    }
}

/// See `Op::LinearScan`.
pub fn linear_scan(decay: &Array, x: Option<&Array>, axis: usize, reverse: bool) -> Array {
    match decay.dtype().working_type() {
        Working::F32 => on_floats::<f32>(decay, x, axis, reverse),
        Working::F64 => on_floats::<f64>(decay, x, axis, reverse),
        Working::I64 => {
            scan([decay; 2], axis, reverse, 1, recurrence(|a: i64, y, _| a.wrapping_mul(y)))
        }
    }
}

/// The largest element of a line so far.
#[derive(Clone, Copy)]
struct Peak<T> {
    value: T,
    position: i64,
    /// The elements so far.
    seen: i64,
}

fn peaks<T: Number>(x: &Array, axis: usize, least: T) -> Array {
    let start = Peak { value: least, position: 0, seen: 0 };
    scan([x, x], axis, false, start, |peak: &mut Peak<T>, value: T, _| {
        let wins = (value >= peak.value) | value.partial_cmp(&value).is_none();
        peak.value = select_unpredictable(wins, value, peak.value);
        peak.position = select_unpredictable(wins, peak.seen, peak.position);
        peak.seen += 1;
        peak.position
    })
}

/// See `Op::RunningArgMax`.
pub fn running_arg_max(x: &Array, axis: usize) -> Array {
    match x.dtype().working_type() {
        Working::F32 => peaks(x, axis, f32::NEG_INFINITY),
        Working::F64 => peaks(x, axis, f64::NEG_INFINITY),
        Working::I64 => peaks(x, axis, i64::MIN),
    }
}
