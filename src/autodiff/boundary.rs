//! Where a part of a tape meets the rest, so that one node can stand for that part.

use super::graph::{Edge, Form, Input, Link};
use super::identity::{Id, IdMap, IdSet};
use super::lineage::Lineage;
use super::origin::Origin;
use super::var::Var;

/// The edges that leave the part of a tape which a function recorded: to what it captured.
pub struct Boundary {
    pub(super) inputs: Vec<Input>,
    /// What the part was computed from off the tape.
    pub(super) captured: Lineage,
}

impl Boundary {
    /// Of the part that leads to `outputs`, and was recorded after `start` was made. It leaves out the
    /// edges to `arguments`.
    pub fn behind<'a>(
        outputs: impl Iterator<Item = &'a Var>,
        start: Id,
        arguments: &IdSet,
    ) -> Self {
        let root = |output: &Var| match &output.origin {
            Origin::Traced(edge) => Some((edge.clone(), Form::of(output.array()))),
            _ => None,
        };
        let mut pending: Vec<(Edge, Form)> = outputs.filter_map(root).collect();
        let (mut inputs, mut lineages) = (Vec::<Input>::new(), Vec::new());
        let mut seen = IdSet::default();
        // The positions in `inputs` of the edges to each tensor.
        let mut positions = IdMap::<Vec<usize>>::default();
        while let Some((edge, form)) = pending.pop() {
            let id = match &edge {
                Edge::Constant { tensor: None, lineage } => {
                    lineages.push(lineage.clone());
                    continue;
                }
                Edge::Constant { tensor: Some(tensor), .. } | Edge::Leaf { tensor, .. } => {
                    tensor.id
                }
                Edge::Node(id, _) => *id,
            };
            if arguments.contains(&id) {
                continue;
            }
            if let Edge::Node(_, link) = &edge
                && let Some(node) = link.node().filter(|_| id.birth() > start.birth())
            {
                if seen.insert(node.id()) {
                    lineages.push(node.captured.clone());
                    pending
                        .extend(node.inputs.iter().map(|input| (input.edge.clone(), input.form)));
                }
                continue;
            }
            let known = positions.entry(id).or_default();
            if !known.iter().any(|&n| inputs[n].form == form && are_alike(&inputs[n].edge, &edge)) {
                known.push(inputs.len());
                inputs.push(Input { edge, form });
            }
        }
        Self { inputs, captured: Lineage::union(lineages) }
    }

    /// For each edge, the id under which a sweep finds its gradient, and that gradient's form.
    pub fn targets(&self) -> Vec<Option<(Id, Form)>> {
        self.inputs.iter().map(|input| Some((input.edge.id()?, input.form))).collect()
    }
}

/// Whether two edges to one tensor say the same to a sweep.
fn are_alike(a: &Edge, b: &Edge) -> bool {
    match (a, b) {
        (Edge::Constant { .. }, Edge::Constant { .. }) => true,
        (Edge::Leaf { tensor: a, .. }, Edge::Leaf { tensor: b, .. }) => a.version == b.version,
        (Edge::Node(_, a), Edge::Node(_, b)) => {
            matches!(a, Link::Owned(_)) == matches!(b, Link::Owned(_))
        }
        _ => false,
    }
}
