//! What a backward closure is given.
//!
//! A closure captures no `Var`. It gets its inputs from the [`Context`], which hands them out as
//! constants, or traced when the backward pass is itself recorded for a higher derivative.

use super::graph::Node;
use super::sweep::nested_sweep;
use super::var::Origin;
use super::{Edge, Found, IdSet, Order, Var};
use crate::array::Array;
use crate::error::{OrPanic, Result};
use std::sync::Arc;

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
        self.through_many(vec![Some(dy)], |inputs| vec![composed(inputs)])
    }

    /// The same for an op of several outputs.
    pub fn through_many(
        &self,
        dys: Vec<Option<Var>>,
        composed: impl FnOnce(&[Var]) -> Vec<Var>,
    ) -> Vec<Option<Var>> {
        let inputs: Vec<Var> = (0..self.inputs()).map(|n| self.restart(n)).collect();
        let id = |n: usize| self.wants(n).then(|| inputs[n].id());
        let ids: IdSet = (0..inputs.len()).filter_map(id).collect();
        let outputs = composed(&inputs).into_iter().zip(dys);
        let roots = outputs.filter_map(|(y, dy)| Some((y, dy?))).collect();
        let mut found = self.sweep(roots, &ids).or_panic().gradients;
        (0..inputs.len()).map(|n| found.remove(&id(n)?)).collect()
    }

    /// The gradients of three inputs from a fused `kernel`, or through `composed` if that declines
    /// or the pass is recorded.
    pub fn fused_or(
        &self,
        dy: Var,
        kernel: impl FnOnce(Array) -> Result<[Array; 3], Array>,
        composed: impl FnOnce(&[Var]) -> Var,
    ) -> Vec<Option<Var>> {
        if self.is_recording() {
            return self.through(dy, composed);
        }
        match kernel(dy.into_array()) {
            Ok(gradients) => gradients.map(|gradient| Some(gradient.into())).into(),
            Err(dy) => self.through(dy.into(), composed),
        }
    }
}
