//! How an op puts itself on the tape.
//!
//! ```text
//! let record = Record::of("exp", [&x], Save::Output);
//! record.finish(kernel(x.into_array()), |cx, dy| [Some(dy * cx.output())])
//! ```

use super::anomaly::Watch;
use super::boundary::Boundary;
use super::context::Context;
use super::graph::{Backward, Edge, Form, Input, Link, Node, NodeOutputs, Outbox, Reach};
use super::identity::{Identity, TensorRef};
use super::lineage::Lineage;
use super::origin::Origin;
use super::var::Var;
use crate::array::Array;
use crate::error::Result;
use std::sync::Arc;

/// What the derivative needs. What is not saved is freed, or overwritten in place.
#[derive(Clone, Copy, PartialEq)]
pub enum Save {
    Nothing,
    Inputs,
    Output,
    InputsAndOutput,
    /// For a product of the first two inputs: each, if the other gets a gradient.
    Factors,
}

/// An op that has begun. It is made before the kernel runs, which may then consume the inputs.
pub struct Record {
    state: State,
    watch: Option<Box<Watch>>,
}

enum State {
    /// There is nothing to record, and the outputs will have this origin.
    Unrecorded(Origin),
    Live(Unfinished),
}

/// A node without its outputs.
struct Unfinished {
    name: &'static str,
    inputs: Vec<Input>,
    saved: Vec<Option<Array>>,
    save: Save,
    captured: Lineage,
}

impl Record {
    /// Begins the op `name`, which is recorded if any of its operands is traced.
    #[inline]
    pub fn of<const N: usize>(name: &'static str, operands: [&Var; N], save: Save) -> Self {
        Self::begin(name, &operands, save)
    }

