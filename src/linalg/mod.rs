//! Linear algebra, with the feature `linalg`.
//!
//! Each function takes a batch of matrices, `[.., rows, columns]`, by value or by reference. It works
//! in `f64` whatever the element type, and has derivatives of every order. An empty matrix or batch is
//! no fault.
//!
//! # Errors
//! Run-time sizes that do not fit are an error. So is a matrix that is singular or not positive
//! definite where it must not be, or that has a NaN or an infinity; the error gives its place in the
//! batch. A right-hand side is not checked, so a NaN there spreads through its column of the solution.

mod shapes;

pub use crate::kernel::Triangle;
pub use shapes::{Matrices, SameRows, Shorter, Solves, Square};

use crate::autodiff::Var;
use crate::element::Float;
use crate::error::{Error, Result, catch};
use crate::ops::linalg as ops;
use crate::shape::{Axis, Extent, Shape, assertions};
use crate::tensor::{Device, IntoTensor, Merge, Merged, Tape, Tensor, check_sizes};
use crate::user_line::note_caller;

/// The results of `op`, and the device to give them.
#[track_caller]
fn apply<S, E, D, T, R>(a: Tensor<S, E, D, T>, op: fn(Var) -> Result<R>) -> Result<(R, D)> {
    let _line = note_caller();
    Ok((catch(|| op(a.var))?, a.device))
}

#[track_caller]
fn apply_to_square<S: Matrices, E, D, T, R>(
    a: Tensor<S, E, D, T>,
    op: fn(Var) -> Result<R>,
) -> Result<(R, D)> {
    const { is_square::<S>() };
    apply(a, op)
}

const fn is_square<S: Matrices>() {
    let message = "a square matrix is needed, but it has # rows and # columns";
    assertions::equal(message, S::Rows::SIZE, S::Columns::SIZE);
}

/// The result of `op` on matrices and their right-hand side.
#[track_caller]
fn apply_to_system<S: Solves<B>, B: Shape, E: Float, D: Device, T: Tape + Merge<U>, U: Tape>(
    name: &str,
    a: Tensor<S, E, D, T>,
    b: Tensor<B, E, D, U>,
    op: impl FnOnce(Var, Var) -> Result<Var>,
) -> Result<Tensor<S::Solution, E, D, Merged<T, U>>> {
    const {
        let message = "the matrix has # rows, but the right-hand side has #";
        assertions::equal(message, S::Rows::SIZE, S::Given::SIZE);
    }
    check_sizes(name, [(a.dims(), S::STRETCHES), (b.dims(), B::STRETCHES)], 2)?;
    a.try_apply(|a| catch(|| op(a, b.var)))
}

/// The lower triangular `l` with a positive diagonal and `l lᵀ = a`. It is an error if `a` is not
/// positive definite.
///
/// It factors the symmetric part, `(a + aᵀ) / 2`, so its gradient is symmetric.
#[track_caller]
pub fn cholesky<S: Matrices, E: Float, D: Device, T: Tape>(
    a: impl IntoTensor<Shape = S, Element = E, Device = D, Tape = T>,
) -> Result<Tensor<S, E, D, T>, Error>
where
    S::Rows: Square<S::Columns>,
{
    let (l, device) = apply_to_square(a.into_tensor(), ops::cholesky)?;
    Tensor::try_wrap(Ok(l), device)
}

/// The `x` with `a x = b`. It is an error if `a` is singular.
///
/// `b` is a vector if its rank is 1. Otherwise it is matrices, whose batch broadcasts with that of `a`.
#[track_caller]
pub fn solve<S: Solves<B>, B: Shape, E: Float, D: Device, T: Tape + Merge<U>, U: Tape>(
    a: impl IntoTensor<Shape = S, Element = E, Device = D, Tape = T>,
    b: impl IntoTensor<Shape = B, Element = E, Device = D, Tape = U>,
) -> Result<Tensor<S::Solution, E, D, Merged<T, U>>, Error>
where
    S::Rows: Square<S::Columns> + SameRows<S::Given>,
{
    const { is_square::<S>() };
    apply_to_system("solve", a.into_tensor(), b.into_tensor(), ops::solve)
}

/// [`solve`] for one `triangle` of `a`. The other is not read, and gets a gradient of 0. It is an error
/// if the diagonal has a 0.
#[track_caller]
pub fn solve_triangular<S: Solves<B>, B: Shape, E: Float, D: Device, T: Tape + Merge<U>, U: Tape>(
    a: impl IntoTensor<Shape = S, Element = E, Device = D, Tape = T>,
    b: impl IntoTensor<Shape = B, Element = E, Device = D, Tape = U>,
    triangle: Triangle,
) -> Result<Tensor<S::Solution, E, D, Merged<T, U>>, Error>
where
    S::Rows: Square<S::Columns> + SameRows<S::Given>,
{
    const { is_square::<S>() };
    let op = |a, b| ops::solve_triangular(a, b, triangle);
    apply_to_system("solve_triangular", a.into_tensor(), b.into_tensor(), op)
}

/// The least-squares solution of `a x = b`, with `b` as in [`solve`]. If `a` is wide, it is the exact
/// solution of least norm. It is an error if the rank of `a` is not full.
#[track_caller]
pub fn lstsq<S: Solves<B>, B: Shape, E: Float, D: Device, T: Tape + Merge<U>, U: Tape>(
    a: impl IntoTensor<Shape = S, Element = E, Device = D, Tape = T>,
    b: impl IntoTensor<Shape = B, Element = E, Device = D, Tape = U>,
) -> Result<Tensor<S::Solution, E, D, Merged<T, U>>, Error>
where
    S::Rows: SameRows<S::Given>,
{
    apply_to_system("lstsq", a.into_tensor(), b.into_tensor(), ops::lstsq)
}

