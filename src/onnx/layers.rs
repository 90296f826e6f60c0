//! Products, norms, convolutions, pools and recurrences, as ONNX's own operators for them.

use super::builder::Wire;
use super::operands::Translation;
use super::proto::Attribute;
use super::sizes::Size;
use super::template::Node;
use super::trace::Kind;
use crate::element::DType;
use crate::kernel::{Curve, Op, Recurrence, Step, Window};

fn window_settings(window: &Window) -> Vec<Attribute> {
    vec![
        Attribute::ints("kernel_shape", &window.kernel),
        Attribute::ints("strides", &window.stride),
        Attribute::ints("pads", &[window.padding, window.padding].concat()),
        Attribute::ints("dilations", &window.dilation),
    ]
}

impl<'a> Translation<'a> {
    /// If the node at `position` gives a product back the leading axes that were merged into its
    /// rows: the operand with those axes, and the product. ONNX's `MatMul` needs no such merging.
    pub fn linear(&self, position: usize) -> Option<(Wire, &'a Node)> {
        let node = &self.template.nodes[position];
        let operand_if = |node: &Node, kind| (node.step.kind == kind).then(|| self.source(node, 0));
        let product = operand_if(node, Kind::Reshape)?;
        let rows = operand_if(product, Kind::Kernel(Op::Matmul))?;
        let x = operand_if(rows, Kind::Reshape)?;
        let ((width, leading), (outputs, kept)) = (x.dims.split_last()?, node.dims.split_last()?);
        let fits = rows.dims.len() == 2 && leading.len() > 1 && leading == kept;
        (fits && *width == rows.dims[1] && *outputs == product.dims[1])
            .then(|| (self.input(rows, 0), product))
    }

    /// `x` times the second operand of `product`, plus its bias.
    pub fn multiply(&self, x: Wire, product: &Node) -> Wire {
        let y = self.builder.op("MatMul", &[x, self.input(product, 1)]);
        self.inputs(product).get(2).map_or(y, |&bias| self.builder.op("Add", &[y, bias]))
    }

    /// The transpose of a product's second operand, if the function had that first.
    fn weight_of(&self, product: &Node) -> Option<Wire> {
        let columns = self.source(product, 1);
        matches!(columns.step.kind, Kind::Permute(order) if order[..] == [1, 0])
            .then(|| self.input(columns, 0))
    }

    pub fn matmul(&self, node: &Node) -> Wire {
        let mut operands = self.inputs(node);
        let Some(weight) = self.weight_of(node) else { return self.multiply(operands[0], node) };
        operands[1] = weight;
        self.builder.op_with("Gemm", &operands, [Attribute::int("transB", 1)])
    }

    pub fn layer_norm(&self, node: &Node, epsilon: f64) -> Wire {
        let (b, mut operands) = (&self.builder, self.inputs(node));
        if operands.len() == 1 {
            let width = b.size_of(operands[0], node.dims.len() - 1);
            operands.push(b.op("Expand", &[b.scalar(1, node.step.dtype), width]));
        }
        b.op_with("LayerNormalization", &operands, [Attribute::float("epsilon", epsilon)])
    }

    pub fn group_norm(&self, node: &Node, groups: usize, epsilon: f64) -> Wire {
        let settings = [Attribute::int("num_groups", groups), Attribute::float("epsilon", epsilon)];
        self.builder.op_with("GroupNormalization", &self.inputs(node), settings)
    }

    pub fn batch_norm(&self, node: &Node, epsilon: f64) -> Wire {
        let (b, dtype) = (&self.builder, node.step.dtype);
        let operands = [0, 1, 2, 3, 4].map(|n| self.input_as(node, n, dtype.working()));
        let y = b.op_with("BatchNormalization", &operands, [Attribute::float("epsilon", epsilon)]);
        b.cast(y, dtype.working(), dtype)
    }

    /// The operator `op_type`, which has the settings of `window` and `more`.
    pub fn slide(&self, node: &Node, op_type: &str, window: &Window, more: &[Attribute]) -> Wire {
        self.builder.op_with(op_type, &self.inputs(node), [&window_settings(window), more].concat())
    }

    pub fn max_pool(&self, node: &Node, window: Window) -> Wire {
        let (x, window) = self.bordered(node, window, f64::NEG_INFINITY);
        self.builder.op_with("MaxPool", &[x], window_settings(&window))
    }

    pub fn average_pool(&self, node: &Node, window: Window) -> Wire {
        let (x, window) = self.bordered(node, window, 0.0);
        let mut settings = window_settings(&window);
        settings.push(Attribute::int("count_include_pad", 1));
        self.builder.op_with("AveragePool", &[x], settings)
    }

