//! Sums, maxima and minima.
//!
//! Each pass folds short blocks along the axis and leaves one number per block for the next pass.
//! So no running sum grows long enough to stall, and the blocks are independent tasks.

use super::memory;
use super::simd::{Simd, with_simd};
use super::threads::{self, PIECE, Shared};
use crate::array::Array;
use crate::element::{DType, Number};
use crate::kernel::Reduction;
use crate::shape::{Axes, Dims, Layout};

/// The terms that one running sum takes.
const DEPTH: usize = 128;
/// Running sums side by side, when the axis is the innermost.
const WIDTH: usize = 32;
/// The columns in one task, when it is not.
const COLUMNS: usize = 256;

#[inline(always)]
fn fold_run<T: Number>(run: &[T], combine: impl Fn(T, T) -> T) -> T {
    let (chunks, rest) = run.as_chunks::<WIDTH>();
    let Some((&(mut totals), chunks)) = chunks.split_first() else {
        return run[1..].iter().fold(run[0], |total, &x| combine(total, x));
    };
    for chunk in chunks {
        fold_into(&mut totals, chunk, &combine);
    }
    fold_into(&mut totals, rest, &combine);
    for half in [16, 8, 4, 2, 1] {
        let (low, high) = totals.split_at_mut(half);
        fold_into(low, high, &combine);
    }
    totals[0]
}

#[inline(always)]
fn fold_into<T: Number>(totals: &mut [T], row: &[T], combine: &impl Fn(T, T) -> T) {
    for (total, &x) in totals.iter_mut().zip(row) {
        *total = combine(*total, x);
    }
}

/// Folds `rows`, which are `inner` apart, into `totals`.
#[inline(always)]
fn fold_with<T: Number>(rows: &[T], inner: usize, totals: &mut [T], combine: impl Fn(T, T) -> T) {
    if inner == 1 {
        totals[0] = fold_run(rows, combine);
        return;
    }
    totals.copy_from_slice(&rows[..totals.len()]);
    for row in rows.chunks(inner).skip(1) {
        fold_into(totals, row, &combine);
    }
}

#[inline(always)]
fn fold<T: Number>(
    reduction: Reduction,
    rows: &[T],
    inner: usize,
    totals: &mut [T],
    add: impl Fn(T, T) -> T,
) {
    #[allow(clippy::eq_op)] // `b != b` finds a NaN
    match reduction {
        Reduction::Sum => fold_with(rows, inner, totals, add),
        Reduction::Max => {
            fold_with(rows, inner, totals, |a, b| if (b > a) | (b != b) { b } else { a })
        }
        Reduction::Min => {
            fold_with(rows, inner, totals, |a, b| if (b < a) | (b != b) { b } else { a })
        }
    }
}

/// Folds `[outer, len, inner]` to `[outer, blocks, inner]`.
fn pass<T: Number>(
    x: &Array,
    [outer, len, inner]: [usize; 3],
    fold: impl Fn(&[T], &mut [T]) + Sync,
) -> Array {
    let block = if inner == 1 { DEPTH * WIDTH } else { DEPTH };
    let (blocks, strips) = (len.div_ceil(block), inner.div_ceil(COLUMNS));
    let mut folded = memory::scratch::<T>(&[outer, blocks, inner]);
    let x = x.host::<T>();
    let target = Shared::of(folded.elements_mut::<T>());
    let piece = (2 * PIECE).div_ceil(block.min(len) * inner.min(COLUMNS));
    threads::for_ranges(outer * blocks * strips, piece, |units| {
        for unit in units {
            let (row, column) = (unit / strips, unit % strips * COLUMNS);
            let (first, start) = (row % blocks * block, row * inner + column);
            let rows = &x[(row / blocks * len + first) * inner..][..block.min(len - first) * inner];
            // SAFETY: each unit has its own strip of its own output row.
            fold(&rows[column..], unsafe {
                target.slice(start..start + COLUMNS.min(inner - column))
            });
        }
    });
    folded
}

pub fn reduce(reduction: Reduction, x: &Array, axes: Axes) -> Array {
    let dims = x.dims().reduced(axes);
    let order = x.layout().order();
    let mut partial = x.clone().arranged(Layout::ordered(*x.dims(), &order), x.dtype().working());
    // From the innermost axis outwards, neighbours that are both reduced fold as one axis.
    let moving: Dims = order.iter().rev().copied().filter(|&axis| x.dims()[axis] > 1).collect();
    let (mut outer, mut inner) = (x.count(), 1);
    for group in moving.chunk_by(|&a, &b| axes.contains(a) == axes.contains(b)) {
        let mut len: usize = group.iter().map(|&axis| x.dims()[axis]).product();
        outer /= len;
        while axes.contains(group[0]) && len > 1 {
            let sizes = [outer, len, inner];
            partial = match partial.dtype() {
                DType::F32 => pass::<f32>(&partial, sizes, |rows, totals| {
                    with_simd!(simd => fold(reduction, rows, inner, totals, |a, b| a + b));
                }),
                DType::F64 => pass::<f64>(&partial, sizes, |rows, totals| {
                    fold(reduction, rows, inner, totals, |a, b| a + b);
                }),
                _ => pass(&partial, sizes, |rows, totals| {
                    fold(reduction, rows, inner, totals, i64::wrapping_add)
                }),
            };
            len = partial.dims()[1];
        }
        inner *= len;
    }
    let layout = Layout { offset: partial.layout().offset, ..Layout::ordered(dims, &order) };
    partial.view(layout).cast(x.dtype())
}

/// The two `[len]` totals of `[parts, 2, len]`.
pub fn pair_of_sums(partial: &Array) -> [Array; 2] {
    let sums = reduce(Reduction::Sum, partial, Axes::one(0));
    let line = Dims::new(&partial.dims()[2..]);
    [0, 1].map(|n| sums.clone().with_layout(|layout| layout.sliced(1, n, 1, 1)).reshape(line))
}
