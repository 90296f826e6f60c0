//! An array together with its place on a tape.

use super::identity::{Id, Identity};
use super::{Edge, IdSet, Record, Save};
use crate::array::Array;
use crate::element::DType;
use crate::error::{Error, Result};
use crate::shape::Dims;
use std::sync::{Arc, atomic::Ordering::Relaxed};

#[derive(Clone)]
pub(super) enum Origin {
    /// Data, a parameter, or something computed from data alone.
    Plain,
    /// Computed from a parameter with nothing recording, so a gradient could not get back to it.
    OffTape,
    /// Taken off its tape by `split_tape`. The edge is an `Edge::Split`.
    Split(Edge),
    Traced(Edge),
    /// The named op met an `OffTape` value on a tape. Later ops pass this on, and the front end
    /// reports it, so that no op has to.
    Mistake(&'static str),
}

/// What the ops work on, and what both front ends wrap.
#[derive(Clone)]
pub struct Var {
    array: Array,
    /// The temporaries inside an op go without one.
    identity: Option<Arc<Identity>>,
    /// Changes with each write through this handle.
    version: Option<Id>,
    tied: bool,
    pub(super) origin: Origin,
}

impl From<Array> for Var {
    /// A constant.
    #[inline]
    fn from(array: Array) -> Self {
        Self::new(array, None, Origin::Plain)
    }
}

impl Var {
    #[inline]
    pub(super) fn new(array: Array, identity: Option<Arc<Identity>>, origin: Origin) -> Self {
        Self { array, identity, version: None, tied: false, origin }
    }

    /// A leaf with a new id.
    pub fn leaf(array: Array, trainable: bool) -> Self {
        let leaf = Self::new(array, Some(Identity::fresh()), Origin::Plain);
        if trainable {
            leaf.make_trainable();
        }
        leaf
    }

    /// Readies an op's result for the user: gives it an id, and reports a mistake made on the way.
    #[inline]
    pub fn publish(&mut self) -> Result<()> {
        if let Origin::Mistake(op) = self.origin {
            return Err(off_tape(op));
        }
        self.identity.get_or_insert_with(Identity::fresh);
        Ok(())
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
        if let Origin::Split(_) = self.origin {
            // Its history is that of the old values.
            self.origin = Origin::OffTape;
        }
        &mut self.array
    }

    /// Differs after each write.
    pub fn version(&self) -> Option<Id> {
        self.version
    }

