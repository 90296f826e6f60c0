//! How an op puts itself on the tape, and what its backward closure is given.
//!
//! ```text
//! let record = Record::of("exp", [&x], Save::Output);
//! record.finish(kernel(x.into_array()), |cx, dy| [Some(dy * cx.output())])
//! ```
//!
//! A closure captures no `Var`. It gets its inputs from the [`Context`], which hands them out as
//! constants, or traced when the backward pass is itself recorded for a higher derivative.

use super::anomaly::Watch;
use super::graph::{Backward, Node, Output};
use super::identity::Identity;
use super::sweep::nested_sweep;
use super::var::Origin;
use super::{Edge, Found, IdSet, Order, Var};
use crate::array::Array;
use crate::error::{OrPanic, Result};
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
pub struct Record(State, Option<Box<Watch>>);

enum State {
    /// There is nothing to record, and the outputs will have this origin.
    Unrecorded(Origin),
    Live {
        name: &'static str,
        inputs: Vec<Edge>,
        saved: Vec<Option<Array>>,
        save: Save,
    },
}

impl Record {
    pub fn of<'a>(
        name: &'static str,
        vars: impl IntoIterator<Item = &'a Var, IntoIter: Clone>,
        save: Save,
    ) -> Self {
        let vars = vars.into_iter();
        let watch = Watch::forward(name, vars.clone());
        if !vars.clone().any(Var::is_traced) {
            let tainted = vars.clone().any(Var::taints);
            return Self(
                State::Unrecorded(if tainted { Origin::OffTape } else { Origin::Plain }),
                watch,
            );
        }
        let mut inputs = Vec::with_capacity(vars.size_hint().0);
        for var in vars.clone() {
            match var.edge(name, false) {
                Ok(edge) => inputs.push(edge),
                Err(mistake) => return Self(State::Unrecorded(mistake), watch),
            }
        }
        let live = |n: usize| !matches!(inputs[n], Edge::Constant(_));
        if !(0..inputs.len()).any(live) {
            // The result is a constant. It stands for the one named tensor that went into it, in
            // case that is traced later; to stand for several takes a node.
            let mut named = inputs.iter().filter(|edge| matches!(edge, Edge::Constant(Some(_))));
            if let (edge, None) = (named.next(), named.next()) {
                let edge = edge.cloned().unwrap_or(Edge::Constant(None));
                return Self(State::Unrecorded(Origin::Traced(edge)), watch);
            }
        }
        let saved = match save {
            Save::Nothing | Save::Output => Vec::new(),
            Save::Inputs | Save::InputsAndOutput => vars.map(|x| Some(x.array().clone())).collect(),
            Save::Factors => {
                vars.zip([1, 0]).map(|(x, other)| live(other).then(|| x.array().clone())).collect()
            }
        };
        Self(State::Live { name, inputs, saved, save }, watch)
    }

    pub(super) fn from_edges(name: &'static str, inputs: Vec<Edge>) -> Self {
        Self(State::Live { name, inputs, saved: Vec::new(), save: Save::Nothing }, None)
    }

    /// Whether a backward closure may be called.
    pub fn is_live(&self) -> bool {
        matches!(self.0, State::Live { .. })
    }

    /// Ends an op of one output. `backward` gives a gradient for each input in order, with that
    /// input's dims and type; `None` stands for zero, or for one that is not wanted.
    #[inline]
    pub fn finish<G: IntoIterator<Item = Option<Var>>>(
        self,
        output: Array,
        backward: impl Fn(&Context<'_>, Var) -> G + Send + Sync + 'static,
    ) -> Var {
        if !self.is_live() || !output.dtype().is_float() {
            return self.unrecorded(output);
        }
        self.finish_boxed(
            output,
            Box::new(move |cx, dys, give| {
                hand_out(backward(cx, dys[0].take().expect("the only output has one")), give);
                Ok(())
            }),
        )
    }

    fn finish_boxed(self, output: Array, backward: Backward) -> Var {
        let identity = Identity::fresh();
        let node =
            self.node(std::slice::from_ref(&output), std::slice::from_ref(&identity), backward);
        let edge = Edge::Node(identity.id, node);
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
        if !self.is_live() || outputs.is_empty() {
            return outputs.into_iter().map(|output| self.unrecorded(output)).collect();
        }
        let identities: Vec<_> = outputs.iter().map(|_| Identity::fresh()).collect();
        let backward: Backward = Box::new(move |cx, dys, give| {
            hand_out(backward(cx, dys.iter_mut().map(Option::take).collect())?, give);
            Ok(())
        });
        let node = self.node(&outputs, &identities, backward);
        let attach = |(output, identity): (Array, Arc<Identity>)| {
            let edge = match output.dtype().is_float() {
                true => Edge::Node(identity.id, Arc::clone(&node)),
                false => Edge::Constant(None),
            };
            Var::new(output, Some(identity), Origin::Traced(edge))
        };
        outputs.into_iter().zip(identities).map(attach).collect()
    }

    #[inline]
    fn inspect(&self, outputs: &[Array]) {
        if let Some(watch) = &self.1 {
            outputs.iter().for_each(|output| watch.inspect(output));
        }
    }

    /// An integer result is a constant, though it stays traced.
    fn unrecorded(&self, output: Array) -> Var {
        self.inspect(std::slice::from_ref(&output));
        let origin = match &self.0 {
            State::Unrecorded(Origin::OffTape) if !output.dtype().is_float() => Origin::Plain,
            State::Unrecorded(origin) => origin.clone(),
            State::Live { .. } => Origin::Traced(Edge::Constant(None)),
        };
        Var::new(output, None, origin)
    }

    fn node(self, arrays: &[Array], identities: &[Arc<Identity>], backward: Backward) -> Arc<Node> {
        self.inspect(arrays);
        let State::Live { name, inputs, mut saved, save } = self.0 else { unreachable!() };
        if matches!(save, Save::Output | Save::InputsAndOutput) {
            saved.reserve_exact(inputs.len() + arrays.len() - saved.len());
            saved.resize(inputs.len(), None);
            saved.extend(arrays.iter().cloned().map(Some));
        }
        let output = |identity: &Arc<Identity>| Output {
            id: identity.id,
            holders: Arc::downgrade(identity),
        };
        let outputs = identities.iter().map(output).collect();
        Arc::new(Node { name, inputs, outputs, saved, backward })
    }
}

