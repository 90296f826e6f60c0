//! The nodes and edges of a tape.

use super::identity::{Id, IdSet, TapeGuard, TensorRef};
use super::lineage::Lineage;
use super::{Context, Var};
use crate::array::{Array, Place};
use crate::element::DType;
use crate::error::Result;
use crate::shape::Dims;
use std::fmt;
use std::sync::{Arc, Weak};

/// Where the gradient of a value goes.
#[derive(Clone)]
pub enum Edge {
    /// Nowhere. The tensor is named so that its gradient can be refused if it is traced later.
    Constant { tensor: Option<TensorRef>, lineage: Lineage },
    /// Into the result of the sweep. A parameter is always a leaf, and so needs no guard.
    Leaf { tensor: TensorRef, lineage: Lineage, _guard: Option<TapeGuard> },
    /// To the op whose output has this id.
    Node(Id, Link),
}

/// How an edge refers to a node.
#[derive(Clone)]
pub enum Link {
    Owned(Arc<Node>),
    /// The tape that `split_tape` gave the user owns the node.
    Split(Weak<Node>),
}

impl Edge {
    /// The id under which the sweep sums the gradient.
    #[inline]
    pub(super) fn id(&self) -> Option<Id> {
        match self {
            Self::Constant { .. } => None,
            Self::Leaf { tensor, .. } => Some(tensor.id),
            Self::Node(id, _) => Some(*id),
        }
    }

    #[inline]
    pub(super) fn reach(&self) -> Reach {
        match self {
            Self::Constant { .. } => Reach::default(),
            Self::Leaf { .. } => Reach { leaf: true, split: false },
            Self::Node(_, Link::Owned(node)) => node.reach,
            Self::Node(_, Link::Split(_)) => Reach { leaf: true, split: true },
        }
    }
}

impl Link {
    /// `None` if its tape was split off and dropped.
    #[inline]
    pub(super) fn node(&self) -> Option<Arc<Node>> {
        match self {
            Self::Owned(node) => Some(Arc::clone(node)),
            Self::Split(node) => node.upgrade(),
        }
    }
}

/// Which kinds of edge lie anywhere behind a node.
#[derive(Clone, Copy, Default)]
pub struct Reach {
    pub leaf: bool,
    pub split: bool,
}

/// What a value and its gradient have in common.
#[derive(Clone, Copy, PartialEq)]
pub struct Form {
    pub dims: Dims,
    pub dtype: DType,
    pub place: Place,
}

impl Form {
    #[inline]
    pub fn of(array: &Array) -> Self {
        Self { dims: *array.dims(), dtype: array.dtype(), place: array.place() }
    }

    #[inline]
    pub fn fits(&self, array: &Array) -> bool {
        self.dtype == array.dtype() && self.place == array.place() && self.dims == *array.dims()
    }
}

impl fmt::Debug for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?} on {:?}", self.dtype, self.dims, self.place)
    }
}

/// An operand of a recorded op.
pub struct Input {
    pub edge: Edge,
    pub form: Form,
}

/// Takes the gradients of a node's inputs, by position. It ignores those that are not wanted.
pub trait Outbox {
    /// Adds `gradient` to the input's sum.
    fn give(&mut self, input: usize, gradient: Var) -> Result<()>;

    /// Lets `add` do the adding. It gets the sum so far, if there is one, in the working type.
    fn add_with(&mut self, input: usize, add: &mut dyn FnMut(Option<Var>) -> Var) -> Result<()>;
}

/// Takes the gradient of each output, if it has one, and hands out those of the inputs.
pub type Backward =
    Box<dyn Fn(&Context<'_>, &mut [Option<Var>], &mut dyn Outbox) -> Result<()> + Send + Sync>;

/// A node's results, of which there is at least one. The usual single one needs no allocation.
pub enum NodeOutputs {
    One(TensorRef),
    Many(Vec<TensorRef>),
}

impl std::ops::Deref for NodeOutputs {
    type Target = [TensorRef];

    #[inline]
    fn deref(&self) -> &[TensorRef] {
        match self {
            Self::One(output) => std::slice::from_ref(output),
            Self::Many(outputs) => outputs,
        }
    }
}

/// One recorded op.
pub struct Node {
    pub name: &'static str,
    pub inputs: Vec<Input>,
    pub outputs: NodeOutputs,
    /// The inputs and then the outputs, as far as the last one that is saved.
    pub saved: Vec<Option<Array>>,
    pub backward: Backward,
    pub reach: Reach,
    /// The tensors that a closure of the user's captured, and computed the outputs from.
    pub captured: Lineage,
}

impl Node {
    /// The first output's id also names the node.
    #[inline]
    pub fn id(&self) -> Id {
        self.outputs[0].id
    }

    /// Whether somebody holds an output of any node behind this one.
    pub fn follows_a_held_result(&self) -> bool {
        let mut pending = vec![self];
        let mut seen = IdSet::default();
        while let Some(node) = pending.pop() {
            for input in &node.inputs {
                if let Edge::Node(_, Link::Owned(earlier)) = &input.edge
                    && seen.insert(earlier.id())
                {
                    if earlier.outputs.iter().any(TensorRef::is_held) {
                        return true;
                    }
                    pending.push(earlier);
                }
            }
        }
        false
    }
}

/// A loop, because the recursion that the compiler would write overflows on a long tape.
impl Drop for Node {
    fn drop(&mut self) {
        while let Some(input) = self.inputs.pop() {
            if let Edge::Node(_, Link::Owned(node)) = input.edge
                && let Some(mut node) = Arc::into_inner(node)
            {
                self.inputs.append(&mut node.inputs);
            }
        }
    }
}
