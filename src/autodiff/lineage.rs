//! The tensors that a value was computed from while nothing was recording.
//!
//! Data is used untraced all the time, so that alone is no mistake. It becomes one when the value
//! joins a tape, and the gradient of one of those tensors is asked for: a part of it is missing.

use super::identity::{Id, IdMap, TensorRef};
use crate::user_line::{Line, user_line};
use crate::warnings::warn_at;
use std::collections::HashSet;
use std::sync::{Arc, atomic::Ordering::Relaxed};

/// A shared graph with a step for each untraced op. It holds no arrays.
#[derive(Clone, Default)]
pub struct Lineage(Option<Arc<Step>>);

/// An operand of an untraced op.
pub struct Parent {
    /// `None` for a temporary inside an op, whose gradient nobody can ask for.
    pub tensor: Option<TensorRef>,
    pub lineage: Lineage,
}

/// A warning that is due if a value with this lineage ever joins a tape.
pub struct Deferred {
    pub line: Option<Line>,
    pub message: String,
}

struct Step {
    /// Each with the user's line that computed with it.
    parents: Vec<(Parent, Option<Line>)>,
    deferred: Option<Arc<Deferred>>,
    /// The number of parents along the longest path back from here.
    size: usize,
    /// How many tensors were still held when this graph was last pruned.
    kept: usize,
}

/// A graph is pruned when it has grown to twice what the last pruning kept, plus this. So a loop of
/// untraced ops takes constant time for each, and memory only for the tensors that it keeps.
const SLACK: usize = 64;

impl Lineage {
    /// The lineage of a value that is computed from `parents` at the user's line.
    pub(super) fn of(parents: impl IntoIterator<Item = Parent>) -> Self {
        let line = user_line();
        let known = |parent: &Parent| parent.tensor.is_some() || !parent.lineage.is_empty();
        let mut parents = parents.into_iter().filter(known).peekable();
        let Some(first) = parents.next() else { return Self::default() };
        if first.tensor.is_none() && parents.peek().is_none() {
            return first.lineage;
        }
        let mut step = Step { parents: Vec::new(), deferred: None, size: 0, kept: 0 };
        for parent in std::iter::once(first).chain(parents) {
            if let Some(identity) = parent.tensor.as_ref().and_then(TensorRef::identity) {
                identity.is_ancestor.store(true, Relaxed);
            }
            if let Some(earlier) = &parent.lineage.0 {
                step.size = step.size.max(earlier.size);
                step.kept = step.kept.max(earlier.kept);
                step.deferred = step.deferred.take().or_else(|| earlier.deferred.clone());
            }
            step.parents.push((parent, line));
        }
        step.size += step.parents.len();
        if step.size > 2 * step.kept + SLACK {
            step = step.pruned();
        }
        Self(Some(Arc::new(step)))
    }

    /// The lineage with the ancestors of all of `lineages`.
    pub fn union(lineages: impl IntoIterator<Item = Lineage>) -> Self {
        Self::of(lineages.into_iter().map(|lineage| Parent { tensor: None, lineage }))
    }

    /// A lineage with no ancestors, which carries a warning.
    pub(super) fn deferring(warning: Deferred) -> Self {
        let deferred = Some(Arc::new(warning));
        Self(Some(Arc::new(Step { parents: Vec::new(), deferred, size: 0, kept: 0 })))
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Gives the warning that it carries, if any. Call this when the value joins a tape.
    #[inline]
    pub(super) fn give_deferred_warning(&self) {
        if let Some(warning) = self.0.as_ref().and_then(|step| step.deferred.as_ref()) {
            warn_at(warning.line, &|| warning.message.clone());
        }
    }

    /// Calls `visit` with the user's line of each untraced op on this version of the tensor `id`.
    pub(super) fn uses_of(&self, id: Id, version: Option<Id>, mut visit: impl FnMut(Option<Line>)) {
        if let Some(step) = &self.0 {
            step.each_ancestor(|tensor, line| {
                if tensor.id == id && tensor.version == version {
                    visit(line);
                }
            });
        }
    }
}

impl Step {
    fn each_ancestor(&self, mut visit: impl FnMut(&TensorRef, Option<Line>)) {
        let mut pending = vec![self];
        let mut seen = HashSet::new();
        while let Some(step) = pending.pop() {
            for (parent, line) in &step.parents {
                if let Some(tensor) = &parent.tensor {
                    visit(tensor, *line);
                }
                let earlier = parent.lineage.0.as_ref();
                let unseen = earlier.filter(|earlier| seen.insert(Arc::as_ptr(earlier)));
                pending.extend(unseen.map(Arc::as_ref));
            }
        }
    }

    /// One step whose parents are the ancestors that somebody still holds. Of a tensor that was
    /// written between its uses it keeps the newest version, or a loop of writes would grow it.
    #[cold]
    fn pruned(&self) -> Self {
        let mut parents: Vec<(Parent, Option<Line>)> = Vec::new();
        let mut positions = IdMap::default();
        self.each_ancestor(|tensor, line| {
            if !tensor.is_held() {
                return;
            }
            let entry = (Parent { tensor: Some(tensor.clone()), lineage: Lineage(None) }, line);
            let written = tensor.version.map(Id::birth);
            let (position, newest) = positions.entry(tensor.id).or_insert((parents.len(), written));
            if *position == parents.len() {
                parents.push(entry);
            } else if written > *newest {
                (parents[*position], *newest) = (entry, written);
            }
        });
        let kept = parents.len();
        Self { parents, deferred: self.deferred.clone(), size: kept, kept }
    }
}

/// A loop, because the recursion that the compiler would write overflows on a long lineage.
impl Drop for Step {
    fn drop(&mut self) {
        while let Some((parent, _)) = self.parents.pop() {
            if let Some(mut earlier) = parent.lineage.0.and_then(Arc::into_inner) {
                self.parents.append(&mut earlier.parents);
            }
        }
    }
}

impl std::fmt::Debug for Lineage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Lineage")
    }
}
