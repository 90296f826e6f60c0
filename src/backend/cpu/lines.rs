//! Kernels that go through each line along an axis in order: arg-extremes, sorts and scans.

use super::copy::PIECE;
use super::{memory, threads};
use crate::array::Array;
use crate::element::Number;
use crate::shape::Layout;
use std::cmp::Ordering;

/// Calls `line` with each line of `x` along `axis`, cast to `T`, and the `len` results to fill.
fn each_line<T: Number, U: Number>(
    x: &Array,
    axis: usize,
    len: usize,
    line: impl Fn(&[T], &mut [U]) + Sync,
) -> Array {
    let size = x.dims()[axis];
    let mut output = memory::empty(Layout::lines(x.dims().with(axis, len), axis), U::DTYPE);
    if output.count() > 0 {
        let x = x.clone().arranged(Layout::lines(*x.dims(), axis), T::DTYPE);
        threads::for_pieces(output.elements_mut(), len * PIECE.div_ceil(size), |start, piece| {
            let lines = x.elements()[start / len * size..].chunks_exact(size);
            lines.zip(piece.chunks_exact_mut(len)).for_each(|(from, to)| line(from, to));
        });
    }
    output
}

fn is_nan<T: Number>(x: &T) -> bool {
    x.partial_cmp(x).is_none()
}

fn extreme_of<T: Number>(x: &Array, axis: usize, largest: bool) -> Array {
    each_line(x, axis, 1, |line: &[T], position: &mut [i64]| {
        let mut best = 0;
        for (n, x) in line.iter().enumerate() {
            if is_nan(x) {
                best = n;
                break;
            } else if if largest { *x > line[best] } else { *x < line[best] } {
                best = n;
            }
        }
        position[0] = best as i64;
    })
}

pub fn arg_extreme(x: &Array, axis: usize, largest: bool) -> Array {
    match x.dtype().is_float() {
        true => extreme_of::<f64>(x, axis, largest),
        false => extreme_of::<i64>(x, axis, largest),
    }
}

fn order_of<T: Number>(x: &Array, axis: usize, descending: bool) -> Array {
    let compare =
        |a: &T, b: &T| -> Ordering { a.partial_cmp(b).unwrap_or(is_nan(a).cmp(&is_nan(b))) };
    each_line(x, axis, x.dims()[axis], |line: &[T], positions: &mut [i64]| {
        positions.iter_mut().zip(0..).for_each(|(position, n)| *position = n);
        positions.sort_by(|&a, &b| {
            let order = compare(&line[a as usize], &line[b as usize]);
            if descending { order.reverse() } else { order }
        });
    })
}

pub fn arg_sort(x: &Array, axis: usize, descending: bool) -> Array {
    match x.dtype().is_float() {
        true => order_of::<f64>(x, axis, descending),
        false => order_of::<i64>(x, axis, descending),
    }
}

fn scan_of<T: Number>(
    x: &Array,
    axis: usize,
    reverse: bool,
    step: impl Fn(T, T) -> T + Sync,
) -> Array {
    each_line(x, axis, x.dims()[axis], |line: &[T], totals: &mut [T]| {
        let mut total = T::ZERO;
        for n in 0..line.len() {
            let n = if reverse { line.len() - 1 - n } else { n };
            total = step(total, line[n]);
            totals[n] = total;
        }
    })
}

/// Floats accumulate in `f64`, where a running sum does not stall.
pub fn scan(x: &Array, axis: usize, decay: f64, reverse: bool) -> Array {
    let totals = match x.dtype().is_float() {
        true => scan_of(x, axis, reverse, |total: f64, x| x + decay * total),
        false => scan_of(x, axis, reverse, i64::wrapping_add),
    };
    totals.cast(x.dtype())
}
