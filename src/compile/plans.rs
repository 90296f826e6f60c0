//! Takes each size of input from a plain run, through its recordings, to a plan.

use super::plan::Plan;
use super::recording::{Recorded, Take};
use super::state::{StateParts, path_of_number};
use super::tensors::{Part, StepTensors, each_tensor, sealed::Parts};
use crate::array::Place;
use crate::autodiff::{Var, is_watching_for_anomalies};
use crate::backend::observer;
use crate::element::Scalar;
use crate::error::{Error, Result};
use crate::graph::{Difference, KernelInfo, Refusal};
use crate::module::Params;
use std::collections::HashSet;

/// How many sizes of input are remembered.
pub const MOST_PLANS: usize = 16;

/// What a step's inputs must have in common for one plan to serve them: their lengths, and each
/// tensor's device, sizes and strides.
#[derive(Default, PartialEq)]
struct Signature {
    places: Vec<Place>,
    numbers: Vec<usize>,
}

impl Signature {
    fn read(&mut self, inputs: &mut dyn Parts) {
        self.places.clear();
        self.numbers.clear();
        inputs.parts(&mut |part| match part {
            Part::Length(len) => self.numbers.push(len),
            Part::Tensor(var, _) => {
                let layout = var.array().layout();
                self.places.push(var.array().place());
                for (&size, &stride) in layout.dims.iter().zip(layout.strides.iter()) {
                    self.numbers.extend([size, if size > 1 { stride } else { 0 }]);
                }
            }
        });
    }
}

enum Stage<Y> {
    /// It has had a plain run, which fills caches and settles the state's layouts.
    WarmedUp,
    Recorded(Box<Recorded>),
    /// With tensors in the form of the step's result.
    Planned(Box<Plan>, Y),
}

pub struct Plans<Y> {
    /// The one that was used last comes last.
    stages: Vec<(Signature, Stage<Y>)>,
    /// Room for that of the present inputs.
    signature: Signature,
    /// The positions of the state's numbers that the library changed in any recording.
    managed: HashSet<usize>,
    /// Whether a plan needs two recordings that agree.
    compares: bool,
    /// What the errors say cannot be done to the step.
    verb: &'static str,
    pub timed: bool,
}

impl<Y> Plans<Y> {
    pub fn new(verb: &'static str, compares: bool) -> Self {
        let (stages, signature, managed) = Default::default();
        Self { stages, signature, managed, compares, verb, timed: false }
    }

    pub fn clear(&mut self) {
        self.stages.clear();
        self.managed.clear();
    }

    /// The plan for the sizes of the last run.
    pub fn last(&self) -> Option<&Plan> {
        if let Some((_, Stage::Planned(plan, _))) = self.stages.last() { Some(plan) } else { None }
    }

    pub fn kernels(&self) -> Vec<KernelInfo> {
        self.last().map_or_else(Vec::new, |plan| plan.replay.kernels())
    }

    pub fn forget_times(&mut self) {
        for (_, stage) in &mut self.stages {
            if let Stage::Planned(plan, _) = stage {
                plan.replay.forget_times();
            }
        }
    }
}

impl<Y: StepTensors> Plans<Y> {
    pub fn run<S: Params, X: StepTensors>(
        &mut self,
        state: &mut S,
        mut inputs: X,
        step: impl Fn(&mut S, X) -> Result<Y>,
    ) -> Result<Y> {
        // Whatever watches the ops would not see a replay's.
        if observer::current().is_some() || is_watching_for_anomalies() {
            return plainly(state, inputs, step);
        }
        self.signature.read(&mut inputs);
        let position = self.stages.iter().rposition(|(signature, _)| *signature == self.signature);
        let Some(position) = position else { return self.warm_up(state, inputs, step) };
        self.stages[position..].rotate_left(1);
        if let Some((_, Stage::Planned(plan, form))) = self.stages.last_mut() {
            let parts = StateParts::of(state)?;
            if plan.fits(&parts) {
                let mut outputs = form.clone();
                return plan.run(parts, &mut inputs, &mut outputs, self.timed).map(|()| outputs);
            }
        }
        self.record(state, inputs, step)
    }

