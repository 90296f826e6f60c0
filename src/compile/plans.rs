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
use std::fmt;

/// How many sizes of input are remembered.
pub const MOST_PLANS: usize = 16;

/// What a step's inputs must have in common for one plan to serve them: their lengths, and each
/// tensor's device, sizes and strides.
#[derive(Default, PartialEq)]
struct Signature {
    places: Vec<Place>,
    numbers: Vec<usize>,
    /// Whether a part has another size in each run, so that no plan could serve twice.
    grows: bool,
}

impl Signature {
    fn read(&mut self, inputs: &mut dyn Parts) {
        self.places.clear();
        self.numbers.clear();
        self.grows = false;
        inputs.parts(&mut |part| match part {
            Part::Growing => self.grows = true,
            Part::Length(len) => self.numbers.push(len),
            Part::Tensor(var, ..) => {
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
    /// It cannot be replayed, for this reason, and is called plainly.
    Refused(String),
}

/// Whose plans they are.
#[derive(Clone, Copy, PartialEq)]
pub enum Policy {
    /// A plan needs two recordings that agree, and a step that cannot have one is an error.
    Compile,
    /// One recording is enough.
    Capture,
    /// A function that cannot have a plan still gives its results.
    Serve,
}

pub struct Plans<Y> {
    /// The one that was used last comes last.
    stages: Vec<(Signature, Stage<Y>)>,
    /// Room for that of the present inputs.
    signature: Signature,
    /// The positions of the state's numbers that the library changed in any recording.
    managed: HashSet<usize>,
    policy: Policy,
    pub timed: bool,
}

impl<Y> Plans<Y> {
    pub fn new(policy: Policy) -> Self {
        let (stages, signature, managed) = Default::default();
        Self { stages, signature, managed, policy, timed: false }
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
        if self.signature.grows {
            return plainly(state, inputs, step);
        }
        let position = self.stages.iter().rposition(|(signature, _)| *signature == self.signature);
        let Some(position) = position else { return self.warm_up(state, inputs, step) };
        self.stages[position..].rotate_left(1);
        match self.stages.last_mut() {
            Some((_, Stage::Planned(plan, form))) => {
                let parts = if size_of::<S>() == 0 {
                    StateParts::default()
                } else {
                    StateParts::of(state)?
                };
                if plan.fits(&parts) {
                    let mut outputs = form.clone();
                    return plan
                        .run(parts, &mut inputs, &mut outputs, self.timed)
                        .map(|()| outputs);
                }
            }
            Some((_, Stage::Refused(_))) => return plainly(state, inputs, step),
            _ => {}
        }
        self.record(state, inputs, step)
    }

    fn warm_up<S, X: StepTensors>(
        &mut self,
        state: &mut S,
        inputs: X,
        step: impl Fn(&mut S, X) -> Result<Y>,
    ) -> Result<Y> {
        let mut outputs = plainly(state, inputs, step)?;
        outputs.parts(&mut |part| self.signature.grows |= matches!(part, Part::Growing));
        if self.signature.grows {
            return Ok(outputs);
        }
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
        let next = match take.finish(state, &mut outputs, &draws)? {
            Ok(recorded) => self.next_stage(earlier, recorded, state, &outputs)?,
            Err(refusal) => Err(refusal),
        };
        self.stages.last_mut().expect("it was just found").1 = match (next, self.policy) {
            (Ok(stage), _) => stage,
            (Err(refusal), Policy::Serve) => Stage::Refused(describe(refusal)),
            (Err(refusal), Policy::Compile) => return Err(refused("compiled", refusal)),
            (Err(refusal), Policy::Capture) => return Err(refused("captured", refusal)),
        };
        Ok(outputs)
    }

    fn next_stage(
        &mut self,
        earlier: Option<Box<Recorded>>,
        mut recorded: Recorded,
        state: &dyn Params,
        outputs: &Y,
    ) -> Result<Result<Stage<Y>, Refusal>> {
        self.managed.extend(recorded.graph.managed_numbers());
        let earlier = earlier.filter(|earlier| earlier.wiring.frozen == recorded.wiring.frozen);
        let (difference, assumptions) = match earlier {
            Some(earlier) if earlier.graph.starts_like(&recorded.graph) => {
                let difference = compare(&earlier, &recorded)?;
                recorded.graph.note_reseeding(&earlier.graph);
                (difference, recorded.graph.assumptions(&self.managed))
            }
            // A captured step has one plan, and its caller may change a rate between replays.
            _ if self.policy == Policy::Capture => (recorded.graph.doubt(), Vec::new()),
            _ => return Ok(Ok(Stage::Recorded(Box::new(recorded)))),
        };
        match difference {
            Some(difference) => Ok(Err(explain(difference, state))),
            None => planned(recorded, outputs.clone(), assumptions).map(Ok),
        }
    }
}

impl<Y> fmt::Display for Plans<Y> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.stages.last() {
            _ if self.signature.grows => {
                writeln!(f, "no plan: a cache has another size in each run")
            }
            Some((_, Stage::Planned(..))) => {
                self.kernels().iter().try_for_each(|kernel| writeln!(f, "{kernel}"))
            }
            Some((_, Stage::Refused(reason))) => writeln!(f, "no plan: {reason}"),
            _ => writeln!(f, "no plan yet: a size of input gets one in its third run"),
        }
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

fn compare(first: &Recorded, second: &Recorded) -> Result<Option<Difference>> {
    let other =
        || (first.wiring != second.wiring).then_some(Difference::Other("which tensors it changes"));
    Ok(first.graph.difference(&second.graph)?.or_else(other))
}

fn explain(difference: Difference, state: &dyn Params) -> Refusal {
    let (reason, line) = match difference {
        Difference::Node(op, line) => {
            let cure = "Pass a number that varies as a scalar tensor, and keep each tensor that the \
                        step changes in the state";
            (format!("does something else in each run, first at the op `{op}`. {cure}"), line)
        }
        Difference::Number(position) => {
            let path = path_of_number(state, position);
            let cure =
                "Change it between runs, or keep it in a tensor; a rate can follow a `Schedule`";
            (format!("changes `{path}` on the host. {cure}"), None)
        }
        Difference::Other(what) => (format!("differs from run to run, in {what}"), None),
    };
    Refusal { reason, line }
}

fn describe(Refusal { reason, line }: Refusal) -> String {
    line.map_or_else(|| format!("it {reason}"), |line| format!("at {line} it {reason}"))
}

#[cold]
fn refused(verb: &str, refusal: Refusal) -> Error {
    Error::Argument(format!("the step cannot be {verb}: {}", describe(refusal)))
}
