//! The nodes and edges of a tape.

use super::identity::{Id, Identity};
use super::{Context, Var};
use crate::array::Array;
use crate::error::Result;
use std::sync::{Arc, Weak};

/// Where the gradient of a value goes.
#[derive(Clone)]
pub enum Edge {
    /// Nowhere. The id, if the value has one, shows up a tensor that is traced only later.
    Constant(Option<Id>),
    /// Into the result of the sweep. `version` tells a parameter from a stale clone of it.
    Leaf { id: Id, version: Option<Id>, holders: Weak<Identity> },
    /// To the op that made it.
    Node(Id, Arc<Node>),
    /// To the op that made it, which a tape that was split off keeps alive.
    Split(Id, Weak<Node>),
}

/// Takes the gradient of each output, if it has one, and hands out those of the inputs by position.
pub type Backward = Box<
    dyn Fn(&Context<'_>, &mut [Option<Var>], &mut dyn FnMut(usize, Var)) -> Result<()>
        + Send
        + Sync,
>;

pub struct Output {
    pub id: Id,
    pub holders: Weak<Identity>,
}

/// One recorded op.
pub struct Node {
    pub name: &'static str,
    pub inputs: Vec<Edge>,
    /// Never empty. The first id also names the node.
    pub outputs: Vec<Output>,
    /// The inputs and then the outputs, as far as the last one that is saved.
    pub saved: Vec<Option<Array>>,
    pub backward: Backward,
}

/// A loop, because the recursion that the compiler would write overflows on a long tape.
impl Drop for Node {
    fn drop(&mut self) {
        let mut edges = std::mem::take(&mut self.inputs);
        while let Some(edge) = edges.pop() {
            if let Edge::Node(_, node) = edge
                && let Some(mut node) = Arc::into_inner(node)
            {
                edges.append(&mut node.inputs);
            }
        }
    }
}
