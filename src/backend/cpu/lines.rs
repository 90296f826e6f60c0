//! Kernels that go through each line along an axis in order: arg-extremes, sorts and scans.
//!
//! They read the elements in their own type, so none needs a widened copy of its input.

use super::threads::{self, PIECE};
use super::{cast, memory};
use crate::array::Array;
use crate::element::{DType, Element, Number, Working, with_element};
use crate::shape::Layout;

/// The elements that an arg-extreme widens at a time.
const CHUNK: usize = 1024;

/// A new array of `dtype`, with `len` results for each line of `x` along `axis`. `task` is given the
/// bytes of some lines, and those of their results.
fn by_lines(
    x: &Array,
    axis: usize,
    len: usize,
    dtype: DType,
    task: &(dyn Fn(&[u8], &mut [u8]) + Sync),
) -> Array {
    let mut output = memory::empty(Layout::lines(x.dims().with(axis, len), axis), dtype);
    if output.count() > 0 {
        let x = x.clone().arranged(Layout::lines(*x.dims(), axis), x.dtype());
        let line_bytes = x.dims()[axis] * x.dtype().size();
        let result_bytes = len * dtype.size();
        let piece = result_bytes * PIECE.div_ceil(x.dims()[axis]);
        threads::for_pieces(output.host_mut(), piece, |start, results| {
            let lines = &x.host()[start / result_bytes * line_bytes..];
            task(&lines[..results.len() / result_bytes * line_bytes], results);
        });
    }
    output
}

#[inline(always)]
fn elements<E: Element>(bytes: &[u8]) -> impl DoubleEndedIterator<Item = E> + ExactSizeIterator {
    bytes.chunks_exact(size_of::<E>()).map(E::read_bytes)
}

#[inline(always)]
fn write<E: Element>(value: E, bytes: &mut [u8]) {
    value.write_bytes(bytes);
}

/// The first NaN so far, or else the first of the largest or smallest values.
struct Extreme<T> {
    position: usize,
    value: T,
}

impl<T: Number> Extreme<T> {
    /// Takes in `values`, the first of which is at `start`. Returns whether it has met a NaN.
    #[inline(always)]
    fn search(&mut self, start: usize, values: impl Iterator<Item = T>, largest: bool) -> bool {
        for (n, value) in values.enumerate() {
            if value.partial_cmp(&value).is_none() {
                self.position = start + n;
                return true;
            }
            if if largest { value > self.value } else { value < self.value } {
                *self = Self { position: start + n, value };
            }
        }
        false
    }

    /// The position of the extreme of a whole line.
    #[inline(always)]
    fn position_in(mut self, line: impl Iterator<Item = T>, largest: bool) -> i64 {
        self.search(0, line, largest);
        self.position as i64
    }
}

/// `T` is the working type of `x`, and `bounds` are its least and greatest values.
fn extreme_of<T: Number>(
    x: &Array,
    axis: usize,
    largest: bool,
    [least, greatest]: [T; 2],
) -> Array {
    let dtype = x.dtype();
    let start = || Extreme { position: 0, value: if largest { least } else { greatest } };
    let len = x.dims()[axis];
    let size = dtype.size();
    by_lines(x, axis, 1, DType::I64, &|lines, results| {
        let mut results = results.chunks_exact_mut(size_of::<i64>());
        let mut report =
            |position: i64| write(position, results.next().expect("one for each line"));
        if dtype == T::DTYPE {
            return lines
                .chunks_exact(len * size)
                .for_each(|line| report(start().position_in(elements(line), largest)));
        }
        let mut buffer = [T::ZERO; CHUNK];
        if len <= CHUNK {
            for lines in lines.chunks(CHUNK / len * len * size) {
                let values = &mut buffer[..lines.len() / size];
                cast::widen(lines, dtype, values);
                for line in values.chunks_exact(len) {
                    report(start().position_in(line.iter().copied(), largest));
                }
            }
            return;
        }
        for line in lines.chunks_exact(len * size) {
            let mut extreme = start();
            for (n, chunk) in line.chunks(CHUNK * size).enumerate() {
                let values = &mut buffer[..chunk.len() / size];
                cast::widen(chunk, dtype, values);
                if extreme.search(n * CHUNK, values.iter().copied(), largest) {
                    break;
                }
            }
            report(extreme.position as i64);
        }
    })
}

