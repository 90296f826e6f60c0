//! Linear algebra.

use super::Value;
use crate::kernel::Triangle;
use crate::ops::linalg as ops;

/// The functions of [`linalg`](crate::linalg). `self` is a batch of matrices.
impl Value {
    /// The lower triangular `l` with `l lᵀ = self`.
    #[track_caller]
    pub fn cholesky(self) -> Value {
        Self::one_of_floats("cholesky", [self], |[a]| ops::cholesky(a))
    }

    /// The `x` with `self x = b`.
    #[track_caller]
    pub fn solve(self, b: impl Into<Value>) -> Value {
        Self::one_of_floats("solve", [self, b.into()], |[a, b]| ops::solve(a, b))
    }

    /// The same for one `triangle` of `self`.
    #[track_caller]
    pub fn solve_triangular(self, b: impl Into<Value>, triangle: Triangle) -> Value {
        Self::one_of_floats("solve_triangular", [self, b.into()], |[a, b]| {
            ops::solve_triangular(a, b, triangle)
        })
    }

    /// The least-squares solution of `self x = b`.
    #[track_caller]
    pub fn lstsq(self, b: impl Into<Value>) -> Value {
        Self::one_of_floats("lstsq", [self, b.into()], |[a, b]| ops::lstsq(a, b))
    }

    /// The inverse.
    #[track_caller]
    pub fn inv(self) -> Value {
        Self::one_of_floats("inv", [self], |[a]| ops::inv(a))
    }

    /// The sign of the determinant, and the logarithm of its magnitude.
    #[track_caller]
    pub fn slogdet(self) -> (Value, Value) {
        Self::of_floats("slogdet", [self], |[a]| ops::slogdet(a)).into()
    }

    /// The matrix exponential.
    #[track_caller]
    pub fn matrix_exp(self) -> Value {
        Self::one_of_floats("matrix_exp", [self], |[a]| ops::matrix_exp(a))
    }

    /// The reduced QR decomposition, `(q, r)`.
    #[track_caller]
    pub fn qr(self) -> (Value, Value) {
        Self::of_floats("qr", [self], |[a]| ops::qr(a)).into()
    }

    /// The reduced singular value decomposition, `(u, s, vh)`.
    #[track_caller]
    pub fn svd(self) -> (Value, Value, Value) {
        Self::of_floats("svd", [self], |[a]| ops::svd(a)).into()
    }

    /// The eigenvalues and the eigenvectors of a symmetric matrix.
    #[track_caller]
    pub fn eigh(self) -> (Value, Value) {
        Self::of_floats("eigh", [self], |[a]| ops::eigh(a)).into()
    }
}
