//! The run-time front end: a [`Value`] has its kind, rank and shape as data, and carries its errors.

mod arithmetic;
mod convert;
mod ctc;
mod display;
#[cfg(feature = "fft")]
mod fft;
mod geometry;
mod images;
mod index;
#[cfg(feature = "linalg")]
mod linalg;
mod lists;
mod losses;
mod mapping;
mod movement;
mod pointwise;
mod promotion;
mod reduce;
mod routing;
mod running;
#[cfg(feature = "serde")]
mod serial;
#[cfg(any(feature = "fft", feature = "linalg"))]
mod several;
mod slicing;
mod special;
mod tape;

pub use lists::ValueShape;
pub use losses::LossOutput;

pub(crate) use promotion::{as_float, as_floats, float_type, require, unify_as};

use crate::autodiff::Var;
use crate::element::{DType, Scalar};
use crate::error::{Error, Result};
use std::{any::Any, sync::Arc};

/// A tensor of any element type and of rank 0 to 8, a list of values, or an error.
///
/// - Kinds promote from `bool` to integer to float, and shapes broadcast as in NumPy.
/// - An op maps over lists. Two lists pair up item by item, and a tensor or a list of one pairs
///   with any length.
/// - No op panics. A mistake gives an error value, which flows through later ops until
///   [`into_result`](Self::into_result) gets it out. A list with an error in it is that error.
/// - An axis is the first argument, and counts from the end if it is negative.
///
/// ```
/// # use shapegrad::prelude::*;
/// let counts = Value::from(vec![1i64, 2, 3]);
/// assert_eq!((&counts * 0.5).sum().item::<f32>()?, 3.0);
///
/// let mistake = (counts + vec![1i64, 2]).abs().into_result().unwrap_err();
/// assert_eq!(mistake.to_string(), "add: shapes [3] and [2] do not fit");
/// # Ok::<(), Error>(())
/// ```
#[must_use = "an op returns a new value, which may be an error"]
pub struct Value(pub(crate) Content);

impl Clone for Value {
    #[inline(never)] // a derived one would be inlined into most ops
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

#[derive(Clone)]
#[allow(clippy::large_enum_variant)] // the large one is the common one
pub(crate) enum Content {
    Tensor(Leaf),
    /// No item is an error, and `depth` is at most [`Value::MAX_DEPTH`], which bounds recursion.
    List {
        items: Vec<Value>,
        depth: usize,
    },
    Error(Error),
}

#[derive(Clone)]
pub(crate) struct Leaf {
    pub var: Var,
    /// The device of the typed tensor that it comes from, if any, for the way back.
    pub device: Option<Arc<dyn Any + Send + Sync>>,
    /// A plain number, which takes its type and its device from the tensor that it meets.
    pub number: Option<Scalar>,
}

impl Leaf {
    /// A tensor that belongs to no device's stream.
    fn new(var: Var) -> Self {
        Self { var, device: None, number: None }
    }

    /// An op's result as a value, with an id.
    pub fn published(mut self) -> Result<Value> {
        self.var.publish().map(|()| Value(Content::Tensor(self)))
    }

    /// `var`, which an op has made from this, as a value.
    fn with(&self, var: Var) -> Result<Value> {
        Self { device: self.device.clone(), ..Self::new(var) }.published()
    }
}

/// What a [`Value`] holds. The first three are in the order in which they promote.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum ValueKind {
    /// A tensor of `bool`s.
    Bool,
    /// A tensor of integers.
    Int,
    /// A tensor of floats.
    Float,
    /// A list of values.
    List,
    /// An error.
    Error,
}

impl ValueKind {
    fn of(dtype: DType) -> Self {
        match dtype {
            DType::Bool => Self::Bool,
            _ if dtype.is_float() => Self::Float,
            _ => Self::Int,
        }
    }
}

/// The empty list.
impl Default for Value {
    fn default() -> Self {
        Self(Content::List { items: Vec::new(), depth: 1 })
    }
}

impl Value {
    /// The deepest that lists nest. A deeper one is an error.
    pub const MAX_DEPTH: usize = 128;

    /// An error value, from an [`Error`] or a string.
    pub fn error(error: impl Into<Error>) -> Self {
        Self(Content::Error(error.into()))
    }

    /// The error that this carries, or else the value itself.
    pub fn into_result(self) -> Result<Self, Error> {
        match self.0 {
            Content::Error(error) => Err(error),
            _ => Ok(self),
        }
    }

    /// What it holds.
    pub fn kind(&self) -> ValueKind {
        match &self.0 {
            Content::Tensor(leaf) => ValueKind::of(leaf.var.dtype()),
            Content::List { .. } => ValueKind::List,
            Content::Error(_) => ValueKind::Error,
        }
    }

    /// The element type, if it is a tensor.
    pub fn dtype(&self) -> Option<DType> {
        self.leaf().map(|leaf| leaf.var.dtype())
    }

    /// The size of each axis, if it is a tensor.
    pub fn dims(&self) -> Option<&[usize]> {
        self.leaf().map(|leaf| &leaf.var.dims()[..])
    }

    /// The number of axes, if it is a tensor.
    pub fn rank(&self) -> Option<usize> {
        self.dims().map(<[usize]>::len)
    }

    /// A model's or a file's tensor, which has an id.
    pub(crate) fn of_var(var: Var) -> Self {
        Self(Content::Tensor(Leaf::new(var)))
    }

    fn leaf(&self) -> Option<&Leaf> {
        match &self.0 {
            Content::Tensor(leaf) => Some(leaf),
            _ => None,
        }
    }

    /// The tensor, for an `op` that takes nothing else.
    pub(crate) fn into_leaf(self, op: &str) -> Result<Leaf> {
        match self.0 {
            Content::Tensor(leaf) => Ok(leaf),
            Content::List { items, .. } => {
                Err(Error::Type(format!("{op} needs a tensor, not a list of {}", items.len())))
            }
            Content::Error(error) => Err(error),
        }
    }

    /// Every tensor, depth first.
    fn leaves(&self) -> Result<Vec<&Leaf>> {
        let mut leaves = Vec::new();
        let mut pending = vec![self];
        while let Some(value) = pending.pop() {
            match &value.0 {
                Content::Tensor(leaf) => leaves.push(leaf),
                Content::List { items, .. } => pending.extend(items.iter().rev()),
                Content::Error(error) => return Err(error.clone()),
            }
        }
        Ok(leaves)
    }
}