    /// A pool's operand and window. A dilated one may have as much padding as it has taps, which ONNX
    /// Runtime refuses. The operand then gets a border of `value`s.
    fn bordered(&self, node: &Node, window: Window, value: f64) -> (Wire, Window) {
        let (b, x) = (&self.builder, self.input(node, 0));
        if (0..2).all(|side| window.padding[side] < window.kernel[side]) {
            return (x, window);
        }
        let widths =
            b.ints(&[window.padding; 2].concat().iter().map(|&n| n as i64).collect::<Vec<_>>());
        let x = b.op("Pad", &[x, widths, b.scalar(value, node.step.dtype), b.ints(&[2, 3])]);
        (x, Window { padding: [0; 2], ..window })
    }

    fn resize(&self, node: &Node, settings: &[(&str, &str)]) -> Wire {
        let (b, x) = (&self.builder, self.input(node, 0));
        let sizes = b.concat(&[b.size_of(x, 0), b.size_of(x, 1), self.sizes(&node.sizes)], 0);
        let settings = settings.iter().map(|(name, value)| Attribute::string(name, value));
        b.op_with("Resize", &[x, Wire::NONE, Wire::NONE, sizes], Vec::from_iter(settings))
    }

    pub fn interpolate(&self, node: &Node, curve: Curve) -> Wire {
        let mode = if curve.cubic { "cubic" } else { "linear" };
        let corners = if curve.align_corners { "align_corners" } else { "half_pixel" };
        self.resize(node, &[("mode", mode), ("coordinate_transformation_mode", corners)])
    }

    pub fn nearest(&self, node: &Node) -> Wire {
        let (b, old) = (&self.builder, &self.source(node, 0).dims);
        let is_multiple = |axis: usize| {
            let factor = node.dims[axis][0] / old[axis][0];
            node.dims[axis].iter().zip(&old[axis]).all(|(&new, old)| new == factor * old)
        };
        if is_multiple(2) && is_multiple(3) {
            let corners = ("coordinate_transformation_mode", "asymmetric");
            return self.resize(node, &[("mode", "nearest"), ("nearest_mode", "floor"), corners]);
        }
        // `Resize` divides floats, and at other ratios may round to the pixel before.
        (2..4).zip(&node.sizes).fold(self.input(node, 0), |x, (axis, new): (usize, &Size)| {
            let scaled = b.op("Mul", &[b.range(self.size(new)), b.size_of(x, axis)]);
            let positions = b.op("Div", &[scaled, self.size(new)]);
            b.op_with("Gather", &[x, positions], [Attribute::int("axis", axis)])
        })
    }

    /// The outputs, and then each part of the last state. ONNX projects the input itself, so it is
    /// `None` if the projection is not a linear layer's.
    pub fn recurrence(&self, node: &Node, recurrence: &Recurrence) -> Option<Vec<Wire>> {
        let (b, hidden) = (&self.builder, node.fixed(2)?);
        let (x, projection) = self.linear(node.step.inputs[0])?;
        let mut settings = vec![
            Attribute::int("hidden_size", hidden as usize),
            Attribute::string("direction", if recurrence.reverse { "reverse" } else { "forward" }),
        ];
        // ONNX has the gates in the orders input, output, forget, cell and update, reset, new.
        let (op_type, order): (_, &[i64]) = match recurrence.step {
            Step::Lstm => ("LSTM", &[0, 3, 1, 2]),
            Step::Gru => {
                settings.push(Attribute::int("linear_before_reset", 1));
                ("GRU", &[1, 0, 2])
            }
        };
        let rows: Vec<_> =
            order.iter().flat_map(|gate| gate * hidden..(gate + 1) * hidden).collect();
        let reorder = |gates| b.unsqueeze(b.op("Gather", &[gates, b.ints(&rows)]), 0);
        let biases = [*self.inputs(projection).get(2)?, self.input(node, 2)].map(reorder);
        let lengths = recurrence.lengths.as_ref().map(|lengths| {
            b.ints(&lengths.iter().map(|&length| length as i64).collect::<Vec<_>>())
        });
        let first_state = &self.inputs(node)[3..];
        let mut operands = vec![
            b.transpose(x, &[1, 0, 2]),
            reorder(self.weight_of(projection)?),
            reorder(self.input(node, 1)),
            b.concat(&biases, 1),
            lengths.map_or(Wire::NONE, |lengths| b.convert(lengths, DType::I32)),
        ];
        operands.extend(first_state.iter().map(|&part| b.unsqueeze(part, 0)));

        let results = b.op_with_results(op_type, &operands, settings, 1 + first_state.len());
        let last_state = results[1..].iter().zip(first_state).map(|(&part, &first)| {
            let last = b.squeeze(part, 0);
            // A sequence with no steps keeps its state, where ONNX Runtime gives zeros.
            let has_steps = lengths.map(|lengths| b.unsqueeze(b.convert(lengths, DType::Bool), 1));
            has_steps.map_or(last, |has_steps| b.op("Where", &[has_steps, last, first]))
        });
        Some(
            [b.transpose(b.squeeze(results[0], 1), &[1, 0, 2])]
                .into_iter()
                .chain(last_state)
                .collect(),
        )
    }
}
