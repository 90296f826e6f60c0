//! The result of a backward pass, and what it says when a gradient is asked for.

use super::identity::{Id, IdMap, TensorRef};
use super::lineage::Lineage;
use super::origin::At;
use super::var::Var;
use crate::array::Array;
use crate::error::{Error, Result};
use crate::user_line::user_line;
use crate::warnings::{warn, warn_at};
use std::sync::atomic::Ordering::Relaxed;

/// The result of a sweep, whose gradients are traced if it was recorded.
pub struct Swept {
    pub gradients: IdMap<Var>,
    /// The tensors that they are for, in the versions that the forward pass used.
    pub(super) tensors: IdMap<TensorRef>,
    /// The tensors that some op took for constants.
    pub(super) constants: IdMap<TensorRef>,
    /// Tensors whose gradient is asked for, but that some op took for constants. That part of it
    /// was never recorded, so they are given none.
    pub incomplete: Vec<Id>,
    /// The tensors that the roots depend on through untraced ops.
    pub(super) lineage: Lineage,
}

impl Swept {
    /// What this says of its tensors, with other `gradients` for them.
    pub fn with_gradients(&self, gradients: IdMap<Var>) -> Self {
        Self {
            gradients,
            tensors: self.tensors.clone(),
            constants: self.constants.clone(),
            incomplete: self.incomplete.clone(),
            lineage: self.lineage.clone(),
        }
    }

    /// The gradient of `var`, which is zero if the roots do not depend on it.
    pub fn or_zeros(&self, var: &Var) -> Result<Var> {
        let gradient = match self.gradients.get(&var.id()) {
            Some(gradient) => gradient.clone(),
            None if var.is_differentiable() && !self.incomplete.contains(&var.id()) => {
                var.array().full_like(*var.dims(), 0).into()
            }
            None => return Err(no_gradient(var, &self.incomplete, &self.lineage)),
        };
        self.lineage.warn_if_it_has(var);
        Ok(gradient)
    }
}

/// A sum of passes is searched for dropped tensors when it has grown by one part in this many. So
/// a sum over inputs that are all kept takes linear time.
const PRUNING_STEP: usize = 32;

/// The gradients of one loss, keyed by tensor id.
#[derive(Clone, Debug, Default)]
pub struct Gradients {
    pub(crate) arrays: IdMap<Array>,
    /// The tensors that they are for, in the versions that the forward pass used.
    tensors: IdMap<TensorRef>,
    /// The tensors that some op took for constants. Only a sum of passes has a gradient for one.
    constants: IdMap<TensorRef>,
    /// How many tensors those two maps must name before the dropped ones are looked for again.
    next_pruning: usize,
    /// Tensors that were used before they were traced. They are given no gradient.
    incomplete: Vec<Id>,
    /// The tensors that the loss depends on through untraced ops.
    lineage: Lineage,
    /// Whether they come from a loss scaler, which expects some steps to overflow.
    pub(crate) may_overflow: bool,
}

impl Gradients {
    pub(super) fn from_sweep(swept: Swept) -> Self {
        let Swept { gradients, tensors, constants, incomplete, lineage } = swept;
        let arrays = gradients.into_iter().map(|(id, var)| (id, var.into_array())).collect();
        Self { arrays, tensors, constants, incomplete, lineage, ..Self::default() }
    }

    /// The part of a sweep's result that is for `ids`.
    pub(crate) fn among(swept: &Swept, ids: &[Id]) -> Self {
        let array = |id: &Id| Some((*id, swept.gradients.get(id)?.array().clone()));
        let tensor = |id: &Id| Some((*id, swept.tensors.get(id)?.clone()));
        Self {
            arrays: ids.iter().filter_map(array).collect(),
            tensors: ids.iter().filter_map(tensor).collect(),
            constants: swept.constants.clone(),
            incomplete: swept.incomplete.clone(),
            lineage: swept.lineage.clone(),
            ..Self::default()
        }
    }

    /// The gradient of `var`, or the reason why it has none. It warns if a part is missing.
    pub(crate) fn find(&self, var: &Var) -> Result<&Array> {
        let Some(gradient) = self.arrays.get(&var.id()) else {
            return Err(no_gradient(var, &self.incomplete, &self.lineage));
        };
        self.lineage.warn_if_it_has(var);
        if self.constants.contains_key(&var.id()) {
            warn(|| {
                format!(
                    "a tensor of shape {:?} was untraced in one of the passes that were \
                     accumulated, so its gradient lacks that part. `trace` it in each; or `detach` \
                     it where it is meant as a constant",
                    var.dims()
                )
            });
        }
        Ok(gradient)
    }

