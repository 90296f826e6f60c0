//! The checks and the small pieces of algebra that the ops share.

use crate::array::Array;
use crate::autodiff::Var;
use crate::element::DType;
use crate::error::{Error, Result};
use crate::kernel::{Binary, Linalg, Reduction, Routine};
use crate::ops::host::on_host;
use crate::shape::{Axes, Dims};

/// `a` in `f64`, and the type that it had.
pub fn matrices(op: &str, a: Var) -> Result<(Var, DType)> {
    if a.rank() < 2 {
        return Err(Error::Shape(format!("{op} needs a matrix, but the shape is {:?}", a.dims())));
    }
    let dtype = a.dtype();
    Ok((a.cast(DType::F64), dtype))
}

/// The same for square ones.
pub fn squares(op: &str, a: Var) -> Result<(Var, DType)> {
    match a.dims()[..] {
        [.., rows, columns] if rows != columns => Err(Error::Shape(format!(
            "{op} needs a square matrix, but the shape is {:?}",
            a.dims()
        ))),
        _ => matrices(op, a),
    }
}

/// `[rows, columns]`
pub fn sizes(a: &Var) -> [usize; 2] {
    [a.dims()[a.rank() - 2], a.dims()[a.rank() - 1]]
}

/// The axes before the last two.
pub fn batch(a: &Var) -> Dims {
    Dims::new(&a.dims()[..a.rank() - 2])
}

/// `batch`, and then the axes of one item.
pub fn batched(batch: &Dims, item: &[usize]) -> Dims {
    batch.iter().chain(item).copied().collect()
}

/// The results of `routine` on each matrix of `a`, which have these sizes.
pub fn run(op: &'static str, routine: Linalg, a: &Var, results: &[&[usize]]) -> Result<Vec<Array>> {
    on_host(op, Routine::Linalg(routine), a.rank() - 2, &[a.array()], results)
}

/// `[n, n]` `bool`s that are true on the diagonal, on the device of `like`.
pub fn diagonal(like: &Var, n: usize) -> Var {
    let positions = like.arange(n);
    positions.clone().unsqueeze(1).binary(Binary::Equal, positions)
}

/// An identity matrix for each matrix of `a`, as a constant.
pub fn identities(a: &Var) -> Var {
    diagonal(a, sizes(a)[0]).cast(a.dtype()).broadcast(*a.dims())
}

/// `(a + aᵀ) / 2`
pub fn symmetric_part(a: Var) -> Var {
    (a.clone() + a.transposed()) * 0.5
}

/// `(a - aᵀ) / 2`
pub fn skew_part(a: Var) -> Var {
    (a.clone() - a.transposed()) * 0.5
}

/// `[.., n]` as `[.., 1, n]`.
pub fn as_row(x: Var) -> Var {
    let axis = x.rank() - 1;
    x.unsqueeze(axis)
}

/// The largest magnitude in each matrix, as a constant that broadcasts to it.
pub fn largest(a: &Var) -> Var {
    let axes: Axes = (a.rank() - 2..a.rank()).collect();
    match a.dims().count() {
        0 => a.scalar_like(0),
        _ => a.detach().abs().extreme(Reduction::Max, axes),
    }
}

/// `gradient`, or for `None` zeros like `output`.
pub fn or_zeros(gradient: Option<Var>, output: &Var) -> Var {
    gradient.unwrap_or_else(|| output.scalar_like(0).broadcast(*output.dims()))
}
