//! Training and evaluation.

use super::{Params, Paths, Slot, Visitor, VisitorMut};
use crate::array::Array;
use crate::autodiff::{Id, Var};
use crate::element::Element;
use crate::error::{Error, OrPanic, Result};
use crate::shape::Shape;
use crate::tensor::{Device, Tape, Tensor};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A field that tells a layer whether it is training: true inside `forward_mut` and `training`,
/// and false otherwise, whatever the tape.
#[derive(Debug, Default)]
pub struct Mode {
    training: bool,
    /// New values for buffers, which are written when the training pass ends.
    staged: Mutex<Vec<(Id, Array)>>,
}

/// A clone made during a training pass goes on training, but what it stages is never written. So a
/// segment that is recomputed from a clone updates its statistics once.
impl Clone for Mode {
    fn clone(&self) -> Self {
        Self { training: self.training, staged: Mutex::default() }
    }
}

impl Mode {
    /// Whether the pass is a training one.
    pub fn is_training(&self) -> bool {
        self.training
    }

    /// Changes a buffer of the model, such as a running mean, from a pass that has only `&self`.
    ///
    /// `change` is given the latest value, and its result is written when the training pass ends.
    /// In evaluation it is not called.
    #[track_caller]
    pub fn update<S: Shape, E: Element, D: Device, T: Tape>(
        &self,
        buffer: &Tensor<S, E, D>,
        change: impl FnOnce(Tensor<S, E, D>) -> Tensor<S, E, D, T>,
    ) {
        let typed =
            |old| Ok(change(Tensor::from_array(Ok(old), buffer.device())?).var.into_array());
        self.stage(&buffer.var, typed).or_panic();
    }

    pub(crate) fn stage(
        &self,
        buffer: &Var,
        change: impl FnOnce(Array) -> Result<Array>,
    ) -> Result<()> {
        if self.training {
            let staged = self.staged().iter().rfind(|(id, _)| *id == buffer.id()).cloned();
            let new = change(staged.map_or_else(|| buffer.array().clone(), |(_, array)| array))?;
            if new.dims() != buffer.dims() {
                return Err(Error::mismatch("update", buffer.dims(), new.dims()));
            }
            self.staged().push((buffer.id(), new));
        }
        Ok(())
    }

    fn staged(&self) -> MutexGuard<'_, Vec<(Id, Array)>> {
        self.staged.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Params for Mode {
    fn visit<'a>(&'a self, visitor: &mut Visitor<'a>) {
        visitor.modes.push(self);
    }

    fn visit_mut<'a>(&'a mut self, visitor: &mut VisitorMut<'a>) {
        visitor.modes.push(self);
    }
}

/// A model in training mode. Dropping it restores evaluation, also after a panic.
pub(super) struct Training<'a, M: Params + ?Sized> {
    pub model: &'a mut M,
    /// What each mode was before, since passes may nest.
    before: Vec<bool>,
}

impl<'a, M: Params + ?Sized> Training<'a, M> {
    pub fn begin(model: &'a mut M) -> Result<Self> {
        let before = begin(VisitorMut::over(model, Paths::Unnamed).writable()?);
        Ok(Self { model, before })
    }
}

impl<M: Params + ?Sized> Drop for Training<'_, M> {
    fn drop(&mut self) {
        if !self.before.is_empty() {
            end(VisitorMut::over(self.model, Paths::Unnamed), &self.before);
        }
    }
}

fn begin(model: VisitorMut<'_>) -> Vec<bool> {
    model.modes.into_iter().map(|mode| std::mem::replace(&mut mode.training, true)).collect()
}

fn end(model: VisitorMut<'_>, before: &[bool]) {
    let mut staged = crate::autodiff::IdMap::default();
    for (n, mode) in model.modes.into_iter().enumerate() {
        mode.training = before.get(n) == Some(&true);
        staged.extend(mode.staged().drain(..));
    }
    for entry in model.entries {
        if let Slot::Tensor(var) = entry.slot
            && let Some(array) = staged.get(&var.id())
        {
            *var.array_mut() = array.clone();
        }
    }
}
