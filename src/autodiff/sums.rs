//! The running sums of the gradients that a sweep has sent to each value.

use super::anomaly::Watch;
use super::context::{Context, Pass};
use super::graph::{Form, Outbox};
use super::identity::{Id, IdMap};
use super::record::{Record, Save};
use super::var::Var;
use crate::element::DType;
use crate::error::{Error, Result};
use crate::kernel::Binary;
use std::collections::hash_map::Entry;

pub(super) struct Sums {
    pass: Pass,
    values: IdMap<Var>,
    /// The own type of each half-type sum that is `f32` for now. A half type would stall: in
    /// `bf16`, 256 + 1 is 256. The sum is rounded once, when it is complete.
    widened: IdMap<DType>,
    /// The order in which they were widened. The map's own order differs from step to step.
    widening_order: Vec<Id>,
}

impl Sums {
    pub fn new(pass: Pass, capacity: usize) -> Self {
        let values = IdMap::with_capacity_and_hasher(capacity, Default::default());
        Self { pass, values, widened: IdMap::default(), widening_order: Vec::new() }
    }

    /// Adds `gradient` to the sum for `id`.
    #[inline]
    pub fn add(&mut self, id: Id, gradient: Var) {
        let recorded = self.pass == Pass::Recorded;
        let gradient = gradient.traced_if(recorded, "the backward pass", "a gradient");
        match self.values.entry(id) {
            Entry::Vacant(entry) => _ = entry.insert(gradient),
            Entry::Occupied(entry) => {
                let earlier = entry.remove();
                let earlier = self.widen(id, earlier);
                let gradient = cast(gradient, earlier.dtype());
                self.values.insert(id, add(earlier, gradient));
            }
        }
    }

    /// Takes out the complete sum for `id`, in its own type.
    #[inline]
    pub fn take(&mut self, id: Id) -> Option<Var> {
        let sum = self.values.remove(&id)?;
        match self.widened.is_empty() {
            true => Some(sum),
            false => Some(self.round(id, sum)),
        }
    }

    /// The same, but it also stays among the results.
    pub fn copy(&mut self, id: Id) -> Option<Var> {
        let sum = self.take(id)?;
        self.values.insert(id, sum.clone());
        Some(sum)
    }

    /// The sums that are left, in their own types.
    pub fn finish(mut self) -> IdMap<Var> {
        for id in std::mem::take(&mut self.widening_order) {
            self.copy(id);
        }
        self.values
    }

    fn widen(&mut self, id: Id, sum: Var) -> Var {
        let own = sum.dtype();
        if own != own.working() {
            self.widened.insert(id, own);
            self.widening_order.push(id);
        }
        cast(sum, own.working())
    }

    fn round(&mut self, id: Id, sum: Var) -> Var {
        match self.widened.remove(&id) {
            Some(own) => cast(sum, own),
            None => sum,
        }
    }
}

fn add(a: Var, b: Var) -> Var {
    let record = Record::of("accumulate", [&a, &b], Save::Nothing);
    let sum = a.into_array().binary(Binary::Add, b.into_array());
    record.finish(sum, |_, dy| [Some(dy.clone()), Some(dy)])
}

fn cast(x: Var, dtype: DType) -> Var {
    let from = x.dtype();
    if from == dtype {
        return x;
    }
    let record = Record::of("accumulate", [&x], Save::Nothing);
    record.finish(x.into_array().cast(dtype), move |_, dy| [Some(cast(dy, from))])
}

/// Checks the gradients that one node's closure hands out, and adds them to the sums.
pub(super) struct Delivery<'a> {
    pub cx: &'a Context<'a>,
    pub sums: &'a mut Sums,
    pub watch: Option<Box<Watch>>,
}

impl Delivery<'_> {
    /// The id and form of an input whose gradient is wanted.
    #[inline]
    fn recipient<'a>(cx: &'a Context<'_>, input: usize) -> Option<(Id, &'a Form)> {
        let input = cx.wants(input).then(|| &cx.node.inputs[input])?;
        Some((input.edge.id()?, &input.form))
    }

    #[inline]
    fn check(&self, input: usize, form: &Form, gradient: &Var) -> Result<()> {
        match form.fits(gradient.array()) {
            true => Ok(()),
            false => Err(misfit(self.cx.node.name, input, form, gradient)),
        }
    }

    #[inline]
    fn inspect(&self, id: Id) {
        if let Some(watch) = &self.watch {
            watch.inspect(self.sums.values[&id].array());
        }
    }
}

impl Outbox for Delivery<'_> {
    fn give(&mut self, input: usize, gradient: Var) -> Result<()> {
        let Some((id, form)) = Self::recipient(self.cx, input) else { return Ok(()) };
        self.check(input, form, &gradient)?;
        self.sums.add(id, gradient);
        self.inspect(id);
        Ok(())
    }

    fn add_with(&mut self, input: usize, add: &mut dyn FnMut(Option<Var>) -> Var) -> Result<()> {
        let Some((id, form)) = Self::recipient(self.cx, input) else { return Ok(()) };
        let Some(earlier) = self.sums.values.remove(&id) else {
            return self.give(input, add(None));
        };
        let sum = add(Some(self.sums.widen(id, earlier)));
        self.check(input, &Form { dtype: form.dtype.working(), ..*form }, &sum)?;
        self.sums.add(id, sum);
        self.inspect(id);
        Ok(())
    }
}

#[cold]
fn misfit(op: &str, input: usize, form: &Form, gradient: &Var) -> Error {
    Error::Gradient(format!(
        "the backward pass of `{op}` gives a gradient of {:?} for operand {}, which is {form:?}",
        gradient.array(),
        input + 1,
    ))
}
