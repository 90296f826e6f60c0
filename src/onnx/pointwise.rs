//! Pointwise ops. One that ONNX has no operator for is written out from its formula.

use super::builder::{Builder, Wire};
use super::operands::Translation;
use super::proto::Attribute;
use super::template::Node;
use super::trace::Kind;
use crate::element::DType;
use crate::kernel::{Binary, Formula, Instruction, Program, Unary};

impl Translation<'_> {
    /// An `Op::Map`.
    pub fn map(&self, node: &Node, formula: Formula, working: DType) -> Wire {
        let (b, dtype) = (&self.builder, node.step.dtype);
        if let Some(truth) = self.logic(node, formula) {
            return b.cast(truth, DType::Bool, dtype);
        }
        let operand = |n| match formula {
            Formula::Select if n == 0 => self.input_as(node, n, DType::Bool),
            _ => self.input_as(node, n, working),
        };
        let operands: Vec<_> = (0..node.step.inputs.len()).map(operand).collect();
        let math = Math { builder: b, dtype: working };
        let y = match formula {
            Formula::Binary(op) if op.is_comparison() => {
                return b.cast(math.binary(op, operands[0], operands[1]), DType::Bool, dtype);
            }
            Formula::Binary(op) => math.binary(op, operands[0], operands[1]),
            Formula::Select => b.op("Where", &operands),
            Formula::Unary(Unary::LeakyRelu)
                if working == DType::F32 && self.fixed_number(node, 1).is_some() =>
            {
                let slope =
                    self.fixed_number(node, 1).map(|slope| Attribute::float("alpha", slope));
                b.op_with("LeakyRelu", &operands[..1], Vec::from_iter(slope))
            }
            Formula::Unary(op) => math.unary(op, &operands),
            Formula::Special(_) | Formula::MulAdd | Formula::Loss(_) | Formula::LossGradient(_) => {
                math.written_out(formula, &operands)
            }
            // A gradient may ignore an operand, whose shape the result has all the same.
            Formula::Gradient(_) => {
                let stretch = |y, &operand| b.op("Expand", &[y, b.op("Shape", &[operand])]);
                operands[..2].iter().fold(math.written_out(formula, &operands), stretch)
            }
        };
        b.cast(y, working, dtype)
    }

    /// The result, if the op is logic on `bool`s.
    fn logic(&self, node: &Node, formula: Formula) -> Option<Wire> {
        let is_truth = |n| {
            let step = &self.source(node, n).step;
            step.dtype == DType::Bool && step.kind != Kind::Number
        };
        let Formula::Binary(op) = formula else { return None };
        let name = match op {
            _ if !is_truth(0) => return None,
            Binary::Equal if self.fixed_number(node, 1) == Some(0.0) => {
                return Some(self.builder.op("Not", &[self.input(node, 0)]));
            }
            Binary::Minimum => "And",
            Binary::Maximum => "Or",
            Binary::NotEqual => "Xor",
            _ => return None,
        };
        is_truth(1).then(|| self.builder.op(name, &self.inputs(node)))
    }
}

/// Arithmetic in one working type.
struct Math<'a> {
    builder: &'a Builder,
    dtype: DType,
}

impl Math<'_> {
    fn unary(&self, op: Unary, operands: &[Wire]) -> Wire {
        let (b, x) = (self.builder, operands[0]);
        let [zero, one, half] = [0.0, 1.0, 0.5].map(|value| b.scalar(value, self.dtype));
        // Runtimes have the activations for `f32` alone.
        let is_single = self.dtype == DType::F32;
        let name = match op {
            Unary::Abs => "Abs",
            Unary::Floor => "Floor",
            Unary::Ceil => "Ceil",
            Unary::Round => "Round",
            Unary::Clamp => "Clip",
            Unary::Recip => "Reciprocal",
            Unary::Sqrt => "Sqrt",
            Unary::Exp => "Exp",
            Unary::Ln => "Log",
            Unary::Sin => "Sin",
            Unary::Cos => "Cos",
            Unary::Tanh => "Tanh",
            Unary::Erf => "Erf",
            Unary::Sigmoid => "Sigmoid",
            Unary::Relu => "Relu",
            Unary::Elu if is_single => "Elu",
            Unary::Gelu if is_single => "Gelu",
            Unary::Softplus if is_single => "Softplus",
            Unary::Softsign if is_single => "Softsign",
            Unary::GeluTanh if is_single => {
                return b.op_with("Gelu", operands, [Attribute::string("approximate", "tanh")]);
            }
            // These two forms keep their digits near 0.
            Unary::ExpM1 => {
                let sum = b.op("Add", &[b.op("Exp", &[x]), one]);
                return b.op("Mul", &[b.op("Tanh", &[b.op("Mul", &[x, half])]), sum]);
            }
            Unary::Ln1p => {
                let sum = b.op("Add", &[x, one]);
                let kept = b.op("Sub", &[sum, one]);
                let where_equal = |a, then, otherwise| {
                    b.op("Where", &[b.op("Equal", &[kept, a]), then, otherwise])
                };
                let correction = where_equal(x, one, b.op("Div", &[x, kept]));
                return where_equal(zero, x, b.op("Mul", &[b.op("Log", &[sum]), correction]));
            }
            _ => return self.written_out(Formula::Unary(op), operands),
        };
        b.op(name, operands)
    }

    /// A comparison gives `bool`s.
    fn binary(&self, op: Binary, x: Wire, y: Wire) -> Wire {
        let (b, is_float) = (self.builder, self.dtype.is_float());
        let name = match op {
            Binary::Add => "Add",
            Binary::Sub => "Sub",
            Binary::Mul => "Mul",
            Binary::Div if is_float => "Div",
            // ONNX rounds toward zero, which is the same once the remainder is gone.
            Binary::Div => return b.op("Div", &[b.op("Sub", &[x, b.op("Mod", &[x, y])]), y]),
            Binary::Rem if is_float => return self.written_out(Formula::Binary(op), &[x, y]),
            Binary::Rem => "Mod",
            Binary::Fmod => return b.op_with("Mod", &[x, y], [Attribute::int("fmod", 1)]),
            Binary::Pow => "Pow",
            Binary::Maximum => "Max",
            Binary::Minimum => "Min",
            Binary::Less => "Less",
            Binary::LessOrEqual => "LessOrEqual",
            Binary::Equal => "Equal",
            Binary::NotEqual => return b.op("Not", &[b.op("Equal", &[x, y])]),
        };
        b.op(name, &[x, y])
    }

    fn written_out(&self, formula: Formula, operands: &[Wire]) -> Wire {
        let program = Program::of(formula);
        let mut values: Vec<Wire> = Vec::new();
        for instruction in program.instructions {
            values.push(match instruction {
                Instruction::Input(n) => operands[n],
                Instruction::Constant(value) => self.builder.scalar(value, self.dtype),
                Instruction::Unary(op, x) => self.unary(op, &[values[x]]),
                Instruction::Binary(op, x, y) => self.binary(op, values[x], values[y]),
                Instruction::Select(mask, x, y) => {
                    self.builder.op("Where", &[values[mask], values[x], values[y]])
                }
            });
        }
        values[program.outputs[0]]
    }
}
