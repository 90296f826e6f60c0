//! A model whose weights are the average of another's over time.

use super::member::master;
use crate::array::{Array, Place};
use crate::autodiff::{IdMap, IdSet, Var};
use crate::error::{Error, OrPanic, Result, catch};
use crate::graph::{Counter, hooks};
use crate::module::{Duplicate, Params, Paths, entries, tensors_mut};

/// The running average of a model's trainable tensors, as PyTorch's `AveragedModel` keeps it.
///
/// Buffers and frozen tensors are copied from the latest model. Half types are averaged in `f32`.
/// It is saved and loaded as any [`Params`] is.
///
/// ```
/// # use shapegrad::prelude::*;
/// let dev = Cpu::default();
/// let mut weight = dev.tensor(0.0f32);
/// let mut average = WeightAverage::uniform(&weight);
/// for value in [1.0, 2.0, 6.0] {
///     weight.assign(dev.tensor(value));
///     average.update(&weight)?;
/// }
/// assert_eq!(average.model().item(), 3.0);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct WeightAverage<M> {
    model: M,
    /// For each tensor of the model, its `f32` average if it is trainable and of a half type.
    masters: Vec<Option<Var>>,
    count: u64,
    decay: Option<f64>,
}

crate::__params!([M: Params] [WeightAverage<M>] [] AsConstant {
    buffer model "module",
    buffer masters "master",
    state count "n_averaged",
});

impl<M: Params + Clone> WeightAverage<M> {
    /// Each update counts the same, as in stochastic weight averaging.
    pub fn uniform(model: &M) -> Self {
        let master =
            |(var, trainable): (&Var, bool)| master(var, var).or_panic().filter(|_| trainable);
        let masters = tensors(model).into_iter().map(master).collect();
        Self { model: model.detached(), masters, count: 0, decay: None }
    }

    /// `average ← decay · average + (1 − decay) · weight`, from the second update on.
    ///
    /// # Panics
    /// Unless `decay` is from 0 to 1.
    #[track_caller]
    pub fn exponential(model: &M, decay: f64) -> Self {
        assert!((0.0..=1.0).contains(&decay), "the decay is {decay}, and not from 0 to 1");
        Self { decay: Some(decay), ..Self::uniform(model) }
    }

    /// Takes in the present weights of `model`. The first update copies them.
    ///
    /// It is an error, and nothing changes, if its run-time sizes or device are not the first's,
    /// or if memory runs out. For that, the old and the new average are held together for a moment.
    pub fn update(&mut self, model: &M) -> Result<(), Error> {
        let (decay, count) = (self.decay, self.count as i64);
        let share = move |count: i64| match decay {
            Some(decay) if count > 0 => 1.0 - decay,
            _ => (count as f64 + 1.0).recip(),
        };
        // Only a uniform average's share goes on changing.
        let varies = decay.is_none();
        hooks::advance(&[], &[Counter::at(&self.count, count)], move |numbers, dynamic| {
            let count = numbers[0].to();
            dynamic.numbers.extend(varies.then(|| share(count)));
            numbers[0] = (count + 1).into();
            Ok(())
        });
        let share = share(count);
        let place = || tensors(model).first().map_or(Place::Cpu, |(var, _)| var.array().place());
        let dynamic = if varies { hooks::dynamic_number(share, place())? } else { None };
        let share = (share < 1.0).then(|| Share { value: share, dynamic });
        blend(&mut self.model, &mut self.masters, model, share.as_ref()).map(|()| self.count += 1)
    }

    /// The averaged model. Its tensors are constants.
    pub fn model(&self) -> &M {
        &self.model
    }
}

impl<M> std::fmt::Debug for WeightAverage<M> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "WeightAverage of {} updates, with decay {:?}", self.count, self.decay)
    }
}

/// Each tensor, and whether it is trainable.
fn tensors(model: &dyn Params) -> Vec<(&Var, bool)> {
    let entries = entries(model, Paths::Unnamed);
    entries
        .iter()
        .filter_map(|entry| Some((*entry.tensor()?, entry.trainable().is_some())))
        .collect()
}

/// A fraction under 1.
struct Share {
    value: f64,
    /// The same, where a compiled step has another in each run.
    dynamic: Option<Array>,
}

impl Share {
    fn of(&self, x: Var) -> Var {
        let Some(share) = &self.dynamic else { return x * self.value };
        let share = share.to_place(x.array().place()).or_panic().cast(x.dtype());
        x * Var::from(share)
    }
}

/// Moves `average` by `share` of the way to `latest`, or all the way.
fn blend(
    average: &mut dyn Params,
    masters: &mut [Option<Var>],
    latest: &dyn Params,
    share: Option<&Share>,
) -> Result<()> {
    let form = |(var, _): &(&Var, bool)| (*var.dims(), var.dtype(), var.array().place());
    let (old, new) = (tensors(average), tensors(latest));
    let differs = |&n: &usize| old.get(n).map(form) != new.get(n).map(form);
    if let Some(n) = (0..old.len().max(new.len())).find(differs) {
        let path = &if n < new.len() { latest.params() } else { average.params() }[n].path;
        return Err(Error::Shape(format!(
            "`{path}` is not as in the model that is being averaged"
        )));
    }
    let mut seen = IdSet::default();
    let mut blended = Vec::with_capacity(old.len());
    for (((var, _), master), (latest, trainable)) in old.into_iter().zip(&*masters).zip(new) {
        let share = share.filter(|_| trainable);
        let next = || catch(|| Ok(Blended::of(var, master.as_ref(), latest, share)));
        blended.push(seen.insert(var.id()).then(next).transpose()?);
    }

    let mut written = IdMap::<&Var>::default();
    for ((var, master), blended) in tensors_mut(average)?.into_iter().zip(masters).zip(blended) {
        let Some(blended) = blended else {
            var.follow(written[&var.id()]);
            continue;
        };
        if let Some((master, new)) = master.as_mut().zip(blended.master) {
            *master.array_mut() = new;
        }
        *var.array_mut() = blended.values;
        written.insert(var.id(), var);
    }
    Ok(())
}

/// The next average of one tensor.
struct Blended {
    values: Array,
    master: Option<Array>,
}

impl Blended {
    fn of(average: &Var, master: Option<&Var>, latest: &Var, share: Option<&Share>) -> Self {
        let mut mean = latest.detach();
        if let Some(share) = share {
            let old = master.unwrap_or(average).detach();
            mean = share.of(mean.widen() - old.clone()) + old;
        }
        let master = master.map(|_| mean.clone().widen().into_array());
        Self { values: mean.cast(average.dtype()).into_array(), master }
    }
}
