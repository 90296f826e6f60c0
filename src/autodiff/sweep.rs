//! The reverse sweep: plan an order from the graph's structure, then run the closures in it.

use super::anomaly::Watch;
use super::gradients::no_gradient;
use super::graph::Node;
use super::var::{Origin, off_tape};
use super::{Context, Edge, Id, IdMap, IdSet, Record, Save, Var};
use crate::error::{Error, Result};
use crate::kernel::Binary;
use std::sync::Arc;

/// Whose gradients a sweep is after. Nothing is computed for anything else.
#[derive(Clone, Copy)]
pub enum Goal<'a> {
    /// Every tensor on the tape that somebody still holds.
    Held,
    /// These, none of which is computed from another. The sweep does not look past them.
    Only(&'a IdSet),
    /// These, some of which may be computed from others.
    Each(&'a IdSet),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    /// The gradients are constants.
    First,
    /// The sweep is recorded, so the gradients can be differentiated in turn.
    Higher,
}

pub struct Found {
    pub gradients: IdMap<Var>,
    /// Tensors whose gradient is asked for, but that some op took for constants. That part of it
    /// was never recorded, so they are given none.
    pub incomplete: Vec<Id>,
}

impl Found {
    /// The gradient of `var`, which is zero if the roots do not depend on it.
    pub fn or_zeros(&self, var: &Var) -> Result<Var> {
        match self.gradients.get(&var.id()) {
            Some(gradient) => Ok(gradient.clone()),
            None if var.is_differentiable() && !self.incomplete.contains(&var.id()) => {
                Ok(var.array().full_like(*var.dims(), 0).into())
            }
            None => Err(no_gradient(var, &self.incomplete)),
        }
    }
}

struct Plan<'a> {
    goal: Goal<'a>,
    /// The nodes that lead to the goal, each after its inputs.
    nodes: Vec<Arc<Node>>,
    /// For each input of each of those in turn, whether it leads to the goal.
    wanted: Vec<bool>,
    /// Whether each node that has been seen leads to the goal.
    useful: IdMap<bool>,
    versions: IdMap<Option<Id>>,
    constants: Vec<Id>,
    /// The nodes that a value from `split_tape` leads to.
    split: Vec<Arc<Node>>,
}

fn name_of(node: &Node) -> Id {
    node.outputs[0].id
}

impl Plan<'_> {
    fn is_goal(&self, id: Id) -> bool {
        matches!(self.goal, Goal::Only(ids) | Goal::Each(ids) if ids.contains(&id))
    }

    fn stops_at(&self, id: Id) -> bool {
        matches!(self.goal, Goal::Only(ids) if ids.contains(&id))
    }

    fn wants(&self, edge: &Edge) -> bool {
        let useful = |node: &Node| self.useful[&name_of(node)];
        match (edge, self.goal) {
            (Edge::Constant(_), _) => false,
            (Edge::Leaf { holders, .. }, Goal::Held) => holders.strong_count() > 0,
            (Edge::Leaf { id, .. }, _) => self.is_goal(*id),
            (Edge::Node(id, node), _) => self.is_goal(*id) || useful(node),
            (Edge::Split(id, node), _) => {
                self.is_goal(*id) || node.upgrade().is_some_and(|n| useful(&n))
            }
        }
    }

    /// Notes what `edge` shows, and returns the node behind it if that is still to be visited.
    fn follow(&mut self, edge: &Edge) -> Result<Option<Arc<Node>>> {
        let node = match edge {
            Edge::Constant(id) => {
                self.constants.extend(id);
                return Ok(None);
            }
            Edge::Leaf { id, version, .. } => {
                let agrees = self.versions.entry(*id).or_insert(*version) == version;
                return if agrees { Ok(None) } else { Err(stale_clone()) };
            }
            Edge::Node(id, _) | Edge::Split(id, _) if self.stops_at(*id) => return Ok(None),
            Edge::Node(_, node) => Arc::clone(node),
            Edge::Split(_, node) => {
                let node = node.upgrade().ok_or_else(lost_tape)?;
                self.split.push(Arc::clone(&node));
                node
            }
        };
        Ok((!self.useful.contains_key(&name_of(&node))).then_some(node))
    }

    /// A depth-first search with a stack of its own. `owned` collects the nodes that a tape reaches.
    fn visit(&mut self, root: &Edge, owned: &mut Vec<Id>) -> Result<()> {
        let mut follow = |plan: &mut Self, edge: &Edge| {
            if let Edge::Node(_, node) = edge {
                owned.push(name_of(node));
            }
            plan.follow(edge)
        };
        let mut stack = Vec::with_capacity(EXPECTED);
        stack.extend(follow(self, root)?.map(|node| (node, 0)));
        while let Some((node, next)) = stack.last_mut() {
            if let Some(edge) = node.inputs.get(*next) {
                *next += 1;
                let unseen = follow(self, edge)?;
                stack.extend(unseen.map(|node| (node, 0)));
            } else if let Some((node, _)) = stack.pop() {
                self.finish(node);
            }
        }
        Ok(())
    }

    fn finish(&mut self, node: Arc<Node>) {
        let start = self.wanted.len();
        for edge in &node.inputs {
            self.wanted.push(self.wants(edge));
        }
        let held = || node.outputs.iter().any(|output| output.holders.strong_count() > 0);
        let useful =
            self.wanted[start..].contains(&true) || matches!(self.goal, Goal::Held) && held();
        self.useful.insert(name_of(&node), useful);
        match useful {
            true => self.nodes.push(node),
            false => self.wanted.truncate(start),
        }
    }
}

