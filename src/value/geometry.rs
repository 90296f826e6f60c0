//! Diagonals, and the products, lengths, angles and distances of vectors.

use super::Value;
use super::promotion::{as_float, as_floats, as_number, common_type, unify_pair};
use crate::ops::{diagonal, geometry};

impl Value {
    /// The square matrix with this vector on its diagonal, or the diagonal of this matrix.
    #[track_caller]
    pub fn diag(self) -> Value {
        self.map(diagonal::diag)
    }

    /// The diagonal of each matrix in the last two axes, square or not.
    #[track_caller]
    pub fn diagonal(self) -> Value {
        self.diagonal_at(0)
    }

    /// The elements of each matrix in the last two axes where `column - row = offset`.
    #[track_caller]
    pub fn diagonal_at(self, offset: isize) -> Value {
        self.map(|x| diagonal::diagonal(x, offset))
    }

    /// For each vector along the last axis, the square matrix with that diagonal.
    #[track_caller]
    pub fn diag_embed(self) -> Value {
        self.map(diagonal::diag_embed)
    }

    /// The matrix of each element of this vector times each of `other`.
    #[track_caller]
    pub fn outer(self, other: impl Into<Value>) -> Value {
        Self::combine("outer", [self, other.into()], |leaves| {
            let dtype = common_type(&leaves);
            let [a, b] = unify_pair("outer", leaves, dtype)?;
            geometry::outer(a, b)
        })
    }

    /// The cross product of vectors of 3, along the last axis. The other axes broadcast.
    #[track_caller]
    pub fn cross(self, other: impl Into<Value>) -> Value {
        Self::combine("cross", [self, other.into()], |leaves| {
            let dtype = common_type(&leaves);
            let [a, b] = unify_pair("cross", leaves, dtype)?.map(as_number);
            geometry::cross(a, b)
        })
    }

    /// [`Tensor::normalize`](crate::Tensor::normalize), as floats.
    #[track_caller]
    pub fn normalize(self, axis: isize) -> Value {
        self.along("normalize", axis, |x, axis| geometry::normalize(as_float(x), axis))
    }

    /// [`Tensor::cosine_similarity`](crate::Tensor::cosine_similarity), as floats.
    #[track_caller]
    pub fn cosine_similarity(self, other: impl Into<Value>) -> Value {
        Self::combine("cosine_similarity", [self, other.into()], |leaves| {
            let [a, b] = as_floats("cosine_similarity", leaves)?;
            geometry::cosine_similarity(a, b)
        })
    }

    /// [`Tensor::cdist`](crate::Tensor::cdist), as floats.
    #[track_caller]
    pub fn cdist(self, other: impl Into<Value>) -> Value {
        Self::combine("cdist", [self, other.into()], |leaves| {
            let [a, b] = as_floats("cdist", leaves)?;
            geometry::cdist(a, b)
        })
    }
}
