//! Running a model on other tensors than its own.

use super::{Params, Paths, Slot, Visitor, VisitorMut};
use crate::autodiff::{IdMap, Var};
use crate::error::Result;

/// Calls `run` with a copy of `model` that has `stand_ins` for the tensors with those ids.
pub(crate) fn with_substitutes<M: Params + Clone, R>(
    model: &M,
    stand_ins: &IdMap<Var>,
    run: impl FnOnce(&M) -> R,
) -> Result<R> {
    let mut copy = model.clone();
    substitute(model, &mut copy, stand_ins)?;
    Ok(run(&copy))
}

fn substitute(model: &dyn Params, copy: &mut dyn Params, stand_ins: &IdMap<Var>) -> Result<()> {
    let copy = VisitorMut::over(copy, Paths::Unnamed).writable()?;
    for (mode, original) in copy.modes.into_iter().zip(Visitor::over(model, Paths::Unnamed).modes) {
        mode.stage_for(original);
    }
    for entry in copy.entries {
        if let Slot::Tensor(var) = entry.slot
            && let Some(stand_in) = stand_ins.get(&var.id())
        {
            *var = stand_in.clone().with_tie(var.is_tied());
        }
    }
    Ok(())
}
