//! Gather, and scatter-add, its transpose.

use super::own_width::with_width;
use super::threads::{self, PIECE, Shared};
use super::{memory, weights};
use crate::array::Array;
use crate::element::{DType, Element, Number, Working};
use crate::error::{Error, Result};
use crate::shape::{Dims, Layout, Walk};
use std::hint::select_unpredictable;
use std::ops::{AddAssign, Range};
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};

/// A running `f32` sum of up to this many terms is off by at most about 3e-5 of their total size.
const SHORT_SUM: usize = 1024;
/// The fewest neighbouring totals that are worth a thread of their own.
const LEAST_SHARE: usize = 128;

/// The layout of `index` without the repeats that a broadcast has made.
fn distinct(index: &Array) -> Layout {
    let Layout { dims, strides, .. } = *index.layout();
    let size = |(&len, &stride): (&usize, &usize)| if stride == 0 { len.min(1) } else { len };
    let dims: Dims = dims.iter().zip(strides.iter()).map(size).collect();
    Layout { dims, strides, offset: 0 }
}

fn for_distinct(index: &Array, mut visit: impl FnMut(i64)) {
    let layout = distinct(index);
    let walk = Walk::new([&layout]);
    let [step] = walk.steps();
    let values = index.host::<i64>();
    walk.runs(0..layout.dims.count(), |[start], len| {
        (0..len).for_each(|n| visit(values[start + n * step]))
    });
}

/// Whether all of `indices` are in `0..size`.
fn all_below(indices: &[i64], size: usize) -> bool {
    let (last, signs) = (size as i64 - 1, AtomicI64::new(0));
    threads::for_ranges(indices.len(), 2 * PIECE, |range| {
        // An index out of range is negative, or its distance from the last position is.
        let found = indices[range].iter().fold(0, |found, &at| found | at | last.wrapping_sub(at));
        if found < 0 {
            signs.store(found, Relaxed);
        }
    });
    signs.into_inner() == 0
}

/// Checks each distinct element of `index` once, so that the loops need not.
pub fn check_range(index: &Array, size: usize, ignore: Option<i64>) -> Result<()> {
    let layout = distinct(index);
    if layout.is_packed() && all_below(&index.host()[..layout.dims.count()], size) {
        return Ok(());
    }
    let mut bad = None;
    for_distinct(index, |value| {
        if value as u64 >= size as u64 && Some(value) != ignore {
            bad.get_or_insert(value);
        }
    });
    bad.map_or(Ok(()), |value| {
        Err(Error::Index(format!("index {value} is out of range for an axis of size {size}")))
    })
}

/// `table`'s layout under the index's dims, standing still along `axis`.
fn across(table: &Layout, index: &Array, axis: usize) -> Layout {
    Layout { dims: *index.dims(), strides: table.strides.with(axis, 0), offset: 0 }
}

fn gather_as<T: Number>(x: &Array, index: &Array, axis: usize, output: &mut Array) {
    let walk = Walk::new([output.layout(), index.layout(), &across(x.layout(), index, axis)]);
    let values = x.host::<T>();
    let indices = index.host::<i64>();
    let jump = x.layout().strides[axis];
    let [_, index_step, value_step] = walk.steps();
    threads::for_pieces(output.elements_mut::<T>(), PIECE, |start, piece| {
        walk.runs(start..start + piece.len(), |[to, at, from], len| {
            let run = &mut piece[to - start..][..len];
            if (index_step, value_step) == (0, 1) {
                return run.copy_from_slice(&values[from + indices[at] as usize * jump..][..len]);
            }
            if (index_step, value_step, jump) == (1, 0, 1) {
                let (line, indices) = (&values[from..], &indices[at..]);
                return run.iter_mut().zip(indices).for_each(|(slot, &n)| *slot = line[n as usize]);
            }
            for (n, slot) in run.iter_mut().enumerate() {
                *slot =
                    values[from + n * value_step + indices[at + n * index_step] as usize * jump];
            }
        });
    });
}

pub fn gather(x: &Array, index: &Array, axis: usize) -> Result<Array> {
    check_range(index, x.dims()[axis], None)?;
    let plainly = |x: &Array| {
        let mut output = memory::try_empty(Layout::contiguous(*index.dims()), x.dtype())?;
        with_width!(x.dtype(), T => gather_as::<T>(x, index, axis, &mut output));
        Ok(output)
    };
    if x.is_weight() { weights::gather(x, index, axis, plainly) } else { plainly(x) }
}

/// One task's part of a scatter: the terms that it reads, and the rows of the target that it writes.
struct Share {
    /// Over a count of the terms, the index, the source, and the target's row 0.
    walk: Walk<4>,
    terms: usize,
    /// Where the walk starts in each.
    starts: [usize; 4],
    rows: Range<usize>,
}

