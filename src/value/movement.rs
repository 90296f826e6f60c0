//! Ops that rearrange and join tensors.

use super::Value;
use super::promotion::unify;
use crate::autodiff::Var;
use crate::error::{Error, Result};
use crate::ops::movement;
use crate::shape::{MAX_RANK, resolve_axis};

fn wrong_rank(op: &str, ranks: &str, x: &Var) -> Error {
    Error::Shape(format!("{op} needs {ranks} axes, but the shape is {:?}", x.dims()))
}

/// The position of a new axis, which is to have the number `axis`.
fn resolve_gap(op: &str, axis: isize, x: &Var) -> Result<usize> {
    resolve_axis(op, axis, &vec![1; x.rank() + 1]).map_err(|_| {
        Error::Index(format!("{op}: cannot insert an axis at {axis} in shape {:?}", x.dims()))
    })
}

impl Value {
    /// The same elements, in row-major order, under the shape `dims`.
    #[track_caller]
    pub fn reshape(self, dims: &[usize]) -> Value {
        self.map(|x| movement::reshape(x, dims))
    }

    /// Stretches to the shape `dims`, without a copy.
    #[track_caller]
    pub fn broadcast(self, dims: &[usize]) -> Value {
        self.map(|x| movement::broadcast(x, dims))
    }

    /// Swaps two axes.
    #[track_caller]
    pub fn transpose(self, a: isize, b: isize) -> Value {
        self.along("transpose", a, |x, a| {
            resolve_axis("transpose", b, x.dims()).map(|b| x.transpose(a, b))
        })
    }

    /// Removes `axis`, which must have size 1.
    #[track_caller]
    pub fn squeeze(self, axis: isize) -> Value {
        self.along("squeeze", axis, movement::squeeze)
    }

    /// Inserts an axis of size 1, which then has the number `axis`.
    #[track_caller]
    pub fn unsqueeze(self, axis: isize) -> Value {
        self.map(|x| {
            resolve_gap("unsqueeze", axis, &x).and_then(|axis| movement::unsqueeze(x, axis))
        })
    }

    /// Reorders the axes: axis `n` of the result is axis `order[n]` of this one.
    #[track_caller]
    pub fn permute(self, order: &[isize]) -> Value {
        self.map(|x| {
            let order = order.iter().map(|&axis| resolve_axis("permute", axis, x.dims()));
            order.collect::<Result<Vec<_>>>().and_then(|order| movement::permute(x, &order))
        })
    }

    /// Merges `axis` and all that follow it into one, in row-major order.
    #[track_caller]
    pub fn flatten(self, axis: isize) -> Value {
        self.along("flatten", axis, |x, axis| Ok(movement::flatten(x, axis)))
    }

    /// `[.., length, heads * width]` as `[.., heads, length, width]`.
    #[track_caller]
    pub fn split_heads(self, heads: usize) -> Value {
        self.map(|x| match x.rank() {
            2..MAX_RANK => movement::split_heads(x, heads),
            _ => Err(wrong_rank("split_heads", "2 to 7", &x)),
        })
    }

    /// The inverse of [`split_heads`](Self::split_heads).
    #[track_caller]
    pub fn merge_heads(self) -> Value {
        self.map(|x| match x.rank() {
            3.. => Ok(movement::merge_heads(x)),
            _ => Err(wrong_rank("merge_heads", "3 or more", &x)),
        })
    }

    /// Joins the items of a list that is not empty along `axis`.
    #[track_caller]
    pub fn concat(self, axis: isize) -> Value {
        Self::combine_all("concat", self.into_iter().collect(), |leaves| {
            let axis = resolve_axis("concat", axis, leaves[0].var.dims())?;
            movement::concat(unify("concat", leaves)?, axis)
        })
    }

    /// Joins the items of a list that is not empty along a new `axis`. They have one shape.
    #[track_caller]
    pub fn stack(self, axis: isize) -> Value {
        Self::combine_all("stack", self.into_iter().collect(), |leaves| {
            let axis = resolve_gap("stack", axis, &leaves[0].var)?;
            movement::stack(unify("stack", leaves)?, axis)
        })
    }
}
