//! Compiled steps: a whole training step, recorded once and replayed as one fused plan.
//!
//! Start with [`compile`]. The manual's page `compile.md` says what a step may contain. For a model that
//! is trained, see [`compile_inference`] and `shipping.md`.

mod inference;
mod plan;
mod plans;
mod recording;
mod state;
mod tensors;

pub use crate::graph::KernelInfo;
pub use inference::{Inference, compile_inference};
pub(crate) use plans::{Plans, Policy};
pub use tensors::StepTensors;
#[cfg(feature = "onnx")]
pub(crate) use tensors::{Part, each_tensor};

use crate::error::Error;
use crate::module::Params;
use crate::user_line::note_caller;
use std::fmt;
use std::marker::PhantomData;

/// Makes `step` faster, and changes no bit of its results.
///
/// `state` is all that the step changes: models, optimizers, schedules and averages, in a tuple or
/// in a struct that derives [`Params`]. For each size of input, the first three
/// [`run`](Compiled::run)s call `step`. Later ones replay what it did, with no tape and with its ops
/// fused. Each replay has its own inputs, rates, step counts and random draws.
///
/// ```
/// # use shapegrad::prelude::*;
/// let dev = Cpu::seeded(0);
/// let net: (Linear<1, 16>, Tanh, Linear<16, 1>) = dev.build();
/// let adam = Adam::new(&net, AdamConfig { lr: 0.02, ..Default::default() });
///
/// let mut step = compile((net, adam), |(net, adam), x: Tensor2D<32, 1>| {
///     let loss = mse_loss(net.forward_mut(x.trace()), x.sin());
///     let value = loss.detach();
///     let gradients = loss.backward_for(net);
///     adam.update(net, &gradients)?;
///     Ok(value)
/// });
/// for _ in 0..500 {
///     step.run(dev.sample_uniform())?;
/// }
/// assert!(step.run(dev.sample_uniform())?.item() < 1e-3);
/// let (net, _) = step.into_state();
/// # Ok::<(), Error>(())
/// ```
///
/// A replay does not run your code. So whatever else `step` captures is a constant, and what it
/// prints is printed only by the first runs. A step that reads a tensor's value, or that does
/// something else in each run, is an error.
pub fn compile<S, X, Y, F>(state: S, step: F) -> Compiled<S, X, Y, F>
where
    S: Params,
    X: StepTensors,
    Y: StepTensors,
    F: Fn(&mut S, X) -> Result<Y, Error>,
{
    Compiled { state, step, plans: Plans::new(Policy::Compile), inputs: PhantomData }
}

/// A step made by [`compile`], with the state `S`, the inputs `X`, the outputs `Y` and the function
/// `F`.
///
/// Printing it gives a line for each of its [`kernels`](Self::kernels).
pub struct Compiled<S, X, Y, F = fn(&mut S, X) -> Result<Y, Error>> {
    state: S,
    step: F,
    plans: Plans<Y>,
    inputs: PhantomData<fn(X)>,
}

impl<S, X, Y, F> Compiled<S, X, Y, F>
where
    S: Params,
    X: StepTensors,
    Y: StepTensors,
    F: Fn(&mut S, X) -> Result<Y, Error>,
{
    /// Takes one step. The inputs and the outputs are constants: no gradient passes in or out.
    ///
    /// Plans are kept for 16 sizes of input. A size that comes only once costs a plain step.
    ///
    /// # Errors
    /// The step's own. In a replay, bad data such as a label out of range is an error too. If no
    /// update came before that op, the state's tensors are unchanged. One that did may be there only in
    /// part.
    ///
    /// A step that cannot be replayed gets an error that names the cause and the line, from the
    /// second or the third run of a size. The state has then taken that step.
    #[track_caller]
    pub fn run(&mut self, inputs: X) -> Result<Y, Error> {
        let _line = note_caller();
        self.plans.run(&mut self.state, inputs, &self.step)
    }
}

impl<S, X, Y, F> Compiled<S, X, Y, F> {
    /// The state, to evaluate or to save.
    pub fn state(&self) -> &S {
        &self.state
    }

    /// The state, to change. The plans are dropped, so the next runs record the step again.
    pub fn state_mut(&mut self) -> &mut S {
        self.plans.clear();
        &mut self.state
    }

    /// The state, for good.
    pub fn into_state(self) -> S {
        self.state
    }

    /// The kernels of the plan for the last run's sizes, in order. There are none until that size has
    /// been run three times.
    pub fn kernels(&self) -> Vec<KernelInfo> {
        self.plans.kernels()
    }

    /// Starts or stops timing each kernel of each replay, which costs some tens of nanoseconds a
    /// kernel. On a GPU it launches them one by one, and waits for each. Starting forgets the earlier
    /// times.
    pub fn time_kernels(&mut self, on: bool) {
        self.plans.timed = on;
        if on {
            self.plans.forget_times();
        }
    }
}

impl<S, X, Y, F> fmt::Display for Compiled<S, X, Y, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.plans.fmt(f)
    }
}

impl<S: fmt::Debug, X, Y, F> fmt::Debug for Compiled<S, X, Y, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compiled").field("state", &self.state).finish_non_exhaustive()
    }
}
