//! Runs the graph of one sample on a whole batch.
//!
//! Each storage of the graph becomes a [`Stack`] of its samples, which keep the layout that was
//! recorded. So a view needs no work, and only the kernels need rules.
//!
//! | file | job |
//! | --- | --- |
//! | `stack.rs` | the samples of one array, and the ways to show them to a kernel |
//! | `call.rs` | one kernel call on stacks |
//! | `rules.rs` | the batching rule of each `Op` |
//! | `norms.rs`, `conv.rs` | the longer ones |
//! | `totals.rs` | sums over the samples that never hold each sample's term |

mod call;
mod conv;
mod norms;
mod rules;
mod stack;
mod totals;

use super::hooks;
use super::host::Callback;
use super::recorded::{Action, Graph, Node, Source, ValueId};
use super::sample::Sample;
use crate::array::{Array, Place};
use crate::element::random::Key;
use crate::error::{Error, Result, catch};
use crate::kernel::{Op, Region};
use crate::shape::Dims;
use call::{Argument, BatchedCall};
use stack::Stack;
use std::collections::HashMap;

/// What is wanted of the samples of an array. The later gives the earlier too.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Join {
    /// Their sum.
    Sum,
    /// Each, along a new first axis.
    Stack,
}

impl Sample {
    /// What each of `outputs`, which are this sample's, is for the whole batch.
    pub fn batched(&mut self, outputs: &[(&Array, Join)]) -> Result<Vec<Array>> {
        let count = self.count().expect("there is an input");
        let values: Vec<_> = outputs.iter().map(|(array, _)| self.value_of(array)).collect();
        let wanted = values.iter().zip(outputs).filter_map(|(&value, y)| Some((value?, y.1)));
        let schedule = Schedule::of(self, wanted);
        catch(|| {
            let mut run = Run::new(self, count)?;
            for step in &schedule.steps {
                run.step(step, &schedule).map_err(|error| blame(error, step.node))?;
            }
            let join = |(value, &(array, join)): (Option<ValueId>, &(&Array, Join))| {
                let stack = || value.map_or_else(|| Stack::shared(array, count), |v| run.stack(v));
                Ok(match (join, value) {
                    (Join::Stack, _) => {
                        Dims::checked(&[&[count], &array.dims()[..]].concat())?;
                        stack().all()
                    }
                    (Join::Sum, Some(value)) => run.total(value),
                    (Join::Sum, None) => stack().total(),
                })
            };
            values.iter().copied().zip(outputs).map(join).collect()
        })
    }
}

/// Says where a fault of the data was found. The first sample had none.
fn blame(error: Error, node: &Node) -> Error {
    let place = node.line.map_or_else(String::new, |line| format!(", at {line}"));
    let explain =
        |cause| format!("vmap: in `{}` of a later sample{place}: {cause}", node.action.name());
    match error {
        Error::Index(cause) => Error::Index(explain(cause)),
        Error::Argument(cause) => Error::Argument(explain(cause)),
        other => other,
    }
}

/// A node that must run.
struct Step<'a> {
    node: &'a Node,
    position: usize,
    /// If only the sum of its result is needed, and a rule gives that: what it needs of each input.
    summands: Option<Vec<Join>>,
}

/// The nodes that the outputs need, and those that can refuse a sample's data.
struct Schedule<'a> {
    steps: Vec<Step<'a>>,
    /// For each storage, the position of the last node that needs it. For an output, that is past
    /// the end.
    last_uses: Vec<Option<usize>>,
}

impl<'a> Schedule<'a> {
    fn of(sample: &'a Sample, outputs: impl Iterator<Item = (ValueId, Join)>) -> Self {
        let graph = sample.graph();
        let storage = |value: ValueId| graph.values[value].buffer;
        let mut needs: Vec<Option<Join>> = vec![None; graph.storages.len()];
        let mut last_uses = vec![None; graph.storages.len()];
        for (value, join) in outputs {
            needs[storage(value)] = needs[storage(value)].max(Some(join));
            last_uses[storage(value)] = Some(usize::MAX);
        }
        let mut steps = Vec::new();
        for (position, node) in graph.nodes.iter().enumerate().rev() {
            if is_view(graph, node) {
                continue;
            }
            let need = node.outputs.iter().filter_map(|&value| needs[storage(value)]).max();
            let must_run = position >= sample.first_new && has_effect(&node.action);
            let Some(need) = need.or(must_run.then_some(Join::Sum)) else { continue };
            let summands = if need == Join::Sum { totals::summands(graph, node) } else { None };
            for (n, source) in node.inputs.iter().enumerate() {
                if let Source::Value(value) = *source {
                    let join = summands.as_ref().map_or(Join::Stack, |joins| joins[n]);
                    needs[storage(value)] = needs[storage(value)].max(Some(join));
                    last_uses[storage(value)].get_or_insert(position);
                }
            }
            steps.push(Step { node, position, summands });
        }
        steps.reverse();
        Self { steps, last_uses }
    }
}

