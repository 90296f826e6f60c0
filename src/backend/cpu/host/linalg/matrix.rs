//! Matrices in `faer`'s own memory. That is always aligned alike, so the bits of a result do not depend
//! on where its operands lay.

use crate::backend::cpu::host::batch::Fault;
use crate::error::Error;
use faer::dyn_stack::{MemBuffer, StackReq};
use faer::{Mat, MatRef};

pub type Matrix = Mat<f64>;

pub const NOT_FINITE: Fault = "has a NaN or an infinity";

#[cold]
fn out_of_memory() -> ! {
    Error::Allocation("cannot allocate the working memory for a matrix".into()).panic()
}

/// `element(row, column)` at each place.
pub fn from_fn(rows: usize, columns: usize, element: impl FnMut(usize, usize) -> f64) -> Matrix {
    let mut matrix = Mat::new();
    matrix.try_reserve(rows, columns).unwrap_or_else(|_| out_of_memory());
    matrix.resize_with(rows, columns, element);
    matrix
}

pub fn zeros(rows: usize, columns: usize) -> Matrix {
    from_fn(rows, columns, |_, _| 0.0)
}

pub fn scratch(request: StackReq) -> MemBuffer {
    MemBuffer::try_new(request).unwrap_or_else(|_| out_of_memory())
}

/// Row-major `elements`, with these two `dims`.
pub fn load(elements: &[f64], dims: &[usize]) -> Matrix {
    from_fn(dims[0], dims[1], |i, j| elements[i * dims[1] + j])
}

/// Fills a row-major matrix of so many `columns` with `element(row, column)`.
pub fn store(target: &mut [f64], columns: usize, element: impl Fn(usize, usize) -> f64) {
    for (i, row) in target.chunks_exact_mut(columns).enumerate() {
        row.iter_mut().enumerate().for_each(|(j, slot)| *slot = element(i, j));
    }
}

pub fn require_finite(a: MatRef<'_, f64>) -> Result<(), Fault> {
    if a.is_all_finite() { Ok(()) } else { Err(NOT_FINITE) }
}

/// Multiplies each element by `factor`.
pub fn scale(a: &mut Matrix, factor: f64) {
    for j in 0..a.ncols() {
        a.col_as_slice_mut(j).iter_mut().for_each(|x| *x *= factor);
    }
}

/// Divides by a power of two, which is exact, so that the largest element is near 1 and no square
/// overflows or vanishes. It returns that power.
pub fn normalize(a: &mut Matrix) -> Result<f64, Fault> {
    require_finite(a.as_ref())?;
    let exponent = libm::frexp(a.norm_max()).1.clamp(-1000, 1000);
    scale(a, libm::ldexp(1.0, -exponent));
    Ok(libm::ldexp(1.0, exponent))
}

/// Puts `(a + aᵀ) / 2` in the lower triangle, which is all that `faer` reads of a symmetric matrix.
pub fn symmetrize(a: &mut Matrix) {
    for j in 0..a.ncols() {
        for i in j + 1..a.nrows() {
            a[(i, j)] = f64::midpoint(a[(i, j)], a[(j, i)]);
        }
    }
}
