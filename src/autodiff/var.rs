//! An array together with its identity and its origin.

use super::graph::{Edge, Link};
use super::identity::{Id, Identity, TensorRef};
use super::origin::Origin;
use crate::array::Array;
use crate::element::DType;
use crate::error::Result;
use crate::shape::Dims;
use std::sync::{Arc, atomic::Ordering::Relaxed};

/// What the handle from one call of `tied` shares with its clones. The handles without one are
/// the tensor's original side.
pub(super) type Tie = Arc<()>;

/// What the ops work on, and what both front ends wrap.
#[derive(Clone)]
pub struct Var {
    pub(super) array: Array,
    /// The temporaries inside an op go without one.
    pub(super) identity: Option<Arc<Identity>>,
    /// Changes with each write through this handle.
    version: Option<Id>,
    pub(super) tie: Option<Tie>,
    pub(super) origin: Origin,
}

impl From<Array> for Var {
    /// A constant.
    #[inline]
    fn from(array: Array) -> Self {
        Self::new(array, None, Origin::default())
    }
}

impl Var {
    #[inline]
    pub(super) fn new(array: Array, identity: Option<Arc<Identity>>, origin: Origin) -> Self {
        Self { array, identity, version: None, tie: None, origin }
    }

    /// A leaf with a new id.
    pub fn leaf(array: Array, trainable: bool) -> Self {
        let leaf = Self::new(array, Some(Identity::fresh()), Origin::default());
        if trainable {
            leaf.make_trainable();
        }
        leaf
    }

    /// Readies an op's result for the user: gives it an id, and reports a refusal on the way.
    #[inline]
    pub fn publish(&mut self) -> Result<()> {
        if let Origin::Refused(error) = &self.origin {
            return Err((**error).clone());
        }
        if self.identity.is_none() {
            self.give_identity();
        }
        Ok(())
    }

    fn give_identity(&mut self) {
        self.identity = Some(Identity::fresh());
        if let Origin::Traced(Edge::Constant { tensor: None, lineage }) = &self.origin {
            // The user can now `trace` it, after other uses that took it for a constant.
            let edge = Edge::Constant { tensor: self.tensor_ref(), lineage: lineage.clone() };
            self.origin = Origin::Traced(edge);
        }
    }

    #[inline]
    pub fn array(&self) -> &Array {
        &self.array
    }

    #[inline]
    pub fn into_array(self) -> Array {
        self.array
    }

    /// For a write that keeps the id. Other handles keep the old values, and become stale.
    pub fn array_mut(&mut self) -> &mut Array {
        self.version = Some(Id::fresh());
        if let Origin::OffTape(cut) = &mut self.origin {
            // The node that it was split from computed the old values.
            cut.way_back = None;
        }
        &mut self.array
    }

    /// For putting the same values back in another array, which makes no other handle stale.
    pub fn array_mut_unversioned(&mut self) -> &mut Array {
        &mut self.array
    }

    /// Differs after each write.
    pub fn version(&self) -> Option<Id> {
        self.version
    }

    /// Takes the values of `other`, which has the same id.
    pub fn follow(&mut self, other: &Var) {
        self.array = other.array.clone();
        self.version = other.version;
    }

    #[inline]
    pub fn dims(&self) -> &Dims {
        self.array.dims()
    }

    #[inline]
    pub fn rank(&self) -> usize {
        self.array.rank()
    }

    #[inline]
    pub fn dtype(&self) -> DType {
        self.array.dtype()
    }

    /// Only a published value has one.
    #[inline]
    pub fn id(&self) -> Id {
        self.identity.as_ref().expect("a value that the user holds has an id").id
    }

    /// The identity of a value whose gradient could be asked for: a published float.
    #[inline]
    pub(super) fn float_identity(&self) -> Option<&Arc<Identity>> {
        self.identity.as_ref().filter(|_| self.dtype().is_float())
    }

    #[inline]
    pub(super) fn tensor_ref(&self) -> Option<TensorRef> {
        self.float_identity().map(|identity| TensorRef::new(identity, self.version))
    }

    #[inline]
    pub fn is_trainable(&self) -> bool {
        self.identity.as_ref().is_some_and(|identity| identity.trainable.load(Relaxed))
    }

    /// For every handle of this id. From here on it is a leaf, whatever it was computed from.
    pub fn make_trainable(&self) {
        if let Some(identity) = self.float_identity() {
            identity.trainable.store(true, Relaxed);
            identity.frozen.store(false, Relaxed);
        }
    }

    /// Whether it is trainable, or is a stand-in through which a gradient goes on.
    #[inline]
    pub fn is_parameter(&self) -> bool {
        self.is_trainable()
            || matches!(&self.origin, Origin::OffTape(cut) if matches!(cut.way_back, Some((_, Link::Owned(_)))))
    }

    #[inline]
    pub fn is_frozen(&self) -> bool {
        self.identity.as_ref().is_some_and(|identity| identity.frozen.load(Relaxed))
    }

    /// For every handle of this id, until it is made trainable. This one becomes plain data, whatever
    /// the parameter was computed from.
    pub fn freeze(&mut self) {
        if let Some(identity) = self.float_identity() {
            identity.trainable.store(false, Relaxed);
            identity.frozen.store(true, Relaxed);
            self.origin = Origin::default();
        }
    }

    #[inline]
    pub fn is_traced(&self) -> bool {
        matches!(self.origin, Origin::Traced(_) | Origin::Refused(_))
    }

    /// Whether ops record the way back to this value, so that to find no gradient means zero.
    pub fn is_differentiable(&self) -> bool {
        let has_history = match &self.origin {
            Origin::Traced(edge) => edge.id().is_some(),
            Origin::OffTape(cut) => cut.way_back.is_some(),
            Origin::Data(_) | Origin::Refused(_) => false,
        };
        let was_traced = |identity: &Arc<Identity>| identity.was_traced.load(Relaxed);
        has_history || self.is_trainable() || self.identity.as_ref().is_some_and(was_traced)
    }

    /// The same values as a constant.
    pub fn detach(&self) -> Self {
        self.array.clone().into()
    }

    /// The same values as the result of a computation that left no tape, and had this `origin`.
    pub fn with_untraced_origin(self, origin: &Origin) -> Self {
        let origin = if self.dtype().is_float() { origin.clone() } else { Origin::default() };
        Self::new(self.array, None, origin)
    }
}
