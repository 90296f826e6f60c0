//! The two rules of the forward pass: the edge that a value gives a traced op, and the origin of
//! a result that no tape records.

use super::graph::Edge;
use super::identity::{IdSet, TapeGuard, TensorRef};
use super::lineage::{Lineage, Parent};
use super::origin::{Cause, Cut, Origin};
use super::var::Var;
use std::fmt::Display;

impl Var {
    /// The edge by which `op` records this value as its `operand`, or else the refusal.
    #[inline]
    pub(super) fn edge(&self, op: &str, operand: impl Display) -> Result<Edge, Origin> {
        match &self.origin {
            Origin::Traced(edge) => Ok(edge.clone()),
            Origin::Refused(_) => Err(self.origin.clone()),
            _ if self.is_trainable() => {
                let tensor = self.tensor_ref().expect("a parameter is a published float");
                Ok(Edge::Leaf { tensor, lineage: Lineage::default(), _guard: None })
            }
            Origin::OffTape(cut) => match &cut.way_back {
                Some((id, link)) => Ok(Edge::Node(*id, link.clone())),
                None => Err(cut.refusal(op, &operand, self.dims())),
            },
            Origin::Data(lineage) => {
                lineage.give_deferred_warning();
                let on_a_tape = self.identity.as_ref().is_some_and(|own| own.is_on_a_tape());
                Ok(self.data_edge(lineage.clone(), on_a_tape))
            }
        }
    }

    /// The edge of data, which is a leaf if its gradient is `wanted`.
    pub(super) fn data_edge(&self, lineage: Lineage, wanted: bool) -> Edge {
        match self.float_identity() {
            Some(identity) if wanted => Edge::Leaf {
                tensor: TensorRef::new(identity, self.version()),
                lineage,
                _guard: Some(TapeGuard::new(identity)),
            },
            _ => Edge::Constant { tensor: self.tensor_ref(), lineage },
        }
    }
}

impl Origin {
    /// The origin of a result that is computed from `operands` with nothing recording.
    #[inline]
    pub fn untraced<'a>(operands: impl IntoIterator<Item = &'a Var, IntoIter: Clone>) -> Self {
        let operands = operands.into_iter();
        // The usual case, inside an op or a backward pass.
        let is_bare = |operand: &Var| {
            operand.identity.is_none()
                && matches!(&operand.origin, Origin::Data(lineage) if lineage.is_empty())
        };
        if operands.clone().all(is_bare) {
            return Origin::default();
        }
        let mut cause = None;
        for operand in operands.clone() {
            match &operand.origin {
                _ if operand.is_parameter() => cause = Some(Cause::Parameter),
                Origin::Data(_) => {}
                Origin::OffTape(cut) => return Origin::OffTape(cut.inherited()),
                Origin::Traced(_) | Origin::Refused(_) => cause = Some(Cause::Transform),
            }
        }
        match cause {
            Some(cause) => Origin::OffTape(Cut::here(cause)),
            None => Origin::Data(descending_from(&mut { operands })),
        }
    }

    /// The origin that `outputs` have once their tape is thrown away, leaving aside what they owe
    /// to the tensors in `fence`.
    pub fn without_tape(outputs: &[Var], fence: &IdSet) -> Self {
        let edges = outputs.iter().filter_map(|output| match &output.origin {
            Origin::Traced(edge) => Some(edge.clone()),
            _ => None,
        });
        let untraced = outputs.iter().filter(|output| !output.is_traced());
        Self::untraced(untraced).and(Self::behind(edges.collect(), fence))
    }

    /// The same for values with these `edges`. It is off the tape if they lead to a leaf that
    /// somebody holds, and otherwise data that descends from all that they lead to.
    pub(super) fn behind(mut edges: Vec<Edge>, fence: &IdSet) -> Self {
        let off_tape = || Origin::OffTape(Cut::here(Cause::Transform));
        let mut parents = Vec::new();
        let mut seen = IdSet::default();
        while let Some(edge) = edges.pop() {
            match edge {
                _ if edge.id().is_some_and(|id| fence.contains(&id)) => {}
                Edge::Constant { tensor, lineage } => {
                    let tensor = tensor.filter(|tensor| !fence.contains(&tensor.id));
                    parents.push(Parent { tensor, lineage });
                }
                Edge::Leaf { tensor, .. } if tensor.is_held() => return off_tape(),
                Edge::Leaf { lineage, .. } => parents.push(Parent { tensor: None, lineage }),
                Edge::Node(id, link) => {
                    let Some(node) = link.node() else { return off_tape() };
                    let output = node.outputs.iter().find(|output| output.id == id);
                    let tensor = output.filter(|output| output.is_held()).cloned();
                    parents.push(Parent { tensor, lineage: node.captured.clone() });
                    if seen.insert(node.id()) {
                        edges.extend(node.inputs.iter().map(|input| input.edge.clone()));
                    }
                }
            }
        }
        Origin::Data(Lineage::of(parents))
    }
}

/// The lineage of a value that is computed from `operands`, which are all data.
fn descending_from(operands: &mut dyn Iterator<Item = &Var>) -> Lineage {
    Lineage::of(operands.filter_map(|operand| match &operand.origin {
        Origin::Data(lineage) => {
            Some(Parent { tensor: operand.tensor_ref(), lineage: lineage.clone() })
        }
        _ => None,
    }))
}
