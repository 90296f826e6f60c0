//! *What* a device computes: formulas, descriptors, and the two traits that a backend implements.
//!
//! Callers have checked shapes and element types. A kernel takes any layout, and chooses the
//! layout of its result unless its documentation fixes one.

mod formula;
mod fused;
mod mixture;
pub mod pointwise;
mod program;
mod real;
mod recurrence;
mod update;
mod window;

pub use formula::{Binary, Evaluate, Formula, Instantiate, MAX_OPERANDS, Unary};
pub use fused::{Attention, Fused, Normalized};
pub use mixture::Mixture;
pub use program::{Instruction, Program};
pub use real::Real;
pub use recurrence::{History, Recurrence, RecurrenceGradients, Step};
pub use update::{Coefficients, MAX_STATE, Rule, Update};
pub use window::Window;

use crate::array::Array;
use crate::element::{DType, Distribution, Scalar, random::Key};
use crate::error::Result;
use crate::shape::{Axes, Dims, Layout};

/// An input of a pointwise kernel. A scalar keeps its full precision beside a half-type array.
#[derive(Clone, Debug)]
pub enum Operand {
    Array(Array),
    Scalar(Scalar),
}

impl From<Array> for Operand {
    fn from(array: Array) -> Self {
        Self::Array(array)
    }
}

impl<S: Into<Scalar>> From<S> for Operand {
    fn from(scalar: S) -> Self {
        Self::Scalar(scalar.into())
    }
}

/// How the elements along an axis fold into one. A NaN wins `Max` and `Min`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    Sum,
    Max,
    Min,
}

/// The primitives that every op is composed from.
pub trait Backend: Fused + Sync {
    /// An array whose contents are unspecified. `layout` is packed.
    fn empty(&self, layout: Layout, dtype: DType) -> Result<Array>;

    /// A contiguous array whose bytes, in native order, `fill` writes. A `bool` is 0 or 1.
    fn upload(
        &self,
        dims: Dims,
        dtype: DType,
        fill: &mut dyn FnMut(&mut [u8]) -> Result<()>,
    ) -> Result<Array>;

    /// Shows `read` the bytes of the contiguous `x`.
    fn download(&self, x: &Array, read: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()>;

    /// A contiguous array of draws, by row-major index.
    fn random(&self, dims: Dims, dtype: DType, from: Distribution, key: Key) -> Result<Array>;

    /// Casts `source`, which has the dims of `region`, into that part of the unique `target`'s
    /// buffer. `region` does not repeat elements.
    fn write(&self, target: &mut Array, region: &Layout, source: &Operand);

    /// Evaluates `formula` in the type `working` at each position of the packed `layout`, and
    /// casts the results to `dtype`. The operands broadcast to it, and may have any element type.
    /// The buffer of a unique operand may be taken for the result.
    fn map(
        &self,
        formula: Formula,
        operands: &mut [Operand],
        working: DType,
        layout: Layout,
        dtype: DType,
    ) -> Array;

    /// Folds `axes` down to size 1. Only a sum may be over nothing.
    fn reduce(&self, reduction: Reduction, x: &Array, axes: Axes) -> Array;

    /// The `i64` position of the first largest or smallest element; `axis` shrinks to size 1.
    fn arg_extreme(&self, x: &Array, axis: usize, largest: bool) -> Array;

    /// The first `count` of the `i64` positions that sort `axis`, stably, with NaN as the largest.
    fn arg_sort(&self, x: &Array, axis: usize, descending: bool, count: usize) -> Array;

    /// `y[i] = x[i] + decay * y[i - 1]` along `axis`, or with `y[i + 1]` if `reverse`.
    /// For integers `decay` is 1.
    fn scan(&self, x: &Array, axis: usize, decay: f64, reverse: bool) -> Array;

    /// `y[.., i, ..] = x[.., index[.., i, ..], ..]`. The `i64` `index` has the dims of `x` off
    /// `axis`. An index out of range is an error.
    fn gather(&self, x: &Array, index: &Array, axis: usize) -> Result<Array>;

    /// `target[.., index[.., i, ..], ..] += source[.., i, ..]`, the transpose of `gather`.
    fn scatter_add(
        &self,
        target: Array,
        index: &Array,
        source: &Array,
        axis: usize,
    ) -> Result<Array>;

    /// `[.., m, k] × [.., k, n] + [n]` for floats. Both have the same leading dims.
    fn matmul(&self, a: &Array, b: &Array, bias: Option<&Array>) -> Array;

    /// One optimizer step on each tensor, in place.
    fn update(&self, rule: Rule, updates: &mut [Update<'_>]);
}
