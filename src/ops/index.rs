//! Ops that take positions from an integer tensor. An index out of range is an error.

use super::{checks::same_device, movement::concat};
use crate::array::Array;
use crate::autodiff::{Record, Save, Var};
use crate::element::{DType, Scalar};
use crate::error::{Error, OrPanic, Result};
use crate::kernel::{Binary, Op};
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

/// As [`scatter_add`], but each element becomes the largest of those that meet there. NaN wins. The
/// result is a constant.
pub fn scatter_max(x: Var, index: &Var, source: &Var, axis: usize) -> Result<Var> {
    let at = positions("scatter_max", &x, index, axis)?;
    let operands = [x.into_array().into(), (&at).into(), source.array().into()];
    Op::ScatterMax { axis }.try_run(operands).map(Var::from)
}

/// `x`, with `source[.., i, ..]` written at `[.., index[.., i, ..], ..]`. Of several that go to one
/// place, the last along `axis` stays, and only that one gets a gradient.
pub fn scatter(x: Var, index: &Var, source: Var, axis: usize) -> Result<Var> {
    let at = Var::from(positions("scatter", &x, index, axis)?);
    same_device("scatter", &x, &source)?;
    if source.dims() != index.dims() {
        return Err(Error::mismatch("scatter", index.dims(), source.dims()));
    }
    // With `source` after `x`, each element comes from the last position that has a claim to it.
    let (dims, size) = (*x.dims(), x.dims()[axis]);
    let own = whole_slices(x.arange(size), &dims, axis);
    let later = x.arange(at.dims()[axis]).with_scalar(Binary::Add, Scalar::Int(size as i64));
    let origins = scatter_max(own, &at, &whole_slices(later, &dims, axis), axis)?;
    gather(concat(vec![x, source], axis)?, &origins, axis)
}

/// `x`, with slice `i` of `source` added to its slice `index[i]`, along `axis`.
pub fn index_add(x: Var, index: &Var, source: Var, axis: usize) -> Result<Var> {
    same_device("index_add", &x, index)?;
    if index.rank() != 1 || *source.dims() != x.dims().with(axis, index.dims()[0]) {
        let (x, index, source) = (x.dims(), index.dims(), source.dims());
        return Err(Error::Shape(format!(
            "index_add on axis {axis}: a source of {source:?} does not fit {x:?} with an index of \
             {index:?}"
        )));
    }
    let index = whole_slices(index.detach(), x.dims(), axis);
    scatter_add(x, &index, source, axis)
}

/// The integers `index`, in a line along `axis`, repeated over the other axes of `dims`. That names
/// whole slices of a tensor of that shape.
pub fn whole_slices(index: Var, dims: &Dims, axis: usize) -> Var {
    let count = index.dims().count();
    let line = dims.reduced(Axes::all(dims.len())).with(axis, count);
    index.cast(DType::I64).reshape(line).broadcast(dims.with(axis, count))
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
    let from = *x.dims();
    let dims = Dims::checked(&[&from[..axis], &index.dims()[..], &from[axis + 1..]].concat())?;
    Ok(gather(x, &whole_slices(index, &from, axis), axis)?.reshape(dims))
}