    /// The same, for a list of operands.
    pub fn of_all<'a>(
        name: &'static str,
        operands: impl IntoIterator<Item = &'a Var>,
        save: Save,
    ) -> Self {
        Self::begin(name, &Vec::from_iter(operands), save)
    }

    fn begin(name: &'static str, operands: &[&Var], save: Save) -> Self {
        let operands = operands.iter().copied();
        let watch = Watch::forward(name, operands.clone());
        if !operands.clone().any(Var::is_traced) {
            return Self { state: State::Unrecorded(Origin::untraced(operands)), watch };
        }
        let mut inputs = Vec::with_capacity(operands.len());
        for operand in operands.clone() {
            match operand.edge(name, Nth(inputs.len())) {
                Ok(edge) => inputs.push(Input { edge, form: Form::of(operand.array()) }),
                Err(refusal) => return Self { state: State::Unrecorded(refusal), watch },
            }
        }
        let saved = match save {
            Save::Nothing | Save::Output => Vec::new(),
            Save::Inputs | Save::InputsAndOutput => {
                operands.map(|operand| Some(operand.array().clone())).collect()
            }
            Save::Factors => {
                let has_gradient = |n: usize| inputs[n].edge.id().is_some();
                let factors = operands.zip([1, 0]);
                factors.map(|(x, other)| has_gradient(other).then(|| x.array().clone())).collect()
            }
        };
        let node = Unfinished { name, inputs, saved, save, captured: Lineage::default() };
        Self { state: State::Live(node), watch }
    }

    /// Begins an op that stands for a part of a tape. Its inputs are `operands`, which it saves, and
    /// then the edges of `boundary`.
    pub fn of_part(name: &'static str, operands: &[Var], boundary: Boundary) -> Result<Self> {
        let mut inputs = Vec::new();
        for operand in operands {
            let mut traced = operand.clone().traced_if(true, name, Nth(inputs.len()));
            traced.publish()?;
            let Origin::Traced(edge) = traced.origin else { unreachable!("it was just traced") };
            inputs.push(Input { edge, form: Form::of(operand.array()) });
        }
        inputs.extend(boundary.inputs);
        let saved = operands.iter().map(|operand| Some(operand.array().clone())).collect();
        let node =
            Unfinished { name, inputs, saved, save: Save::Inputs, captured: boundary.captured };
        Ok(Self { state: State::Live(node), watch: Watch::forward(name, operands.iter()) })
    }

    /// Notes that a closure of the user's computed the outputs from more than the operands.
    pub fn capturing(mut self, captured: Lineage) -> Self {
        match &mut self.state {
            State::Unrecorded(origin) => {
                *origin = std::mem::take(origin).and(Origin::Data(captured));
            }
            State::Live(node) => {
                captured.give_deferred_warning();
                node.captured = captured;
            }
        }
        self
    }

    /// Makes the node keep `tape` alive, through further inputs that get no gradient.
    pub(super) fn keeping(mut self, tape: &[Edge]) -> Self {
        if let State::Live(node) = &mut self.state {
            let form = node.inputs[0].form;
            node.inputs.extend(tape.iter().map(|edge| Input { edge: edge.clone(), form }));
        }
        self
    }

    /// Whether a backward closure may be called.
    pub fn is_live(&self) -> bool {
        matches!(self.state, State::Live(_))
    }

    /// Ends an op of one output. `backward` gives a gradient for each input in order, with that
    /// input's dims and type; `None` stands for zero, or for one that is not wanted.
    #[inline]
    pub fn finish<G: AsMut<[Option<Var>]>>(
        self,
        output: Array,
        backward: impl Fn(&Context<'_>, Var) -> G + Send + Sync + 'static,
    ) -> Var {
        if !self.is_live() || !output.dtype().is_float() {
            return self.unrecorded(output);
        }
        self.finish_boxed(
            output,
            Box::new(move |cx, dys, outbox| {
                let dy = dys[0].take().expect("the only output has one");
                hand_out(backward(cx, dy).as_mut(), outbox)
            }),
        )
    }

    /// Ends an op that picks a part of its first input, such as a slice or some rows.
    ///
    /// `add_part(sum, dy)` adds `dy` to that part of `sum`, which is the input's gradient so far,
    /// in the working type, or `None` for zeros. So many picks cost one whole gradient, not many.
    #[inline]
    pub fn finish_pick(
        self,
        output: Array,
        add_part: impl Fn(Option<Var>, Var) -> Var + Send + Sync + 'static,
    ) -> Var {
        if !self.is_live() || !output.dtype().is_float() {
            return self.unrecorded(output);
        }
        self.finish_boxed(
            output,
            Box::new(move |_, dys, outbox| {
                let mut add = |sum| add_part(sum, dys[0].take().expect("the only output has one"));
                outbox.add_with(0, &mut add)
            }),
        )
    }

    fn finish_boxed(self, output: Array, backward: Backward) -> Var {
        let identity = Identity::fresh();
        let outputs = NodeOutputs::One(TensorRef::new(&identity, None));
        let node = self.node(std::slice::from_ref(&output), outputs, backward);
        let edge = Edge::Node(identity.id, Link::Owned(node));
        Var::new(output, Some(identity), Origin::Traced(edge))
    }

    /// Ends an op of any number of outputs. `backward` is given the gradient of each that has one.
    pub fn finish_many(
        self,
        outputs: Vec<Array>,
        backward: impl Fn(&Context<'_>, Vec<Option<Var>>) -> Result<Vec<Option<Var>>>
        + Send
        + Sync
        + 'static,
    ) -> Vec<Var> {
        self.finish_many_boxed(
            outputs,
            Box::new(move |cx, dys, outbox| {
                hand_out(&mut backward(cx, dys.iter_mut().map(Option::take).collect())?, outbox)
            }),
        )
    }

    fn finish_many_boxed(self, outputs: Vec<Array>, backward: Backward) -> Vec<Var> {
        if !self.is_live() || outputs.is_empty() {
            return outputs.into_iter().map(|output| self.unrecorded(output)).collect();
        }
        let identities: Vec<_> = outputs.iter().map(|_| Identity::fresh()).collect();
        let tensors = identities.iter().map(|identity| TensorRef::new(identity, None));
        let node = self.node(&outputs, NodeOutputs::Many(tensors.collect()), backward);
        let attach = |(output, identity): (Array, Arc<Identity>)| {
            let edge = match output.dtype().is_float() {
                true => Edge::Node(identity.id, Link::Owned(Arc::clone(&node))),
                false => nowhere(),
            };
            Var::new(output, Some(identity), Origin::Traced(edge))
        };
        outputs.into_iter().zip(identities).map(attach).collect()
    }

    #[inline]
    fn inspect(&self, outputs: &[Array]) {
        if let Some(watch) = &self.watch {
            outputs.iter().for_each(|output| watch.inspect(output));
        }
    }

    /// A result with no node. An integer one is a constant, which is traced if an operand is.
    fn unrecorded(&self, output: Array) -> Var {
        self.inspect(std::slice::from_ref(&output));
        let origin = match &self.state {
            State::Unrecorded(Origin::Data(lineage)) if lineage.is_empty() => Origin::default(),
            State::Unrecorded(origin @ Origin::Refused(_)) => origin.clone(),
            State::Unrecorded(origin) if output.dtype().is_float() => origin.clone(),
            State::Unrecorded(_) => Origin::default(),
            State::Live(_) => Origin::Traced(nowhere()),
        };
        Var::new(output, None, origin)
    }

    fn node(self, arrays: &[Array], outputs: NodeOutputs, backward: Backward) -> Arc<Node> {
        self.inspect(arrays);
        let State::Live(Unfinished { name, inputs, mut saved, save, captured }) = self.state else {
            unreachable!("only a live record is finished with a node")
        };
        if matches!(save, Save::Output | Save::InputsAndOutput) {
            saved.reserve_exact(inputs.len() + arrays.len() - saved.len());
            saved.resize(inputs.len(), None);
            saved.extend(arrays.iter().cloned().map(Some));
        }
        let mut reach = Reach::default();
        for behind in inputs.iter().map(|input| input.edge.reach()) {
            reach.leaf |= behind.leaf;
            reach.split |= behind.split;
        }
        Arc::new(Node { name, inputs, outputs, saved, backward, reach, captured })
    }
}

/// The edge of an integer result.
fn nowhere() -> Edge {
    Edge::Constant { tensor: None, lineage: Lineage::default() }
}

/// Names an operand by its position from 0, for a message that counts from 1.
pub(super) struct Nth(pub usize);

impl std::fmt::Display for Nth {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "operand {}", self.0 + 1)
    }
}

#[inline(never)]
fn hand_out(gradients: &mut [Option<Var>], outbox: &mut dyn Outbox) -> Result<()> {
    for (input, gradient) in gradients.iter_mut().enumerate() {
        if let Some(gradient) = gradient.take() {
            outbox.give(input, gradient)?;
        }
    }
    Ok(())
}
