//! The loop over a dataset.

use super::Dataset;
use super::order::{Order, Plan, Position};
use super::prefetch::Worker;
use crate::error::{Error, Result};
use crate::shape::Axis;
use std::{fmt, sync::Arc};

/// The most batches that may be made ahead.
const MAX_PREFETCH: usize = 1024;

type Spawn<T, B> = fn(Arc<T>, Plan, Position, usize) -> Result<Worker<<T as Dataset>::Batch<B>>>;

/// The batches of a dataset, epoch after epoch. `B` is the batch axis.
///
/// As an iterator it gives the rest of the current epoch, then `None` once, and then starts on the
/// next epoch. Its position is [`Params`](crate::module::Params): saved with the model after any
/// step and loaded later, it goes on with exactly the batch that would have come next.
///
/// ```
/// # use shapegrad::prelude::*;
/// let dev = Cpu::default();
/// let inputs: Tensor<Rank2<100, 8>> = dev.sample_normal();
/// let targets: Tensor<Rank1<100>> = dev.sample_normal();
/// let mut batches = Batches::new((inputs, targets), 32)?.shuffled(7);
/// let mut sizes = Vec::new();
/// while batches.epoch() < 2 {
///     // To save `batches` inside the loop, write `while let Some(batch) = batches.next()`.
///     for batch in &mut batches {
///         let (x, _y): (Tensor<(usize, Const<8>)>, Tensor<(usize,)>) = batch?;
///         sizes.push(x.dims()[0]);
///     }
/// }
/// assert_eq!(sizes, [32, 32, 32, 4, 32, 32, 32, 4]);
/// # Ok::<(), Error>(())
/// ```
#[must_use = "batches are made only when they are iterated over"]
pub struct Batches<T: Dataset, B: Axis = usize> {
    dataset: Arc<T>,
    plan: Plan,
    position: Position,
    order: Order,
    /// The depth, and how to start the worker. Only `prefetch` knows that `T` can cross threads.
    prefetch: Option<(usize, Spawn<T, B>)>,
    worker: Option<Worker<T::Batch<B>>>,
}

crate::__params!([T: Dataset, B: Axis] [Batches<T, B>] [] AsConstant { inline position "" });

impl<T: Dataset> Batches<T> {
    /// Batches of `size`, in the dataset's order. The last one of an epoch may be short, so every
    /// sample is used. It is an error if `size` is 0 or the dataset is empty.
    pub fn new(dataset: T, size: usize) -> Result<Self, Error> {
        Self::with(dataset, size, false)
    }
}

impl<T: Dataset, B: Axis> Batches<T, B> {
    /// Batches of exactly `size`, such as `Const::<32>`. Each epoch leaves out the samples that do
    /// not fill one. It is an error if `size` is 0 or more than the dataset has.
    pub fn drop_remainder(dataset: T, size: B) -> Result<Self, Error> {
        Self::with(dataset, size.size(), true)
    }

    fn with(dataset: T, batch: usize, drop_remainder: bool) -> Result<Self> {
        let samples = dataset.num_samples()?;
        let plan = Plan { samples, batch, drop_remainder, shuffled: false, rank: 0, ranks: 1 };
        Ok(Self {
            dataset: Arc::new(dataset),
            plan: checked(plan)?,
            position: Position { seed: 0, epoch: 0, seen: 0, samples },
            order: Order::default(),
            prefetch: None,
            worker: None,
        })
    }

    /// Gives each epoch a random order, which depends on `seed` and the epoch's number alone.
    pub fn shuffled(mut self, seed: u64) -> Self {
        (self.plan.shuffled, self.position.seed) = (true, seed);
        self
    }