    /// Makes `gradient` that of the tensor `id`, also in place of a stale or incomplete one.
    pub(crate) fn replace(&mut self, id: Id, gradient: Array) {
        self.incomplete.retain(|&other| other != id);
        self.tensors.remove(&id);
        self.constants.remove(&id);
        self.arrays.insert(id, gradient);
    }

    /// Whether `var` has a gradient. It warns if one was meant to be recorded, and was not.
    pub(crate) fn has(&self, var: &Var) -> bool {
        let has = self.arrays.contains_key(&var.id());
        if !has && var.is_differentiable() {
            if self.incomplete.contains(&var.id()) {
                warn(|| no_gradient(var, &self.incomplete, &self.lineage).to_string());
            }
            self.lineage.warn_if_it_has(var);
        }
        has
    }

    /// Whether the gradient of `var` was computed from values that an optimizer has since replaced.
    #[inline]
    pub(crate) fn is_stale(&self, var: &Var) -> bool {
        self.tensors.get(&var.id()).is_some_and(|used| var.was_updated_since(used.version))
    }

    /// Takes over what `other` knows of its tensors, for a sum of the two passes, and returns its
    /// gradients. Both lose those that nobody can ask for any more, or that the other lacks a part of.
    pub(crate) fn absorb(&mut self, mut other: Gradients) -> IdMap<Array> {
        for (id, tensor) in other.tensors {
            // A sum is as stale as its oldest term.
            let version = tensor.version;
            let kept = self.tensors.entry(id).or_insert(tensor);
            kept.version = std::cmp::min_by_key(kept.version, version, |v| v.map(Id::birth));
        }
        self.constants.extend(other.constants);
        self.may_overflow |= other.may_overflow;
        self.lineage = Lineage::union([std::mem::take(&mut self.lineage), other.lineage]);
        for id in other.incomplete {
            if !self.incomplete.contains(&id) {
                self.incomplete.push(id);
            }
        }
        let mut discard = |id: &Id| {
            self.arrays.remove(id);
            other.arrays.remove(id);
        };
        self.incomplete.iter().for_each(&mut discard);
        if self.tensors.len() + self.constants.len() >= self.next_pruning {
            self.constants.retain(|_, tensor| tensor.is_held());
            for (id, _) in self.tensors.extract_if(|_, tensor| !tensor.is_held()) {
                discard(&id);
            }
            let held = self.tensors.len() + self.constants.len();
            self.next_pruning = held + held / PRUNING_STEP;
        }
        other.arrays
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

impl Lineage {
    /// Warns of each untraced op through which the gradient of `var` should have passed.
    #[inline]
    pub fn warn_if_it_has(&self, var: &Var) {
        let is_ancestor = var.identity.as_ref().is_some_and(|own| own.is_ancestor.load(Relaxed));
        if !is_ancestor {
            return;
        }
        self.uses_of(var.id(), var.version(), |line| {
            // A direct call of `try_forward`, or a batch from a dataset, has no line of its own.
            let place = if line.is_some() { "here" } else { "earlier" };
            warn_at(line.or(user_line()), &|| {
                format!(
                    "a tensor of shape {:?} is used {place} off the tape, and the result goes into \
                     a traced computation. So its gradient, which is asked for{}, lacks that part. \
                     `trace` the tensor for that use; or `detach` it if it is meant as a constant",
                    var.dims(),
                    At(user_line()),
                )
            });
        });
    }
}

#[cold]
fn no_gradient(var: &Var, incomplete: &[Id], lineage: &Lineage) -> Error {
    let mut untraced_use = None;
    lineage.uses_of(var.id(), var.version(), |line| untraced_use = Some(At(line)));
    let reason = if incomplete.contains(&var.id()) {
        "it was used as a constant before it was traced, so its gradient was not fully recorded. \
         `trace` it before its first use, make it `trainable`, or `detach` the uses that are \
         constants"
            .to_string()
    } else if let Some(at) = untraced_use {
        format!("the loss depends on it only through an untraced op{at}. `trace` it there")
    } else if var.is_differentiable() {
        "the loss does not depend on it, or `backward_for` left it out".to_string()
    } else {
        "it is not trainable, and no trace of it leads to the loss. Call `trace` on it, or make it \
         `trainable`"
            .to_string()
    };
    Error::Gradient(format!("a tensor of shape {:?} has no gradient: {reason}", var.dims()))
}
