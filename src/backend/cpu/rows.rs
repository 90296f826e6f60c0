//! Vector loops over a row of any length, for the fused kernels.

use super::simd::{Lane, Simd, Vector};
use super::threads::PIECE;
use crate::kernel::Real;
use std::marker::PhantomData;

/// The rows of `len` numbers in one task.
pub fn rows_per_task(len: usize) -> usize {
    (PIECE / 2).div_ceil(len)
}

/// One vector's worth of a row: a whole one, or what is left at the end.
#[derive(Clone, Copy)]
pub struct Span<S, T = f32> {
    simd: S,
    lane: PhantomData<T>,
    pub start: usize,
    pub len: usize,
}

impl<T: Lane, S: Simd<T>> Span<S, T> {
    /// Lanes past the end are zero.
    #[inline(always)]
    pub fn get(self, row: &[T]) -> Vector<S, T> {
        self.simd.take(&row[self.start..self.start + self.len])
    }

    #[inline(always)]
    pub fn set(self, row: &mut [T], value: Vector<S, T>) {
        value.put(&mut row[self.start..self.start + self.len]);
    }

    #[inline(always)]
    pub fn add(self, row: &mut [T], value: Vector<S, T>) {
        self.set(row, self.get(row) + value);
    }

    /// `value`, with `rest` in the lanes past the end.
    #[inline(always)]
    pub fn only(self, value: Vector<S, T>, rest: T) -> Vector<S, T> {
        value.first(self.len, rest)
    }
}

/// Runs `$body` with `$span` as each [`Span`] of `0..$len`. The body is compiled twice, so that
/// the loop over whole vectors has no tests in it.
macro_rules! for_spans {
    ($simd:expr, $len:expr, $span:ident => $body:expr) => {{
        let (whole, rest) = $crate::backend::cpu::rows::spans($simd, $len);
        for $span in whole {
            $body;
        }
        if let Some($span) = rest {
            $body;
        }
    }};
}
pub(super) use for_spans;

#[inline(always)]
pub fn spans<T: Lane, S: Simd<T>>(
    simd: S,
    len: usize,
) -> (impl Iterator<Item = Span<S, T>>, Option<Span<S, T>>) {
    let (whole, rest) = (len / S::LANES, len % S::LANES);
    let last =
        (rest > 0).then_some(Span { simd, lane: PhantomData, start: whole * S::LANES, len: rest });
    (
        (0..whole).map(move |n| Span {
            simd,
            lane: PhantomData,
            start: n * S::LANES,
            len: S::LANES,
        }),
        last,
    )
}

/// The sum of `$term` over each `$span` of `0..$len`. A long row is summed in blocks.
macro_rules! sum_spans {
    ($simd:expr, $len:expr, $span:ident => $term:expr) => {{
        const BLOCK: usize = 1024;
        let len: usize = $len;
        let mut total = 0.0f64;
        let mut first = 0;
        while first < len {
            let mut sums = $simd.zeros();
            for_spans!($simd, BLOCK.min(len - first), span => {
                let mut $span = span;
                $span.start += first;
                sums = sums + $span.only($term, Default::default());
            });
            total += $crate::backend::cpu::simd::Lane::wide(sums.sum());
            first += BLOCK;
        }
        $crate::backend::cpu::rows::rounded($simd, total)
    }};
}
pub(super) use sum_spans;

/// `value` in the type of the lanes.
#[inline(always)]
pub fn rounded<T: Lane, S: Simd<T>>(_: S, value: f64) -> T {
    T::of(value)
}

/// The largest number of `row`. NaN is passed over.
#[inline(always)]
pub fn max<T: Lane, S: Simd<T>>(simd: S, row: &[T]) -> T {
    let mut peak = simd.splat(T::NEG_INFINITY);
    for_spans!(simd, row.len(), span => {
        peak = peak.at_least(span.only(span.get(row), T::NEG_INFINITY));
    });
    peak.max()
}

/// `eˣ` for a probability on its way into a matrix product. An `f32` under `1e-20` changes no sum,
/// and is made zero before it can breed subnormal numbers there, which are slow on many processors.
#[inline(always)]
pub fn probability<T: Lane, S: Simd<T>>(x: Vector<S, T>) -> Vector<S, T> {
    let power = x.exp();
    if T::IS_DOUBLE { power } else { Vector::select(x.lt(x.constant(-46.0)), x.zero(), power) }
}