    /// Gives only the share of `rank`, among `ranks` processes that use one seed.
    ///
    /// Each step takes the next `ranks × size` samples of the order and deals them out, so all
    /// ranks have the same number of steps, and no sample is repeated. A short last step is dealt
    /// as evenly as can be. One that would leave some rank with nothing joins the step before it.
    ///
    /// A saved position loads on any number of ranks. If fewer samples than ranks are then left in
    /// its epoch, they are passed over.
    pub fn shard(mut self, rank: usize, ranks: usize) -> Result<Self, Error> {
        self.plan = checked(Plan { rank, ranks, ..self.plan })?;
        Ok(self)
    }

    /// Makes up to `depth` batches ahead, at most 1,024, on a thread of their own; 0 turns that
    /// off. The batches and the saved position are the same as without it. On WebAssembly,
    /// which has no threads, it does nothing.
    pub fn prefetch(mut self, depth: usize) -> Self
    where
        T: Send + Sync + 'static,
        T::Batch<B>: Send,
    {
        let spawn: Spawn<T, B> = |dataset, plan, at, depth| {
            Worker::spawn(plan, at, depth, move |indices| fetch::<T, B>(&dataset, indices))
        };
        let is_on = depth > 0 && !cfg!(target_arch = "wasm32");
        (self.prefetch, self.worker) = (is_on.then_some((depth.min(MAX_PREFETCH), spawn)), None);
        self
    }

    /// The number of finished epochs. It goes up when the iterator gives `None`.
    pub fn epoch(&self) -> usize {
        self.position.epoch
    }

    /// The number of batches in a whole epoch.
    pub fn steps_per_epoch(&self) -> usize {
        self.plan.steps_after(0)
    }

    /// The number of batches that are behind, over all epochs, at the present size of a step.
    pub fn steps_done(&self) -> usize {
        let in_epoch = self.steps_per_epoch() - self.plan.steps_after(self.position.seen);
        self.epoch().saturating_mul(self.steps_per_epoch()).saturating_add(in_epoch)
    }

    /// The dataset.
    pub fn dataset(&self) -> &T {
        &self.dataset
    }

    fn try_next(&mut self) -> Result<Option<T::Batch<B>>> {
        let (plan, at) = (self.plan, self.position);
        if at.samples != plan.samples {
            // Ends the epoch, so that a loop which goes on after errors does not spin.
            (self.position.samples, self.position.seen) = (plan.samples, plan.samples);
            return Err(Error::Format(format!(
                "the loaded position is in a dataset of {} samples, but this one has {}",
                at.samples, plan.samples
            )));
        }
        let Some((depth, spawn)) = self.prefetch else {
            let indices = self.order.advance(&plan, &mut self.position);
            return indices.map(|indices| fetch::<T, B>(&self.dataset, &indices?)).transpose();
        };
        let worker = match self.worker.take().filter(|worker| worker.is_at(plan, at)) {
            Some(worker) => worker,
            None => spawn(self.dataset.clone(), plan, at, depth)?,
        };
        let (batch, after) = self.worker.insert(worker).receive();
        self.position = after;
        batch.transpose()
    }
}

fn fetch<T: Dataset, B: Axis>(dataset: &T, indices: &[usize]) -> Result<T::Batch<B>> {
    dataset.batch(indices, B::from_size(indices.len()))
}

fn checked(plan: Plan) -> Result<Plan> {
    let Plan { samples, batch, rank, ranks, .. } = plan;
    Err(Error::Argument(match () {
        () if batch == 0 => "the batch size is 0".into(),
        () if rank >= ranks => format!("rank {rank} is out of range for {ranks} ranks"),
        () if samples < plan.least() => {
            format!("the dataset has {samples} samples, but a step needs {}", plan.least())
        }
        () => return Ok(plan),
    }))
}

impl<T: Dataset, B: Axis> Iterator for Batches<T, B> {
    /// After an error from the dataset, the loop can go on with the next batch.
    type Item = Result<T::Batch<B>, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.try_next().transpose()
    }
}

impl<T: Dataset, B: Axis> fmt::Debug for Batches<T, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Batches");
        fields.field("plan", &self.plan).field("position", &self.position).finish_non_exhaustive()
    }
}
