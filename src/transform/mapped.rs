//! One call of `vmap`, with the types erased.
//!
//! The function runs on the first sample, and leaves a graph and a tape. The graph gives the batch's
//! results. One node stands for the tape: its backward pass is a `vmap` of a sweep over that tape, so
//! there are derivatives of every order.

use crate::array::Array;
use crate::autodiff::{Boundary, Context, Form, Id, IdSet, Origin, Record, Save, Var};
use crate::error::{Error, Result};
use crate::graph::{Join, Refusal, Sample, hooks};
use crate::kernel::Binary;
use crate::shape::Axes;

const NAME: &str = "vmap";

/// What stands for one of the node's inputs on the sample's tape.
#[derive(Clone, Copy)]
struct Proxy {
    id: Id,
    form: Form,
    /// How the samples' gradients make the input's.
    join: Join,
}

#[derive(Clone)]
pub struct Mapped {
    sample: Sample,
    /// Whatever is older on the sample's tape was captured.
    start: Id,
    /// The inputs that can get a gradient,
    operands: Vec<Var>,
    /// and what stands for each.
    proxies: Vec<Proxy>,
    /// The sample's traced results, those of earlier derivatives too. They own its tape.
    tape: Vec<Var>,
}

impl Mapped {
    pub(super) fn new() -> Self {
        let (sample, operands, proxies, tape) = Default::default();
        Self { sample, start: Id::fresh(), operands, proxies, tape }
    }

    /// The bytes of all that one sample computes.
    pub(super) fn bytes(&self) -> usize {
        self.sample.bytes()
    }

    /// Takes in an input, and returns the function's argument for it.
    pub(super) fn argument(&mut self, batch: Var) -> Result<Var> {
        let dims = *batch.dims();
        match self.sample.count() {
            Some(count) if count != dims[0] => {
                return Err(Error::Shape(format!(
                    "vmap: an input of shape {dims:?} has {} samples, but the first has {count}",
                    dims[0]
                )));
            }
            None if dims[0] == 0 => {
                return Err(Error::Shape(format!(
                    "vmap: an input of shape {dims:?} has no sample to run the function on"
                )));
            }
            _ => {}
        }
        let array = self.sample.input(batch.array().clone())?;
        let on_tape = batch.traced_if_parameter(NAME);
        if !on_tape.is_traced() || !batch.dtype().is_float() {
            return Ok(Var::from(array).with_untraced_origin(&Origin::untraced([&batch])));
        }
        let argument = self.select(&on_tape, array)?;
        self.add_operand(on_tape, &argument, Join::Stack);
        // The sample of a parameter is untraced, and gets its gradient all the same.
        if batch.is_traced() { Ok(argument) } else { argument.into_stand_in() }
    }

    /// `sample` as a slice of the traced `batch`, so that a backward pass inside the function goes on
    /// to what the batch was computed from.
    fn select(&mut self, batch: &Var, sample: Array) -> Result<Var> {
        let column = batch.dims().reduced(Axes::all(batch.rank())).with(0, batch.dims()[0]);
        let positions = batch.detach().arange(column[0]).into_array();
        let own = self.sample.input(positions.clone())?;
        Ok(Record::of(NAME, [batch], Save::Nothing).finish(sample, move |_, dy| {
            let is_own = positions.clone().reshape(column).binary(Binary::Equal, &own);
            let zero = dy.scalar_like(0);
            [Some(Var::from(is_own).select(dy.unsqueeze(0), zero))]
        }))
    }

    fn add_operand(&mut self, operand: Var, proxy: &Var, join: Join) {
        self.proxies.push(Proxy { id: proxy.id(), form: Form::of(proxy.array()), join });
        self.operands.push(operand);
    }

    /// Runs `function`, which computes with the arguments.
    pub(super) fn run<R>(&mut self, function: impl FnOnce() -> R) -> Result<R> {
        if self.sample.count().is_none() {
            return Err(Error::Shape("vmap: there is no input to map over".into()));
        }
        if hooks::is_exporting() {
            let message = "vmap cannot be exported to ONNX. Write the function for a whole batch";
            return Err(Error::Argument(message.into()));
        }
        self.sample.watch(function).map_err(|Refusal { reason, line }| {
            let place = line.map_or_else(String::new, |line| format!("at {line} "));
            Error::Argument(format!("vmap: {place}the function {reason}"))
        })
    }

