//! Putting a value on a tape, and taking it off.

use super::graph::{Edge, Link};
use super::identity::{IdSet, Identity};
use super::lineage::{Deferred, Lineage};
use super::origin::{Cause, Cut, Origin};
use super::record::{Nth, Record, Save};
use super::var::Var;
use crate::user_line::user_line;
use crate::warnings::warn;
use std::fmt::Display;
use std::sync::{Arc, atomic::Ordering::Relaxed};

impl Var {
    /// Starts recording, and asks for this value's gradient. The id stays.
    pub fn traced(mut self) -> Self {
        self.identity.get_or_insert_with(Identity::fresh).was_traced.store(true, Relaxed);
        self.origin = match self.edge("trace", "the tensor") {
            Ok(Edge::Constant { lineage, .. }) => Origin::Traced(self.data_edge(lineage, true)),
            Ok(edge) => Origin::Traced(edge),
            Err(refusal) => refusal,
        };
        self
    }

    /// If `traced`, puts the value on the tape as `op` would its `operand`: a constant stays one.
    #[inline]
    pub fn traced_if(mut self, traced: bool, op: &str, operand: impl Display) -> Self {
        if traced && !self.is_traced() {
            self.join_tape(op, &operand);
        }
        self
    }

    fn join_tape(&mut self, op: &str, operand: &dyn Display) {
        self.origin = self.edge(op, operand).map_or_else(|refusal| refusal, Origin::Traced);
    }

    /// The untraced value, and the edge that keeps its history alive.
    pub fn split_tape(mut self) -> (Self, Option<Edge>) {
        let Origin::Traced(edge) = self.origin.clone() else { return (self, None) };
        let split_from = |id, node| {
            let mut cut = Cut::here(Cause::Split);
            cut.way_back = Some((id, Link::Split(node)));
            Origin::OffTape(cut)
        };
        self.origin = match &edge {
            Edge::Constant { lineage, .. } | Edge::Leaf { lineage, .. } => {
                Origin::Data(lineage.clone())
            }
            Edge::Node(id, Link::Split(node)) => split_from(*id, node.clone()),
            Edge::Node(id, Link::Owned(node))
                if node.reach.leaf || node.follows_a_held_result() =>
            {
                split_from(*id, Arc::downgrade(node))
            }
            // No gradient that can be asked for passes through it, so it is data.
            Edge::Node(_, Link::Owned(node)) => {
                let inputs = node.inputs.iter().map(|input| input.edge.clone()).collect();
                Origin::behind(inputs, &IdSet::default()).and(Origin::Data(node.captured.clone()))
            }
        };
        (self, Some(edge))
    }

    /// The traced value, carrying `tape` with it.
    pub fn put_tape(self, tape: Vec<Edge>) -> Self {
        self.traced_if(true, "put_tape", "the tensor").traced().carrying(&tape)
    }

    /// This traced value, behind a node that keeps `tape` alive. The id stays.
    pub(super) fn carrying(mut self, tape: &[Edge]) -> Self {
        let record = Record::of("put_tape", [&self], Save::Nothing).keeping(tape);
        self.origin = record.finish(self.array.clone(), |_, dy| [Some(dy)]).origin;
        self
    }

    /// The same values behind a new id, through which the gradient flows on.
    pub fn alias(&self) -> Self {
        Record::of("alias", [self], Save::Nothing).finish(self.array.clone(), |_, dy| [Some(dy)])
    }

    /// This value as the target of the loss `op`. An untraced one is a constant, unless it is itself
    /// a parameter. If a gradient should have passed through it, a traced loss gets a warning.
    pub fn into_target(self, op: &str) -> Self {
        if self.is_traced() || self.is_parameter() {
            return self;
        }
        let origin = match Origin::untraced([&self]) {
            Origin::OffTape(cut) => Origin::Data(Lineage::deferring(Deferred {
                line: user_line(),
                message: format!(
                    "{op}: the target {cut}, so it is a constant, and no gradient passes through \
                     it. {}; or `detach` the target if that is meant",
                    cut.cure()
                ),
            })),
            data => data,
        };
        Self::new(self.array, None, origin)
    }

    /// Takes the values of `source`, and keeps the id. A write is never recorded.
    pub fn assign(&mut self, source: Var) {
        if matches!(&source.origin, Origin::Traced(edge) if edge.id().is_some()) {
            warn(|| {
                "assign: the source is traced, but a write is not recorded, so no gradient passes \
                 through it. Compute with the source itself; or `detach` it if that is meant"
                    .into()
            });
        }
        if let Origin::Data(lineage) = &mut self.origin {
            *lineage = Lineage::default();
        }
        *self.array_mut() = source.array;
    }
}

/// Puts all the operands of `op` on the tape if any is. An op that is composed of others starts
/// with this, or else its first step on a parameter alone would be off the tape.
pub fn share_tape<Operands: AsMut<[Var]>>(op: &str, mut operands: Operands) -> Operands {
    if operands.as_mut().iter().any(Var::is_traced) {
        for (position, operand) in operands.as_mut().iter_mut().enumerate() {
            if !operand.is_traced() {
                operand.join_tape(op, &Nth(position));
            }
        }
    }
    operands
}
