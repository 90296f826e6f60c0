//! Sums, maxima and minima.
//!
//! Each pass folds short blocks along the axis and leaves one number per block for the next pass.
//! So no running sum grows long enough to stall, and the blocks are independent tasks. A type
//! that is narrower than its working type is widened one task's share at a time.

use super::copy::Reader;
use super::own_width::with_width;
use super::rows::for_spans;
use super::simd::{Lane, Simd, Vector, with_simd, with_simd_of};
use super::threads::{self, PIECE, Shared};
use super::{cast, memory};
use crate::array::Array;
use crate::element::{DType, Element, Number, Working};
use crate::kernel::{Real, Reduction};
use crate::shape::{Axes, Dims, Layout};
use std::ops::{BitXor, Range};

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
    fold_across(totals, combine)
}

#[inline(always)]
fn fold_across<T: Number>(mut totals: [T; WIDTH], combine: impl Fn(T, T) -> T) -> T {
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

/// Adds `rows`, which are `inner` apart, into `totals`.
fn sum_integers(rows: &[i64], inner: usize, totals: &mut [i64]) {
    if inner == 1 {
        totals[0] = rows.iter().copied().fold(0, i64::wrapping_add);
        return;
    }
    totals.copy_from_slice(&rows[..totals.len()]);
    for row in rows.chunks(inner).skip(1) {
        fold_into(totals, row, &i64::wrapping_add);
    }
}

#[inline(always)]
fn fold_floats_run<T: Lane>(reduction: Reduction, run: &[T]) -> T {
    match reduction {
        Reduction::Sum => fold_run(run, |a, b| a + b),
        Reduction::Max => fold_run(run, |a, b| if (b > a) | b.is_nan() { b } else { a }),
        Reduction::Min => fold_run(run, |a, b| if (b < a) | b.is_nan() { b } else { a }),
    }
}

/// Adds `rows`, which are `inner` apart, in order and in registers: `N` vectors of columns at a time, for
/// as long as there are that many. It returns the columns that it has done.
#[inline(always)]
fn sum_columns<T: Lane, S: Simd<T>, const N: usize>(
    simd: S,
    rows: &[T],
    inner: usize,
    totals: &mut [T],
    done: usize,
) -> usize {
    let mut first = done;
    while totals.len() - first > (N - 1) * S::LANES {
        let end = totals.len().min(first + N * S::LANES);
        let mut sums = [simd.splat(T::of(-0.0)); N];
        let mut start = 0;
        while start < rows.len() {
            let row = &rows[start + first..start + end];
            for n in 0..N {
                sums[n] = sums[n] + simd.take(&row[n * S::LANES..]);
            }
            start += inner;
        }
        for n in 0..N {
            sums[n].put(&mut totals[first + n * S::LANES..end]);
        }
        first = end;
    }
    first
}

/// The maxima or minima of `rows`, which are `inner` apart. The compiler would turn a plain loop into
/// masked stores, which are slow on AMD's processors.
#[inline(always)]
fn extreme_columns<T: Lane, S: Simd<T>>(
    simd: S,
    largest: bool,
    rows: &[T],
    inner: usize,
    totals: &mut [T],
) {
    totals.copy_from_slice(&rows[..totals.len()]);
    for row in rows.chunks(inner).skip(1) {
        let row = &row[..totals.len()];
        for_spans!(simd, row.len(), span => {
            let (total, x) = (span.get(totals), span.get(row));
            let extreme = if largest { total.at_least(x) } else { total.at_most(x) };
            span.set(totals, Vector::select(x.eq(x), extreme, x));
        });
    }
}

#[inline(always)]
fn fold_vectors<T: Lane, S: Simd<T>>(
    simd: S,
    reduction: Reduction,
    rows: &[T],
    inner: usize,
    totals: &mut [T],
) {
    if inner == 1 {
        totals[0] = fold_floats_run(reduction, rows);
        return;
    }
    if reduction != Reduction::Sum {
        return extreme_columns(simd, reduction == Reduction::Max, rows, inner, totals);
    }
    let done = sum_columns::<T, S, 4>(simd, rows, inner, totals, 0);
    let done = sum_columns::<T, S, 2>(simd, rows, inner, totals, done);
    sum_columns::<T, S, 1>(simd, rows, inner, totals, done);
}

#[inline(never)]
fn fold_floats<T: Lane>(reduction: Reduction, rows: &[T], inner: usize, totals: &mut [T]) {
    with_simd_of!(T, simd => fold_vectors(simd, reduction, rows, inner, totals));
}

/// Folds `rows`, which are `inner` apart, to the elements that are the largest once the bits of `mask`
/// are inverted. Inverting all of them reverses the order, so this finds minima too.
#[inline(always)]
fn masked_maxima<T>(rows: &[T], inner: usize, totals: &mut [T], mask: T)
where
    T: Copy + Ord + BitXor<Output = T>,
{
    if inner == 1 {
        totals[0] = rows.iter().fold(rows[0] ^ mask, |best, &x| best.max(x ^ mask)) ^ mask;
        return;
    }
    totals.copy_from_slice(&rows[..totals.len()]);
    for row in rows.chunks(inner).skip(1) {
        for (total, &x) in totals.iter_mut().zip(row) {
            *total = (*total ^ mask).max(x ^ mask) ^ mask;
        }
    }
}

/// The first pass of a sum of all elements, for terms that arrive a stretch at a time.
pub struct RunningSum([f32; WIDTH]);

impl RunningSum {
    /// The terms in one of the pass's blocks.
    pub const TERMS: usize = DEPTH * WIDTH;

    /// The total of a whole block, or of what is left at the end.
    pub fn of_block(terms: &[f32]) -> f32 {
        let mut total = [0.0];
        fold_floats(Reduction::Sum, terms, 1, &mut total);
        total[0]
    }

    /// Takes the `terms` from position `start` on, and gives the block's total if they end it. Only
    /// the last stretch may be no multiple of 32.
    pub fn add(&mut self, start: usize, terms: &[f32], is_last: bool) -> Option<f32> {
        let add = |a: f32, b: f32| a + b;
        let ends = is_last || (start + terms.len()).is_multiple_of(Self::TERMS);
        if start.is_multiple_of(Self::TERMS) {
            if terms.len() < WIDTH {
                return Some(fold_run(terms, add));
            }
            self.0 = [-0.0; WIDTH];
        }
        let (chunks, rest) = terms.as_chunks::<WIDTH>();
        let mut totals = self.0;
        with_simd!(simd => for chunk in chunks {
            fold_into(&mut totals, chunk, &add);
        });
        fold_into(&mut totals, rest, &add);
        self.0 = totals;
        ends.then(|| fold_across(totals, add))
    }
}

/// The pass that folds `axes` of the packed `layout`, if there is exactly one.
pub fn only_pass(layout: &Layout, axes: Axes) -> Option<Pass> {
    let order = layout.order();
    let moving: Dims = order.iter().copied().filter(|&axis| layout.dims[axis] > 1).collect();
    let first = moving.iter().position(|&axis| axes.contains(axis))?;
    let end = moving.iter().rposition(|&axis| axes.contains(axis))? + 1;
    let size = |axes: &[usize]| axes.iter().map(|&axis| layout.dims[axis]).product();
    let pass = Pass::new(size(&moving[..first]), size(&moving[first..end]), size(&moving[end..]));
    let together = moving[first..end].iter().all(|&axis| axes.contains(axis));
    (layout.is_packed() && together && pass.blocks == 1).then_some(pass)
}

/// One pass, which folds `[outer, len, inner]` to `[outer, blocks, inner]`.
pub struct Pass {
    outer: usize,
    len: usize,
    inner: usize,
    /// The rows in a full block.
    block: usize,
    blocks: usize,
    /// The columns in a full strip, and the strips across `inner`.
    columns: usize,
    strips: usize,
}

/// One strip of one block. Consecutive units have consecutive totals.
struct Unit {
    /// The position of its first term.
    first: usize,
    rows: usize,
    /// The positions of its totals, one for each of its columns.
    totals: Range<usize>,
}

impl Pass {
    fn new(outer: usize, len: usize, inner: usize) -> Self {
        let block = if inner == 1 { DEPTH * WIDTH } else { DEPTH };
        Self {
            outer,
            len,
            inner,
            block,
            blocks: len.div_ceil(block),
            columns: COLUMNS,
            strips: inner.div_ceil(COLUMNS),
        }
    }

    /// For extremes, which go along each row and not down the columns, and so want more of it.
    fn with_wide_strips(self) -> Self {
        let columns = 4 * COLUMNS;
        Self { columns, strips: self.inner.div_ceil(columns), ..self }
    }

    /// For integer extremes, which lose nothing in a long run, and get through a short one faster than
    /// they find it.
    fn with_long_runs(self) -> Self {
        let block = if self.inner == 1 { 4 * PIECE } else { self.block };
        Self { block, blocks: self.len.div_ceil(block), ..self }
    }

    #[inline(always)]
    fn unit(&self, n: usize) -> Unit {
        let Self { len, inner, block, blocks, columns, strips, .. } = *self;
        let (row, column) = (n / strips, n % strips * columns);
        let skipped = row % blocks * block;
        let start = row * inner + column;
        Unit {
            first: (row / blocks * len + skipped) * inner + column,
            rows: block.min(len - skipped),
            totals: start..start + columns.min(inner - column),
        }
    }

    /// Folds floats on this thread, where the pass has one block.
    pub fn fold_here<T: Lane>(&self, reduction: Reduction, x: &[T], folded: &mut [T]) {
        let len = self.len * self.inner;
        for n in 0..self.outer {
            fold_floats(
                reduction,
                &x[n * len..][..len],
                self.inner,
                &mut folded[n * self.inner..][..self.inner],
            );
        }
    }

    /// The most terms in a unit.
    fn unit_len(&self) -> usize {
        self.block.min(self.len) * self.inner.min(self.columns)
    }

    fn for_units(&self, task: impl Fn(Range<usize>) + Sync) {
        let units = self.outer * self.blocks * self.strips;
        threads::for_ranges(units, (2 * PIECE).div_ceil(self.unit_len()), task);
    }

    /// Folds `x`, taken in the order of the packed `layout`, into an array of `dtype`. `fold` is
    /// given some rows, the distance between them, and their totals.
    fn run<T: Number>(
        &self,
        x: &Array,
        layout: &Layout,
        dtype: DType,
        fold: impl Fn(&[T], usize, &mut [T]) + Sync,
    ) -> Array {
        let dims = Dims::new(&[self.outer, self.blocks, self.inner]);
        let mut folded = memory::empty(Layout::contiguous(dims), dtype);
        if x.dtype() == T::DTYPE && dtype == T::DTYPE {
            self.fold_directly(x.elements(), folded.elements_mut(), fold);
        } else {
            self.fold_widened(x, layout, &mut folded, fold);
        }
        folded
    }

    fn fold_directly<T: Number>(
        &self,
        x: &[T],
        folded: &mut [T],
        fold: impl Fn(&[T], usize, &mut [T]) + Sync,
    ) {
        let folded = Shared::of(folded);
        self.for_units(|units| {
            for Unit { first, rows, totals } in units.map(|n| self.unit(n)) {
                let rows = &x[first..][..(rows - 1) * self.inner + totals.len()];
                // SAFETY: each unit has its own totals.
                fold(rows, self.inner, unsafe { folded.slice(totals) });
            }
        });
    }

    /// The maxima or minima of the packed integers or `bool`s `x`, in their own width.
    fn integer_extremes(&self, reduction: Reduction, x: &Array) -> Array {
        let dims = Dims::new(&[self.outer, self.blocks, self.inner]);
        let mut folded = memory::empty(Layout::contiguous(dims), x.dtype());
        // Bytes are compared as `u8`s, so an `i8` needs its sign bit inverted.
        let sign = if x.dtype() == DType::I8 { 0x80 } else { 0 };
        let mask: i64 = if reduction == Reduction::Max { sign } else { !sign };
        with_width!(x.dtype(), T => {
            self.fold_directly(x.elements::<T>(), folded.elements_mut(), |rows, inner, totals| {
                with_simd!(simd => masked_maxima(rows, inner, totals, mask.to()))
            })
        });
        folded
    }

    /// Each task reads its terms into a buffer of `T`s, and casts its totals to the type of `folded`.
    fn fold_widened<T: Number>(
        &self,
        x: &Array,
        layout: &Layout,
        folded: &mut Array,
        fold: impl Fn(&[T], usize, &mut [T]) + Sync,
    ) {
        assert!(layout.is_packed() && layout.dims.count() == self.outer * self.len * self.inner);
        let reader = (!x.layout().steps_like(layout)).then(|| Reader::new(x, layout, T::DTYPE));
        let (bytes, size) = (x.host::<u8>(), x.dtype().size());
        let read = |start: usize, terms: &mut [T]| match &reader {
            // SAFETY: the layout is packed, and holds the terms of every unit.
            Some(reader) => unsafe { reader.read_into(start, terms) },
            None => cast::widen(&bytes[start * size..][..terms.len() * size], x.dtype(), terms),
        };
        let dtype = folded.dtype();
        let folded = Shared::of(folded.host_mut::<u8>());
        let stride = self.inner.min(self.columns);
        self.for_units(|units| {
            let (head, tail) = (self.unit(units.start), self.unit(units.end - 1));
            let results = head.totals.start..tail.totals.end;
            let room = units.len() * self.unit_len();
            let mut buffer = memory::scratch::<T>(&[room + results.len()]);
            let (terms, all_totals) = buffer.elements_mut::<T>().split_at_mut(room);
            if self.strips == 1 {
                // The units' terms follow each other, so one read gets them all.
                read(head.first, &mut terms[..tail.first + tail.rows * stride - head.first]);
            }
            for Unit { first, rows, totals } in units.map(|n| self.unit(n)) {
                let start = if self.strips == 1 { first - head.first } else { 0 };
                let terms = &mut terms[start..][..rows * stride];
                if self.strips > 1 {
                    for (n, row) in terms.chunks_exact_mut(stride).enumerate() {
                        read(first + n * self.inner, &mut row[..totals.len()]);
                    }
                }
                fold(
                    terms,
                    stride,
                    &mut all_totals[totals.start - results.start..][..totals.len()],
                );
            }
            let bytes = results.start * dtype.size()..results.end * dtype.size();
            // SAFETY: each unit has its own totals.
            cast::narrow(all_totals, dtype, unsafe { folded.slice(bytes) });
        });
    }
}

pub fn reduce(reduction: Reduction, x: &Array, axes: Axes) -> Array {
    let dims = x.dims().reduced(axes);
    let (dtype, working) = (x.dtype(), x.dtype().working());
    let order = x.layout().order();
    let mut layout = Layout::ordered(*x.dims(), &order);
    let keeps_width = !dtype.is_float() && reduction != Reduction::Sum;
    // A pass that widens can read any layout.
    let widens = dtype != working && !keeps_width && dims.count() < x.count();
    let mut partial = if widens { x.clone() } else { x.clone().arranged(layout, dtype) };
    // Only a sum of floats loses anything when its partial results have the narrow type.
    let rounds = dtype.is_float() && matches!(reduction, Reduction::Sum);
    // From the innermost axis outwards, neighbours that are both reduced fold as one axis.
    let moving: Dims = order.iter().rev().copied().filter(|&axis| x.dims()[axis] > 1).collect();
    let mut outer = x.count();
    let mut inner = 1;
    for group in moving.chunk_by(|&a, &b| axes.contains(a) == axes.contains(b)) {
        let mut len: usize = group.iter().map(|&axis| x.dims()[axis]).product();
        outer /= len;
        while axes.contains(group[0]) && len > 1 {
            let pass = Pass::new(outer, len, inner);
            let pass = match reduction {
                _ if keeps_width => pass.with_wide_strips().with_long_runs(),
                Reduction::Max | Reduction::Min if !widens => pass.with_wide_strips(),
                _ => pass,
            };
            let is_last = outer * pass.blocks * inner == dims.count();
            let output = if rounds && !is_last { working } else { dtype };
            partial = match dtype.working_type() {
                Working::F32 => {
                    pass.run::<f32>(&partial, &layout, output, |rows, stride, totals| {
                        fold_floats(reduction, rows, stride, totals)
                    })
                }
                Working::F64 => {
                    pass.run::<f64>(&partial, &layout, output, |rows, stride, totals| {
                        fold_floats(reduction, rows, stride, totals)
                    })
                }
                Working::I64 if keeps_width => pass.integer_extremes(reduction, &partial),
                Working::I64 => pass.run(&partial, &layout, output, sum_integers),
            };
            layout = *partial.layout();
            len = pass.blocks;
        }
        inner *= len;
    }
    let layout = Layout { offset: partial.layout().offset, ..Layout::ordered(dims, &order) };
    partial.view(layout)
}

/// The two `[len]` totals of `[parts, 2, len]`.
pub fn pair_of_sums(partial: &Array) -> [Array; 2] {
    let sums = reduce(Reduction::Sum, partial, Axes::one(0));
    let line = Dims::new(&partial.dims()[2..]);
    [0, 1].map(|n| sums.clone().with_layout(|layout| layout.sliced(1, n, 1, 1)).reshape(line))
}