    /// The batch's results, from the sample's.
    pub(super) fn finish(mut self, outputs: Vec<(Var, Join)>) -> Result<Vec<Var>> {
        let arrays: Vec<_> = outputs.iter().map(|(y, join)| (y.array(), *join)).collect();
        let arrays = self.sample.batched(&arrays)?;
        let (mut results, mut traced, mut roots) = (Vec::new(), Vec::new(), Vec::new());
        for ((y, join), array) in outputs.into_iter().zip(arrays) {
            if y.is_traced() {
                results.push(None);
                traced.push(array);
                roots.push((y, join));
            } else {
                let record = Record::of(NAME, [&y], Save::Nothing);
                results.push(Some(record.finish(array, |_, _| [])));
            }
        }
        let mut traced = self.record(roots, traced)?.into_iter();
        Ok(results.into_iter().filter_map(|result| result.or_else(|| traced.next())).collect())
    }

    /// Puts `arrays`, which are the batch's results for the sample's `roots`, on the tape.
    fn record(mut self, roots: Vec<(Var, Join)>, arrays: Vec<Array>) -> Result<Vec<Var>> {
        if roots.is_empty() {
            return Ok(Vec::new());
        }
        self.tape.extend(roots.iter().map(|(root, _)| root.clone()));
        let arguments = self.proxies.iter().map(|proxy| proxy.id).collect();
        let boundary = Boundary::behind(self.tape.iter(), self.start, &arguments);
        let captured = boundary.targets().into_iter();
        let captured =
            captured.map(|target| target.map(|(id, form)| Proxy { id, form, join: Join::Sum }));
        let targets: Vec<_> = self.proxies.iter().copied().map(Some).chain(captured).collect();
        let record = Record::of_part(NAME, &std::mem::take(&mut self.operands), boundary)?;
        Ok(record
            .finish_many(arrays, move |cx, dys| self.clone().backward(cx, &roots, dys, &targets)))
    }

    /// The gradient of each of the node's inputs, whose stand-ins are `targets`.
    fn backward(
        mut self,
        cx: &Context<'_>,
        roots: &[(Var, Join)],
        dys: Vec<Option<Var>>,
        targets: &[Option<Proxy>],
    ) -> Result<Vec<Option<Var>>> {
        self.operands = (0..self.proxies.len()).map(|n| cx.input(n)).collect();
        let mut seeds = Vec::new();
        for ((root, join), dy) in roots.iter().zip(dys) {
            if let Some(dy) = dy {
                seeds.push((root.clone(), self.seed(dy, *join)?));
            }
        }
        let wanted = |n: usize| targets[n].filter(|_| cx.wants(n));
        let goal: IdSet = (0..targets.len()).filter_map(wanted).map(|target| target.id).collect();
        let mut found = self.run(|| cx.sweep(seeds, &goal))??.gradients;
        let (mut positions, mut gradients) = (Vec::new(), Vec::new());
        for (n, target) in (0..targets.len()).filter_map(|n| Some((n, wanted(n)?))) {
            if found.get(&target.id).is_some_and(|gradient| target.form.fits(gradient.array())) {
                positions.push(n);
                gradients.extend(found.remove(&target.id).map(|gradient| (gradient, target.join)));
            }
        }
        let mut all = vec![None; targets.len()];
        for (n, gradient) in positions.into_iter().zip(self.finish(gradients)?) {
            all[n] = Some(gradient);
        }
        Ok(all)
    }

    /// The sample's part of `dy`, the gradient of a result that was joined in this way.
    fn seed(&mut self, dy: Var, join: Join) -> Result<Var> {
        let array = match join {
            Join::Stack => self.sample.input(dy.array().clone())?,
            Join::Sum => dy.array().clone(),
        };
        if !dy.is_traced() {
            return Ok(array.into());
        }
        let seed = Var::from(array).traced();
        self.add_operand(dy, &seed, join);
        Ok(seed)
    }
}
