//! Kernels that go through each line along an axis in order: arg-extremes, sorts and scans.
//!
//! They widen a chunk of a line at a time, so none needs a widened copy of its input.

use super::threads::{self, PIECE};
use super::{cast, memory};
use crate::array::Array;
use crate::element::{DType, Element, Number, Working, with_element};
use crate::shape::Layout;
use std::hint::select_unpredictable;

/// The elements that a search widens at a time.
const CHUNK: usize = 1024;
/// The elements that a search tests together.
const BLOCK: usize = 16;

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

/// Calls `visit` with the position and the elements of each chunk of a line of `dtype`, as its working
/// type `T`, until that returns `true`.
#[inline(always)]
fn for_chunks<T: Number>(
    line: &[u8],
    dtype: DType,
    buffer: &mut [T; CHUNK],
    mut visit: impl FnMut(usize, &[T]) -> bool,
) {
    for (n, chunk) in line.chunks(CHUNK * dtype.size()).enumerate() {
        let values = &mut buffer[..chunk.len() / dtype.size()];
        cast::widen(chunk, dtype, values);
        if visit(n * CHUNK, values) {
            return;
        }
    }
}

/// Whether any of `values` is NaN, or is larger or else smaller than `bar`. A search passes over most
/// blocks with only this, which is a few vector comparisons.
#[inline(always)]
#[allow(clippy::neg_cmp_op_on_partial_ord)] // a NaN must count
fn has_contender<T: Number>(values: &[T], bar: T, largest: bool) -> bool {
    let Ok(values) = <&[T; BLOCK]>::try_from(values) else { return true };
    match largest {
        true => values.iter().fold(false, |found, &x| found | !(x <= bar)),
        false => values.iter().fold(false, |found, &x| found | !(x >= bar)),
    }
}

/// The first NaN so far, or else the first of the largest or smallest values.
struct Extreme<T> {
    position: usize,
    value: T,
}

