//! What the operators of a node are made from: its operands, sizes and numbers, as wires.

use super::builder::{Builder, Wire};
use super::sizes::{Number, Size};
use super::template::{Node, Template};
use super::trace::Kind;
use crate::element::DType;

/// A template whose first nodes have been translated.
pub struct Translation<'a> {
    pub template: &'a Template,
    pub builder: Builder,
    /// The results of each node so far, in the carriers of their types. A number has none.
    pub results: Vec<Vec<Wire>>,
}

impl<'a> Translation<'a> {
    pub fn wire(&self, position: usize) -> Wire {
        self.results[position][0]
    }

    /// The node that is operand `n` of `node`.
    pub fn source(&self, node: &Node, n: usize) -> &'a Node {
        &self.template.nodes[node.step.inputs[n]]
    }

    /// Operand `n` of `node`, which is an array.
    pub fn input(&self, node: &Node, n: usize) -> Wire {
        self.wire(node.step.inputs[n])
    }

    pub fn inputs(&self, node: &Node) -> Vec<Wire> {
        node.step.inputs.iter().map(|&position| self.wire(position)).collect()
    }

    /// Operand `n` of `node`, which may be a number, as a `dtype`.
    pub fn input_as(&self, node: &Node, n: usize, dtype: DType) -> Wire {
        let source = self.source(node, n);
        match source.step.kind {
            Kind::Number => self.number(&source.numbers[0], dtype),
            _ => self.builder.cast(self.input(node, n), source.step.dtype, dtype),
        }
    }

    /// Operand `n` of `node`, if it is a number that no size changes.
    pub fn fixed_number(&self, node: &Node, n: usize) -> Option<f64> {
        match (&self.source(node, n).step.kind, &self.source(node, n).numbers[..]) {
            (Kind::Number, [Number::Fixed(number)]) => Some(number.to()),
            _ => None,
        }
    }

    /// As a list of one `i64`.
    pub fn size(&self, size: &Size) -> Wire {
        let combine =
            |op, pair: &[Size; 2]| self.builder.op(op, &pair.each_ref().map(|x| self.size(x)));
        match size {
            Size::Fixed(size) => self.builder.ints(&[*size]),
            Size::Axis { node, axis } => self.builder.size_of(self.wire(*node), *axis),
            Size::Sum(pair) => combine("Add", pair),
            Size::Product(pair) => combine("Mul", pair),
            Size::Quotient(pair) => combine("Div", pair),
        }
    }

    /// As one list, which is a constant if they all are.
    pub fn sizes(&self, sizes: &[Size]) -> Wire {
        match sizes.iter().map(Size::fixed).collect::<Option<Vec<_>>>() {
            Some(fixed) => self.builder.ints(&fixed),
            None => self.builder.concat(&sizes.iter().map(|x| self.size(x)).collect::<Vec<_>>(), 0),
        }
    }

    /// As a tensor of rank 0.
    pub fn number(&self, number: &Number, dtype: DType) -> Wire {
        let b = &self.builder;
        match number {
            Number::Fixed(value) => b.scalar(*value, dtype),
            Number::Size(size) => b.cast(b.squeeze(self.size(size), 0), DType::I64, dtype),
            Number::Power { factor, size, exponent } => {
                let real = if dtype == DType::F64 { dtype } else { DType::F32 };
                let size = b.convert(b.squeeze(self.size(size), 0), real);
                let power = b.op("Pow", &[size, b.scalar(*exponent, real)]);
                b.cast(b.op("Mul", &[power, b.scalar(*factor, real)]), real, dtype)
            }
        }
    }
}