pub fn arg_extreme(x: &Array, axis: usize, largest: bool) -> Array {
    match x.dtype().working_type() {
        Working::F32 => extreme_of(x, axis, largest, [f32::NEG_INFINITY, f32::INFINITY]),
        Working::F64 => extreme_of(x, axis, largest, [f64::NEG_INFINITY, f64::INFINITY]),
        Working::I64 => extreme_of(x, axis, largest, [i64::MIN, i64::MAX]),
    }
}

/// An integer that sorts as `x` does, with NaN last and the two zeros level.
#[inline(always)]
fn sort_key<E: Element>(x: E) -> i64 {
    if !E::DTYPE.is_float() {
        return x.to();
    }
    let x: f64 = x.to();
    let bits = if x.is_nan() { i64::MAX } else { (x + 0.0).to_bits() as i64 };
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

/// A key, and its position. That breaks ties, so an unstable sort is stable.
type Ranked = (i64, i64);

/// Appends the keys of the elements in `bytes`, the first of which is at position `start`.
fn push_keys<E: Element>(bytes: &[u8], start: usize, descending: bool, list: &mut Vec<Ranked>) {
    let flip = -i64::from(descending);
    let ranked = |(n, x): (usize, E)| (sort_key(x) ^ flip, (start + n) as i64);
    list.extend(elements(bytes).enumerate().map(ranked));
}

/// The positions of the first `count` elements of each line, in sorted order.
pub fn arg_sort(x: &Array, axis: usize, descending: bool, count: usize) -> Array {
    let push_keys = with_element!(x.dtype(), E => push_keys::<E> as fn(&[u8], usize, bool, &mut _));
    // After each batch only the first `count` are kept, so a top-k of a long line needs little memory.
    let batch = PIECE.max(8 * count);
    let size = x.dtype().size();
    by_lines(x, axis, count, DType::I64, &|lines, results| {
        let mut list = memory::vec_with_capacity(x.dims()[axis].min(count + batch));
        let results = results.chunks_exact_mut(count * size_of::<i64>());
        for (line, results) in lines.chunks_exact(x.dims()[axis] * size).zip(results) {
            list.clear();
            for (n, bytes) in line.chunks(batch * size).enumerate() {
                push_keys(bytes, n * batch, descending, &mut list);
                list.select_nth_unstable(count - 1);
                list.truncate(count);
            }
            list.sort_unstable();
            for (result, &(_, position)) in results.chunks_exact_mut(size_of::<i64>()).zip(&list) {
                write(position, result);
            }
        }
    })
}

/// Floats accumulate in `f64`, where a running sum does not stall.
#[inline(always)]
fn accumulate<'a, E: Element>(steps: impl Iterator<Item = (E, &'a mut [u8])>, decay: f64) {
    let (mut float, mut integer) = (0.0f64, 0i64);
    for (x, result) in steps {
        if E::DTYPE.is_float() {
            float = x.to::<f64>() + decay * float;
            write(float.to::<E>(), result);
        } else {
            integer = integer.wrapping_add(x.to());
            write(integer.to::<E>(), result);
        }
    }
}

fn scan_of<E: Element>(x: &Array, axis: usize, decay: f64, reverse: bool) -> Array {
    by_lines(x, axis, x.dims()[axis], E::DTYPE, &|lines, results| {
        let bytes = x.dims()[axis] * size_of::<E>();
        for (line, results) in lines.chunks_exact(bytes).zip(results.chunks_exact_mut(bytes)) {
            let steps = elements::<E>(line).zip(results.chunks_exact_mut(size_of::<E>()));
            if reverse { accumulate(steps.rev(), decay) } else { accumulate(steps, decay) }
        }
    })
}

/// Running totals along `axis`. With floats, each is its element plus `decay` times the last total.
pub fn scan(x: &Array, axis: usize, decay: f64, reverse: bool) -> Array {
    with_element!(x.dtype(), E => scan_of::<E>(x, axis, decay, reverse))
}
