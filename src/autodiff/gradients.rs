//! The result of a backward pass.

use super::{Found, Goal, Id, IdMap, Order, Var, sweep};
use crate::array::Array;
use crate::error::{Error, Result};

/// The gradients of one loss, keyed by tensor id.
#[derive(Clone, Debug, Default)]
pub struct Gradients {
    pub(crate) arrays: IdMap<Array>,
    /// Tensors that were used before they were traced. They are given no gradient.
    pub(crate) incomplete: Vec<Id>,
}

impl Gradients {
    /// Differentiates the traced scalar `loss`.
    pub(crate) fn of(loss: Var, goal: Goal<'_>) -> Result<Self> {
        let found = sweep(loss.seeded(), goal, Order::First)?;
        let arrays = found.gradients.into_iter().map(|(id, var)| (id, var.into_array())).collect();
        Ok(Self { arrays, incomplete: found.incomplete })
    }

    /// The gradient of `var`, or the reason why it has none.
    pub(crate) fn find(&self, var: &Var) -> Result<&Array> {
        self.arrays.get(&var.id()).ok_or_else(|| no_gradient(var, &self.incomplete))
    }

    /// The part of a sweep's result that is for `ids`.
    pub(crate) fn among(found: &Found, ids: &[Id]) -> Self {
        let array = |id: &Id| Some((*id, found.gradients.get(id)?.array().clone()));
        Self {
            arrays: ids.iter().filter_map(array).collect(),
            incomplete: found.incomplete.clone(),
        }
    }

    /// The number of tensors that have a gradient.
    pub fn len(&self) -> usize {
        self.arrays.len()
    }

    /// Whether no tensor has one.
    pub fn is_empty(&self) -> bool {
        self.arrays.is_empty()
    }
}

#[cold]
pub(super) fn no_gradient(var: &Var, incomplete: &[Id]) -> Error {
    let reason = if incomplete.contains(&var.id()) {
        "it was used as a constant before it was traced, so its gradient was not fully recorded. \
         `trace` it before its first use, make it `trainable`, or `detach` the uses that are \
         constants"
    } else if var.is_differentiable() {
        "the loss does not depend on it, or `backward_for` left it out"
    } else {
        "it is not trainable, and no trace of it leads to the loss. Call `trace` on it, or make it \
         `trainable`"
    };
    Error::Gradient(format!("a tensor of shape {:?} has no gradient: {reason}", var.dims()))
}
