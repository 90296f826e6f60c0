//! A trained model, made ready to serve.

use super::plans::{Plans, Policy};
use super::tensors::StepTensors;
use crate::array::{Array, Place};
use crate::backend::cpu::{self, Packing};
use crate::error::{Error, OrPanic, catch_all};
use crate::graph::KernelInfo;
use crate::module::{Params, Paths, Slot, entries_mut};
use crate::shape::Layout;
use crate::user_line::note_caller;
use std::collections::HashMap;
use std::fmt;
use std::marker::PhantomData;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Makes `function` of a trained `model` fast, for any number of threads and sizes of input.
///
/// The weights can no longer change, so each is packed once, as its kernel wants it. A size of input
/// that has come three times is replayed as one fused plan, as by [`compile`](super::compile). The
/// results may differ from the plain function's by rounding.
///
/// ```
/// # use shapegrad::prelude::*;
/// let dev = Cpu::seeded(0);
/// let net: (Linear<64, 256>, ReLU, Linear<256, 10>) = dev.build();
///
/// let served = compile_inference(net, |net, x: Tensor<(usize, Const<64>)>| {
///     Ok(net.try_forward(x)?.argmax::<1>())
/// });
/// let served = served.int8(); // a quarter of the memory, and faster
/// let classes = served.run(dev.tensor_from_vec(vec![0.5; 3 * 64], (3, Const))?)?;
/// assert_eq!(classes.to_vec().len(), 3);
/// # Ok::<(), Error>(())
/// ```
///
/// A replay does not run your code, so whatever `function` captures must not change.
///
/// # Panics
/// If the model, or a part of it, is only borrowed. Pass a clone, which shares the memory.
#[track_caller]
pub fn compile_inference<M, X, Y, F>(mut model: M, function: F) -> Inference<M, X, Y, F>
where
    M: Params,
    X: StepTensors,
    Y: StepTensors,
    F: Fn(&M, X) -> Result<Y, Error>,
{
    hold_weights(&mut model, Packing::Floats).or_panic();
    let idle = Mutex::default();
    Inference { model, function, is_int8: false, is_timed: false, idle, inputs: PhantomData }
}

/// A model made by [`compile_inference`], with the inputs `X`, the outputs `Y` and the function `F`.
/// Share it between threads by reference, or in an `Arc`.
///
/// Printing it gives a line for each of its [`kernels`](Self::kernels).
pub struct Inference<M, X, Y, F = fn(&M, X) -> Result<Y, Error>> {
    pub(crate) model: M,
    pub(crate) function: F,
    pub(crate) is_int8: bool,
    is_timed: bool,
    /// Plans hold working memory, so a run takes a set for itself. The last to be used comes last.
    idle: Mutex<Idle<Y>>,
    inputs: PhantomData<fn(X)>,
}

/// They are boxed because each run moves one out and back.
#[allow(clippy::vec_box)]
type Idle<Y> = Vec<Box<Plans<Y>>>;

impl<M, X, Y, F> Inference<M, X, Y, F>
where
    M: Params,
    X: StepTensors,
    Y: StepTensors,
    F: Fn(&M, X) -> Result<Y, Error>,
{
    /// The function's result. No gradient passes in or out.
    ///
    /// # Errors
    /// The function's own, and whatever it would have panicked with, such as an index out of range or
    /// sizes that do not fit. Other runs are not harmed.
    #[track_caller]
    pub fn run(&self, inputs: X) -> Result<Y, Error> {
        let _line = note_caller();
        let idle = self.idle().pop();
        let mut plans = idle.unwrap_or_else(|| Box::new(Plans::new(Policy::Serve)));
        plans.timed = self.is_timed;
        let function = |(): &mut (), inputs: X| (self.function)(&self.model, inputs);
        let outputs = catch_all(|| plans.run(&mut (), inputs, function));
        self.idle().push(plans);
        outputs
    }

    /// Rounds the weights of products and lookups to 8 bits, and drops the floats. That takes a quarter
    /// of the memory, and is up to four times as fast. Each product's results change by about 1% of
    /// their usual size, so check your model's accuracy.
    ///
    /// Each output has its own scale, and each row of an input gets one when it comes. A row with
    /// outliers gets 16 bits. Biases, norms, a recurrence's `weight_hh`, convolutions wider than 1 × 1
    /// and products of fewer than 32 inputs stay in floats.
    ///
    /// # Panics
    /// If the model is not on the CPU.
    #[track_caller]
    pub fn int8(mut self) -> Self {
        self.idle().clear();
        if !std::mem::replace(&mut self.is_int8, true) {
            hold_weights(&mut self.model, Packing::Int8).or_panic();
        }
        self
    }
}

/// Moves the model's matrices and filters to memory that keeps their packed forms.
fn hold_weights(model: &mut dyn Params, packing: Packing) -> Result<(), Error> {
    let entries = entries_mut(model, Paths::Unnamed).map_err(|_| {
        Error::Argument("compile_inference must own all of the model: pass a clone of it".into())
    })?;
    let mut handles: Vec<(&mut Array, bool)> = Vec::new();
    for entry in entries {
        if let Slot::Tensor(var) = entry.slot {
            handles.push((var.array_mut_unversioned(), entry.is_by_rows));
        }
    }
    if packing == Packing::Int8 && handles.iter().any(|(x, _)| x.place() != Place::Cpu) {
        return Err(Error::Device("int8 runs on the CPU, and the model is not there".into()));
    }
    // Tied tensors stay tied. No address is looked up after its memory has been freed and reused,
    // since each handle's memory was there from the start.
    let mut held: HashMap<usize, Vec<(Layout, Array)>> = HashMap::new();
    for (x, _) in &mut handles {
        let known = held.entry(x.buffer_address()).or_default();
        if let Some((_, weight)) = known.iter().find(|(layout, _)| layout == x.layout()) {
            **x = weight.clone();
        } else if let Some(weight) = cpu::hold(x, packing) {
            known.push((*x.layout(), weight.clone()));
            **x = weight;
        }
    }
    // Any other matrix is packed when a kernel shows which of its axes has the outputs.
    if packing == Packing::Int8 {
        let by_rows = handles.iter().filter(|(x, is_by_rows)| *is_by_rows && x.is_weight());
        by_rows.for_each(|(x, _)| cpu::pack_rows(x));
        cpu::release_memory();
    }
    Ok(())
}

impl<M, X, Y, F> Inference<M, X, Y, F> {
    fn idle(&self) -> MutexGuard<'_, Idle<Y>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The kernels of the plan for the last run's sizes, in order. There are none until that size has
    /// been run three times, or if the function cannot be replayed; printing `self` says why.
    pub fn kernels(&self) -> Vec<KernelInfo> {
        self.idle().last().map_or_else(Vec::new, |plans| plans.kernels())
    }

    /// Starts or stops timing each kernel of each replay, as [`Compiled::time_kernels`](super::Compiled::time_kernels) does.
    pub fn time_kernels(&mut self, on: bool) {
        self.is_timed = on;
        if on {
            self.idle().iter_mut().for_each(|plans| plans.forget_times());
        }
    }
}

impl<M, X, Y, F> fmt::Display for Inference<M, X, Y, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.idle().last().map_or(&Plans::new(Policy::Serve), Box::as_ref).fmt(f)
    }
}

impl<M, X, Y, F> fmt::Debug for Inference<M, X, Y, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inference").field("is_int8", &self.is_int8).finish_non_exhaustive()
    }
}
