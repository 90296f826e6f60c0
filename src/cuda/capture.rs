//! A compiled step that borrows its model and its optimizer, and is recorded in its second run.

use super::Cuda;
use super::fingerprint::Fingerprint;
use crate::compile::{Plans, Policy, StepTensors};
use crate::element::Element;
use crate::error::Error;
use crate::module::{Params, Paths, Visitor, VisitorMut, entries};
use crate::optim::Optimizer;
use crate::shape::Shape;
use crate::tensor::Tensor;
use crate::user_line::note_caller;
use std::fmt;

mod sealed {
    pub trait Sealed {}
}

/// What a captured step takes and returns: an untraced tensor on a GPU, or a tuple of up to four.
///
/// A plain number is not one, because the graph would keep its first value. Pass a scalar tensor.
pub trait CudaTensors: sealed::Sealed + Params + Clone + StepTensors {}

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
    left: Option<Fingerprint>,
    plans: Plans<Y>,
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
        let plans = Plans::new(Policy::Capture);
        Captured { device: self.clone(), step: Box::new(step), left: None, plans }
    }
}

impl<M, O, X, Y> Captured<'_, M, O, X, Y> {
    /// Whether there is a recording, which the last `run` made or replayed.
    pub fn is_recorded(&self) -> bool {
        self.plans.last().is_some()
    }

    /// Drops the recording and its memory. The next two runs make a new one.
    pub fn reset(&mut self) {
        self.left = None;
        self.plans.clear();
    }
}

impl<M: Params, O: Optimizer, X: CudaTensors, Y: CudaTensors> Captured<'_, M, O, X, Y> {
    /// Takes one step.
    ///
    /// It starts afresh, with a plain call, if the inputs have other sizes than last time, or if a
    /// tensor of the model or the optimizer has since been written or cloned.
    ///
    /// # Errors
    /// The step's own, or one that says why it cannot be captured: it reads a value, draws random
    /// numbers on the host, changes a rate, a counter or a tensor on the CPU, or updates with another
    /// optimizer than the built-in `optimizer`. It comes within the first two runs, and the model and
    /// the optimizer have then taken that step.
    #[track_caller]
    pub fn run(&mut self, model: &mut M, optimizer: &mut O, inputs: X) -> Result<Y, Error> {
        let _line = note_caller();
        let tensors = entries(&inputs, Paths::Unnamed).into_iter();
        let sizes: Vec<_> = tensors.filter_map(|entry| Some(*entry.tensor()?.dims())).collect();
        let before = Fingerprint::of(model, optimizer, sizes.clone());
        match self.left.take().is_some_and(|left| before.is_like(&left)) {
            true if !optimizer.is_built_in() => return Err(refused("has no built-in optimizer")),
            true => {}
            false => self.reset(),
        }
        let lr = optimizer.lr();
        let mut state = OnGpu((model, optimizer));
        let outputs = self.plans.run(&mut state, inputs, |OnGpu((model, optimizer)), inputs| {
            (self.step)(model, optimizer, inputs)
        })?;
        let OnGpu((model, optimizer)) = &state;
        if optimizer.lr() != lr {
            return Err(refused("changes the learning rate. Do that between runs"));
        }
        let after = Fingerprint::of(model, optimizer, sizes);
        if let Some(position) = after.change_on_host(&before) {
            let path = entries(&state, Paths::Named).swap_remove(position).path;
            // The first segment only tells the model from the optimizer.
            let path = path.split_once('.').map_or("", |(_, rest)| rest);
            return Err(refused(&format!("changes `{path}` on the host")));
        }
        self.left = Some(after);
        Ok(outputs)
    }
}

#[cold]
fn refused(reason: &str) -> Error {
    Error::Argument(format!("the step cannot be captured: it {reason}"))
}

/// A state whose tensors on the CPU are constants to the recorder, so that the step may read them.
struct OnGpu<S>(S);

impl<S: Params> Params for OnGpu<S> {
    fn visit<'a>(&'a self, visitor: &mut Visitor<'a>) {
        self.0.visit(visitor);
    }

    fn visit_mut<'a>(&'a mut self, visitor: &mut VisitorMut<'a>) {
        self.0.visit_mut(visitor);
        visitor.forget_host_tensors();
    }
}

impl<M, O, X, Y> fmt::Debug for Captured<'_, M, O, X, Y> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = f.debug_struct("Captured");
        text.field("device", &self.device).field("is_recorded", &self.is_recorded()).finish()
    }
}
