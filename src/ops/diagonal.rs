//! The diagonals of matrices, which are the last two axes.

use super::index::gather;
use crate::array::{Array, Place};
use crate::autodiff::Var;
use crate::element::{DType, Scalar};
use crate::error::{Error, Result};
use crate::kernel::Binary;
use crate::shape::{Axes, Dims};

/// A constant with 1 where the row is the column, and 0 elsewhere.
pub fn eye(place: Place, [rows, columns]: [usize; 2], dtype: DType) -> Result<Var> {
    Dims::checked(&[rows, columns])?;
    let here = Var::from(Array::full(place, Dims::default(), DType::I64, 0.into())?);
    Ok(here.arange(rows).unsqueeze(1).binary(Binary::Equal, here.arange(columns)).cast(dtype))
}

/// The elements where `column - row = offset`, which take the place of the last two axes.
pub fn diagonal(x: Var, offset: isize) -> Result<Var> {
    let &[.., rows, columns] = &x.dims()[..] else {
        let message = format!("diagonal needs a matrix, but the shape is {:?}", x.dims());
        return Err(Error::Shape(message));
    };
    let row = offset.min(0).unsigned_abs().min(rows);
    let column = offset.max(0).unsigned_abs().min(columns);
    let len = (rows - row).min(columns - column);

    let last = x.rank() - 1;
    let x = x.slice(last - 1, row, len, 1);
    let columns = x.arange(len).with_scalar(Binary::Add, Scalar::Int(column as i64));
    let index = columns.unsqueeze(1).broadcast(x.dims().with(last, 1));
    Ok(gather(x, &index, last)?.squeeze(Axes::one(last)))
}

/// The main [`diagonal`] of matrices that must be square.
pub fn diagonal_of_square(x: Var) -> Result<Var> {
    match x.dims()[..] {
        [.., rows, columns] if rows != columns => Err(Error::Shape(format!(
            "diagonal: the matrices of {:?} are not square. Use `diagonal_at(0)`",
            x.dims()
        ))),
        _ => diagonal(x, 0),
    }
}

/// Square matrices with the last axis of `x` on their diagonals, and zeros elsewhere.
pub fn diag_embed(x: Var) -> Result<Var> {
    let Some(&len) = x.dims().last() else {
        return Err(Error::Shape("diag_embed needs a vector, but the shape is []".into()));
    };
    Dims::checked(&[&x.dims()[..], &[len]].concat())?;
    let on_diagonal = eye(x.array().place(), [len, len], DType::Bool)?;
    let (zero, rank) = (x.scalar_like(0), x.rank());
    Ok(on_diagonal.select(x.unsqueeze(rank), zero))
}

/// The diagonal matrix of a vector, or the diagonal of a matrix.
pub fn diag(x: Var) -> Result<Var> {
    match x.rank() {
        1 => diag_embed(x),
        2 => diagonal(x, 0),
        _ => Err(Error::Shape(format!(
            "diag needs a vector or a matrix, but the shape is {:?}. For a batch, use `diag_embed` \
             or `diagonal`",
            x.dims()
        ))),
    }
}
