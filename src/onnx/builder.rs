//! Builds an ONNX graph, one operator at a time.

use super::proto::{self, Attribute, data_type};
use crate::array::{Array, Place};
use crate::element::{DType, Scalar};
use crate::error::OrPanic;
use crate::shape::Dims;
use prost::Message;
use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

/// A value in the graph.
#[derive(Clone, Copy, PartialEq)]
pub struct Wire(usize);

impl Wire {
    /// In place of an optional operand.
    pub const NONE: Self = Self(0);
}

/// The type that holds values of `dtype` between operators. Runtimes have few kernels for `bf16`.
pub fn carrier(dtype: DType) -> DType {
    if dtype == DType::BF16 { DType::F32 } else { dtype }
}

struct Parts {
    scope: &'static str,
    /// One for each wire.
    names: Vec<String>,
    nodes: Vec<proto::Node>,
    initializers: Vec<(String, Array)>,
    /// The first result of each node and each small constant so far, by its bytes.
    made: HashMap<Vec<u8>, Wire>,
}

/// What is asked for twice is made once. The names that it gives start with a slash.
pub struct Builder(RefCell<Parts>);

impl Builder {
    /// `scope` keeps the names in an inner graph apart from those of the outer one.
    pub fn within(scope: &'static str) -> Self {
        let (nodes, initializers, made) = Default::default();
        Self(RefCell::new(Parts { scope, names: vec![String::new()], nodes, initializers, made }))
    }

    /// A value that comes from outside, such as an input.
    pub fn named(&self, name: &str) -> Wire {
        let names = &mut self.0.borrow_mut().names;
        names.push(name.into());
        Wire(names.len() - 1)
    }

    pub fn name(&self, wire: Wire) -> String {
        self.0.borrow().names[wire.0].clone()
    }

    fn fresh(&self, stem: &str) -> Wire {
        let (scope, number) = (self.0.borrow().scope, self.0.borrow().names.len());
        self.named(&format!("{scope}/{stem}_{number}"))
    }

    fn once(&self, key: Vec<u8>, make: impl FnOnce() -> Wire) -> Wire {
        if let Some(&wire) = self.0.borrow().made.get(&key) {
            return wire;
        }
        let wire = make();
        self.0.borrow_mut().made.insert(key, wire);
        wire
    }

    pub fn initializer(&self, name: Option<&str>, array: Array) -> Wire {
        let wire = name.map_or_else(|| self.fresh("constant"), |name| self.named(name));
        let name = self.name(wire);
        self.0.borrow_mut().initializers.push((name, array));
        wire
    }

    /// A constant of rank 0, in the carrier of `dtype`.
    pub fn scalar(&self, value: impl Into<Scalar>, dtype: DType) -> Wire {
        let value = value.into();
        self.once(format!("{value:?} {dtype}").into(), || {
            let array = Array::full(Place::Cpu, Dims::default(), dtype, value).or_panic();
            self.initializer(None, array.cast(carrier(dtype)))
        })
    }

    /// A constant list of `i64`s.
    pub fn ints(&self, values: &[i64]) -> Wire {
        self.once(format!("{values:?}").into(), || {
            self.initializer(
                None,
                Array::from_slice(Place::Cpu, &[values.len()], values).or_panic(),
            )
        })
    }

    pub fn op(&self, op_type: &str, inputs: &[Wire]) -> Wire {
        self.op_with(op_type, inputs, [])
    }

    pub fn op_with(
        &self,
        op_type: &str,
        inputs: &[Wire],
        attributes: impl Into<Vec<Attribute>>,
    ) -> Wire {
        self.op_with_results(op_type, inputs, attributes.into(), 1)[0]
    }

    pub fn op_with_results(
        &self,
        op_type: &str,
        inputs: &[Wire],
        attribute: Vec<Attribute>,
        results: usize,
    ) -> Vec<Wire> {
        let input = inputs.iter().map(|&wire| self.name(wire)).collect();
        let mut node =
            proto::Node { input, op_type: op_type.into(), attribute, ..Default::default() };
        let first = self.once(node.encode_to_vec(), || {
            let wires: Vec<_> = (0..results).map(|_| self.fresh(op_type)).collect();
            node.output = wires.iter().map(|&wire| self.name(wire)).collect();
            node.name = node.output[0].clone();
            self.0.borrow_mut().nodes.push(node);
            wires[0]
        });
        (first.0..first.0 + results).map(Wire).collect()
    }

    /// Exactly the operator `Cast`.
    pub fn convert(&self, x: Wire, to: DType) -> Wire {
        self.op_with("Cast", &[x], [Attribute::int("to", data_type(to) as usize)])
    }

    /// From the carrier of one type to that of another, rounded as a cast between the two is.
    pub fn cast(&self, x: Wire, from: DType, to: DType) -> Wire {
        match to {
            _ if from == to || carrier(from) == to => x,
            DType::BF16 => self.convert(self.convert(x, to), carrier(to)),
            _ => self.convert(x, to),
        }
    }

    pub fn transpose(&self, x: Wire, order: &[usize]) -> Wire {
        self.op_with("Transpose", &[x], [Attribute::ints("perm", order)])
    }

    pub fn concat(&self, parts: &[Wire], axis: usize) -> Wire {
        match parts {
            [only] => *only,
            _ => self.op_with("Concat", parts, [Attribute::int("axis", axis)]),
        }
    }

    pub fn unsqueeze(&self, x: Wire, axis: i64) -> Wire {
        self.op("Unsqueeze", &[x, self.ints(&[axis])])
    }

    pub fn squeeze(&self, x: Wire, axis: i64) -> Wire {
        self.op("Squeeze", &[x, self.ints(&[axis])])
    }

    /// The size of `axis`, as a list of one.
    pub fn size_of(&self, x: Wire, axis: usize) -> Wire {
        self.op_with(
            "Shape",
            &[x],
            [Attribute::int("start", axis), Attribute::int("end", axis + 1)],
        )
    }

    /// The `i64`s from 0 to just below `len`, which is a list of one.
    pub fn range(&self, len: Wire) -> Wire {
        let [zero, one] = [0, 1].map(|n| self.scalar(n, DType::I64));
        self.op("Range", &[zero, self.squeeze(len, 0), one])
    }

    /// The nodes and the initializers that `outputs` need, which get these names.
    pub fn finish(self, outputs: &[(&str, Wire)]) -> (Vec<proto::Node>, Vec<(String, Array)>) {
        let Parts { names, mut nodes, mut initializers, .. } = self.0.into_inner();
        nodes.extend(outputs.iter().map(|&(name, wire)| proto::Node {
            input: vec![names[wire.0].clone()],
            output: vec![name.into()],
            name: name.into(),
            op_type: "Identity".into(),
            attribute: Vec::new(),
        }));
        let mut needed: HashSet<String> = outputs.iter().map(|&(name, _)| name.into()).collect();
        nodes.reverse();
        nodes.retain(|node| {
            let is_needed = node.output.iter().any(|name| needed.contains(name));
            needed.extend(node.input.iter().filter(|_| is_needed).cloned());
            is_needed
        });
        nodes.reverse();
        initializers.retain(|(name, _)| needed.contains(name));
        (nodes, initializers)
    }
}
