//! The first half of a sweep: which nodes lead to a wanted gradient, and in what order they run.
//!
//! The order comes from the graph's structure alone, so a step runs the same kernels every time.

use super::graph::{Edge, Link, Node};
use super::identity::{Id, IdMap, IdSet, TensorRef};
use super::lineage::Lineage;
use crate::error::{Error, Result};
use std::collections::hash_map::Entry;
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

/// A [`Goal`] with the ages of its tensors, which answer most questions without a look-up.
#[derive(Clone, Copy)]
pub(super) struct Targets<'a> {
    goal: Goal<'a>,
    oldest: u64,
    newest: u64,
}

impl<'a> Targets<'a> {
    fn of(goal: Goal<'a>) -> Self {
        let (Goal::Only(ids) | Goal::Each(ids)) = goal else {
            return Self { goal, oldest: 0, newest: 0 };
        };
        let mut targets = Self { goal, oldest: u64::MAX, newest: 0 };
        for id in ids {
            targets.oldest = targets.oldest.min(id.birth());
            targets.newest = targets.newest.max(id.birth());
        }
        targets
    }

    /// Whether `id` is asked for by name.
    #[inline]
    pub fn names(self, id: Id) -> bool {
        id.birth() <= self.newest
            && matches!(self.goal, Goal::Only(ids) | Goal::Each(ids) if ids.contains(&id))
    }

    #[inline]
    pub fn stops_at(self, id: Id) -> bool {
        matches!(self.goal, Goal::Only(_)) && self.names(id)
    }

    /// Whether the gradient of `tensor` is among the results.
    #[inline]
    pub fn includes(self, tensor: &TensorRef) -> bool {
        match self.goal {
            Goal::Held => tensor.is_held(),
            Goal::Only(_) | Goal::Each(_) => self.names(tensor.id),
        }
    }
}

/// Room for this many nodes is made at once.
pub(super) const EXPECTED_NODES: usize = 28;

pub(super) struct SweepPlan<'a> {
    pub targets: Targets<'a>,
    /// A value that was made no later than this cannot be computed from any tensor of the goal.
    horizon: u64,
    /// The nodes that lead to the goal, each after its inputs.
    pub nodes: Vec<Arc<Node>>,
    /// For each input of each of those in turn, whether it leads to the goal.
    pub wanted: Vec<bool>,
    /// Whether each node that has been visited leads to the goal.
    leads_to_goal: IdMap<bool>,
    pub leaves: IdMap<TensorRef>,
    /// The tensors that some op took for constants.
    pub constants: IdMap<TensorRef>,
    /// What the leaves and the constants were computed from.
    pub lineages: Vec<Lineage>,
    /// The nodes that a split link leads to.
    pub split: Vec<Arc<Node>>,
    /// The nodes that an owning link leads to. They are collected only if there is a split one.
    owned: Option<IdSet>,
}

