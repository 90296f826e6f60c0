//! How the backward pass is dealt out to tasks.
//!
//! A *unit* is one sample's head of keys, with the heads of queries that use it. Units share nothing
//! but the gradient of a bias that repeats over the batch or the heads. Those that share a *part* of
//! it take turns in one task. If that leaves too few tasks, there are several copies of the
//! gradient, which are summed at the end. All this depends on the sizes alone, and so do the bits.

use crate::shape::Dims;

/// Copies are made to come near this many tasks,
const TASKS: usize = 16;
/// while they hold no more than this many numbers together.
const MOST_COPIED: usize = 1 << 24;

pub struct Shares {
    pub copies: usize,
    pub parts: usize,
    /// The units that share each part.
    sharers: usize,
    /// The heads of keys that have parts of their own: all of them, or 1.
    distinct_groups: usize,
    /// The heads of keys that share a part: 1, or all of them.
    sharing_groups: usize,
}

impl Shares {
    /// `bias` has the dims of the bias, if its gradient is wanted.
    pub fn new(batch: usize, groups: usize, bias: Option<&Dims>) -> Self {
        let distinct_groups = if bias.is_some_and(|dims| dims[1] == 1) { 1 } else { groups };
        let parts = bias.map_or(batch, |dims| dims[0]) * distinct_groups;
        let sharers = batch * groups / parts;
        let affordable = MOST_COPIED / bias.map_or(1, Dims::count);
        let copies = (TASKS / parts).min(affordable).clamp(1, sharers);
        Self { copies, parts, sharers, distinct_groups, sharing_groups: groups / distinct_groups }
    }

    /// The units in a task, give or take one.
    pub fn units_in_a_task(&self) -> usize {
        self.sharers / self.copies
    }

    /// The sample and the head of keys of each unit that adds to this part of this copy.
    pub fn units(&self, copy: usize, part: usize) -> impl Iterator<Item = (usize, usize)> {
        let sharers = copy * self.sharers / self.copies..(copy + 1) * self.sharers / self.copies;
        // Each axis is told by the part or by the sharer, and the other term is 0.
        sharers.map(move |sharer| {
            let batch = part / self.distinct_groups + sharer / self.sharing_groups;
            (batch, part % self.distinct_groups + sharer % self.sharing_groups)
        })
    }
}
