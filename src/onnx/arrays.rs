//! The ops that make, move, pick and fold elements.

use super::builder::Wire;
use super::operands::Translation;
use super::proto::Attribute;
use super::sizes::{Number, Size, constant};
use super::template::Node;
use super::trace::Kind;
use crate::element::DType;
use crate::shape::Axes;

impl Translation<'_> {
    pub fn ramp(&self, node: &Node) -> Wire {
        let (b, working) = (&self.builder, node.step.dtype.working());
        let mut y = self.number(&node.numbers[0], working);
        for (axis, step) in node.numbers[1..].iter().enumerate() {
            if matches!(step, Number::Fixed(step) if step.to::<f64>() == 0.0) {
                continue;
            }
            let positions = b.cast(b.range(self.size(&node.sizes[axis])), DType::I64, working);
            let line = b.op("Mul", &[positions, self.number(step, working)]);
            let later = axis + 1..node.sizes.len();
            y = b.op("Add", &[y, later.fold(line, |line, _| b.unsqueeze(line, 1))]);
        }
        b.op("Expand", &[b.cast(y, working, node.step.dtype), self.sizes(&node.sizes)])
    }

    pub fn fill(&self, node: &Node) -> Wire {
        let value = self.input_as(node, 0, node.step.dtype);
        match node.sizes.is_empty() {
            true => value,
            false => self.builder.op("Expand", &[value, self.sizes(&node.sizes)]),
        }
    }

    pub fn reshape(&self, node: &Node) -> Wire {
        // Of several in a row, only the last counts.
        let mut from = node.step.inputs[0];
        while self.template.nodes[from].step.kind == Kind::Reshape && self.linear(from).is_none() {
            from = self.template.nodes[from].step.inputs[0];
        }
        let (b, x, dims) = (&self.builder, self.wire(from), &self.template.nodes[from].dims);
        if *dims == node.dims {
            return x;
        }
        // A size of 0 tells ONNX to keep the operand's. A constant shape helps a runtime to fuse.
        let entry = |axis: usize| match node.fixed(axis) {
            Some(size) => (size > 0).then_some(size),
            None => (dims.get(axis) == Some(&node.dims[axis])).then_some(0),
        };
        match (0..node.dims.len()).map(entry).collect::<Option<Vec<_>>>() {
            Some(shape) => b.op("Reshape", &[x, b.ints(&shape)]),
            None => b.op_with(
                "Reshape",
                &[x, self.sizes(&node.sizes)],
                [Attribute::int("allowzero", 1)],
            ),
        }
    }

    pub fn broadcast(&self, node: &Node) -> Wire {
        let (x, dims) = (self.input(node, 0), &self.source(node, 0).dims);
        if *dims == node.dims {
            return x;
        }
        self.builder.op("Expand", &[x, self.sizes(&node.sizes)])
    }

    pub fn slice(&self, node: &Node, axis: usize, step: usize) -> Wire {
        let (b, x, whole) = (&self.builder, self.input(node, 0), &self.source(node, 0).dims[axis]);
        let [start, len] = &node.sizes[..] else { unreachable!("a slice has two sizes") };
        let end = start.clone().plus(len.clone().times(Size::Fixed(step as i64)));
        let [axes, steps] = [axis, step].map(|n| b.ints(&[n as i64]));
        let y = b.op("Slice", &[x, self.size(start), self.size(&end), axes, steps]);

        let rest: Vec<_> = whole.iter().zip(&node.dims[axis]).map(|(all, len)| all - len).collect();
        if constant(&rest).is_some() {
            return y;
        }
        // ONNX cuts a slice short where its axis ends. This makes that the error that it is here.
        let mut shape = vec![Size::Fixed(0); node.dims.len()];
        shape[axis] = len.clone();
        b.op("Reshape", &[y, self.sizes(&shape)])
    }

    pub fn pad(&self, node: &Node, axis: usize) -> Wire {
        let (b, dtype) = (&self.builder, node.step.dtype);
        let [x, value] =
            [0, 1].map(|n| b.cast(self.input_as(node, n, dtype), dtype, dtype.working()));
        let y = b.op("Pad", &[x, self.sizes(&node.sizes), value, b.ints(&[axis as i64])]);
        b.cast(y, dtype.working(), dtype)
    }

    /// The first operand, in its working type.
    fn widened(&self, node: &Node) -> Wire {
        self.input_as(node, 0, self.source(node, 0).step.dtype.working())
    }

    /// The result, from its working type.
    fn narrowed(&self, node: &Node, y: Wire) -> Wire {
        self.builder.cast(y, node.step.dtype.working(), node.step.dtype)
    }

    pub fn reduce(&self, node: &Node, op_type: &str, axes: Axes) -> Wire {
        let axes = (0..node.dims.len()).filter(|&axis| axes.contains(axis));
        let axes: Vec<i64> = axes.map(|axis| axis as i64).collect();
        if axes.is_empty() {
            return self.input(node, 0);
        }
        self.narrowed(
            node,
            self.builder.op(op_type, &[self.widened(node), self.builder.ints(&axes)]),
        )
    }

    pub fn arg_extreme(&self, node: &Node, axis: usize, largest: bool) -> Wire {
        let op_type = if largest { "ArgMax" } else { "ArgMin" };
        self.builder.op_with(op_type, &[self.widened(node)], [Attribute::int("axis", axis)])
    }

    pub fn arg_sort(&self, node: &Node, axis: usize, descending: bool) -> Wire {
        let settings =
            vec![Attribute::int("axis", axis), Attribute::int("largest", descending.into())];
        let operands = [self.widened(node), self.size(&node.sizes[0])];
        self.builder.op_with_results("TopK", &operands, settings, 2)[1]
    }

    pub fn gather(&self, node: &Node, axis: usize) -> Wire {
        let (b, x, index) = (&self.builder, self.input(node, 0), self.source(node, 1));
        let setting = [Attribute::int("axis", axis)];
        // An index that is the same all along the other axes takes whole slices, as an embedding does.
        if index.step.kind == Kind::Broadcast {
            let line = self.source(index, 0);
            let is_line = line.dims.len() == index.dims.len()
                && line.dims[axis] == index.dims[axis]
                && (0..line.dims.len()).all(|n| n == axis || line.fixed(n) == Some(1));
            if is_line {
                let positions = b.op("Reshape", &[self.input(index, 0), b.ints(&[-1])]);
                return b.op_with("Gather", &[x, positions], setting);
            }
        }
        b.op_with("GatherElements", &self.inputs(node), setting)
    }

    pub fn scatter(&self, node: &Node, axis: usize, reduction: &str) -> Wire {
        let source = self.input_as(node, 2, node.step.dtype.working());
        let operands = [self.widened(node), self.input(node, 1), source];
        let settings = [Attribute::int("axis", axis), Attribute::string("reduction", reduction)];
        self.narrowed(node, self.builder.op_with("ScatterElements", &operands, settings))
    }
}
