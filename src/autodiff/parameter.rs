//! What is remembered of a tensor as a part of a model: its ties, its last update, and whether it
//! was made a constant on purpose. No result depends on it; it is for the warnings.

use super::identity::{Detached, Id, Usage};
use super::var::{Tie, Var};
use std::sync::{Arc, Weak, atomic::Ordering::Relaxed};

impl Var {
    fn usage(&self) -> &Usage {
        &self.identity.as_ref().expect("a value that the user holds has an id").usage
    }

    pub fn is_tied(&self) -> bool {
        self.tie.is_some()
    }

    /// This handle as a new side of a tie if `tied`, and otherwise as the original side.
    pub fn with_tie(mut self, tied: bool) -> Self {
        self.tie = tied.then(Tie::default);
        if let Some(tie) = &self.tie {
            let mut ties = self.usage().ties();
            ties.retain(|tie| tie.strong_count() > 0);
            ties.push(Arc::downgrade(tie));
        }
        self
    }

    #[inline]
    fn handle_count(&self) -> usize {
        self.identity.as_ref().map_or(0, Arc::strong_count)
    }

    /// Whether this tensor is tied to a side that neither this handle nor its `others` stand for.
    /// The original side does not count if they are tied to each other, as in `[w.tied(), w.tied()]`.
    #[inline]
    pub fn is_tied_beyond(&self, others: &[&mut Var]) -> bool {
        if self.handle_count() <= 1 + others.len() {
            return false;
        }
        if let (Some(tie), []) = (&self.tie, others) {
            return self.handle_count() > Arc::strong_count(tie);
        }
        let sides = || others.iter().map(|var| &var.tie).chain([&self.tie]).flatten();
        let is_here = |tie: &Weak<()>| sides().any(|side| Arc::as_ptr(side) == tie.as_ptr());
        self.usage().ties().iter().any(|tie| tie.strong_count() > 0 && !is_here(tie))
    }

    /// Whether no clone of this handle is left to stand for its side of a tie.
    pub fn is_last_of_its_side(&self) -> bool {
        match &self.tie {
            Some(tie) => Arc::strong_count(tie) == 1,
            None => {
                let tied: usize = self.usage().ties().iter().map(Weak::strong_count).sum();
                self.handle_count() == 1 + tied
            }
        }
    }

    /// Notes that an optimizer wrote this handle's version.
    #[inline]
    pub fn note_update(&self) {
        self.usage().last_update.store(self.version().map_or(0, Id::birth), Relaxed);
    }

    /// Whether this handle has been written since `version`, and an optimizer has moved the tensor
    /// since. A later version is a clone's that has gone ahead, as in first-order meta-learning.
    #[inline]
    pub(super) fn was_updated_since(&self, version: Option<Id>) -> bool {
        let written = version.map_or(0, Id::birth);
        written < self.version().map_or(0, Id::birth)
            && written < self.usage().last_update.load(Relaxed)
    }

    /// [`detach`](Self::detach), with an id, and a note if this is a parameter.
    pub fn detach_for_user(&self) -> Self {
        let constant = Self::leaf(self.array().clone(), false);
        constant.note_detached(self.is_trainable().then_some(Detached::Alone));
        constant
    }

    /// How it was made a constant, unless it has become a parameter since.
    pub fn how_detached(&self) -> Option<Detached> {
        self.usage().detached.get().copied().filter(|_| !self.is_trainable())
    }

    /// Notes how this new tensor was made a constant, if it was.
    pub fn note_detached(&self, how: Option<Detached>) {
        if let Some(how) = how {
            self.usage().detached.get_or_init(|| how);
        }
    }
}