fn is_view(graph: &Graph, node: &Node) -> bool {
    matches!((node.inputs.first(), node.outputs.first()), (Some(&Source::Value(x)), Some(&y))
        if graph.values[x].buffer == graph.values[y].buffer)
}

/// Whether it can refuse its data, or takes a draw that a compiled step must see being taken.
fn has_effect(action: &Action) -> bool {
    use Op::*;
    matches!(
        action,
        Action::Callback(_)
            | Action::Kernel(
                Gather { .. }
                    | ScatterAdd { .. }
                    | ScatterMax { .. }
                    | CrossEntropy { .. }
                    | Random { .. }
                    | Host(_)
            )
    )
}

/// What is known of a storage. It is a line of all the storage's elements.
#[derive(Clone)]
enum Known {
    Samples(Stack),
    Total(Array),
}

struct Run<'a> {
    graph: &'a Graph,
    count: usize,
    /// The key of each node that draws, by its position.
    keys: HashMap<usize, u64>,
    storages: Vec<Option<Known>>,
}

impl<'a> Run<'a> {
    fn new(sample: &'a Sample, count: usize) -> Result<Self> {
        let graph = sample.graph();
        let storages = vec![None; graph.storages.len()];
        let mut run = Self { graph, count, keys: sample.keys().collect(), storages };
        for (&value, batch) in graph.inputs.iter().zip(&sample.batches) {
            let region = &graph.values[value];
            let line = Stack::laid_out(batch.clone(), count, &region.layout)?.line();
            run.storages[region.buffer] = Some(Known::Samples(line));
        }
        Ok(run)
    }

    fn stack(&self, value: ValueId) -> Stack {
        let Region { buffer, layout, .. } = &self.graph.values[value];
        match (&self.graph.storages[*buffer].constant, &self.storages[*buffer]) {
            (Some(constant), _) => Stack::shared(constant, self.count),
            (_, Some(Known::Samples(line))) => line.clone().part(layout),
            _ => unreachable!("the schedule has it computed before it is read"),
        }
    }

    fn total(&self, value: ValueId) -> Array {
        let Region { buffer, layout, .. } = &self.graph.values[value];
        match &self.storages[*buffer] {
            Some(Known::Total(line)) => Stack::shared(line, 1).part(layout).first,
            _ => self.stack(value).total(),
        }
    }

    /// The operands of `step`. Where it takes a total, all samples share that.
    fn arguments(&self, step: &Step<'_>) -> Vec<Argument> {
        let argument = |(n, source): (usize, &Source)| match (*source, &step.summands) {
            (Source::Scalar(value), _) => Argument::Number(value),
            (Source::Value(value), Some(joins)) if joins[n] == Join::Sum => {
                Argument::Stack(Stack::shared(&self.total(value), self.count))
            }
            (Source::Value(value), _) => Argument::Stack(self.stack(value)),
        };
        step.node.inputs.iter().enumerate().map(argument).collect()
    }

    fn step(&mut self, step: &Step<'_>, schedule: &Schedule<'_>) -> Result<()> {
        let Self { graph, count, .. } = *self;
        let Step { node, position, .. } = *step;
        let arguments = self.arguments(step);
        // An operand that is read for the last time is then the call's own, to write over.
        for source in &node.inputs {
            if let Source::Value(value) = *source
                && schedule.last_uses[graph.values[value].buffer] == Some(position)
            {
                self.storages[graph.values[value].buffer] = None;
            }
        }
        let mut op = match &node.action {
            Action::Kernel(op) => op.clone(),
            Action::Callback(callback) => return check_each(callback, arguments[0].stack()),
            Action::View(_) => unreachable!("a view is not scheduled"),
        };
        if let Op::Random { key, .. } = &mut op {
            *key = Key(self.keys[&position]);
        }
        let outputs: Vec<Region> = node.outputs.iter().map(|&value| graph.values[value]).collect();
        let lens: Vec<usize> =
            outputs.iter().map(|y| graph.storages[y.buffer].extent.len).collect();
        let call = BatchedCall { op: &op, count, arguments, outputs: &outputs, lens: &lens };
        let results = match step.summands {
            Some(_) => vec![Known::Total(totals::sum(call)?)],
            None => rules::apply(call)?.into_iter().map(Known::Samples).collect(),
        };
        for (output, result) in outputs.iter().zip(results) {
            self.storages[output.buffer] = schedule.last_uses[output.buffer].and(Some(result));
        }
        Ok(())
    }
}

/// Shows each sample to a check. To whatever observes the `vmap`, that is one check.
fn check_each(check: &Callback, stack: &Stack) -> Result<()> {
    let (function, dims) = (check.function.clone(), *stack.first.dims());
    hooks::check(check.name, &stack.clone().squeezed().all(), move |all| {
        let all = all.to_place(Place::Cpu)?;
        (0..all.dims()[0]).try_for_each(|n| {
            let sample = all.clone().slice(0, n, 1, 1).reshape(dims);
            function(&[], vec![sample], &[]).map(drop)
        })
    })
}
