//! A compiled step's state, as the lists that a recording or a replay needs.

use crate::autodiff::{IdMap, Var};
use crate::error::Result;
use crate::graph::{Counter, Lent};
use crate::module::{Params, Paths, Slot, State, entries, entries_and_lenders};

#[derive(Default)]
pub struct StateParts<'a> {
    /// Each handle of a tensor.
    pub tensors: Vec<&'a mut Var>,
    pub numbers: Vec<&'a mut dyn State>,
    /// The functions that parts of the state lend to callbacks, and those parts' addresses.
    pub lent: Vec<Lent<'a>>,
    pub lenders: Vec<usize>,
}

impl<'a> StateParts<'a> {
    pub fn of(state: &'a mut dyn Params) -> Result<Self> {
        let (entries, lenders) = entries_and_lenders(state)?;
        let mut tensors = Vec::with_capacity(entries.len());
        let mut numbers = Vec::with_capacity(entries.len());
        for entry in entries {
            match entry.slot {
                Slot::Tensor(var) => tensors.push(var),
                Slot::State(number) if number.number().is_some() => numbers.push(number),
                Slot::State(_) => {}
            }
        }
        let (lenders, lent) = lenders.into_iter().unzip();
        Ok(Self { tensors, numbers, lent, lenders })
    }

    pub fn counters(&self) -> Vec<Counter> {
        self.numbers
            .iter()
            .filter_map(|state| Some(Counter::at(&**state, state.number()?)))
            .collect()
    }

    /// Whether each handle is frozen. A plain clone outside the state can change that.
    pub fn frozen(&self) -> impl Iterator<Item = bool> {
        self.tensors.iter().map(|var| var.is_frozen())
    }

    /// For each handle, the first that is the same tensor with the same values.
    pub fn leaders(&self) -> Vec<usize> {
        let mut firsts = IdMap::default();
        let leader = |(n, var): (usize, &&mut Var)| {
            let first = *firsts.entry(var.id()).or_insert(n);
            if self.tensors[first].array().is_same(var.array()) { first } else { n }
        };
        self.tensors.iter().enumerate().map(leader).collect()
    }
}

/// The path of the state's number at `position`.
pub fn path_of_number(state: &dyn Params, position: usize) -> String {
    let all = entries(state, Paths::Named).into_iter();
    let mut numbers =
        all.filter(|entry| matches!(entry.slot, Slot::State(x) if x.number().is_some()));
    numbers.nth(position).map(|entry| entry.path).unwrap_or_default()
}
