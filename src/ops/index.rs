//! Ops that take positions from an integer tensor. An index out of range is an error.

use super::checks::same_device;
use crate::array::Array;
use crate::autodiff::{Record, Save, Var};
use crate::element::DType;
use crate::error::{Error, OrPanic, Result};
use crate::kernel::Op;
use crate::shape::{Axes, Dims};

/// The `i64` positions in `index`, which must match `x` off `axis`.
fn positions(op: &str, x: &Var, index: &Var, axis: usize) -> Result<Array> {
    same_device(op, x, index)?;
    let off_axis = |var: &Var| var.dims().without(Axes::one(axis));
    if x.rank() != index.rank() || off_axis(x) != off_axis(index) {
        return Err(Error::mismatch(op, x.dims(), index.dims()));
    }
    Ok(index.array().clone().cast(DType::I64))
}

/// `y[.., i, ..] = x[.., index[.., i, ..], ..]`
pub fn gather(x: Var, index: &Var, axis: usize) -> Result<Var> {
    let at = positions("gather", &x, index, axis)?;
    let (record, dims) = (Record::of("gather", [&x, index], Save::Nothing), *x.dims());
    let y = Op::Gather { axis }.try_run([x.array().into(), (&at).into()])?;
    Ok(record.finish_pick(y, move |sum, dy| {
        let sum = sum.unwrap_or_else(|| dy.full_like(dims, 0));
        let dy = dy.cast(sum.dtype());
        scatter_add(sum, &at.clone().into(), dy, axis).or_panic()
    }))
}

/// `x`, with `source[.., i, ..]` added at `[.., index[.., i, ..], ..]`.
pub fn scatter_add(x: Var, index: &Var, source: Var, axis: usize) -> Result<Var> {
    let at = positions("scatter_add", &x, index, axis)?;
    same_device("scatter_add", &x, &source)?;
    if source.dims() != index.dims() {
        return Err(Error::mismatch("scatter_add", index.dims(), source.dims()));
    }
    let record = Record::of("scatter_add", [&x, &source, index], Save::Nothing);
    let y = Op::ScatterAdd { axis }.try_run([
        x.into_array().into(),
        (&at).into(),
        source.array().into(),
    ])?;
    Ok(record.finish(y, move |cx, dy| {
        let picked = cx.wants(1).then(|| gather(dy.clone(), &at.clone().into(), axis).or_panic());
        [Some(dy), picked]
    }))
}

/// One element from each line along `axis`. `index` and the result lack that axis.
pub fn pick(x: Var, index: Var, axis: usize) -> Result<Var> {
    if *index.dims() != x.dims().without(Axes::one(axis)) {
        return Err(Error::mismatch(&format!("pick on axis {axis}"), x.dims(), index.dims()));
    }
    Ok(gather(x, &index.unsqueeze(axis), axis)?.squeeze(Axes::one(axis)))
}

/// A constant of `dtype` with a new last axis: 1 at each index, and 0 elsewhere.
pub fn one_hot(index: &Var, classes: usize, dtype: DType) -> Result<Var> {
    let (axis, dims) = (index.rank(), Dims::checked(&[&index.dims()[..], &[classes]].concat())?);
    let zeros = Var::from(Array::full(index.array().place(), dims, dtype, 0.into())?);
    let index = index.detach().unsqueeze(axis);
    let ones = zeros.scalar_like(1).broadcast(*index.dims());
    scatter_add(zeros, &index, ones, axis)
}

/// Whole slices of `x`: the axes of `index` take the place of `axis`. On axis 0 of a table, this
/// is an embedding.
pub fn index_select(x: Var, index: Var, axis: usize) -> Result<Var> {
    let (from, count) = (*x.dims(), index.dims().count());
    let dims = Dims::checked(&[&from[..axis], &index.dims()[..], &from[axis + 1..]].concat())?;
    let line = from.reduced(Axes::all(from.len())).with(axis, count);
    let index = index.cast(DType::I64).reshape(line).broadcast(from.with(axis, count));
    Ok(gather(x, &index, axis)?.reshape(dims))
}
