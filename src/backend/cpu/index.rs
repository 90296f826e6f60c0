//! Gather, and scatter-add, its transpose.

use super::memory;
use super::threads::{self, PIECE};
use crate::array::Array;
use crate::element::{DType, Number};
use crate::error::{Error, Result};
use crate::shape::{Dims, Layout, Walk};

/// Checks each distinct element of `index` once, so that the loops need not.
pub fn check_range(index: &Array, size: usize, ignore: Option<i64>) -> Result<()> {
    let Layout { dims, strides, .. } = *index.layout();
    let distinct = |(&len, &stride): (&usize, &usize)| if stride == 0 { len.min(1) } else { len };
    let dims: Dims = dims.iter().zip(strides.iter()).map(distinct).collect();
    let walk = Walk::new([&Layout { dims, strides, offset: 0 }]);
    let values = index.host::<i64>();
    let mut bad = None;
    walk.runs(0..dims.count(), |[start], len| {
        let mut run = (0..len).map(|n| values[start + n * walk.steps()[0]]);
        bad = bad.or(run.find(|&value| value as u64 >= size as u64 && Some(value) != ignore));
    });
    bad.map_or(Ok(()), |value| {
        Err(Error::Index(format!("index {value} is out of range for an axis of size {size}")))
    })
}

/// `table`'s layout under the index's dims, standing still along `axis`.
fn across(table: &Array, index: &Array, axis: usize) -> Layout {
    Layout { dims: *index.dims(), strides: table.layout().strides.with(axis, 0), offset: 0 }
}

fn gather_as<T: Number>(x: &Array, index: &Array, axis: usize, output: &mut Array) {
    let walk = Walk::new([output.layout(), index.layout(), &across(x, index, axis)]);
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
            for (n, slot) in run.iter_mut().enumerate() {
                *slot =
                    values[from + n * value_step + indices[at + n * index_step] as usize * jump];
            }
        });
    });
}

pub fn gather(x: &Array, index: &Array, axis: usize) -> Result<Array> {
    check_range(index, x.dims()[axis], None)?;
    let mut output = memory::try_empty(Layout::contiguous(*index.dims()), x.dtype())?;
    match x.dtype().size() {
        1 => gather_as::<u8>(x, index, axis, &mut output),
        2 => gather_as::<i16>(x, index, axis, &mut output),
        4 => gather_as::<i32>(x, index, axis, &mut output),
        _ => gather_as::<i64>(x, index, axis, &mut output),
    }
    Ok(output)
}

/// On one thread, so that the terms of each sum are added in one order.
fn scatter_as<T: Number>(
    target: &mut Array,
    index: &Array,
    source: &Array,
    axis: usize,
    add: impl Fn(T, T) -> T,
) {
    let row_major = Layout::contiguous(*index.dims());
    let walk =
        Walk::new([&row_major, index.layout(), source.layout(), &across(target, index, axis)]);
    let [_, index_step, value_step, total_step] = walk.steps();
    let values = source.host();
    let indices = index.host::<i64>();
    let jump = target.layout().strides[axis];
    let totals = target.host_mut::<T>();
    walk.runs(0..index.count(), |[_, at, from, to], len| {
        if (index_step, value_step, total_step) == (0, 1, 1) {
            let run = &mut totals[to + indices[at] as usize * jump..][..len];
            return run.iter_mut().zip(&values[from..]).for_each(|(sum, &x)| *sum = add(*sum, x));
        }
        for n in 0..len {
            let sum =
                &mut totals[to + n * total_step + indices[at + n * index_step] as usize * jump];
            *sum = add(*sum, values[from + n * value_step]);
        }
    });
}

pub fn scatter_add(target: Array, index: &Array, source: &Array, axis: usize) -> Result<Array> {
    check_range(index, target.dims()[axis], None)?;
    let dtype = target.dtype();
    let source = source.clone().cast(dtype.working());
    let mut totals = target.cast(dtype.working());
    totals.make_writable();
    match dtype.working() {
        DType::F32 => scatter_as::<f32>(&mut totals, index, &source, axis, |a, b| a + b),
        DType::F64 => scatter_as::<f64>(&mut totals, index, &source, axis, |a, b| a + b),
        _ => scatter_as(&mut totals, index, &source, axis, i64::wrapping_add),
    }
    Ok(totals.cast(dtype))
}