/// The inverse. It is an error if `a` is singular. To multiply by it, [`solve`] is faster and more exact.
#[track_caller]
pub fn inv<S: Matrices, E: Float, D: Device, T: Tape>(
    a: impl IntoTensor<Shape = S, Element = E, Device = D, Tape = T>,
) -> Result<Tensor<S, E, D, T>, Error>
where
    S::Rows: Square<S::Columns>,
{
    let (inverse, device) = apply_to_square(a.into_tensor(), ops::inv)?;
    Tensor::try_wrap(Ok(inverse), device)
}

/// The sign of the determinant, and the logarithm of its magnitude. A singular matrix gives 0 and −∞,
/// and a gradient of NaN.
#[track_caller]
pub fn slogdet<S: Matrices, E: Float, D: Device, T: Tape>(
    a: impl IntoTensor<Shape = S, Element = E, Device = D, Tape = T>,
) -> Result<(Tensor<S::Batch, E, D>, Tensor<S::Batch, E, D, T>), Error>
where
    S::Rows: Square<S::Columns>,
{
    let ([sign, log], device) = apply_to_square(a.into_tensor(), ops::slogdet)?;
    Ok((Tensor::try_wrap(Ok(sign), device.clone())?, Tensor::try_wrap(Ok(log), device)?))
}

/// The matrix exponential, `Σ aᵏ / k!`. As with `exp`, a matrix that is not finite, or whose
/// exponential overflows, gives a result that is not finite, and no error.
#[track_caller]
pub fn matrix_exp<S: Matrices, E: Float, D: Device, T: Tape>(
    a: impl IntoTensor<Shape = S, Element = E, Device = D, Tape = T>,
) -> Result<Tensor<S, E, D, T>, Error>
where
    S::Rows: Square<S::Columns>,
{
    let (y, device) = apply_to_square(a.into_tensor(), ops::matrix_exp)?;
    Tensor::try_wrap(Ok(y), device)
}

/// `(q, r)` with `q r = a`, in PyTorch's reduced mode. The columns of `q` are orthonormal, and `r` is
/// upper triangular, with no negative element on its diagonal.
///
/// A 0 on that diagonal shows that the first columns of `a` are dependent. There is then no gradient,
/// and the backward pass fails.
#[track_caller]
pub fn qr<S: Matrices<Rows: Extent, Columns: Extent>, E: Float, D: Device, T: Tape>(
    a: impl IntoTensor<Shape = S, Element = E, Device = D, Tape = T>,
) -> Result<
    (
        Tensor<S::With<S::Rows, Shorter<S>>, E, D, T>,
        Tensor<S::With<Shorter<S>, S::Columns>, E, D, T>,
    ),
    Error,
> {
    let ([q, r], device) = apply(a.into_tensor(), ops::qr)?;
    Ok((Tensor::try_wrap(Ok(q), device.clone())?, Tensor::try_wrap(Ok(r), device)?))
}

/// `(u, s, vh)` with `u diag(s) vh = a`, as PyTorch's with `full_matrices=False`. The singular values
/// `s` descend. The columns of `u` have the signs that [`eigh`] gives its vectors.
///
/// Where values repeat, a gradient through `u` or `vh` is NaN, as it is through the vectors of the
/// longer side where a value is 0. A gradient through `s` alone is always finite.
#[track_caller]
pub fn svd<S: Matrices<Rows: Extent, Columns: Extent>, E: Float, D: Device, T: Tape>(
    a: impl IntoTensor<Shape = S, Element = E, Device = D, Tape = T>,
) -> Result<
    (
        Tensor<S::With<S::Rows, Shorter<S>>, E, D, T>,
        Tensor<S::Vectors<Shorter<S>>, E, D, T>,
        Tensor<S::With<Shorter<S>, S::Columns>, E, D, T>,
    ),
    Error,
> {
    let ([u, s, vh], device) = apply(a.into_tensor(), ops::svd)?;
    let (u, s) =
        (Tensor::try_wrap(Ok(u), device.clone())?, Tensor::try_wrap(Ok(s), device.clone())?);
    Ok((u, s, Tensor::try_wrap(Ok(vh), device)?))
}

/// The eigenvalues of the symmetric part, `(a + aᵀ) / 2`, in ascending order, and orthonormal
/// eigenvectors as columns. In each vector, the first element that is at least 0.9 times as large as
/// any other is positive.
///
/// Where values repeat, a gradient through the vectors is NaN. One through the values alone is always
/// finite.
#[track_caller]
pub fn eigh<S: Matrices, E: Float, D: Device, T: Tape>(
    a: impl IntoTensor<Shape = S, Element = E, Device = D, Tape = T>,
) -> Result<(Tensor<S::Vectors<S::Rows>, E, D, T>, Tensor<S, E, D, T>), Error>
where
    S::Rows: Square<S::Columns>,
{
    let ([values, vectors], device) = apply_to_square(a.into_tensor(), ops::eigh)?;
    Ok((Tensor::try_wrap(Ok(values), device.clone())?, Tensor::try_wrap(Ok(vectors), device)?))
}
