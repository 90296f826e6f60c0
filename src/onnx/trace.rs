//! One recording of the function, as the nodes that its results need. Layouts are left out, and each
//! setting that may follow an input's size is set apart, so that recordings can be compared.

use crate::array::Array;
use crate::element::{DType, Scalar};
use crate::error::{Error, Result, catch_all};
use crate::graph::{Action, Graph, Recorder, Source, Summary};
use crate::kernel::{Op, View, Window};
use crate::shape::Dims;
use crate::user_line::Line;
use std::collections::{HashMap, HashSet};

/// The model's function, without its types.
pub type Function<'a> = &'a dyn Fn(Vec<Array>) -> Result<Vec<Array>>;

/// What a node does. The docs name its `sizes` and its `numbers`.
#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Input(usize),
    Constant,
    /// A scalar operand: its one number.
    Number,
    /// Its sizes are its dims. Its numbers are its first element, and the step along each axis.
    Ramp,
    /// Its sizes are its dims, as are those of the next two.
    Fill,
    Reshape,
    Broadcast,
    Cast,
    Permute(Dims),
    /// Its sizes are the start and the length.
    Slice {
        axis: usize,
        step: usize,
    },
    /// Its sizes are the positions added before and after.
    Pad {
        axis: usize,
    },
    /// Its size is how many positions it gives.
    ArgSort {
        axis: usize,
        descending: bool,
    },
    /// `extra` is the output padding.
    ConvTranspose {
        window: Window,
        groups: usize,
        extra: [usize; 2],
    },
    /// The sizes of a resizing are the new height and width.
    Summary(Summary),
    /// The first result of a kernel that has no size among its settings.
    Kernel(Op),
    /// A later result of its operand.
    Result(usize),
}

/// What a node has at every size.
#[derive(Clone)]
pub struct Step {
    pub kind: Kind,
    /// Positions of earlier nodes.
    pub inputs: Vec<usize>,
    pub dtype: DType,
    pub constant: Option<Array>,
    pub name: String,
    pub line: Option<Line>,
}

impl Step {
    /// Its name and the user's line, for a message.
    pub fn describe(&self) -> String {
        describe(&self.name, self.line)
    }
}

fn describe(name: &str, line: Option<Line>) -> String {
    line.map_or_else(|| format!("`{name}`"), |line| format!("`{name}` at {line}"))
}

/// An error of the export itself.
pub fn refusal(reason: impl std::fmt::Display) -> Error {
    Error::Argument(format!("save_onnx: {reason}"))
}

pub struct Node {
    pub step: Step,
    pub dims: Dims,
    pub sizes: Vec<usize>,
    pub numbers: Vec<Scalar>,
}

/// The first nodes are the inputs.
pub struct Trace {
    pub nodes: Vec<Node>,
    pub outputs: Vec<usize>,
}

/// The fused ops that ONNX lacks. Their definitions are exported.
fn is_declined(op: &Op) -> bool {
    matches!(
        op,
        Op::Attention { .. }
            | Op::Flip { .. }
            | Op::Triangle { .. }
            | Op::MapSum { .. }
            | Op::CrossEntropy { .. }
            | Op::BatchNorm { .. }
            | Op::RowNorm { centre: false, .. }
            | Op::SoftmaxGradient { .. }
            | Op::RowNormGradient { .. }
            | Op::GroupNormGradient { .. }
    )
}

/// Runs `function` as an export does. The inputs may have sizes that it was not written for, so a
/// panic is one more way to turn them down.
pub fn run(function: Function<'_>, mut inputs: Vec<Array>) -> Result<(Vec<Array>, Result<Graph>)> {
    let recorder = Recorder::for_export(is_declined);
    inputs.iter_mut().for_each(|input| recorder.input(input));
    let (outputs, draws) = recorder.watch(|| catch_all(|| function(inputs)));
    let outputs = outputs?;
    let graph = recorder.finish(&outputs.iter().collect::<Vec<_>>(), &[], &draws, &[]);
    let graph = graph.map_err(|fault| {
        let place = fault.line.map(|line| format!(" at {line}")).unwrap_or_default();
        refusal(format!("the function cannot be recorded{place}: it {}", fault.reason))
    });
    Ok((outputs, graph))
}

#[derive(Clone, Copy)]
enum Work<'a> {
    Action(&'a Action),
    Summary(&'a Summary),
}

/// A node of the graph, or a summary that stands for some.
struct Call<'a> {
    work: Work<'a>,
    inputs: Vec<Source>,
    outputs: &'a [usize],
    /// Whether each of the outputs is needed.
    is_live: Vec<bool>,
    line: Option<Line>,
}