impl<T: Number> Extreme<T> {
    /// Takes in `values`, the first of which is at `start`. Returns whether it has met a NaN.
    fn search(&mut self, start: usize, values: &[T], largest: bool) -> bool {
        let Self { mut position, value: mut best } = *self;
        for (block, start) in values.chunks(BLOCK).zip((start..).step_by(BLOCK)) {
            if !has_contender(block, best, largest) {
                continue;
            }
            for (n, &value) in block.iter().enumerate() {
                if value.partial_cmp(&value).is_none() {
                    self.position = start + n;
                    return true;
                }
                let wins = if largest { value > best } else { value < best };
                position = select_unpredictable(wins, start + n, position);
                best = if wins { value } else { best };
            }
        }
        *self = Self { position, value: best };
        false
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
        let mut report = |extreme: Extreme<T>| {
            write(extreme.position as i64, results.next().expect("one for each line"))
        };
        let mut buffer = [T::ZERO; CHUNK];
        if len <= CHUNK {
            for lines in lines.chunks(CHUNK / len * len * size) {
                let values = &mut buffer[..lines.len() / size];
                cast::widen(lines, dtype, values);
                for line in values.chunks_exact(len) {
                    let mut extreme = start();
                    extreme.search(0, line, largest);
                    report(extreme);
                }
            }
            return;
        }
        for line in lines.chunks_exact(len * size) {
            let mut extreme = start();
            for_chunks(line, dtype, &mut buffer, |at, values| extreme.search(at, values, largest));
            report(extreme);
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

/// A key above its position. That breaks ties, so an unstable sort is stable.
trait Ranked: Copy + Ord {
    const LAST: Self;

    fn new(x: impl Element, descending: bool, position: usize) -> Self;
    fn position(self) -> i64;
}

impl Ranked for i128 {
    const LAST: Self = Self::MAX;

    fn new(x: impl Element, descending: bool, position: usize) -> Self {
        Self::from(sort_key(x) ^ -i64::from(descending)) << 64 | position as Self
    }

    fn position(self) -> i64 {
        self as i64
    }
}

/// For an `f32` in a line of under 2³² elements. It sorts about twice as fast.
impl Ranked for i64 {
    const LAST: Self = Self::MAX;

    fn new(x: impl Element, descending: bool, position: usize) -> Self {
        let x: f32 = x.to();
        let bits = if x.is_nan() { i32::MAX } else { (x + 0.0).to_bits() as i32 };
        let key = if bits < 0 { bits ^ i32::MAX } else { bits };
        Self::from(key ^ -i32::from(descending)) << 32 | position as Self
    }

    fn position(self) -> i64 {
        self & 0xffff_ffff
    }
}

/// `T` holds each element of `x`.
fn arg_sort_of<T: Number, R: Ranked>(
    x: &Array,
    axis: usize,
    descending: bool,
    count: usize,
) -> Array {
    let (len, dtype) = (x.dims()[axis], x.dtype());
    // When the list has grown to this, all but its first `count` go. The last of those is then a bar
    // that most of the line does not clear, so a top-k needs little time and memory.
    let most = count.saturating_mul(2).max(2 * BLOCK);
    by_lines(x, axis, count, DType::I64, &|lines, results| {
        let mut list: Vec<R> = memory::vec_with_capacity(len.min(most.saturating_add(BLOCK)));
        let mut buffer = [T::ZERO; CHUNK];
        let results = results.chunks_exact_mut(count * size_of::<i64>());
        for (line, results) in lines.chunks_exact(len * dtype.size()).zip(results) {
            list.clear();
            let mut bar: Option<[T; 1]> = None;
            let mut limit = R::LAST;
            for_chunks(line, dtype, &mut buffer, |start, values| {
                for (block, start) in values.chunks(BLOCK).zip((start..).step_by(BLOCK)) {
                    if bar.is_some_and(|[bar]| !has_contender(block, bar, descending)) {
                        continue;
                    }
                    let entries =
                        block.iter().zip(start..).map(|(&x, at)| R::new(x, descending, at));
                    list.extend(entries.filter(|&entry| entry < limit));
                    if list.len() >= most {
                        limit = *list.select_nth_unstable(count - 1).1;
                        list.truncate(count);
                        let element = &line[limit.position() as usize * dtype.size()..];
                        cast::widen(&element[..dtype.size()], dtype, bar.insert([T::ZERO]));
                    }
                }
                false
            });
            if list.len() > count {
                list.select_nth_unstable(count);
            }
            list[..count].sort_unstable();
            for (result, &entry) in results.chunks_exact_mut(size_of::<i64>()).zip(&list) {
                write(entry.position(), result);
            }
        }
    })
}

/// The positions of the first `count` elements of each line, in sorted order.
pub fn arg_sort(x: &Array, axis: usize, descending: bool, count: usize) -> Array {
    match x.dtype().working_type() {
        Working::F32 if u32::try_from(x.dims()[axis]).is_ok() => {
            arg_sort_of::<f32, i64>(x, axis, descending, count)
        }
        Working::F32 | Working::F64 => arg_sort_of::<f64, i128>(x, axis, descending, count),
        Working::I64 => arg_sort_of::<i64, i128>(x, axis, descending, count),
    }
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

/// The running sums of `N` lines of `len`, side by side, since each sum waits for the one before it.
#[inline(always)]
fn running_sums<const N: usize>(lines: &[f32], results: &mut [f32], len: usize, reverse: bool) {
    let mut totals = [0.0f64; N];
    for step in 0..len {
        let position = if reverse { len - 1 - step } else { step };
        for (n, total) in totals.iter_mut().enumerate() {
            *total += f64::from(lines[n * len + position]);
            results[n * len + position] = *total as f32;
        }
    }
}

/// The commonest scan: of `f32`s, with no decay.
fn cumsum(x: &Array, axis: usize, reverse: bool) -> Array {
    let (len, layout) = (x.dims()[axis], Layout::lines(*x.dims(), axis));
    let x = x.clone().arranged(layout, DType::F32);
    let mut y = memory::empty(layout, DType::F32);
    let piece = len * PIECE.div_ceil(len).next_multiple_of(2);
    threads::for_pieces(y.elements_mut(), piece, |start, results| {
        let pairs = x.elements()[start..].chunks(2 * len);
        for (lines, results) in pairs.zip(results.chunks_mut(2 * len)) {
            match results.len() > len {
                true => running_sums::<2>(lines, results, len, reverse),
                false => running_sums::<1>(lines, results, len, reverse),
            }
        }
    });
    y
}

/// Running totals along `axis`. With floats, each is its element plus `decay` times the last total.
pub fn scan(x: &Array, axis: usize, decay: f64, reverse: bool) -> Array {
    if x.dtype() == DType::F32 && decay == 1.0 {
        return cumsum(x, axis, reverse);
    }
    with_element!(x.dtype(), E => scan_of::<E>(x, axis, decay, reverse))
}
