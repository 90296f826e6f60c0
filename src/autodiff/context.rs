//! What a backward closure is given.
//!
//! A closure captures no `Var`. It gets its inputs from the [`Context`], which hands them out as
//! constants, or traced when the backward pass is itself recorded for a higher derivative.

use super::graph::{Edge, Link, Node};
use super::origin::Origin;
use super::var::Var;
use crate::array::Array;
use std::sync::Arc;

/// Whether a backward pass is itself put on the tape.
#[derive(Clone, Copy, PartialEq)]
pub enum Pass {
    /// The gradients are constants.
    Plain,
    /// The gradients are traced, and can be differentiated in turn.
    Recorded,
}

/// What a backward closure can ask of the sweep.
pub struct Context<'a> {
    pub(super) node: &'a Arc<Node>,
    pub(super) wanted: &'a [bool],
    pub(super) pass: Pass,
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

    /// Whether the pass is being recorded. A fused backward kernel must not be used then.
    #[inline]
    pub fn is_recording(&self) -> bool {
        self.pass == Pass::Recorded
    }

    /// A saved input's values, for a fused kernel.
    #[inline]
    pub fn array(&self, input: usize) -> &Array {
        self.node.saved.get(input).and_then(Option::as_ref).expect("the op saves this")
    }

    fn attach(&self, position: usize, edge: impl FnOnce() -> Edge) -> Var {
        let origin = if self.is_recording() { Origin::Traced(edge()) } else { Origin::default() };
        Var::new(self.array(position).clone(), None, origin)
    }

    /// A saved input.
    pub fn input(&self, input: usize) -> Var {
        self.attach(input, || match &self.node.inputs[input].edge {
            // A recorded gradient outlives the tape that was split off, so it must own the node.
            Edge::Node(id, link) => {
                Edge::Node(*id, link.node().map_or_else(|| link.clone(), Link::Owned))
            }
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
        let edge = || Edge::Node(self.node.outputs[output].id, Link::Owned(Arc::clone(self.node)));
        self.attach(self.inputs() + output, edge)
    }
}