/// The calls that the outputs need, in order.
fn live_calls(graph: &Graph) -> Vec<Call<'_>> {
    let mut needed: HashSet<usize> = graph.outputs.iter().copied().collect();
    let mut summaries = graph.summaries.iter().rev().peekable();
    let mut calls = Vec::new();
    for (position, node) in graph.nodes.iter().enumerate().rev() {
        // A summary comes after its nodes, and so takes over the results that are still needed.
        let ending = std::iter::from_fn(|| summaries.next_if(|it| it.position > position));
        let ending = ending.map(|it| {
            let inputs = it.inputs.iter().map(|&value| Source::Value(value)).collect();
            (Work::Summary(&it.summary), inputs, &it.outputs)
        });
        let own = (Work::Action(&node.action), node.inputs.clone(), &node.outputs);
        for (work, inputs, outputs) in ending.chain([own]) {
            let is_live: Vec<_> = outputs.iter().map(|value| needed.remove(value)).collect();
            if is_live.contains(&true) {
                needed.extend(inputs.iter().filter_map(|input| match *input {
                    Source::Value(value) => Some(value),
                    Source::Scalar(_) => None,
                }));
                calls.push(Call { work, inputs, outputs, is_live, line: node.line });
            }
        }
    }
    calls.reverse();
    calls
}

/// The kind and the sizes of an action that makes `dims` from `operand`, if ONNX can do it.
fn classify(action: &Action, operand: &Dims, dims: &Dims) -> Option<(Kind, Vec<usize>)> {
    Some(match *action {
        Action::View(View::Reshape) => (Kind::Reshape, dims.to_vec()),
        Action::View(View::Broadcast) => (Kind::Broadcast, dims.to_vec()),
        Action::View(View::Permute { order }) => (Kind::Permute(order), Vec::new()),
        Action::View(View::Slice { axis, start, step }) => {
            (Kind::Slice { axis, step }, vec![start, dims[axis]])
        }
        Action::Kernel(Op::Fill { .. }) => (Kind::Fill, dims.to_vec()),
        Action::Kernel(Op::Copy { .. }) => (Kind::Cast, Vec::new()),
        Action::Kernel(Op::Pad { axis, start, step: 1, size }) => {
            (Kind::Pad { axis }, vec![start, size.checked_sub(start + operand[axis])?])
        }
        Action::Kernel(Op::ArgSort { axis, descending, count }) => {
            (Kind::ArgSort { axis, descending }, vec![count])
        }
        Action::Kernel(Op::ConvInputGradient { window, groups, image }) => {
            let extra = [0, 1].map(|side| {
                let least = (operand[2 + side] - 1) * window.stride[side] + window.span(side);
                image[side] + 2 * window.padding[side] - least
            });
            (Kind::ConvTranspose { window, groups, extra }, Vec::new())
        }
        Action::Kernel(
            ref op @ (Op::Concat { .. }
            | Op::Map { .. }
            | Op::Reduce { .. }
            | Op::ArgExtreme { .. }
            | Op::Scan { .. }
            | Op::LinearScan { .. }
            | Op::RunningArgMax { .. }
            | Op::Gather { .. }
            | Op::ScatterAdd { .. }
            | Op::ScatterMax { .. }
            | Op::Matmul
            | Op::Softmax { .. }
            | Op::RowNorm { .. }
            | Op::Conv { .. }
            | Op::MaxPool { .. }),
        ) => (Kind::Kernel(op.clone()), Vec::new()),
        _ => return None,
    })
}

fn unsupported(action: &Action, line: Option<Line>) -> Error {
    let op = describe(&action.name(), line);
    refusal(match action {
        Action::Kernel(Op::Random { .. }) => format!(
            "the op {op} has no form in ONNX that would draw the same numbers. Pass the noise as an \
             input, and leave dropout out"
        ),
        _ => format!("the op {op} has no form in ONNX"),
    })
}

struct Tracer<'a> {
    graph: &'a Graph,
    nodes: Vec<Node>,
    /// The node of each of the graph's values so far.
    positions: HashMap<usize, usize>,
}

