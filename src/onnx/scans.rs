//! The ops that go along an axis in order. Most are a `Scan`, whose body takes one step.

use super::builder::{Builder, Wire};
use super::operands::Translation;
use super::proto::{self, Attribute, ValueInfo};
use super::template::Node;
use crate::element::{DType, Scalar};

/// One step of a `Scan`: from the states and a slice of each input, to the next states. The first
/// of those is also the step's result.
type Step<'a> = &'a dyn Fn(&Builder, &[Wire], &[Wire]) -> Vec<Wire>;

/// The graph of `step`, for states and inputs of these types.
fn body(states: &[DType], inputs: &[DType], step: Step<'_>) -> proto::Graph {
    let declare = |role: &str, types: &[DType]| -> Vec<_> {
        types.iter().enumerate().map(|(n, &dtype)| (format!("/scan/{role}{n}"), dtype)).collect()
    };
    let given = [declare("state", states), declare("x", inputs)].concat();
    let made = [declare("next", states), declare("y", &states[..1])].concat();

    let b = Builder::within("/scan");
    let wires: Vec<_> = given.iter().map(|(name, _)| b.named(name)).collect();
    let next = step(&b, &wires[..states.len()], &wires[states.len()..]);
    let results = next.iter().chain(&next[..1]).copied();
    let results: Vec<_> = made.iter().map(|(name, _)| name.as_str()).zip(results).collect();
    let (node, _) = b.finish(&results);
    let [input, output] = [&given, &made].map(|values| {
        values.iter().map(|(name, dtype)| ValueInfo::new(name, *dtype, None)).collect()
    });
    proto::Graph { node, name: "step".into(), initializer: Vec::new(), input, output }
}

impl Translation<'_> {
    /// The result of each `step` along `axis` of `inputs`, which have one shape and the type `dtype`.
    /// Each line has its own states, which begin as `starts`.
    fn steps(
        &self,
        (inputs, dtype): (&[Wire], DType),
        (axis, reverse): (usize, bool),
        starts: &[(Scalar, DType)],
        step: Step<'_>,
    ) -> Wire {
        let b = &self.builder;
        let along = [inputs[0], b.ints(&[axis as i64])];
        let shape =
            b.op("Shape", &[b.op_with("ReduceSum", &along, [Attribute::int("keepdims", 0)])]);
        let states = starts.iter().map(|&(x, dtype)| b.op("Expand", &[b.scalar(x, dtype), shape]));
        let operands: Vec<_> = states.chain(inputs.iter().copied()).collect();
        let types: Vec<_> = starts.iter().map(|&(_, dtype)| dtype).collect();
        let count = inputs.len();
        let settings = vec![
            Attribute::graph("body", body(&types, &vec![dtype; count], step)),
            Attribute::int("num_scan_inputs", count),
            Attribute::ints("scan_input_axes", &vec![axis; count]),
            Attribute::ints("scan_output_axes", &[axis]),
            Attribute::ints("scan_input_directions", &vec![reverse.into(); count]),
            Attribute::ints("scan_output_directions", &[reverse.into()]),
        ];
        b.op_with_results("Scan", &operands, settings, starts.len() + 1)[starts.len()]
    }

    pub fn scan(&self, node: &Node, axis: usize, decay: f64, reverse: bool) -> Wire {
        let (b, working) = (&self.builder, node.step.dtype.working());
        let x = self.input_as(node, 0, working);
        let y = if decay == 1.0 {
            let operands = [x, b.scalar(axis as i64, DType::I64)];
            b.op_with("CumSum", &operands, [Attribute::int("reverse", reverse.into())])
        } else {
            let starts = [(0.into(), working), (decay.into(), working)];
            self.steps((&[x], working), (axis, reverse), &starts, &|b, states, x| {
                let (sum, decay) = (states[0], states[1]);
                vec![b.op("Add", &[x[0], b.op("Mul", &[decay, sum])]), decay]
            })
        };
        b.cast(y, working, node.step.dtype)
    }

    pub fn linear_scan(&self, node: &Node, axis: usize, reverse: bool) -> Wire {
        let (inputs, dtype) = (self.inputs(node), node.step.dtype);
        let start = if inputs.len() == 1 { 1 } else { 0 };
        self.steps(
            (&inputs, dtype),
            (axis, reverse),
            &[(start.into(), dtype)],
            &|b, last, inputs| {
                let kept = b.op("Mul", &[inputs[0], last[0]]);
                vec![inputs.get(1).map_or(kept, |&x| b.op("Add", &[kept, x]))]
            },
        )
    }

    pub fn running_arg_max(&self, node: &Node, axis: usize) -> Wire {
        let dtype = self.source(node, 0).step.dtype;
        let least = if dtype.is_float() { f64::NEG_INFINITY.into() } else { i64::MIN.into() };
        let [zero, one] = [0, 1].map(|count| (count.into(), DType::I64));
        let starts = [zero, (least, dtype), zero, one];
        self.steps((&self.inputs(node), dtype), (axis, false), &starts, &|b, states, x| {
            let (&[position, peak, seen, one], &[x]) = (states, x) else { unreachable!() };
            let is_nan = b.op("Not", &[b.op("Equal", &[x, x])]);
            let wins = b.op("Or", &[b.op("GreaterOrEqual", &[x, peak]), is_nan]);
            let position = b.op("Where", &[wins, seen, position]);
            vec![position, b.op("Where", &[wins, x, peak]), b.op("Add", &[seen, one]), one]
        })
    }
}
