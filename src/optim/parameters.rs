//! Pairs a model's trainable tensors with their gradients, and refuses what would go wrong silently.

use crate::array::Array;
use crate::autodiff::{Gradients, Id, IdMap, Var};
use crate::error::{Error, Result};
use crate::module::{Kind, Params, Paths, Slot, entries_mut};

/// One trainable tensor.
pub(super) struct Parameter<'a> {
    pub var: &'a mut Var,
    /// Its other handles in the model.
    pub ties: Vec<&'a mut Var>,
}

impl Parameter<'_> {
    /// Gives the ties the values and the version of `var`.
    pub fn restore_ties(&mut self) {
        self.ties.iter_mut().for_each(|tie| tie.follow(self.var));
    }
}

/// Why a tensor cannot be updated. The paths are looked up only then.
pub(super) enum Refusal {
    Twice(Id),
    PartlyFrozen(Id),
    Unknown(Id),
    NoGradient(Id, Error),
    Other(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl Refusal {
    #[cold]
    pub fn explain(self, model: &dyn Params) -> Error {
        let paths = |id: Id| {
            let params = model.params().into_iter().filter(|param| param.id == id);
            params.map(|param| format!("`{}`", param.path)).collect::<Vec<_>>().join(" and ")
        };
        Error::Gradient(match self {
            Self::Twice(id) => format!(
                "{} are clones of one tensor. Build each on its own, or use `deep_copy`; to share \
                 a weight, use `tied`",
                paths(id)
            ),
            Self::PartlyFrozen(id) => {
                format!("{} are one tensor, which is trainable in only some places", paths(id))
            }
            Self::Unknown(id) => {
                format!(
                    "{} was not in the model that this optimizer was made for, or was frozen then. \
                     For a copy of that model, call `attach`; to `unfreeze` later, make the \
                     optimizer before the `freeze`",
                    paths(id)
                )
            }
            Self::NoGradient(id, reason) => format!(
                "{}: {reason}. To leave it as it is, use `freeze`, `Frozen` or `allow_missing_gradients`",
                paths(id)
            ),
            Self::Other(error) => return error,
        })
    }
}

/// Each trainable tensor once, in the model's order.
pub(super) fn parameters(model: &mut dyn Params) -> Result<Vec<Parameter<'_>>, Refusal> {
    let entries = entries_mut(model, Paths::Unnamed)?;
    let mut found: Vec<Parameter<'_>> = Vec::with_capacity(entries.len());
    let mut positions = IdMap::with_capacity_and_hasher(entries.len(), Default::default());
    for entry in entries {
        let Slot::Tensor(var) = entry.slot else { continue };
        let id = var.id();
        let new = (entry.kind == Kind::Trainable).then_some(found.len());
        match (*positions.entry(id).or_insert(new), new) {
            (None, None) => {}
            (Some(_), None) | (None, Some(_)) => return Err(Refusal::PartlyFrozen(id)),
            (Some(first), _) if first == found.len() => {
                found.push(Parameter { var, ties: Vec::new() })
            }
            (Some(first), _) => {
                let earlier = &mut found[first];
                if !var.is_tied() {
                    if !earlier.var.is_tied() {
                        return Err(Refusal::Twice(id));
                    }
                    // The handle that is not a tie leads.
                    earlier.ties.push(std::mem::replace(&mut earlier.var, var));
                } else {
                    earlier.ties.push(var);
                }
            }
        }
    }
    Ok(found)
}

/// The gradient of `var`; `None` if it has none and that is allowed.
pub(super) fn gradient<'a>(
    gradients: &'a Gradients,
    var: &Var,
    allow_missing: bool,
) -> Result<Option<&'a Array>, Refusal> {
    if allow_missing && !gradients.has(var) {
        return Ok(None);
    }
    gradients.find(var).map(Some).map_err(|reason| Refusal::NoGradient(var.id(), reason))
}

#[cfg(test)]
mod tests {
    use crate::prelude::*;

    #[test]
    fn a_tied_weight_is_updated_in_place() {
        let weight: Tensor<Rank1<64>> = Cpu::default().ones();
        let mut model = [weight.tied(), weight];
        let mut adam = Adam::new(&model, AdamConfig::default());
        let address = |x: &Tensor<_>| x.var.array().elements::<f32>().as_ptr();
        let start = address(&model[0]);
        for _ in 0..3 {
            let gradients = (model[0].trace() * &model[1]).sum().backward();
            adam.update(&mut model, &gradients).unwrap();
            assert_eq!(model.each_ref().map(address), [start; 2]);
        }
        assert!(model[0].get([0]) < 1.0);
    }
}
