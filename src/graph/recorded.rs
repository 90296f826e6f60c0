//! What a recording holds.

use super::host::{Callback, Change, Effect, NumberSource, Stream};
use super::summary::Summary;
use crate::array::Array;
use crate::backend::Extent;
use crate::element::Scalar;
use crate::error::Result;
use crate::kernel::{Op, Region, View};
use crate::user_line::Line;
use std::collections::HashSet;

/// A position in [`Graph::values`].
pub type ValueId = usize;

/// Says that the nodes between `inputs` and `outputs` amount to `summary`.
#[cfg_attr(not(feature = "onnx"), allow(dead_code))]
#[derive(Clone)]
pub struct Summarized {
    pub summary: Summary,
    pub inputs: Vec<ValueId>,
    pub outputs: Vec<ValueId>,
    /// How many nodes there were when the op had ended.
    pub position: usize,
}

#[derive(Clone, PartialEq)]
#[allow(clippy::large_enum_variant)] // most are kernels
pub enum Action {
    View(View),
    /// Its key or coefficients are blank, since they are dynamic.
    Kernel(Op),
    Callback(Callback),
}

impl Action {
    pub fn name(&self) -> String {
        match self {
            Self::View(view) => format!("{view:?}"),
            Self::Kernel(Op::Map { formula, .. }) => formula.name(),
            Self::Kernel(Op::Reduce { reduction, .. }) => format!("{reduction:?}").to_lowercase(),
            Self::Kernel(Op::Host(host)) => host.name.into(),
            Self::Kernel(op) => op.name().to_lowercase(),
            Self::Callback(callback) => callback.name.into(),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Source {
    Value(ValueId),
    Scalar(Scalar),
}

#[derive(Clone)]
pub struct Node {
    pub action: Action,
    pub inputs: Vec<Source>,
    /// The results, or else the targets as they are afterwards.
    pub outputs: Vec<ValueId>,
    /// Where its key or its first coefficients stand among the dynamic arguments.
    pub dynamic: usize,
    pub line: Option<Line>,
}

/// The elements that a node makes, or that come from outside. They never change: a write makes a new
/// storage, and a pass decides later whether that can take the old one's memory.
#[derive(Clone)]
pub struct Storage {
    pub extent: Extent,
    /// The array that it starts at, if it is the same in each run.
    pub constant: Option<Array>,
}

/// What a run shows of one of the state's numbers.
#[derive(Clone)]
pub(super) struct NumberUse {
    /// Its value when the run began.
    pub start: Scalar,
    /// Whether the library changed it. If so, each read and change of it is announced.
    pub is_managed: bool,
    /// Whether the library showed it to the step's own code.
    pub is_revealed: bool,
}

/// Everything that one run of a step did, in order.
#[derive(Clone, Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    /// Each is a region of a storage, laid out as it was in the run. Sums follow layouts, so the
    /// bits of a result depend on them.
    pub values: Vec<Region>,
    pub storages: Vec<Storage>,
    pub inputs: Vec<ValueId>,
    /// The `f64` scalars that come from the dynamic numbers, with their positions there.
    pub(super) numbers: Vec<(ValueId, usize)>,
    pub outputs: Vec<ValueId>,
    pub(super) effects: Vec<Effect>,
    /// One for each of the state's numbers.
    pub(super) uses: Vec<NumberUse>,
    /// One for each draw.
    pub(super) streams: Vec<Stream>,
    /// Only an export has any.
    pub summaries: Vec<Summarized>,
}

/// The first thing in which two graphs differ.
pub enum Difference {
    /// A node of the second, with its name and its line.
    Node(String, Option<Line>),
    /// The number with this position among the state's.
    Number(usize),
    /// Something that no single place is to blame for.
    Other(&'static str),
}

const OUTSIDE: &str = "an optimizer, schedule or average outside the state";

impl Graph {
    pub fn difference(&self, other: &Graph) -> Result<Option<Difference>> {
        let effects = self.effects.iter().map(Some).chain([None]);
        for (first, second) in effects.zip(other.effects.iter().map(Some).chain([None])) {
            let Some(effect) = second.or(first) else { break };
            if !first.zip(second).is_some_and(|(first, second)| first.is_same(second)) {
                return Ok(Some(match effect.numbers[..] {
                    [NumberSource::State(position)] => Difference::Number(position),
                    _ => Difference::Other(OUTSIDE),
                }));
            }
        }
        for (first, second) in self.nodes.iter().zip(&other.nodes) {
            if !self.has_same_node(first, other, second)? {
                return Ok(Some(Difference::Node(second.action.name(), second.line)));
            }
        }
        let shared = self.nodes.len().min(other.nodes.len());
        if let Some(node) = self.nodes.get(shared).or(other.nodes.get(shared)) {
            return Ok(Some(Difference::Node(node.action.name(), node.line)));
        }
        let streams = self.streams.iter().zip(&other.streams);
        if self.streams.len() != other.streams.len() || streams.clone().any(|(a, b)| !a.is_same(b))
        {
            return Ok(Some(Difference::Other("the devices that it draws from")));
        }
        let same = self.has_same_values(&self.outputs, other, &other.outputs)?;
        Ok((!same).then_some(Difference::Other("which tensors it returns or keeps")))
    }

    /// What the host did that only a second recording could show to be the same in each run.
    pub fn doubt(&self) -> Option<Difference> {
        self.effects.iter().find_map(|effect| match (&effect.change, effect.numbers.last()?) {
            (&Change::Set(value), &NumberSource::State(position)) => {
                (!self.uses[position].start.is_same(value)).then_some(Difference::Number(position))
            }
            (_, NumberSource::Fixed(_)) => Some(Difference::Other(OUTSIDE)),
            _ => None,
        })
    }

    /// The positions of the state's numbers that the library changed.
    pub fn managed_numbers(&self) -> impl Iterator<Item = usize> {
        (0..self.uses.len()).filter(|&position| self.uses[position].is_managed)
    }

    /// The numbers that a replay must find as they were, by position, since the step's own code may
    /// have read them, or assigned what they already held. Neither goes unseen for a `managed` one.
    pub fn assumptions(&self, managed: &HashSet<usize>) -> Vec<(usize, Scalar)> {
        let uses = self.uses.iter().enumerate();
        uses.filter(|(position, number)| number.is_revealed || !managed.contains(position))
            .map(|(position, number)| (position, number.start))
            .collect()
    }

    /// Finds the draws from devices that the step makes itself. `earlier` has no difference.
    pub fn note_reseeding(&mut self, earlier: &Graph) {
        for (stream, earlier) in self.streams.iter_mut().zip(&earlier.streams) {
            if let (Stream::Fixed(own, key), Stream::Fixed(its, _)) = (&*stream, earlier)
                && !own.is_same(its)
            {
                *stream = Stream::Reseeded(*key);
            }
        }
    }

    /// Whether both were given arrays with the same layouts.
    pub fn starts_like(&self, other: &Graph) -> bool {
        let same = |(&a, &b): (&ValueId, &ValueId)| self.values[a].is_same(&other.values[b]);
        self.inputs.len() == other.inputs.len() && self.inputs.iter().zip(&other.inputs).all(same)
    }

    fn has_same_node(&self, own: &Node, other: &Graph, its: &Node) -> Result<bool> {
        if own.action != its.action || own.dynamic != its.dynamic {
            return Ok(false);
        }
        for pair in own.inputs.iter().zip(&its.inputs) {
            let same = match pair {
                (&Source::Value(a), &Source::Value(b)) => {
                    self.has_same_values(&[a], other, &[b])?
                }
                (Source::Scalar(a), Source::Scalar(b)) => a.is_same(*b),
                _ => false,
            };
            if !same {
                return Ok(false);
            }
        }
        Ok(own.inputs.len() == its.inputs.len()
            && self.has_same_values(&own.outputs, other, &its.outputs)?)
    }

    fn has_same_values(&self, own: &[ValueId], other: &Graph, its: &[ValueId]) -> Result<bool> {
        for (&a, &b) in own.iter().zip(its) {
            let (a, b) = (&self.values[a], &other.values[b]);
            let constants = (&self.storages[a.buffer].constant, &other.storages[b.buffer].constant);
            let same = a.is_same(b)
                && match constants {
                    (Some(a), Some(b)) => a.is_same(b) || bytes(a)? == bytes(b)?,
                    (a, b) => a.is_none() && b.is_none(),
                };
            if !same {
                return Ok(false);
            }
        }
        Ok(own.len() == its.len())
    }
}

fn bytes(array: &Array) -> Result<Vec<u8>> {
    let mut all = Vec::new();
    array.read_bytes(&mut |bytes| {
        all.extend_from_slice(bytes);
        Ok(())
    })?;
    Ok(all)
}
