//! The backward pass of a loss that is multiplied by a large number.
//!
//! A loss in `f16` cannot take a gradient of 65,536, although the tensors that it averages can. So
//! the last ops, from one half-type number to another, are swept first and at a modest scale. The
//! gradients that leave them are then raised to the full scale, and seed the rest of the sweep.

use super::context::Pass;
use super::gradients::Gradients;
use super::graph::{Edge, Form, Node};
use super::identity::IdSet;
use super::plan::{Goal, SweepPlan, Targets};
use super::sweep::{run, seeds};
use super::var::Var;
use crate::error::Result;
use crate::kernel::Binary;

/// In `f16`, this leaves room for a term of the loss to have a weight from 2⁻²² to 255.
const MODEST_SCALE: f64 = 256.0;

impl Gradients {
    /// Differentiates `scale` times the traced scalar `loss`.
    pub(crate) fn of_scaled(loss: Var, scale: f64, goal: Goal<'_>) -> Result<Self> {
        let form = Form::of(loss.array());
        let first_scale = scale.min(MODEST_SCALE);
        let seed = loss.array().full_like(form.dims, first_scale).into();
        let roots = seeds(vec![(loss, seed)])?;
        let edges = || roots.iter().map(|(root, _)| root);
        let whole = SweepPlan::new(edges(), goal)?;
        whole.check_split_tapes_came_back()?;

        let border = border(edges().map(|root| (root.clone(), form)).collect(), whole.targets);
        let ids: IdSet = border.iter().filter_map(Edge::id).collect();
        let last_ops = SweepPlan::new(edges(), Goal::Only(&ids))?;
        let mut found = run(roots, last_ops, Pass::Plain)?.gradients;
        let raised = |edge: Edge| {
            let gradient = found.remove(&edge.id()?)?.into_array();
            Some((edge, gradient.binary(Binary::Mul, scale / first_scale).into()))
        };
        let seeds = border.into_iter().filter_map(raised).collect();
        run(seeds, whole, Pass::Plain).map(Self::from_sweep)
    }
}

/// The first edges behind `pending` that do not lead to a half-type number made from numbers.
fn border(mut pending: Vec<(Edge, Form)>, targets: Targets<'_>) -> Vec<Edge> {
    let takes_numbers = |node: &Node| node.inputs.iter().all(|input| input.form.dims.count() == 1);
    let mut border = Vec::new();
    let mut seen = IdSet::default();
    while let Some((edge, Form { dtype, .. })) = pending.pop() {
        if !edge.id().is_some_and(|id| seen.insert(id)) {
            continue;
        }
        if let Edge::Node(id, link) = &edge
            && dtype != dtype.working()
            && !targets.names(*id)
            && let Some(node) = link.node().filter(|node| takes_numbers(node))
        {
            pending.extend(node.inputs.iter().map(|input| (input.edge.clone(), input.form)));
        } else {
            border.push(edge);
        }
    }
    border
}
