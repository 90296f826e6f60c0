//! The reverse sweep: runs the backward closures in the order of a plan.

use super::anomaly::Watch;
use super::context::{Context, Pass};
use super::gradients::{Gradients, Swept};
use super::graph::{Edge, Form, Link};
use super::identity::{IdSet, oldest_first};
use super::lineage::Lineage;
use super::origin::Origin;
use super::plan::{EXPECTED_NODES, Goal, SweepPlan};
use super::sums::{Delivery, Sums};
use super::var::Var;
use crate::error::{Error, Result};

impl Var {
    /// This loss as the only root of a sweep, with its own gradient of 1.
    pub fn seeded(self) -> Vec<(Var, Var)> {
        let one = self.array().full_like(*self.dims(), 1).into();
        vec![(self, one)]
    }
}

impl Gradients {
    /// Differentiates the traced scalar `loss`.
    pub(crate) fn of(loss: Var, goal: Goal<'_>) -> Result<Self> {
        sweep(loss.seeded(), goal, Pass::Plain).map(Self::from_sweep)
    }
}

/// Sends each root's seed, which is its gradient, back through the tape. A node is freed as the
/// sweep passes it, unless another handle still reaches it.
pub fn sweep(roots: Vec<(Var, Var)>, goal: Goal<'_>, pass: Pass) -> Result<Swept> {
    let seeds = seeds(roots)?;
    let mut plan = SweepPlan::new(seeds.iter().map(|(root, _)| root), goal)?;
    plan.check_split_tapes_came_back()?;
    // Recorded gradients lead to the nodes that were split off too, so they must own them.
    let split = std::mem::take(&mut plan.split).into_iter().filter(|_| pass == Pass::Recorded);
    let tape: Vec<Edge> = split.map(|node| Edge::Node(node.id(), Link::Owned(node))).collect();
    let mut swept = run(seeds, plan, pass)?;
    if !tape.is_empty() {
        for gradient in swept.gradients.values_mut() {
            *gradient = gradient.clone().carrying(&tape);
        }
    }
    Ok(swept)
}

/// A sweep from inside a backward closure, which leaves split tapes to the sweep around it.
pub(super) fn nested_sweep(roots: Vec<(Var, Var)>, ids: &IdSet, pass: Pass) -> Result<Swept> {
    let seeds = seeds(roots)?;
    let plan = SweepPlan::new(seeds.iter().map(|(root, _)| root), Goal::Only(ids))?;
    run(seeds, plan, pass)
}

/// The edge of each root with its seed, which must have the root's form.
pub(super) fn seeds(roots: Vec<(Var, Var)>) -> Result<Vec<(Edge, Var)>> {
    let mut seeds = Vec::with_capacity(roots.len());
    for (root, seed) in roots {
        if !Form::of(root.array()).fits(seed.array()) {
            return Err(Error::Gradient(format!(
                "a backward pass through a value of {:?} starts from a gradient of {:?}",
                root.array(),
                seed.array()
            )));
        }
        match root.origin {
            Origin::Traced(edge) => seeds.push((edge, seed)),
            Origin::Refused(error) => return Err(*error),
            // No gradient passes, but one that is asked for must know that it should have.
            Origin::Data(_) => {
                if let Origin::Data(lineage) = Origin::untraced([&root]) {
                    seeds.push((Edge::Constant { tensor: None, lineage }, seed));
                }
            }
            Origin::OffTape(_) => {}
        }
    }
    Ok(seeds)
}

pub(super) fn run(seeds: Vec<(Edge, Var)>, mut plan: SweepPlan<'_>, pass: Pass) -> Result<Swept> {
    let targets = plan.targets;
    let mut sums = Sums::new(pass, EXPECTED_NODES);
    for (root, seed) in seeds {
        if let Some(id) = root.id().filter(|_| plan.wants(&root)) {
            sums.add(id, seed);
        }
    }
    let mut tensors = plan.leaves;
    let mut incoming = Vec::new();
    while let Some(node) = plan.nodes.pop() {
        incoming.clear();
        for output in node.outputs.iter() {
            incoming.push(if targets.stops_at(output.id) {
                None
            } else if targets.includes(output) {
                tensors.insert(output.id, output.clone());
                sums.copy(output.id)
            } else {
                sums.take(output.id)
            });
        }
        let start = plan.wanted.len() - node.inputs.len();
        let wanted = &plan.wanted[start..];
        if incoming.iter().any(Option::is_some) && wanted.contains(&true) {
            let cx = Context { node: &node, wanted, pass };
            let watch = Watch::backward(node.name, &incoming);
            let mut delivery = Delivery { cx: &cx, sums: &mut sums, watch };
            (node.backward)(&cx, &mut incoming, &mut delivery)?;
        }
        plan.wanted.truncate(start);
    }
    let mut gradients = sums.finish();
    let constants = plan.constants;
    let mut incomplete = oldest_first(&constants);
    incomplete.retain(|&id| gradients.remove(&id).is_some() || targets.names(id));
    Ok(Swept { gradients, tensors, constants, incomplete, lineage: Lineage::union(plan.lineages) })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::array::{Array, Place};
    use crate::autodiff::{Record, Save};
    use crate::element::DType;
    use crate::shape::Dims;

    fn ones(len: usize, dtype: DType) -> Array {
        Array::full(Place::Cpu, Dims::new(&[len]), dtype, 1.into()).unwrap()
    }

    /// Sweeps from `seed` through an op on three `f32`s whose closure hands out `gradient`.
    fn refusal(seed: Array, gradient: Array) -> Option<String> {
        let x = Var::from(ones(3, DType::F32)).traced();
        let y = Record::of("faulty", [&x], Save::Nothing)
            .finish(x.array().clone(), move |_, _| [Some(gradient.clone().into())]);
        sweep(vec![(y, seed.into())], Goal::Held, Pass::Plain).err().map(|error| error.to_string())
    }

    #[test]
    fn a_gradient_or_a_seed_of_another_size_or_type_is_refused() {
        let right = || ones(3, DType::F32);
        assert_eq!(refusal(right(), right()), None);
        for wrong in [ones(1, DType::F32), ones(3, DType::F64)] {
            let handed_out = refusal(right(), wrong.clone()).unwrap();
            assert!(handed_out.contains(&format!("`faulty` gives a gradient of {wrong:?}")));
            let seeded = refusal(wrong.clone(), right()).unwrap();
            assert!(seeded.contains(&format!("starts from a gradient of {wrong:?}")));
        }
    }
}
