//! A training step that is recorded once and replayed as one CUDA graph.

use super::Cuda;
use super::plan::{Plan, own_copies};
use super::state::{Snapshot, changed_state, uncapturable};
use crate::backend::cuda::waits_for_results;
use crate::element::Element;
use crate::error::Error;
use crate::module::Params;
use crate::optim::Optimizer;
use crate::shape::Shape;
use crate::tensor::{OnPlace, Tensor};
use std::fmt;

mod sealed {
    pub trait Sealed {}
}

/// What a captured step takes and returns: an untraced tensor on a GPU, or a tuple of up to four.
///
/// A plain number is not one, because the graph would keep its first value. Pass a scalar tensor.
pub trait CudaTensors: sealed::Sealed + Params + Clone {}

impl<S: Shape, E: Element> sealed::Sealed for Tensor<S, E, Cuda> {}
impl<S: Shape, E: Element> CudaTensors for Tensor<S, E, Cuda> {}

macro_rules! tuples {
    ($(($($T:ident),*))*) => {$(
        impl<$($T: CudaTensors),*> sealed::Sealed for ($($T,)*) {}
        impl<$($T: CudaTensors),*> CudaTensors for ($($T,)*) {}
    )*};
}
tuples!(()(A)(A, B)(A, B, C)(A, B, C, D));

/// A step made by [`Cuda::capture`].
pub struct Captured<'a, M, O, X, Y> {
    device: Cuda,
    step: Box<dyn Fn(&mut M, &mut O, X) -> Result<Y, Error> + 'a>,
    /// The state as the last call left it, if that call succeeded.
    left: Option<Snapshot>,
    /// The graph, with tensors in the form of the step's result.
    plan: Option<(Plan, Y)>,
}

impl Cuda {
    /// Wraps a whole training step, so that the host launches it with one call.
    ///
    /// The first [`run`](Captured::run) calls `step` as usual. The second calls it to record its
    /// work, and later ones only replay that. Each replay has its own inputs, learning rates, step
    /// counts and random numbers, and carries on the buffers that `step` changes, so the results are
    /// those of calling `step` every time.
    ///
    /// Everything else that `step` reads on the host, such as a dropout rate, is fixed when it is
    /// recorded. Call [`reset`](Captured::reset) after you change any of it.
    ///
    /// ```no_run
    /// # use shapegrad::prelude::*;
    /// type Net = Linear<4, 2, f32, Cuda>;
    /// type Batch = (Tensor<Rank2<8, 4>, f32, Cuda>, Tensor<Rank2<8, 2>, f32, Cuda>);
    ///
    /// let dev = Cuda::new(0)?;
    /// let mut net: Net = dev.build();
    /// let mut adam = Adam::new(&net, AdamConfig::default());
    /// let mut step = dev.capture(|net: &mut Net, adam: &mut Adam, (x, y): Batch| {
    ///     let loss = mse_loss(net.forward_mut(x.traced()), y);
    ///     let value = loss.detach();
    ///     adam.update(net, &loss.backward())?;
    ///     Ok(value)
    /// });
    /// for _ in 0..100 {
    ///     let loss = step.run(&mut net, &mut adam, (dev.sample_normal(), dev.zeros()))?;
    ///     println!("{}", loss.item());
    /// }
    /// # Ok::<(), Error>(())
    /// ```
    pub fn capture<'a, M, O, X, Y>(
        &self,
        step: impl Fn(&mut M, &mut O, X) -> Result<Y, Error> + 'a,
    ) -> Captured<'a, M, O, X, Y> {
        Captured { device: self.clone(), step: Box::new(step), left: None, plan: None }
    }
}

impl<M, O, X, Y> Captured<'_, M, O, X, Y> {
    /// Whether there is a graph, which the last `run` launched.
    pub fn is_recorded(&self) -> bool {
        self.plan.is_some()
    }

    /// Drops the graph and its memory. The next two runs make a new one.
    pub fn reset(&mut self) {
        (self.left, self.plan) = (None, None);
    }
}

impl<M: Params, O: Optimizer, X: CudaTensors, Y: CudaTensors> Captured<'_, M, O, X, Y> {
    /// Takes one step.
    ///
    /// It starts afresh, with a plain call, if the inputs have other sizes than last time, or if a
    /// tensor of the model or the optimizer has since been written or has a clone.
    ///
    /// # Errors
    /// The step's own, or one that says why it cannot be captured: it reads a value, draws random
    /// numbers on the host, changes a rate, a counter, a shape or a tensor on the CPU, or does not
    /// update once with a built-in `optimizer`. It comes within the first three runs. After an error
    /// or a panic in any but the first, reload the model and the optimizer before you go on.
    pub fn run(&mut self, model: &mut M, optimizer: &mut O, inputs: X) -> Result<Y, Error> {
        let (gpu, place) = (self.device.gpu, self.device.place());
        let found = Snapshot::take(&mut (&mut *model, &mut *optimizer), &inputs, place)?;
        // Both are put back only on success.
        let (left, plan) = (self.left.take(), self.plan.take());
        if left.as_ref() != Some(&found) {
            drop(plan);
            return self.rehearse(model, optimizer, inputs, &found);
        }
        let (plan, form) = match plan {
            Some((mut plan, form)) => {
                plan.replay(&inputs, optimizer.repeat_update()?)?;
                self.left = left;
                (plan, form)
            }
            None => {
                let step = |(model, optimizer): &mut (&mut M, &mut O), inputs| {
                    (self.step)(model, optimizer, inputs)
                };
                let mut state = (model, optimizer);
                let recorded = Plan::record(gpu, &mut state, inputs.clone(), step)?;
                self.left = Some(Snapshot::take(&mut state, &inputs, place)?);
                recorded
            }
        };
        let mut outputs = form.clone();
        own_copies(&mut outputs)?;
        self.plan = Some((plan, form));
        Ok(outputs)
    }

    /// A plain call. It compiles the kernels, and shows whether the step can be captured.
    fn rehearse(
        &mut self,
        model: &mut M,
        optimizer: &mut O,
        inputs: X,
        before: &Snapshot,
    ) -> Result<Y, Error> {
        let lr = optimizer.lr();
        let (outputs, waited) = waits_for_results(|| (self.step)(model, optimizer, inputs.clone()));
        let outputs = outputs?;
        if waited {
            return Err(uncapturable(
                "it reads a value from the GPU. Return the tensor, and read it afterwards",
            ));
        }
        if optimizer.lr() != lr {
            return Err(uncapturable("it changes the learning rate. Do that between runs"));
        }
        let mut state = (model, optimizer);
        let after = Snapshot::take(&mut state, &inputs, self.device.place())?;
        changed_state(&state, before, &after)?;
        self.left = Some(after);
        Ok(outputs)
    }
}

impl<M, O, X, Y> fmt::Debug for Captured<'_, M, O, X, Y> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = f.debug_struct("Captured");
        text.field("device", &self.device).field("is_recorded", &self.is_recorded()).finish()
    }
}