    fn warm_up<S, X: StepTensors>(
        &mut self,
        state: &mut S,
        inputs: X,
        step: impl Fn(&mut S, X) -> Result<Y>,
    ) -> Result<Y> {
        let outputs = plainly(state, inputs, step)?;
        if self.stages.len() == MOST_PLANS {
            // Sizes that come once do not push out a plan.
            let unproven =
                self.stages.iter().position(|(_, stage)| matches!(stage, Stage::WarmedUp));
            self.stages.remove(unproven.unwrap_or(0));
        }
        self.stages.push((std::mem::take(&mut self.signature), Stage::WarmedUp));
        Ok(outputs)
    }

    /// Records a run for the last stage, and moves that on.
    fn record<S: Params, X: StepTensors>(
        &mut self,
        state: &mut S,
        mut inputs: X,
        step: impl Fn(&mut S, X) -> Result<Y>,
    ) -> Result<Y> {
        let stage = &mut self.stages.last_mut().expect("it was just found").1;
        let earlier = match std::mem::replace(stage, Stage::WarmedUp) {
            Stage::Recorded(recorded) => Some(recorded),
            _ => None,
        };
        let take = Take::begin(state, &mut inputs)?;
        let (outputs, draws) = take.recorder.watch(|| plainly(state, inputs, step));
        let mut outputs = outputs?;
        let refuse = |refusal| refused(self.verb, refusal);
        let mut recorded = take.finish(state, &mut outputs, &draws)?.map_err(refuse)?;
        self.managed.extend(recorded.graph.managed_numbers());
        *stage = match earlier {
            Some(earlier) if earlier.graph.starts_like(&recorded.graph) => {
                compare(&earlier, &recorded, state)?.map_err(refuse)?;
                recorded.graph.note_reseeding(&earlier.graph);
                drop(earlier);
                let assumptions = recorded.graph.assumptions(&self.managed);
                planned(recorded, outputs.clone(), assumptions)?
            }
            _ if self.compares => Stage::Recorded(Box::new(recorded)),
            _ => {
                explain(recorded.graph.doubt(), state).map_err(refuse)?;
                // A captured step has one plan, and its caller may change a rate between replays.
                planned(recorded, outputs.clone(), Vec::new())?
            }
        };
        Ok(outputs)
    }
}

/// Calls the step. No gradient passes into or out of a replay, so none does here.
fn plainly<S, X: StepTensors, Y: StepTensors>(
    state: &mut S,
    mut inputs: X,
    step: impl Fn(&mut S, X) -> Result<Y>,
) -> Result<Y> {
    make_constants(&mut inputs);
    let mut outputs = step(state, inputs)?;
    make_constants(&mut outputs);
    Ok(outputs)
}

fn make_constants(tensors: &mut dyn Parts) {
    each_tensor(tensors, |var, _| *var = Var::leaf(var.array().clone(), false));
}

fn planned<Y: StepTensors>(
    recorded: Recorded,
    mut form: Y,
    assumptions: Vec<(usize, Scalar)>,
) -> Result<Stage<Y>> {
    let plan = Plan::new(recorded, assumptions)?;
    plan.hollow(&mut form);
    Ok(Stage::Planned(Box::new(plan), form))
}

fn compare(first: &Recorded, second: &Recorded, state: &dyn Params) -> Result<Result<(), Refusal>> {
    let difference = first.graph.difference(&second.graph)?;
    let other =
        || (first.wiring != second.wiring).then_some(Difference::Other("which tensors it changes"));
    Ok(explain(difference.or_else(other), state))
}

fn explain(difference: Option<Difference>, state: &dyn Params) -> Result<(), Refusal> {
    let (reason, line) = match difference {
        None => return Ok(()),
        Some(Difference::Node(op, line)) => {
            let cure = "Pass a number that varies as a scalar tensor, and keep each tensor that the \
                        step changes in the state";
            (format!("does something else in each run, first at the op `{op}`. {cure}"), line)
        }
        Some(Difference::Number(position)) => {
            let path = path_of_number(state, position);
            let cure =
                "Change it between runs, or keep it in a tensor; a rate can follow a `Schedule`";
            (format!("changes `{path}` on the host. {cure}"), None)
        }
        Some(Difference::Other(what)) => (format!("differs from run to run, in {what}"), None),
    };
    Err(Refusal { reason, line })
}

#[cold]
pub fn refused(verb: &str, Refusal { reason, line }: Refusal) -> Error {
    let place = line.map_or_else(String::new, |line| format!("at {line} "));
    Error::Argument(format!("the step cannot be {verb}: {place}it {reason}"))
}
