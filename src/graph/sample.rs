//! Records what a function does to one sample of a batch.
//!
//! Only the calls that depend on the sample enter the graph. The others are the same for each sample,
//! so they pass on to whatever observes the `vmap`, and their results are the graph's constants.

use super::host::Function;
use super::recorded::{Graph, ValueId};
use super::recorder::{Recorder, Recording, Refusal};
use crate::array::{Array, Label};
use crate::backend::observer::{self, Labels, Observer, observe};
use crate::element::replay::listen;
use crate::error::Result;
use crate::kernel::{Op, Operand, Outcome, View};
use crate::moment::Moment;
use crate::shape::Axes;
use crate::user_line::user_line;
use std::any::Any;
use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;
use std::sync::Arc;

/// The graph of one sample. A clone can go on recording, as each backward pass does.
#[derive(Clone)]
pub struct Sample {
    recording: Recording,
    /// The arrays that the graph's inputs are the first slices of.
    pub(super) batches: Vec<Array>,
    /// The keys of the draws that differ from sample to sample.
    own_keys: HashSet<u64>,
    /// The position of the first node of the last [`watch`](Self::watch).
    pub(super) first_new: usize,
}

impl Default for Sample {
    fn default() -> Self {
        let mut recording = Recorder::new(&[], Vec::new()).recording().clone();
        recording.labels = Arc::new(Labels::of_a_sample());
        Self { recording, batches: Vec::new(), own_keys: HashSet::new(), first_new: 0 }
    }
}

impl Sample {
    pub(super) fn graph(&self) -> &Graph {
        &self.recording.graph
    }

    /// The number of samples, once there is an input.
    pub fn count(&self) -> Option<usize> {
        self.batches.first().map(|batch| batch.dims()[0])
    }

    /// The bytes of all that one sample computes.
    pub fn bytes(&self) -> usize {
        let computed = self.graph().storages.iter().filter(|storage| storage.constant.is_none());
        computed.map(|storage| storage.extent.bytes()).sum()
    }

    /// The first slice of `batch`, as the graph's next input. It is a copy, so that it shares its
    /// memory with no constant.
    pub fn input(&mut self, batch: Array) -> Result<Array> {
        let first = batch.clone().with_layout(|layout| layout.sliced(0, 0, 1, 1));
        let mut sample = observe(None, || {
            let first = first.reshape(batch.dims().without(Axes::one(0)));
            first.try_copy(first.layout().packed(), first.dtype())
        })?;
        let value = self.recording.define(&mut [&mut sample])[0];
        self.recording.graph.inputs.push(value);
        self.batches.push(batch);
        Ok(sample)
    }

    /// The value of `array`, unless all the samples share it.
    pub(super) fn value_of(&mut self, array: &Array) -> Option<ValueId> {
        self.recording.knows(array).then(|| self.recording.value_of(array))
    }

    /// Runs `code`, and adds what it does with the sample to the graph.
    pub fn watch<R>(&mut self, code: impl FnOnce() -> R) -> Result<R, Refusal> {
        self.first_new = self.graph().nodes.len();
        let watcher = Rc::new(Watcher {
            recorder: Recorder(RefCell::new(self.recording.clone())),
            outer: observer::current(),
            began: Moment::next(),
            own_keys: RefCell::new(std::mem::take(&mut self.own_keys)),
            unused_keys: RefCell::default(),
        });
        let listener = Rc::clone(&watcher);
        let result = listen(Rc::new(move |key, seeded| listener.note_draw(key.0, seeded)), || {
            observe(Some(watcher.clone()), code)
        });
        std::mem::swap(&mut self.recording, &mut watcher.recorder.recording());
        self.own_keys = watcher.own_keys.take();
        if !watcher.unused_keys.take().is_empty() {
            let reason = "draws random numbers on the host, or forks a device, so the samples \
                          would share them. Draw a tensor instead";
            self.recording.refuse_at(None, reason.into());
        }
        self.recording.refusal.take().map_or(Ok(result), Err)
    }

