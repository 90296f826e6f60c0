//! Turns a template into ONNX's operators, node by node.

use super::builder::{Builder, Wire, carrier};
use super::operands::Translation;
use super::proto::{self, Attribute};
use super::template::{CURE, Node, Template};
use super::trace::{Kind, refusal};
use crate::array::Array;
use crate::element::DType;
use crate::error::Result;
use crate::graph::Summary;
use crate::kernel::{Op, Reduction};

/// The names that the file's values have for its user.
pub struct Names {
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    /// Each of the model's tensors. Of those that are tied, the first names them all.
    pub parameters: Vec<(String, Array)>,
}

/// The graph's nodes, and its initializers.
pub fn translate(
    template: &Template,
    names: &Names,
) -> Result<(Vec<proto::Node>, Vec<(String, Array)>)> {
    let mut translation =
        Translation { template, builder: Builder::within(""), results: Vec::new() };
    for node in &template.nodes {
        let results = translation.results_of(node, names)?;
        translation.results.push(results);
    }
    let output = |&position: &usize| {
        let (y, dtype) = (translation.wire(position), template.nodes[position].step.dtype);
        if carrier(dtype) == dtype { y } else { translation.builder.convert(y, dtype) }
    };
    let wires = template.outputs.iter().map(output);
    let outputs: Vec<_> = names.outputs.iter().map(String::as_str).zip(wires).collect();
    Ok(translation.builder.finish(&outputs))
}

impl Translation<'_> {
    /// A value from outside the graph, in the carrier of its type.
    fn carried(&self, x: Wire, dtype: DType) -> Wire {
        if carrier(dtype) == dtype { x } else { self.builder.convert(x, carrier(dtype)) }
    }

    fn results_of(&self, node: &Node, names: &Names) -> Result<Vec<Wire>> {
        let (b, dtype) = (&self.builder, node.step.dtype);
        Ok(vec![match node.step.kind {
            Kind::Input(n) => self.carried(b.named(&names.inputs[n]), dtype),
            Kind::Constant => {
                let array = node.step.constant.clone().expect("a constant has an array");
                let path = names.parameters.iter().find(|(_, parameter)| parameter.is_same(&array));
                self.carried(b.initializer(path.map(|(path, _)| path.as_str()), array), dtype)
            }
            Kind::Number => return Ok(Vec::new()),
            Kind::Ramp => self.ramp(node),
            Kind::Fill => self.fill(node),
            Kind::Reshape => match self.linear(self.results.len()) {
                Some((x, product)) => self.multiply(x, product),
                None => self.reshape(node),
            },
            Kind::Broadcast => self.broadcast(node),
            Kind::Cast => self.input_as(node, 0, dtype),
            Kind::Permute(order) if order.is_sorted() => self.input(node, 0),
            Kind::Permute(order) => b.transpose(self.input(node, 0), &order),
            Kind::Slice { axis, step } => self.slice(node, axis, step),
            Kind::Pad { axis } => self.pad(node, axis),
            Kind::ArgSort { axis, descending } => self.arg_sort(node, axis, descending),
            Kind::ConvTranspose { window, groups, extra } => {
                let more =
                    [Attribute::int("group", groups), Attribute::ints("output_padding", &extra)];
                self.slide(node, "ConvTranspose", &window, &more)
            }
            Kind::Summary(ref summary) => return self.summary(node, summary),
            Kind::Kernel(ref op) => self.kernel(node, op),
            Kind::Result(n) => self.results[node.step.inputs[0]][n],
        }])
    }

    fn summary(&self, node: &Node, summary: &Summary) -> Result<Vec<Wire>> {
        Ok(vec![match *summary {
            Summary::Product(axes) => self.reduce(node, "ReduceProd", axes),
            Summary::AveragePool(window) => self.average_pool(node, window),
            Summary::Nearest => self.nearest(node),
            Summary::Interpolate(curve) => self.interpolate(node, curve),
            Summary::BatchNorm { epsilon } => self.batch_norm(node, epsilon),
            Summary::GroupNorm { groups, epsilon } => self.group_norm(node, groups, epsilon),
            Summary::Recurrence(ref recurrence) => {
                return self.recurrence(node, recurrence).ok_or_else(|| {
                    let op = node.step.describe();
                    refusal(format!("{op} has a width that follows an input's size. {CURE}"))
                });
            }
        }])
    }

    fn kernel(&self, node: &Node, op: &Op) -> Wire {
        match *op {
            Op::Concat { axis } => self.builder.concat(&self.inputs(node), axis),
            Op::Map { formula, working, .. } => self.map(node, formula, working),
            Op::Reduce { reduction: Reduction::Sum, axes } => self.reduce(node, "ReduceSum", axes),
            Op::Reduce { reduction: Reduction::Max, axes } => self.reduce(node, "ReduceMax", axes),
            Op::Reduce { reduction: Reduction::Min, axes } => self.reduce(node, "ReduceMin", axes),
            Op::ArgExtreme { axis, largest } => self.arg_extreme(node, axis, largest),
            Op::Scan { axis, decay, reverse } => self.scan(node, axis, decay, reverse),
            Op::LinearScan { axis, reverse } => self.linear_scan(node, axis, reverse),
            Op::RunningArgMax { axis } => self.running_arg_max(node, axis),
            Op::Gather { axis } => self.gather(node, axis),
            Op::ScatterAdd { axis } => self.scatter(node, axis, "add"),
            Op::ScatterMax { axis } => self.scatter(node, axis, "max"),
            Op::Matmul => self.matmul(node),
            Op::Softmax { log } => {
                self.builder.op(if log { "LogSoftmax" } else { "Softmax" }, &self.inputs(node))
            }
            Op::RowNorm { epsilon, centre: true } => self.layer_norm(node, epsilon),
            Op::Conv { window, groups } => {
                self.slide(node, "Conv", &window, &[Attribute::int("group", groups)])
            }
            Op::MaxPool { window } => self.max_pool(node, window),
            _ => unreachable!("a trace has no {op:?}"),
        }
    }
}