/// Cuts a scatter so that one thread adds all the terms of a sum, whose order is then fixed. The threads
/// share another axis, or else the target's rows, if the terms are whole rows that are about as many.
fn for_shares(
    target: &Layout,
    index: &Array,
    source: &Array,
    axis: usize,
    task: &(dyn Fn(Share) + Sync),
) {
    let dims = *index.dims();
    let layouts =
        [Layout::contiguous(dims), *index.layout(), *source.layout(), across(target, index, axis)];
    let (size, jump) = (target.dims[axis], target.strides[axis]);
    let tasks = threads::count().min(dims.count().div_ceil(2 * PIECE));
    let adds_rows =
        distinct(index).dims.count() == dims[axis] && jump * size == target.dims.count();
    let bands = if adds_rows && jump >= LEAST_SHARE && size <= 2 * dims[axis] { tasks } else { 1 };
    let (shared, piece) = match (0..dims.len()).find(|&other| other != axis && dims[other] > 1) {
        Some(shared) if bands == 1 => {
            let least = LEAST_SHARE.div_ceil(target.strides[shared]);
            (shared, dims[shared].div_ceil(tasks).max(least))
        }
        _ => (axis, dims[axis]),
    };
    threads::run(bands * dims[shared].div_ceil(piece), &|n| {
        let (band, start) = (n % bands, n / bands * piece);
        let part = dims.with(shared, piece.min(dims[shared] - start));
        task(Share {
            walk: Walk::new(layouts.map(|layout| Layout { dims: part, ..layout }).each_ref()),
            terms: part.count(),
            starts: layouts.map(|layout| start * layout.strides[shared]),
            rows: band * size.div_ceil(bands)..size.min((band + 1) * size.div_ceil(bands)),
        });
    });
}

/// Uses `add` to add each term of `source` to the element of `target` that `index` names.
/// `row_of` turns an index into a position along `axis`, or passes over it.
fn scatter_as<T: Number, Total: Number>(
    target: &mut Array,
    index: &Array,
    source: &Array,
    axis: usize,
    row_of: impl Fn(usize) -> Option<usize> + Sync,
    add: impl Fn(Total, T) -> Total + Sync,
) {
    let layout = *target.layout();
    let (size, jump) = (layout.dims[axis], layout.strides[axis]);
    let totals = Shared::of(target.host_mut::<Total>());
    for_shares(&layout, index, source, axis, &|Share { walk, terms, starts, rows }| {
        let [_, at, from, first] = starts;
        let (indices, values) = (&index.host::<i64>()[at..], &source.host::<T>()[from..]);
        let [_, index_step, value_step, total_step] = walk.steps();
        let sums = |index: i64, to: usize, len: usize| {
            let row = row_of(index as usize)?;
            if !rows.contains(&row) {
                assert!(row < size, "the indices have been checked");
                return None;
            }
            let start = first + to + row * jump;
            // SAFETY: the row is inside the target, and only this task has these positions of it.
            Some(unsafe { totals.slice(start..start + len) })
        };
        walk.runs(0..terms, |[_, at, from, to], len| {
            if (index_step, value_step, total_step) == (0, 1, 1) {
                let sums = sums(indices[at], to, len).unwrap_or_default();
                return sums
                    .iter_mut()
                    .zip(&values[from..])
                    .for_each(|(sum, &x)| *sum = add(*sum, x));
            }
            for n in 0..len {
                if let Some([sum]) = sums(indices[at + n * index_step], to + n * total_step, 1) {
                    *sum = add(*sum, values[from + n * value_step]);
                }
            }
        });
    });
}

/// `target` plus the terms, for `f32`s whose lines along `axis` are contiguous. Each line is summed
/// in a buffer of `Total`s, and its indices are checked on the way, so each array is read once.
fn scatter_lines<Total: Number + AddAssign>(
    target: &Array,
    index: &Array,
    source: &Array,
    axis: usize,
) -> Result<Array> {
    let (size, len) = (target.dims()[axis], index.dims()[axis]);
    let [index_step, value_step] = [index, source].map(|x| x.layout().strides[axis]);
    let dims = index.dims().with(axis, 1);
    let layouts = [Layout::contiguous(dims), *target.layout(), *index.layout(), *source.layout()];
    let walk = Walk::new(layouts.map(|layout| Layout { dims, ..layout }).each_ref());
    let mut totals = memory::try_empty(Layout::lines(*target.dims(), axis), DType::F32)?;
    let strayed = AtomicBool::new(false);
    let piece = size * PIECE.div_ceil(len);
    threads::for_pieces(totals.elements_mut::<f32>(), piece, |start, lines| {
        let mut sums: Vec<Total> = memory::vec_with_capacity(size);
        for (line, n) in lines.chunks_exact_mut(size).zip(start / size..) {
            let [_, first, at, from] = walk.offsets(n);
            sums.clear();
            sums.extend(target.host::<f32>()[first..][..size].iter().map(|x| x.to::<Total>()));
            let (indices, values) = (&index.host::<i64>()[at..], &source.host::<f32>()[from..]);
            let sums = &mut sums[..];
            let mut add = |at: i64, term: f32| match at as u64 {
                at if at < sums.len() as u64 => sums[at as usize] += term.to::<Total>(),
                _ => strayed.store(true, Relaxed),
            };
            if (index_step, value_step) == (1, 1) {
                indices[..len].iter().zip(values).for_each(|(&at, &term)| add(at, term));
            } else {
                (0..len).for_each(|n| add(indices[n * index_step], values[n * value_step]));
            }
            line.iter_mut().zip(&*sums).for_each(|(total, &sum)| *total = sum.to());
        }
    });
    if strayed.into_inner() {
        check_range(index, size, None)?;
    }
    Ok(totals)
}