    /// The key of each node that draws, by its position.
    pub(super) fn keys(&self) -> impl Iterator<Item = (usize, u64)> {
        self.recording.draws.iter().map(|(node, keys)| (*node, keys[0].0))
    }
}

/// The observer of a function that `vmap` runs.
pub(super) struct Watcher {
    recorder: Recorder,
    /// The observer of the `vmap` itself.
    pub outer: Option<Rc<dyn Observer>>,
    pub began: Moment,
    own_keys: RefCell<HashSet<u64>>,
    /// Those of `own_keys` that no kernel has taken yet.
    unused_keys: RefCell<HashSet<u64>>,
}

impl Watcher {
    pub fn of(observer: &Rc<dyn Observer>) -> Option<Rc<Self>> {
        (Rc::clone(observer) as Rc<dyn Any>).downcast().ok()
    }

    pub fn is_per_sample(&self, array: &Array) -> bool {
        self.recorder.recording().knows(array)
    }

    pub fn add_check(&self, check: (&'static str, Function), x: &Array) {
        let inputs = std::slice::from_ref(x);
        self.recorder.recording().add_callback(check, 0, Vec::new(), inputs, &mut []);
    }

    /// A stream that the function has seeded itself starts afresh for each sample, as in a loop.
    fn note_draw(&self, key: u64, seeded: Moment) {
        if seeded < self.began {
            self.own_keys.borrow_mut().insert(key);
            self.unused_keys.borrow_mut().insert(key);
        }
    }

    /// The recorder if `array` depends on the sample, and otherwise the outer observer.
    fn observer_of(&self, array: &Array) -> Option<&dyn Observer> {
        if self.is_per_sample(array) { Some(&self.recorder) } else { self.outer.as_deref() }
    }

    /// Makes `target`, which the samples share, the graph's own before one sample writes to it.
    fn adopt(&self, target: &mut Array) -> Result<()> {
        if target.count() > 0 && target.layout().is_packed() {
            let copy = || target.try_copy(target.layout().packed(), target.dtype());
            self.recorder.unshared(&observe(self.outer.clone(), copy)?, target);
        } else {
            let reason = "writes to a buffer from outside, such as a key-value cache. Clone that";
            self.recorder.recording().refuse_at(user_line(), reason.into());
        }
        Ok(())
    }
}

impl Observer for Watcher {
    fn kernel(
        &self,
        op: &Op,
        operands: &mut [Operand<'_>],
        run: &dyn Fn(&mut [Operand<'_>]) -> Outcome,
    ) -> Outcome {
        let is_per_sample = match op {
            Op::Random { key, .. } => {
                self.unused_keys.borrow_mut().remove(&key.0);
                self.own_keys.borrow().contains(&key.0)
            }
            // Each sample may write its own values to it.
            Op::Empty { .. } => true,
            Op::Write { region } if region.dims.count() == 0 => return run(operands),
            _ => operands.iter().filter_map(Operand::array).any(|x| self.is_per_sample(x)),
        };
        if !is_per_sample {
            return match &self.outer {
                Some(outer) => outer.kernel(op, operands, run),
                None => run(operands),
            };
        }
        for operand in &mut *operands {
            if let Operand::Target(target) = operand
                && !self.is_per_sample(target)
            {
                self.adopt(target)?;
            }
        }
        self.recorder.kernel(op, operands, run)
    }

    fn view(&self, view: View, x: &Array, y: &mut Array) {
        if let Some(observer) = self.observer_of(x) {
            observer.view(view, x, y);
        }
    }

    fn unshared(&self, x: &Array, copy: &mut Array) {
        if let Some(observer) = self.observer_of(x) {
            observer.unshared(x, copy);
        }
    }

    fn read(&self, name: &str, x: &Array) {
        if let Some(observer) = self.observer_of(x) {
            observer.read(name, x);
        }
    }

    fn maps(&self, label: Label) -> bool {
        self.recorder.recording().labels.have(label)
            || self.outer.as_ref().is_some_and(|outer| outer.maps(label))
    }
}
