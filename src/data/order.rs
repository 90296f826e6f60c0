//! Which samples each step takes. It is a function of a few numbers, so those are all that is saved.

use crate::backend::fallible;
use crate::element::random::Key;
use crate::error::{Error, Result};
use std::ops::Range;

/// Fisher and Yates's shuffle of `0..len`. It is written out, so that a saved position means the
/// same with any version of `rand`.
pub(super) fn permutation(len: usize, seed: u64, epoch: u64) -> Result<Vec<usize>> {
    let mut order = fallible::collect(0..len).map_err(|reason| {
        Error::Allocation(format!("cannot hold the order of {len} samples: {reason}"))
    })?;
    let key = Key(Key(Key(seed).word(0)).word(epoch));
    for last in 1..len {
        let chosen = (u128::from(key.word(last as u64)) * (last as u128 + 1)) >> 64;
        order.swap(last, chosen as usize);
    }
    Ok(order)
}

/// How an epoch is cut into steps, and a step into the ranks' shares.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Plan {
    pub samples: usize,
    /// For each rank.
    pub batch: usize,
    pub drop_remainder: bool,
    pub shuffled: bool,
    pub rank: usize,
    pub ranks: usize,
}

impl Plan {
    /// The samples that all ranks together take in a full step.
    pub fn full(&self) -> usize {
        self.batch.saturating_mul(self.ranks)
    }

    /// The fewest that make a step.
    pub fn least(&self) -> usize {
        if self.drop_remainder { self.full() } else { self.ranks }
    }

    /// The steps that remain once `seen` samples have been taken.
    pub fn steps_after(&self, seen: usize) -> usize {
        let left = self.samples.saturating_sub(seen);
        left / self.full() + usize::from(left % self.full() >= self.least())
    }

    /// This rank's share of the step that starts at `seen`, and where the next step starts.
    fn step(&self, seen: usize) -> Option<(Range<usize>, usize)> {
        let taken = match self.steps_after(seen) {
            0 => return None,
            1 if !self.drop_remainder => self.samples - seen,
            _ => self.full(),
        };
        let edge = |rank: usize| seen + taken / self.ranks * rank + rank.min(taken % self.ranks);
        Some((edge(self.rank)..edge(self.rank + 1), seen + taken))
    }
}

/// A point in a run. It is the same on every rank, and means the same on any number of them.
#[derive(Clone, Copy, Debug, PartialEq, crate::Params)]
pub(super) struct Position {
    #[shapegrad(state)]
    pub seed: u64,
    #[shapegrad(state)]
    pub epoch: usize,
    /// The samples that all ranks together have taken in this epoch.
    #[shapegrad(state)]
    pub seen: usize,
    /// The size of the dataset that these numbers refer to.
    #[shapegrad(state)]
    pub samples: usize,
}

/// Walks through the epochs, and keeps the current one's order.
#[derive(Default)]
pub(super) struct Order {
    /// The seed and the epoch of `indices`.
    made_for: Option<(u64, usize)>,
    indices: Vec<usize>,
}

impl Order {
    /// Moves `at` past one step and gives its samples, or else to the start of the next epoch.
    pub fn advance(&mut self, plan: &Plan, at: &mut Position) -> Option<Result<Vec<usize>>> {
        let Some((share, next)) = plan.step(at.seen) else {
            (at.epoch, at.seen) = (at.epoch.saturating_add(1), 0);
            return None;
        };
        at.seen = next;
        Some(if plan.shuffled { self.shuffled(at, share) } else { fallible::collect(share) })
    }

    fn shuffled(&mut self, at: &Position, share: Range<usize>) -> Result<Vec<usize>> {
        if self.made_for != Some((at.seed, at.epoch)) {
            self.indices = permutation(at.samples, at.seed, at.epoch as u64)?;
            self.made_for = Some((at.seed, at.epoch));
        }
        fallible::collect(self.indices[share].iter().copied())
    }
}