impl Tracer<'_> {
    fn push(&mut self, value: usize, kind: Kind, name: &str, line: Option<Line>) -> &mut Node {
        let region = &self.graph.values[value];
        let (dtype, name) = (region.dtype, name.into());
        let step = Step { kind, inputs: Vec::new(), dtype, constant: None, name, line };
        let dims = region.layout.dims;
        self.positions.insert(value, self.nodes.len());
        self.nodes.push(Node { step, dims, sizes: Vec::new(), numbers: Vec::new() });
        self.nodes.last_mut().expect("it was just added")
    }

    /// The node of an operand of the op `name`. A constant or a number gets one here.
    fn operand(&mut self, source: Source, name: &str, line: Option<Line>) -> usize {
        match source {
            Source::Value(value) if self.positions.contains_key(&value) => {
                return self.positions[&value];
            }
            Source::Value(value) => {
                let constant =
                    self.graph.storages[self.graph.values[value].buffer].constant.clone();
                self.push(value, Kind::Constant, name, line).step.constant = constant;
            }
            Source::Scalar(number) => {
                let (kind, dtype, name) = (Kind::Number, number.dtype(), name.into());
                let step = Step { kind, inputs: Vec::new(), dtype, constant: None, name, line };
                let (dims, numbers) = (Dims::default(), vec![number]);
                self.nodes.push(Node { step, dims, sizes: Vec::new(), numbers });
            }
        }
        self.nodes.len() - 1
    }

    fn add(&mut self, call: &Call<'_>) -> Result<()> {
        let Call { work, outputs, line, .. } = *call;
        let name = match work {
            Work::Action(action) => action.name(),
            Work::Summary(summary) => format!("{summary:?}"),
        };
        let name = name.split([' ', '(']).next().unwrap_or_default().to_lowercase();
        let inputs: Vec<_> = call.inputs.iter().map(|&x| self.operand(x, &name, line)).collect();
        let result = self.graph.values[outputs[0]];
        let dims = result.layout.dims;
        let (kind, sizes) = match work {
            Work::Summary(summary @ (Summary::Nearest | Summary::Interpolate(_))) => {
                (Kind::Summary(summary.clone()), dims[2..].to_vec())
            }
            Work::Summary(summary) => (Kind::Summary(summary.clone()), Vec::new()),
            Work::Action(action) => {
                let operand = inputs.first().map_or(dims, |&first| self.nodes[first].dims);
                classify(action, &operand, &dims).ok_or_else(|| unsupported(action, line))?
            }
        };
        // Whether an op copies its operand depends on strides, and those on sizes.
        if kind == Kind::Cast && self.nodes[inputs[0]].step.dtype == result.dtype {
            self.positions.insert(outputs[0], inputs[0]);
            return Ok(());
        }
        let (first, node) = (self.nodes.len(), self.push(outputs[0], kind, &name, line));
        (node.step.inputs, node.sizes) = (inputs, sizes);
        for (n, &value) in outputs.iter().enumerate().skip(1).filter(|&(n, _)| call.is_live[n]) {
            if matches!(work, Work::Action(_)) {
                let op = describe(&name, line);
                return Err(refusal(format!("the statistics of {op} have no form in ONNX")));
            }
            self.push(value, Kind::Result(n), &name, line).step.inputs = vec![first];
        }
        Ok(())
    }
}

impl Trace {
    /// It is an error if the outputs need an op that ONNX lacks.
    pub fn of(graph: &Graph) -> Result<Self> {
        let mut tracer = Tracer { graph, nodes: Vec::new(), positions: HashMap::new() };
        for (n, &value) in graph.inputs.iter().enumerate() {
            tracer.push(value, Kind::Input(n), "input", None);
        }
        live_calls(graph).iter().try_for_each(|call| tracer.add(call))?;
        let output = |&value: &usize| tracer.operand(Source::Value(value), "output", None);
        let outputs = graph.outputs.iter().map(output).collect();
        Ok(Self { nodes: tracer.nodes, outputs })
    }

    /// The sizes of the inputs, for a message.
    pub fn input_dims(&self) -> Vec<Dims> {
        let inputs = self.nodes.iter().take_while(|node| matches!(node.step.kind, Kind::Input(_)));
        inputs.map(|node| node.dims).collect()
    }

    /// The first node in which the two differ by more than their sizes.
    pub fn difference<'a>(&'a self, other: &'a Self) -> Option<&'a Step> {
        let differ = |(a, b): &(&Node, &Node)| {
            let form = |node: &Node| (node.step.dtype, node.dims.len());
            a.step.kind != b.step.kind || a.step.inputs != b.step.inputs || form(a) != form(b)
        };
        let longer = if self.nodes.len() > other.nodes.len() { self } else { other };
        let ends_alike = self.nodes.len() == other.nodes.len() && self.outputs == other.outputs;
        let first = self.nodes.iter().zip(&other.nodes).find(differ).map(|(_, node)| node);
        first.or(longer.nodes.last().filter(|_| !ends_alike)).map(|node| &node.step)
    }
}
