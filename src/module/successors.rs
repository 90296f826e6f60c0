//! Which handles of a model are one tensor, and so stay one in a copy.

use crate::array::Array;
use crate::autodiff::{Id, IdMap, Var};
use crate::error::Result;

/// The handles that become one new tensor.
struct Family {
    /// The version of the first old handle.
    version: Option<Id>,
    new: Var,
    has_original: bool,
    has_tie: bool,
}

impl Family {
    /// Whether it has a handle on the side that `var` is on: the original one, or a tie.
    fn has_side_of(&self, var: &Var) -> bool {
        if var.is_tied() { self.has_tie } else { self.has_original }
    }
}

/// The leaves that one copy has made so far, by the id that they replace.
#[derive(Default)]
pub(super) struct Successors(IdMap<Vec<Family>>);

impl Successors {
    /// A leaf with a new id for `old`, holding `copy` of its array.
    ///
    /// Handles of one id and version share a leaf. A clone that has gone stale has other values,
    /// and becomes a tensor of its own. A tie that has gone stale stays tied and stays stale, so
    /// that the mistake is still reported.
    pub fn of(
        &mut self,
        old: &Var,
        trainable: bool,
        copy: impl FnOnce(&Array) -> Result<Array>,
    ) -> Result<Var> {
        let families = self.0.entry(old.id()).or_default();
        let version = old.version();
        let tied = old.is_tied();
        let same = families.iter().position(|family| family.version == version);
        let stale = || families.iter().rposition(|family| !family.has_side_of(old));
        let new = match same.or_else(stale) {
            Some(found) => {
                let family = &mut families[found];
                family.has_original |= !tied;
                family.has_tie |= tied;
                let mut new = family.new.clone();
                if same.is_none() {
                    *new.array_mut() = copy(old.array())?;
                }
                new
            }
            None => {
                let new = Var::leaf(copy(old.array())?, trainable);
                families.push(Family {
                    version,
                    new: new.clone(),
                    has_original: !tied,
                    has_tie: tied,
                });
                new
            }
        };
        Ok(new.with_tie(tied))
    }
}
