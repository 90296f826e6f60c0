//! Reductions of the rows that share an id, such as the messages to one node of a graph. The ids may
//! come in any order, and a segment may have no rows.

use super::checks::same_device;
use super::index::{gather, scatter_add, scatter_max, whole_slices};
use crate::array::Array;
use crate::autodiff::{Record, Save, Var};
use crate::element::{DType, Scalar};
use crate::error::{Error, OrPanic, Result};
use crate::kernel::Binary;
use crate::shape::{Axes, Dims};

/// How many of the integers `ids` there are of each number below `bins`, as `i64`s.
pub fn occurrences(ids: &Var, bins: usize) -> Result<Var> {
    let ids = ids.detach().reshape(Dims::new(&[ids.dims().count()]));
    let zeros =
        Var::from(Array::full(ids.array().place(), Dims::new(&[bins]), DType::I64, 0.into())?);
    let ones = zeros.scalar_like(1).broadcast(*ids.dims());
    scatter_add(zeros, &ids, ones, 0)
}

/// Which segment each row of a tensor belongs to.
struct Segments {
    op: &'static str,
    /// `[rows]` `i64`s.
    ids: Var,
    /// The shape of a result: that of the tensor, with a segment in place of each row.
    dims: Dims,
}

impl Segments {
    fn of(op: &'static str, x: &Var, ids: &Var, count: usize) -> Result<Self> {
        same_device(op, x, ids)?;
        if x.rank() == 0 || ids.dims()[..] != x.dims()[..1] {
            let (x, ids) = (x.dims(), ids.dims());
            let message = format!("{op}: shape {x:?} needs an id for each row, not ids of {ids:?}");
            return Err(Error::Shape(message));
        }
        let dims = Dims::checked(&x.dims().with(0, count))?;
        Ok(Self { op, ids: ids.detach().cast(DType::I64), dims })
    }

    fn bad_id(&self, error: Error) -> Error {
        let Error::Index(cause) = error else { return error };
        Error::Index(format!("{}: an id is not one of the segments ({cause})", self.op))
    }

    /// The id of each element.
    fn index(&self) -> Var {
        whole_slices(self.ids.clone(), &self.dims, 0)
    }

    /// The number of rows in each segment, in a shape that broadcasts to a result's.
    fn sizes(&self) -> Result<Var> {
        let sizes = occurrences(&self.ids, self.dims[0]).map_err(|error| self.bad_id(error))?;
        Ok(sizes.reshape(self.dims.reduced(Axes::all(self.dims.len())).with(0, self.dims[0])))
    }

    fn sum(&self, x: Var) -> Result<Var> {
        scatter_add(x.full_like(self.dims, 0), &self.index(), x, 0).map_err(|e| self.bad_id(e))
    }

    /// The largest of each segment's rows and its `start`, as a constant.
    fn max(&self, x: &Var, start: Var) -> Result<Var> {
        scatter_max(start, &self.index(), x, 0).map_err(|error| self.bad_id(error))
    }

    /// For each row, its segment's part of `y`. The ids are known to be in range.
    fn spread(&self, y: Var) -> Var {
        gather(y, &self.index(), 0).or_panic()
    }
}

/// An empty segment gives 0.
pub fn sum(x: Var, ids: &Var, count: usize) -> Result<Var> {
    Segments::of("segment_sum", &x, ids, count)?.sum(x)
}

/// An empty segment gives 0.
pub fn mean(x: Var, ids: &Var, count: usize) -> Result<Var> {
    let segments = Segments::of("segment_mean", &x, ids, count)?;
    let dtype = x.dtype();
    let sizes = segments.sizes()?.with_scalar(Binary::Maximum, 1.into()).cast(dtype.working());
    Ok((segments.sum(x.widen())? / sizes).cast(dtype))
}

/// An empty segment gives 0. NaN wins, and ties share the gradient equally.
pub fn max(x: Var, ids: &Var, count: usize) -> Result<Var> {
    let segments = Segments::of("segment_max", &x, ids, count)?;
    let dtype = x.dtype();
    let lowest = match dtype.is_float() {
        true => x.scalar_like(f64::NEG_INFINITY),
        false => x.scalar_like(Scalar::Int(dtype.limits().least as i64)),
    };
    let start = segments.sizes()?.is_zero().fill_where(lowest, 0).broadcast(segments.dims);
    let y = segments.max(&x, start)?.into_array();

    let Segments { op, ids, dims } = segments;
    let ids = ids.into_array();
    Ok(Record::of(op, [&x], Save::InputsAndOutput).finish(y, move |cx, dy| {
        let segments = Segments { op, ids: ids.clone().into(), dims };
        let largest = segments.spread(cx.output().detach());
        let winners = cx.input(0).binary(Binary::Equal, largest).cast(dtype.working());
        let share = winners.clone() / segments.spread(segments.sum(winners).or_panic());
        [Some((segments.spread(dy).widen() * share).cast(dtype))]
    }))
}

/// `eˣ / Σ eˣ` over each segment's rows. The result has the shape of `x`.
pub fn softmax(x: Var, ids: &Var, count: usize) -> Result<Var> {
    let segments = Segments::of("segment_softmax", &x, ids, count)?;
    let (dtype, x) = (x.dtype(), x.widen());
    let peak = segments.max(&x, x.full_like(segments.dims, f64::NEG_INFINITY))?;
    let powers = (x - segments.spread(peak)).exp();
    Ok((powers.clone() / segments.spread(segments.sum(powers)?)).cast(dtype))
}
