//! Training and evaluation.

use super::{Params, Paths, Slot, Visitor, VisitorMut};
use crate::array::Array;
use crate::autodiff::{Id, IdMap, Var};
use crate::element::Element;
use crate::element::replay::Draws;
use crate::error::{Error, OrPanic, Result};
use crate::graph::hooks;
use crate::moment::Moment;
use crate::shape::Shape;
use crate::tensor::{Device, Tape, Tensor};
use crate::warnings::warn;
use std::cell::Cell;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

/// A field that tells a layer whether it is training: true inside `forward_mut` and `training`,
/// and false otherwise, whatever the tape.
#[derive(Debug, Default)]
pub struct Mode {
    phase: Phase,
    staging: Arc<Staging>,
}

#[derive(Debug, Default)]
struct Staging {
    /// New values for buffers, which are written when the training pass ends.
    staged: Mutex<Vec<(Id, Array)>>,
    /// Held from reading a buffer's latest value to staging the next, so that threads take turns.
    turn: Mutex<()>,
    made: Moment,
}

/// Lives as long as one training pass.
#[derive(Debug)]
struct PassToken;

#[derive(Clone, Debug, Default)]
enum Phase {
    #[default]
    Evaluating,
    /// Of the model whose pass it is, and of a plain clone, which goes on training after it.
    Training(Weak<PassToken>),
    /// Of a copy with new ids, which evaluates after it.
    TrainingUntilEndOf(Weak<PassToken>),
}

/// A clone made during a training pass goes on training, but what it stages is never written. So a
/// segment that is recomputed from a clone updates its statistics once. Any other use of it after
/// the pass gets a [warning](crate::warnings).
impl Clone for Mode {
    fn clone(&self) -> Self {
        let phase = match &self.phase {
            Phase::TrainingUntilEndOf(pass) if !is_running(pass) => Phase::Evaluating,
            phase => phase.clone(),
        };
        Self { phase, ..Self::default() }
    }
}

/// A checkpoint's second run counts as a part of the pass that made the first.
fn is_running(pass: &Weak<PassToken>) -> bool {
    pass.strong_count() > 0 || Draws::is_replaying()
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Mode {
    /// Whether the pass is a training one.
    pub fn is_training(&self) -> bool {
        match &self.phase {
            Phase::Evaluating => false,
            Phase::TrainingUntilEndOf(pass) => is_running(pass),
            Phase::Training(pass) => {
                if !is_running(pass) {
                    warn(|| {
                        "this model was cloned during a training pass, so it still trains under \
                         `forward`. Clone it outside the pass, or copy it with `deep_copy`"
                            .into()
                    });
                }
                true
            }
        }
    }

    /// Changes a buffer of the model, such as a running mean, from a pass that has only `&self`.
    ///
    /// `change` is given the latest value, and its result is written when the training pass ends,
    /// unless the pass fails. Threads take turns. In evaluation it is not called.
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
        if !self.is_training() {
            return Ok(());
        }
        let is_shared_by_samples = hooks::is_captured(self.staging.made);
        if is_shared_by_samples && !Draws::is_replaying() {
            return Err(Error::Argument(
                "vmap: the function changes a buffer of a model that it captured, such as a batch \
                 norm's running statistics. Run that layer in evaluation, or train a clone that is \
                 made inside the function"
                    .into(),
            ));
        }
        let _turn = Turn::take(&self.staging.turn);
        let id = buffer.id();
        let latest = locked(&self.staging.staged).iter().find(|staged| staged.0 == id).cloned();
        let new = change(latest.map_or_else(|| buffer.array().clone(), |(_, array)| array))?;
        if new.dims() != buffer.dims() {
            return Err(Error::mismatch("update", buffer.dims(), new.dims()));
        }
        // A checkpoint's second run writes nothing, and must not keep one sample's values.
        if !is_shared_by_samples {
            let mut staged = locked(&self.staging.staged);
            staged.retain(|(other, _)| *other != id);
            staged.push((id, new));
        }
        Ok(())
    }

    /// For the mode of a copy that runs in the place of the model with the mode `original`.
    pub(super) fn stage_for(&mut self, original: &Mode) {
        self.staging = Arc::clone(&original.staging);
    }

    /// For the mode of a copy with new ids.
    pub(super) fn end_with_its_pass(&mut self) {
        if let Phase::Training(pass) = &self.phase {
            self.phase = Phase::TrainingUntilEndOf(pass.clone());
        }
    }
}

thread_local! {
    static HAS_A_TURN: Cell<bool> = const { Cell::new(false) };
}

/// A thread's hold on a mode's `turn`.
struct Turn<'a> {
    _guard: MutexGuard<'a, ()>,
}

impl<'a> Turn<'a> {
    /// `None` for a change that is made from inside another, which would wait for itself.
    fn take(turn: &'a Mutex<()>) -> Option<Self> {
        (!HAS_A_TURN.replace(true)).then(|| Self { _guard: locked(turn) })
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        HAS_A_TURN.set(false);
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

/// The modes of all parts that are not frozen.
pub(super) fn modes_mut(model: &mut dyn Params) -> impl Iterator<Item = &mut Mode> {
    VisitorMut::over(model, Paths::Unnamed).modes.into_iter()
}

/// A model in training mode. Dropping it restores evaluation, also after a panic.
pub(super) struct Training<'a, M: Params + ?Sized> {
    pub model: &'a mut M,
    /// Whether what was staged is written at the end.
    pub succeeded: bool,
    /// `None` if the model has no mode.
    pass: Option<TrainingPass>,
}

impl<'a, M: Params + ?Sized> Training<'a, M> {
    pub fn begin(model: &'a mut M) -> Result<Self> {
        let pass = TrainingPass::begin(VisitorMut::over(model, Paths::Unnamed).writable()?);
        Ok(Self { model, succeeded: false, pass })
    }
}

impl<M: Params + ?Sized> Drop for Training<'_, M> {
    fn drop(&mut self) {
        if let Some(pass) = self.pass.take() {
            pass.end(VisitorMut::over(self.model, Paths::Unnamed), self.succeeded);
        }
    }
}

/// [`Training`] without the model's type, so that it is compiled once.
struct TrainingPass {
    _token: Arc<PassToken>,
    /// What each mode was before, since passes may nest.
    before: Vec<Phase>,
    /// Where each mode stages. A part in an `Arc` may have become a clone by the end, which does not.
    stagings: Vec<Arc<Staging>>,
}

impl TrainingPass {
    fn begin(model: VisitorMut<'_>) -> Option<Self> {
        if model.modes.is_empty() {
            return None;
        }
        let token = Arc::new(PassToken);
        let train = |mode: &mut Mode| {
            std::mem::replace(&mut mode.phase, Phase::Training(Arc::downgrade(&token)))
        };
        let stagings = model.modes.iter().map(|mode| Arc::clone(&mode.staging)).collect();
        let before = model.modes.into_iter().map(train).collect();
        Some(Self { _token: token, before, stagings })
    }

    fn end(self, model: VisitorMut<'_>, succeeded: bool) {
        let mut before = self.before.into_iter();
        let mut staged = IdMap::default();
        for mode in model.modes {
            mode.phase = before.next().unwrap_or_default();
        }
        for staging in self.stagings {
            staged.extend(locked(&staging.staged).drain(..).filter(|_| succeeded));
        }
        for entry in model.entries {
            if let Slot::Tensor(var) = entry.slot
                && let Some(array) = staged.get(&var.id())
            {
                *var.array_mut() = array.clone();
            }
        }
    }
}