/// Room for this many nodes is made at once.
const EXPECTED: usize = 28;

fn id_map<V>() -> IdMap<V> {
    IdMap::with_capacity_and_hasher(EXPECTED, Default::default())
}

/// Adds `gradient` to what `edge` has been sent so far, and returns the total.
fn send<'a>(
    pending: &'a mut IdMap<Var>,
    edge: &Edge,
    gradient: Var,
    order: Order,
) -> Option<&'a Var> {
    let (Edge::Leaf { id, .. } | Edge::Node(id, _) | Edge::Split(id, _)) = *edge else {
        return None;
    };
    let gradient = gradient.traced_if(order == Order::Higher);
    let total = match pending.remove(&id) {
        None => gradient,
        Some(earlier) => {
            let record = Record::of("accumulate", [&earlier, &gradient], Save::Nothing);
            let sum = earlier.into_array().binary(Binary::Add, gradient.into_array());
            record.finish(sum, |_, dy| [Some(dy.clone()), Some(dy)])
        }
    };
    Some(pending.entry(id).or_insert(total))
}

/// Sends each root's gradient back through the tape. A node is freed as the sweep passes it,
/// unless another handle still reaches it.
pub fn sweep(roots: Vec<(Var, Var)>, goal: Goal<'_>, order: Order) -> Result<Found> {
    run(roots, goal, order, false)
}

/// A sweep from inside a backward closure, which leaves split tapes to the sweep around it.
pub(super) fn nested_sweep(roots: Vec<(Var, Var)>, ids: &IdSet, order: Order) -> Result<Found> {
    run(roots, Goal::Only(ids), order, true)
}

fn run(roots: Vec<(Var, Var)>, goal: Goal<'_>, order: Order, nested: bool) -> Result<Found> {
    let mut seeds = Vec::with_capacity(roots.len());
    for (root, seed) in roots {
        match root.origin {
            Origin::Traced(edge) => seeds.push((edge, seed)),
            Origin::Mistake(op) => return Err(off_tape(op)),
            _ => {}
        }
    }
    let mut plan = Plan {
        goal,
        nodes: Vec::with_capacity(EXPECTED),
        wanted: Vec::with_capacity(2 * EXPECTED),
        useful: id_map(),
        versions: id_map(),
        constants: Vec::new(),
        split: Vec::new(),
    };
    let mut owned = Vec::with_capacity(EXPECTED);
    for (edge, _) in &seeds {
        plan.visit(edge, &mut owned)?;
    }
    let returned = returned_tapes(std::mem::take(&mut plan.split), owned, order, nested)?;

    let mut pending = id_map();
    for (edge, seed) in seeds {
        if plan.wants(&edge) {
            send(&mut pending, &edge, seed, order);
        }
    }
    let mut incoming = Vec::new();
    while let Some(node) = plan.nodes.pop() {
        incoming.clear();
        incoming.extend(node.outputs.iter().map(|output| match goal {
            Goal::Held if output.holders.strong_count() > 0 => pending.get(&output.id).cloned(),
            Goal::Only(ids) if ids.contains(&output.id) => None,
            Goal::Each(ids) if ids.contains(&output.id) => pending.get(&output.id).cloned(),
            _ => pending.remove(&output.id),
        }));
        let start = plan.wanted.len() - node.inputs.len();
        let wanted = &plan.wanted[start..];
        if incoming.iter().any(Option::is_some) && wanted.contains(&true) {
            let cx = Context { node: &node, wanted, order };
            let watch = Watch::backward(node.name, &incoming);
            (node.backward)(&cx, &mut incoming, &mut |input, gradient| {
                if cx.wants(input) {
                    let total = send(&mut pending, &node.inputs[input], gradient, order);
                    if let Some((watch, total)) = watch.as_ref().zip(total) {
                        watch.inspect(total.array());
                    }
                }
            })?;
        }
        plan.wanted.truncate(start);
    }
    let mut incomplete = std::mem::take(&mut plan.constants);
    incomplete.retain(|&id| pending.remove(&id).is_some() || plan.is_goal(id));
    if !returned.is_empty() {
        pending.values_mut().for_each(|gradient| *gradient = gradient.clone().carrying(&returned));
    }
    Ok(Found { gradients: pending, incomplete })
}

/// Checks that the tape `owned` each `split` node. Recorded gradients lead to those nodes too, so
/// this gives the edges that they must carry.
fn returned_tapes(
    split: Vec<Arc<Node>>,
    owned: Vec<Id>,
    order: Order,
    nested: bool,
) -> Result<Vec<Edge>> {
    if split.is_empty() || nested {
        return Ok(Vec::new());
    }
    let owned: IdSet = owned.into_iter().collect();
    if !split.iter().all(|node| owned.contains(&name_of(node))) {
        return Err(lost_tape());
    }
    let recorded = split.into_iter().filter(|_| order == Order::Higher);
    Ok(recorded.map(|node| Edge::Node(name_of(&node), node)).collect())
}

#[cold]
fn stale_clone() -> Error {
    Error::Gradient(
        "a tensor and a clone of it from before an update are on one tape, so their gradients would \
         be mixed. Make an independent copy with `deep_copy`, or a constant with `detached` or \
         `detach`. State that is carried from one step to the next needs `detach` too"
            .into(),
    )
}

#[cold]
fn lost_tape() -> Error {
    Error::Gradient(
        "a value from `split_tape` was used in a traced op, but its tape never came back, so its \
         gradient would be lost. Return the tape with `put_tape`, or `detach` the value"
            .into(),
    )
}