/// The positions along `axis`, of which there are `size`, where a sum may have more than `SHORT_SUM`
/// terms. They are in order.
fn crowded_rows(index: &Array, axis: usize, size: usize) -> Vec<usize> {
    let len = index.dims()[axis];
    if len <= SHORT_SUM {
        return Vec::new();
    }
    let repeats = if index.layout().strides[axis] == 0 { SHORT_SUM as u16 + 1 } else { 1 };
    let mut hits = memory::collect(std::iter::repeat_n(0u16, size));
    for_distinct(index, |row| hits[row as usize] = hits[row as usize].saturating_add(repeats));
    let is_crowded = |&row: &usize| usize::from(hits[row]) > SHORT_SUM;
    let mut rows = memory::vec_with_capacity((0..size).filter(is_crowded).count());
    rows.extend((0..size).filter(is_crowded).take(rows.capacity()));
    rows
}

/// A long running sum stalls in `f32`, so the rows that get many terms are summed in `f64`.
fn scatter_floats(totals: &mut Array, index: &Array, source: &Array, axis: usize) -> Result<()> {
    let size = totals.dims()[axis];
    let crowded = crowded_rows(index, axis, size);
    if crowded.is_empty() {
        scatter_as(totals, index, source, axis, Some, |sum: f32, x: f32| sum + x);
        return Ok(());
    }
    let mut slots = memory::collect(std::iter::repeat_n(None, size));
    for (slot, &row) in crowded.iter().enumerate() {
        slots[row] = Some(slot);
    }
    let dims = totals.dims().with(axis, crowded.len());
    let mut wide = memory::try_empty(Layout::contiguous(dims), DType::F64)?;
    wide.elements_mut::<f64>().fill(0.0);
    scatter_as(
        &mut wide,
        index,
        source,
        axis,
        |row| slots[row],
        |sum: f64, x: f32| sum + f64::from(x),
    );
    let uncrowded = |row: usize| slots[row].is_none().then_some(row);
    scatter_as(totals, index, source, axis, uncrowded, |sum: f32, x: f32| sum + x);

    // Both arrays are contiguous, so each is `[outer, rows, inner]`.
    let inner: usize = dims[axis + 1..].iter().product();
    let totals = totals.elements_mut::<f32>();
    for (n, sums) in wide.elements::<f64>().chunks_exact(inner.max(1)).enumerate() {
        let row = n / crowded.len() * size + crowded[n % crowded.len()];
        for (total, sum) in totals[row * inner..].iter_mut().zip(sums) {
            *total = (f64::from(*total) + sum) as f32;
        }
    }
    Ok(())
}

pub fn scatter_add(target: Array, index: &Array, source: &Array, axis: usize) -> Result<Array> {
    let (dtype, size, len) = (target.dtype(), target.dims()[axis], index.dims()[axis]);
    let source = source.clone().cast(dtype.working());
    let mut totals = target.cast(dtype.working());
    // With few terms for each line, it is quicker to add them where the target is.
    let has_full_lines =
        totals.layout().strides[axis] == 1 && size <= 2 * len && len >= LEAST_SHARE;
    if dtype.working() == DType::F32 && has_full_lines {
        let scatter = if len > SHORT_SUM { scatter_lines::<f64> } else { scatter_lines::<f32> };
        return Ok(scatter(&totals, index, &source, axis)?.cast(dtype));
    }
    check_range(index, size, None)?;
    totals.make_writable();
    match dtype.working_type() {
        Working::F32 => scatter_floats(&mut totals, index, &source, axis)?,
        Working::F64 => scatter_as(&mut totals, index, &source, axis, Some, |a: f64, b: f64| a + b),
        Working::I64 => scatter_as(&mut totals, index, &source, axis, Some, i64::wrapping_add),
    }
    Ok(totals.cast(dtype))
}

pub fn scatter_max(target: Array, index: &Array, source: &Array, axis: usize) -> Result<Array> {
    fn larger<T: Number>(a: T, b: T) -> T {
        select_unpredictable((b > a) | b.partial_cmp(&b).is_none(), b, a)
    }
    check_range(index, target.dims()[axis], None)?;
    let dtype = target.dtype();
    let source = source.clone().cast(dtype.working());
    let mut peaks = target.cast(dtype.working());
    peaks.make_writable();
    match dtype.working_type() {
        Working::F32 => scatter_as(&mut peaks, index, &source, axis, Some, larger::<f32>),
        Working::F64 => scatter_as(&mut peaks, index, &source, axis, Some, larger::<f64>),
        Working::I64 => scatter_as(&mut peaks, index, &source, axis, Some, larger::<i64>),
    }
    Ok(peaks.cast(dtype))
}