fn hand_out(gradients: impl IntoIterator<Item = Option<Var>>, give: &mut dyn FnMut(usize, Var)) {
    for (input, gradient) in gradients.into_iter().enumerate() {
        if let Some(gradient) = gradient {
            give(input, gradient);
        }
    }
}

/// What a backward closure can ask of the sweep.
pub struct Context<'a> {
    pub(super) node: &'a Arc<Node>,
    pub(super) wanted: &'a [bool],
    pub(super) order: Order,
}

impl Context<'_> {
    /// Whether the gradient of this input is of any use. False past the last input.
    #[inline]
    pub fn wants(&self, input: usize) -> bool {
        self.wanted.get(input) == Some(&true)
    }

    pub fn inputs(&self) -> usize {
        self.wanted.len()
    }

    pub fn order(&self) -> Order {
        self.order
    }

    /// Whether the pass is being recorded. A fused backward kernel must not be used then.
    #[inline]
    pub fn is_recording(&self) -> bool {
        self.order == Order::Higher
    }

    /// A saved input's values, for a fused kernel.
    #[inline]
    pub fn array(&self, input: usize) -> &Array {
        self.node.saved.get(input).and_then(Option::as_ref).expect("the op saves this")
    }

    fn attach(&self, position: usize, edge: impl FnOnce() -> Edge) -> Var {
        let origin = if self.is_recording() { Origin::Traced(edge()) } else { Origin::Plain };
        Var::new(self.array(position).clone(), None, origin)
    }

    /// A saved input.
    pub fn input(&self, input: usize) -> Var {
        self.attach(input, || match &self.node.inputs[input] {
            Edge::Split(id, node) => Edge::Node(*id, node.upgrade().expect("the sweep holds it")),
            edge => edge.clone(),
        })
    }

    /// The saved first output.
    pub fn output(&self) -> Var {
        self.nth_output(0)
    }

    /// A saved output.
    #[inline]
    pub fn nth_output(&self, output: usize) -> Var {
        let edge = || Edge::Node(self.node.outputs[output].id, Arc::clone(self.node));
        self.attach(self.inputs() + output, edge)
    }

    /// A saved input, traced, for a computation that the closure differentiates by a sweep of its
    /// own. If its gradient is wanted, it has a new id at which that sweep can stop.
    pub fn restart(&self, input: usize) -> Var {
        match (self.wants(input), self.is_recording()) {
            (true, true) => self.input(input).alias(),
            (true, false) => self.input(input).traced(),
            (false, _) => self.input(input).traced_if(true),
        }
    }

    /// Differentiates what the closure has computed from restarted inputs, as far as `ids`.
    pub fn sweep(&self, roots: Vec<(Var, Var)>, ids: &IdSet) -> Result<Found> {
        nested_sweep(roots, ids, self.order)
    }

    /// The gradients of the saved inputs, by differentiating `composed`, a definition of the op
    /// in other ops. This gives a fused op its higher derivatives.
    pub fn through(&self, dy: Var, composed: impl FnOnce(&[Var]) -> Var) -> Vec<Option<Var>> {
        let inputs: Vec<Var> = (0..self.inputs()).map(|n| self.restart(n)).collect();
        let id = |n: usize| self.wants(n).then(|| inputs[n].id());
        let ids: IdSet = (0..inputs.len()).filter_map(id).collect();
        let roots = vec![(composed(&inputs), dy)];
        let mut found = self.sweep(roots, &ids).or_panic().gradients;
        (0..inputs.len()).map(|n| found.remove(&id(n)?)).collect()
    }
}
