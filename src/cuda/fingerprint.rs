//! What a captured step assumes of the model, the optimizer and the inputs, and whether that holds.

use crate::array::Place;
use crate::autodiff::{Id, Var};
use crate::element::Scalar;
use crate::module::{Params, Paths, Slot, entries};
use crate::shape::Dims;

enum Entry {
    /// The version differs after each write.
    Tensor {
        id: Id,
        version: Option<Id>,
        holders: usize,
        place: Place,
    },
    Number(Scalar),
    /// A generator, or a number of the optimizer's. Each replay takes its present value.
    Dynamic,
}

impl Entry {
    fn of_tensor(var: &Var) -> Self {
        let (holders, place) = (var.array().holders(), var.array().place());
        Self::Tensor { id: var.id(), version: var.version(), holders, place }
    }

    fn has_value_of(&self, earlier: &Self) -> bool {
        match (self, earlier) {
            (Self::Tensor { id, version, .. }, Self::Tensor { id: old, version: then, .. }) => {
                (id, version) == (old, then)
            }
            (Self::Number(value), Self::Number(old)) => value.is_same(*old),
            _ => matches!((self, earlier), (Self::Dynamic, Self::Dynamic)),
        }
    }

    /// The owners of a tensor on a GPU.
    fn holders(&self) -> Option<usize> {
        match *self {
            Self::Tensor { holders, place: Place::Cuda(_), .. } => Some(holders),
            _ => None,
        }
    }
}

pub struct Fingerprint {
    /// The model's, and then the optimizer's.
    entries: Vec<Entry>,
    inputs: Vec<Dims>,
}

impl Fingerprint {
    pub fn of(model: &dyn Params, optimizer: &dyn Params, inputs: Vec<Dims>) -> Self {
        let mut all = Vec::new();
        for (part, is_model) in [(model, true), (optimizer, false)] {
            all.extend(entries(part, Paths::Unnamed).into_iter().map(|entry| match entry.slot {
                Slot::Tensor(var) => Entry::of_tensor(var),
                Slot::State(state) => {
                    state.number().filter(|_| is_model).map_or(Entry::Dynamic, Entry::Number)
                }
            }));
        }
        Self { entries: all, inputs }
    }

    /// Whether nothing has been changed or cloned since `earlier`.
    pub fn is_like(&self, earlier: &Self) -> bool {
        let is_alike = |(now, then): (&Entry, &Entry)| {
            now.has_value_of(then) && now.holders() <= then.holders()
        };
        (&self.inputs, self.entries.len()) == (&earlier.inputs, earlier.entries.len())
            && self.entries.iter().zip(&earlier.entries).all(is_alike)
    }

    /// The position of the first entry on the host that has changed since `earlier`.
    pub fn change_on_host(&self, earlier: &Self) -> Option<usize> {
        self.entries.iter().zip(&earlier.entries).position(|(now, then)| {
            now.holders().and(then.holders()).is_none() && !now.has_value_of(then)
        })
    }
}
