//! Kernels that go through each line along an axis in order: arg-extremes, sorts and scans.

use super::memory;
use super::threads::{self, PIECE};
use crate::array::Array;
use crate::element::{DType, Number};
use crate::shape::Layout;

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
        let (mut best, mut value) = (0, line[0]);
        for (n, &x) in line.iter().enumerate() {
            if is_nan(&x) {
                best = n;
                break;
            } else if if largest { x > value } else { x < value } {
                (best, value) = (n, x);
            }
        }
        position[0] = best as i64;
    })
}

pub fn arg_extreme(x: &Array, axis: usize, largest: bool) -> Array {
    match x.dtype().working() {
        DType::F32 => extreme_of::<f32>(x, axis, largest),
        DType::F64 => extreme_of::<f64>(x, axis, largest),
        _ => extreme_of::<i64>(x, axis, largest),
    }
}

/// An integer that sorts as `x` does, with NaN last and the two zeros level.
fn sort_key(x: f64) -> i64 {
    let bits = if x.is_nan() { i64::MAX } else { (x + 0.0).to_bits() as i64 };
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

fn order_of<T: Number>(
    x: &Array,
    axis: usize,
    count: usize,
    key: impl Fn(T) -> i64 + Sync,
) -> Array {
    each_line(x, axis, count, |line: &[T], positions: &mut [i64]| {
        // The position breaks ties, so an unstable sort is stable.
        let mut pairs: Vec<(i64, i64)> = line.iter().map(|&x| key(x)).zip(0..).collect();
        pairs.select_nth_unstable(count - 1);
        pairs[..count].sort_unstable();
        positions.iter_mut().zip(pairs).for_each(|(position, (_, n))| *position = n);
    })
}

pub fn arg_sort(x: &Array, axis: usize, descending: bool, count: usize) -> Array {
    let flip = -i64::from(descending);
    match x.dtype().is_float() {
        true => order_of(x, axis, count, |x: f64| sort_key(x) ^ flip),
        false => order_of(x, axis, count, |x: i64| x ^ flip),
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
