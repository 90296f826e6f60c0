//! A graph's work as a list of tasks on regions of storages, which is what the passes rewrite.

use super::recorded::{Action, Graph, Source, Storage};
use crate::backend::{Extent, door};
use crate::kernel::{Argument, Call, Op, Region, Role};
use crate::user_line::Line;

/// An array of at most this many bytes is cheap to keep, and likely to be in cache.
pub const SMALL: usize = 64 << 10;

/// A kernel call or a callback. The `buffer` of each region is a storage, until the last pass.
#[derive(Clone)]
pub struct Task {
    pub action: Action,
    pub inputs: Vec<Argument>,
    pub outputs: Vec<Region>,
    pub dynamic: usize,
    pub line: Option<Line>,
    /// Of the node that it comes from.
    pub position: usize,
}

impl Task {
    pub fn op(&self) -> Option<&Op> {
        if let Action::Kernel(op) = &self.action { Some(op) } else { None }
    }

    pub fn call(&self) -> Option<Call<'_>> {
        let Self { inputs, outputs, dynamic, .. } = self;
        Some(Call { op: self.op()?, inputs, outputs, dynamic: *dynamic })
    }

    pub fn role(&self) -> Role {
        self.call().map_or(Role::Plain, |call| door::role(&call))
    }

    pub fn reads(&self) -> impl Iterator<Item = &Region> + Clone {
        self.inputs.iter().filter_map(Argument::region)
    }

    pub fn reads_mut(&mut self) -> impl Iterator<Item = &mut Region> {
        self.inputs.iter_mut().filter_map(|input| match input {
            Argument::Region(region) => Some(region),
            Argument::Scalar(_) => None,
        })
    }

    /// Whether the input at `position` is written in place.
    #[inline(never)]
    pub fn overwrites(&self, position: usize) -> bool {
        self.op().is_some_and(|op| op.is_target(position))
    }

    /// The inputs that are written in place. They become the outputs, in order.
    pub fn targets(&self) -> impl Iterator<Item = &Region> {
        let inputs = self.inputs.iter().enumerate();
        inputs.filter(|&(n, _)| self.overwrites(n)).filter_map(|(_, input)| input.region())
    }

    /// A task that copies `from` to `to`, on behalf of this one.
    pub fn copy(&self, from: Region, to: Region) -> Task {
        Task {
            action: Action::Kernel(Op::Copy { layout: to.layout, dtype: to.dtype }),
            inputs: vec![Argument::Region(from)],
            outputs: vec![to],
            dynamic: 0,
            ..*self
        }
    }
}

pub struct Program {
    pub tasks: Vec<Task>,
    pub storages: Vec<Storage>,
    pub inputs: Vec<Region>,
    pub outputs: Vec<Region>,
}

impl Program {
    /// Views need no task, since each value already says where it lies. The inputs that come from
    /// dynamic numbers follow the others.
    pub fn of(graph: &mut Graph) -> Self {
        let values = std::mem::take(&mut graph.values);
        let argument = |source: &Source| match *source {
            Source::Value(value) => Argument::Region(values[value]),
            Source::Scalar(value) => Argument::Scalar(value),
        };
        let tasks =
            std::mem::take(&mut graph.nodes).into_iter().zip(0..).map(|(node, position)| Task {
                action: node.action,
                inputs: node.inputs.iter().map(argument).collect(),
                outputs: node.outputs.iter().map(|&value| values[value]).collect(),
                dynamic: node.dynamic,
                line: node.line,
                position,
            });
        let is_view = |task: &Task| {
            task.reads().zip(&task.outputs).next().is_some_and(|(x, y)| x.buffer == y.buffer)
        };
        let inputs = graph.inputs.iter().chain(graph.numbers.iter().map(|(value, _)| value));
        Self {
            tasks: tasks.filter(|task| !is_view(task)).collect(),
            storages: std::mem::take(&mut graph.storages),
            inputs: inputs.map(|&value| values[value]).collect(),
            outputs: graph.outputs.iter().map(|&value| values[value]).collect(),
        }
    }

    pub fn add_storage(&mut self, extent: Extent) -> usize {
        self.storages.push(Storage { extent, constant: None });
        self.storages.len() - 1
    }

    pub fn is_small(&self, region: &Region) -> bool {
        self.storages[region.buffer].extent.bytes() <= SMALL
    }

    /// For each storage, the position of the last task that reads it. For an output, that is past
    /// the end.
    pub fn last_reads(&self) -> Vec<Option<usize>> {
        let mut last = vec![None; self.storages.len()];
        for (position, task) in self.tasks.iter().enumerate() {
            task.reads().for_each(|region| last[region.buffer] = Some(position));
        }
        self.outputs.iter().for_each(|region| last[region.buffer] = Some(usize::MAX));
        last
    }
}
