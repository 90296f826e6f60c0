//! Changing the tensors of a model that a function picks: their values, or whether they learn.

use super::{Kind, ParamInfo, Params, Paths, Slot, entries_mut};
use crate::array::Array;
use crate::autodiff::Var;
use crate::error::{Error, Result, catch};
use crate::value::Value;
use std::collections::HashMap;

/// Each handle of a tensor, with its description.
fn handles(model: &mut dyn Params) -> Result<Vec<(ParamInfo, &mut Var)>> {
    let entries = entries_mut(model, Paths::Named)?.into_iter();
    let described = entries.filter_map(|entry| match entry.slot {
        Slot::Tensor(var) => Some((ParamInfo::of(entry.path, entry.kind, var), var)),
        Slot::State(_) => None,
    });
    Ok(described.collect())
}

/// The error for an `op` that was left with none of the `candidates`.
pub(crate) fn none_picked(op: &str, what: &str, candidates: &[ParamInfo]) -> Error {
    Error::Argument(match candidates {
        [] => format!("{op}: the model has no {what}"),
        [first, .., last] => format!(
            "{op}: no {what} was picked. The paths go from `{}` to `{}`",
            first.path, last.path
        ),
        [only] => format!("{op}: no {what} was picked. The only one is `{}`", only.path),
    })
}

pub(super) fn freeze(
    model: &mut dyn Params,
    pick: &mut dyn FnMut(&ParamInfo) -> bool,
) -> Result<()> {
    let mut handles = handles(model)?;
    handles.retain(|(param, _)| param.kind != Kind::Buffer);
    let (picked, others): (Vec<_>, Vec<_>) = handles.into_iter().partition(|(p, _)| pick(p));
    if picked.is_empty() {
        let others: Vec<_> = others.into_iter().map(|(param, _)| param).collect();
        return Err(none_picked("freeze", "parameter", &others));
    }
    for (_, var) in picked.into_iter().filter(|(param, _)| param.kind == Kind::Trainable) {
        var.freeze();
    }
    for (_, tie) in others.into_iter().filter(|(_, var)| var.is_frozen()) {
        tie.freeze();
    }
    Ok(())
}

pub(super) fn unfreeze(
    model: &mut dyn Params,
    pick: &mut dyn FnMut(&ParamInfo) -> bool,
) -> Result<()> {
    let mut handles = handles(model)?;
    handles.retain(|(param, var)| match param.kind {
        Kind::Trainable => true,
        Kind::Frozen => var.is_frozen(),
        Kind::Buffer => false,
    });
    let picked: Vec<_> = handles.iter().filter(|(param, _)| pick(param)).collect();
    if picked.is_empty() {
        let all: Vec<_> = handles.into_iter().map(|(param, _)| param).collect();
        return Err(none_picked("unfreeze", "parameter outside a `Frozen`", &all));
    }
    picked.iter().filter(|(_, var)| var.is_frozen()).for_each(|(_, var)| var.make_trainable());
    Ok(())
}

/// Works out every new value before it writes any.
pub(crate) fn map_tensors(
    op: &str,
    model: &mut dyn Params,
    change: &mut dyn FnMut(&ParamInfo, Value) -> Value,
) -> Result<()> {
    // A clone that has gone stale has other values, and is a tensor of its own.
    let (mut tensors, mut positions) = (Vec::<(ParamInfo, Vec<&mut Var>)>::new(), HashMap::new());
    for (param, var) in handles(model)? {
        let position = *positions.entry((var.id(), var.version())).or_insert(tensors.len());
        match tensors.get_mut(position) {
            Some((_, ties)) => ties.push(var),
            None => tensors.push((param, vec![var])),
        }
    }
    let mut results = Vec::with_capacity(tensors.len());
    for (param, handles) in &tensors {
        let op = format!("{op}: `{}`", param.path);
        let result = change(param, Value::of_var(handles[0].clone())).into_leaf(&op)?.var;
        results.push(fitted(&op, result, handles[0].array())?);
    }
    for ((_, handles), result) in tensors.into_iter().zip(results) {
        if !result.array().is_same(handles[0].array()) {
            assign(handles, result);
        }
    }
    Ok(())
}

/// `new` with the type and on the device of `old`.
fn fitted(op: &str, mut new: Var, old: &Array) -> Result<Var> {
    let (given, needed) = (new.dtype(), old.dtype());
    if new.dims() != old.dims() {
        let (given, needed) = (new.dims(), old.dims());
        return Err(Error::Shape(format!("{op} has the shape {needed:?}, but is given {given:?}")));
    }
    if given != needed && !(given.is_float() && needed.is_float()) {
        return Err(Error::Type(format!("{op} holds {needed}, but is given {given}")));
    }
    let array = catch(|| new.array().clone().cast(needed).to_place(old.place()))?;
    *new.array_mut_unversioned() = array;
    Ok(new)
}

/// Writes `source` to the handles of one tensor, so that all end with one version.
pub(super) fn assign(mut handles: Vec<&mut Var>, source: Var) {
    let (first, ties) = handles.split_first_mut().expect("a tensor has a handle");
    first.assign(source);
    ties.iter_mut().for_each(|tie| tie.follow(first));
}