    /// Takes the values of `other`, which has the same id.
    pub fn follow(&mut self, other: &Var) {
        (self.array, self.version) = (other.array.clone(), other.version);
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

    #[inline]
    pub fn is_trainable(&self) -> bool {
        self.identity.as_ref().is_some_and(|identity| identity.trainable.load(Relaxed))
    }

    /// For every handle of this id. From here on it is a leaf, whatever it was computed from.
    pub fn make_trainable(&self) {
        if let Some(identity) = self.identity.as_ref().filter(|_| self.dtype().is_float()) {
            identity.trainable.store(true, Relaxed);
        }
    }

    pub fn is_tied(&self) -> bool {
        self.tied
    }

    pub fn with_tie(self, tied: bool) -> Self {
        Self { tied, ..self }
    }

    #[inline]
    pub fn is_traced(&self) -> bool {
        matches!(self.origin, Origin::Traced(_) | Origin::Mistake(_))
    }

    /// The same values as a constant.
    pub fn detach(&self) -> Self {
        self.array.clone().into()
    }

    /// The same values untraced, as the result of a computation whose tape is gone. If `cut`, a
    /// gradient should have passed through that, so the value may not enter a tape again.
    pub fn off_tape(self, cut: bool) -> Self {
        let origin = if cut && self.dtype().is_float() { Origin::OffTape } else { Origin::Plain };
        Self::new(self.array, None, origin)
    }

    /// An untraced target of a loss is a constant, unless it is itself a parameter.
    pub fn into_target(self) -> Self {
        if self.is_traced() || self.is_trainable() { self } else { self.array.into() }
    }

    /// Whether an untraced op on this value cuts a path that a gradient should take.
    #[inline]
    pub fn taints(&self) -> bool {
        !matches!(self.origin, Origin::Plain) || self.is_trainable()
    }

    /// The edge by which op `name` records this value, or the origin of the mistake that it is.
    /// An untraced value is a leaf if `wanted`, if it is trainable, or if its id is on a live tape.
    #[inline]
    pub(super) fn edge(&self, name: &'static str, wanted: bool) -> Result<Edge, Origin> {
        match (&self.origin, &self.identity) {
            (Origin::Mistake(_), _) => Err(self.origin.clone()),
            (Origin::Traced(edge), _) => Ok(edge.clone()),
            (Origin::OffTape, _) if !self.is_trainable() => Err(Origin::Mistake(name)),
            (Origin::Split(edge), _) if !self.is_trainable() => Ok(edge.clone()),
            (_, Some(identity)) if self.dtype().is_float() => {
                let (id, version) = (identity.id, self.version);
                Ok(match wanted || self.is_trainable() || Arc::weak_count(identity) > 0 {
                    true => Edge::Leaf { id, version, holders: Arc::downgrade(identity) },
                    false => Edge::Constant(Some(id)),
                })
            }
            _ => Ok(Edge::Constant(None)),
        }
    }

    fn enter_tape(mut self, name: &'static str, wanted: bool) -> Self {
        self.origin = self.edge(name, wanted).map_or_else(|mistake| mistake, Origin::Traced);
        self
    }

    /// Starts recording, and asks for this value's gradient. The id stays.
    pub fn traced(mut self) -> Self {
        self.identity.get_or_insert_with(Identity::fresh).traced.store(true, Relaxed);
        self.enter_tape("trace", true)
    }

    /// If `traced`, puts the value on the tape as a traced op would: a constant stays a constant.
    pub fn traced_if(self, traced: bool) -> Self {
        if traced && !self.is_traced() { self.enter_tape("an op", false) } else { self }
    }

    /// The untraced value, and the edge that keeps its history alive.
    pub fn split_tape(mut self) -> (Self, Option<Edge>) {
        let Origin::Traced(edge) = self.origin.clone() else { return (self, None) };
        self.origin = match &edge {
            Edge::Node(id, node) => Origin::Split(Edge::Split(*id, Arc::downgrade(node))),
            Edge::Split(..) => Origin::Split(edge.clone()),
            Edge::Constant(_) | Edge::Leaf { .. } => Origin::Plain,
        };
        (self, Some(edge))
    }

    /// The traced value, carrying `tape` with it.
    pub fn put_tape(self, tape: Vec<Edge>) -> Self {
        self.traced().carrying(&tape)
    }

    /// This traced value, behind a node that keeps `tape` alive. The id stays.
    pub(super) fn carrying(self, tape: &[Edge]) -> Self {
        let Origin::Traced(own) = &self.origin else { return self };
        let inputs = std::iter::once(own).chain(tape).cloned().collect();
        let carrier = Record::from_edges("put_tape", inputs).finish(self.array, |_, dy| [Some(dy)]);
        Self { array: carrier.array, origin: carrier.origin, ..self }
    }

    /// This loss, with the gradient from which its sweep starts.
    pub fn seeded(self) -> Vec<(Var, Var)> {
        let one = self.array.full_like(*self.dims(), 1).into();
        vec![(self, one)]
    }

    /// The same values behind a new id, through which the gradient flows on.
    pub fn alias(&self) -> Self {
        Record::of("alias", [self], Save::Nothing).finish(self.array.clone(), |_, dy| [Some(dy)])
    }

    /// Whether a gradient could reach anything through this value.
    pub fn has_history(&self) -> bool {
        matches!(&self.origin, Origin::Traced(edge) if !matches!(edge, Edge::Constant(_)))
    }

    /// Whether ops record the way back to this value, so that to find no gradient means zero.
    pub fn is_differentiable(&self) -> bool {
        let was_traced =
            self.identity.as_ref().is_some_and(|identity| identity.traced.load(Relaxed));
        was_traced
            || self.is_trainable()
            || self.has_history()
            || matches!(self.origin, Origin::Split(_))
    }

    /// Whether a gradient of this value would get to a leaf that somebody holds, other than
    /// through `fence`.
    pub fn reaches_past(&self, fence: &IdSet) -> bool {
        let Origin::Traced(root) = &self.origin else { return self.taints() };
        let (mut edges, mut seen) = (vec![root.clone()], IdSet::default());
        while let Some(edge) = edges.pop() {
            match edge {
                Edge::Leaf { id, .. } | Edge::Node(id, _) | Edge::Split(id, _)
                    if fence.contains(&id) => {}
                Edge::Leaf { holders, .. } if holders.strong_count() > 0 => return true,
                Edge::Node(_, node) if seen.insert(node.outputs[0].id) => {
                    edges.extend(node.inputs.iter().cloned());
                }
                Edge::Split(id, node) => match node.upgrade() {
                    Some(node) => edges.push(Edge::Node(id, node)),
                    None => return true,
                },
                _ => {}
            }
        }
        false
    }
}

/// Puts all on the tape if any is. An op that is composed of others starts with this, or else its
/// first step on a parameter alone would be off the tape.
pub fn share_tape<const N: usize>(vars: [Var; N]) -> [Var; N] {
    let traced = vars.iter().any(Var::is_traced);
    vars.map(|var| var.traced_if(traced))
}

#[cold]
pub(super) fn off_tape(op: &str) -> Error {
    Error::Gradient(format!(
        "{op}: a value was computed off the tape, from a trainable parameter or from a value split \
         from its tape, so that gradient would be lost. `trace` the input of the model that made it, \
         or the parameter before computing with it; or `detach` the value to make it a constant"
    ))
}