impl<'a> SweepPlan<'a> {
    pub fn new<'r>(roots: impl Iterator<Item = &'r Edge> + Clone, goal: Goal<'a>) -> Result<Self> {
        // To tell whether a split tape came back takes the whole graph.
        let has_split = roots.clone().any(|root| root.reach().split);
        let targets = Targets::of(goal);
        let mut plan = Self {
            targets,
            horizon: if has_split { 0 } else { targets.oldest },
            nodes: Vec::with_capacity(EXPECTED_NODES),
            wanted: Vec::with_capacity(2 * EXPECTED_NODES),
            leads_to_goal: IdMap::with_capacity_and_hasher(EXPECTED_NODES, Default::default()),
            leaves: IdMap::with_capacity_and_hasher(EXPECTED_NODES / 2, Default::default()),
            constants: IdMap::default(),
            lineages: Vec::new(),
            split: Vec::new(),
            owned: has_split.then(IdSet::default),
        };
        for root in roots {
            plan.search(root)?;
        }
        Ok(plan)
    }

    /// Whether a gradient along `edge` gets to the goal. The search must have passed the edge.
    #[inline]
    pub fn wants(&self, edge: &Edge) -> bool {
        let leads = |node: &Node| self.leads_to_goal.get(&node.id()) == Some(&true);
        match edge {
            Edge::Constant { .. } => false,
            Edge::Leaf { tensor, .. } => self.targets.includes(tensor),
            Edge::Node(id, _) if self.targets.names(*id) => true,
            Edge::Node(_, Link::Owned(node)) => leads(node),
            Edge::Node(_, Link::Split(node)) => node.upgrade().is_some_and(|node| leads(&node)),
        }
    }

    /// Refuses a graph that uses a split value, but does not own that value's tape.
    pub fn check_split_tapes_came_back(&self) -> Result<()> {
        let owned = |node: &Arc<Node>| self.owned.as_ref().is_some_and(|o| o.contains(&node.id()));
        if self.split.iter().all(owned) { Ok(()) } else { Err(lost_tape()) }
    }

    /// A depth-first search with a stack of its own.
    fn search(&mut self, root: &Edge) -> Result<()> {
        let mut stack = Vec::with_capacity(EXPECTED_NODES);
        stack.extend(self.follow(root)?.map(|node| (node, 0)));
        while let Some((node, next)) = stack.last_mut() {
            if let Some(input) = node.inputs.get(*next) {
                *next += 1;
                if let Some(unseen) = self.follow(&input.edge)? {
                    stack.push((unseen, 0));
                }
            } else if let Some((node, _)) = stack.pop() {
                self.finish(node);
            }
        }
        Ok(())
    }

    /// Notes what `edge` shows, and returns the node behind it if that is still to be visited.
    fn follow(&mut self, edge: &Edge) -> Result<Option<Arc<Node>>> {
        match edge {
            Edge::Constant { tensor, lineage } => {
                if let Some(tensor) = tensor {
                    self.constants.entry(tensor.id).or_insert_with(|| tensor.clone());
                }
                self.note(lineage);
                Ok(None)
            }
            Edge::Leaf { tensor, lineage, .. } => {
                match self.leaves.entry(tensor.id) {
                    Entry::Occupied(first) if first.get().version != tensor.version => {
                        return Err(stale_clone());
                    }
                    Entry::Occupied(_) => {}
                    Entry::Vacant(entry) => {
                        entry.insert(tensor.clone());
                        self.note(lineage);
                    }
                }
                Ok(None)
            }
            Edge::Node(id, link) => {
                if let (Some(owned), Link::Owned(node)) = (&mut self.owned, link) {
                    owned.insert(node.id());
                }
                if id.birth() <= self.horizon || self.targets.stops_at(*id) {
                    return Ok(None);
                }
                let node = link.node().ok_or_else(lost_tape)?;
                if let Link::Split(_) = link {
                    self.split.push(Arc::clone(&node));
                }
                Ok((!self.leads_to_goal.contains_key(&node.id())).then_some(node))
            }
        }
    }

    #[inline]
    fn note(&mut self, lineage: &Lineage) {
        if !lineage.is_empty() {
            self.lineages.push(lineage.clone());
        }
    }

    /// Decides on a node whose inputs have all been visited.
    fn finish(&mut self, node: Arc<Node>) {
        #[cfg(test)]
        tests::VISITS.set(tests::VISITS.get() + 1);
        self.note(&node.captured);
        let start = self.wanted.len();
        for input in &node.inputs {
            self.wanted.push(self.wants(&input.edge));
        }
        let leads = self.wanted[start..].contains(&true)
            || matches!(self.targets.goal, Goal::Held)
                && node.outputs.iter().any(TensorRef::is_held);
        self.leads_to_goal.insert(node.id(), leads);
        match leads {
            true => self.nodes.push(node),
            false => self.wanted.truncate(start),
        }
    }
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

#[cfg(test)]
mod tests {
    use crate::prelude::*;
    use std::cell::Cell;

    thread_local! {
        /// The nodes that sweeps on this thread have visited.
        pub static VISITS: Cell<usize> = const { Cell::new(0) };
    }

    #[test]
    fn the_gradient_of_an_intermediate_does_not_walk_its_history() {
        let visits_in_rollout = |steps: usize| {
            let mut q = Cpu::default().tensor(1.0f64).traced();
            let mut expected = 1.0f64;
            VISITS.set(0);
            for _ in 0..steps {
                q = &q - q.clone().cos().grad(&q) * 0.01;
                expected += expected.sin() * 0.01;
            }
            assert!((q.item() - expected).abs() < 1e-12);
            VISITS.get()
        };
        assert_eq!([300, 3000].map(visits_in_rollout), [300, 3000]);
    }
}
