//! Loading in three steps: match every name, shape and type; read every array; and only then
//! change the model.

use super::container::{Archive, Files, Record};
use super::{LoadReport, Safetensors};
use crate::array::Array;
use crate::autodiff::{IdMap, IdSet, Var};
use crate::error::{Error, Result};
use crate::io::Fault;
use crate::io::stream::{Encoding, Order, converts};
use crate::module::{Params, Paths, Slot, State, entries_mut};
use std::collections::HashSet;

/// A place in the model.
struct Target<'a> {
    name: String,
    order: Order,
    /// The present value, which gives the shape, the type and the device.
    old: Array,
    slot: Slot<&'a mut Var, &'a mut dyn State>,
}

/// What the file has for a target.
struct Match<'a> {
    name: &'a str,
    old: &'a Array,
    record: &'a Record,
    encoding: Encoding,
}

/// The places that take one value each: the handles of a tied tensor together, and others alone.
fn targets<'a>(options: &Safetensors, value: &'a mut dyn Params) -> Result<Vec<Vec<Target<'a>>>> {
    let entries = entries_mut(value, Paths::Named)?;
    let tensors = entries.iter().filter_map(|entry| entry.tensor());
    let tied: IdSet = tensors.filter(|var| var.is_tied()).map(|var| var.id()).collect();
    let (mut groups, mut positions) = (Vec::<Vec<_>>::new(), IdMap::default());
    for entry in entries {
        let tie = entry.tensor().map(|var| var.id()).filter(|id| tied.contains(id));
        let position = tie.map_or(groups.len(), |id| *positions.entry(id).or_insert(groups.len()));
        let old = match &entry.slot {
            Slot::Tensor(var) => var.array().clone(),
            Slot::State(state) => state.pack()?,
        };
        let (name, order) = (options.name(&entry.path), options.order(&entry.path));
        groups.resize_with(groups.len().max(position + 1), Vec::new);
        groups[position].push(Target { name, order, old, slot: entry.slot });
    }
    Ok(groups)
}

impl<'a> Match<'a> {
    /// The error says how `record` does not fit.
    fn new(target: &'a Target<'_>, record: &'a Record) -> Result<Self, String> {
        let Target { name, order, old, .. } = target;
        let (stored, dims, wanted) = (&record.info, order.view(old.layout()).dims, old.dtype());
        if stored.shape != *dims {
            return Err(format!(
                "`{name}` is {:?} in the file, but {dims:?} is needed",
                stored.shape
            ));
        }
        let Some(dtype) = record.dtype().filter(|&dtype| converts(dtype, wanted)) else {
            let stored = stored.dtype.to_string().to_lowercase();
            return Err(format!("`{name}` is {stored} in the file, but {wanted} is needed"));
        };
        Ok(Self {
            name,
            old,
            record,
            encoding: Encoding { dtype, big_endian: false, order: *order },
        })
    }
}

/// The value of one group, if the file has any of its names. Where it has several, they must agree.
fn read(files: &mut Files<'_>, matches: &[Match<'_>]) -> Result<Option<Array>> {
    let Some((first, others)) = matches.split_first() else { return Ok(None) };
    let old = first.old;
    let array = files.read(first.record, |source| {
        first.encoding.read(source, *old.dims(), old.dtype(), old.place())
    })?;
    for other in others {
        files.read(other.record, |source| match other.encoding.matches(source, &array)? {
            true => Ok(()),
            false => Err(Fault::format(format!(
                "`{}` and `{}` are tied in the model, but differ in the file",
                first.name, other.name
            ))),
        })?;
    }
    Ok(Some(array))
}

/// The first handle takes `array`, and its ties follow it, so that all end with one version.
fn commit(group: Vec<Target<'_>>, array: Array) -> Result<()> {
    let mut leader: Option<&Var> = None;
    for target in group {
        match (target.slot, leader) {
            (Slot::State(state), _) => state.unpack(&array)?,
            (Slot::Tensor(var), Some(leader)) => var.follow(leader),
            (Slot::Tensor(var), None) => {
                *var.array_mut() = array.clone();
                leader = Some(var);
            }
        }
    }
    Ok(())
}

pub(super) fn load(
    options: &Safetensors,
    value: &mut dyn Params,
    archive: Archive<'_>,
) -> Result<LoadReport, Error> {
    let Archive { path, records, metadata, mut files } = archive;
    let groups = targets(options, value)?;

    // A file that stores a tied tensor once maps its other names to that one in the metadata.
    let find = |name: &str| {
        records.get_key_value(name).or_else(|| records.get_key_value(metadata.get(name)?))
    };
    let (mut plan, mut used) = (Vec::new(), HashSet::new());
    let (mut problems, mut missing) = (Vec::new(), Vec::new());
    for group in &groups {
        if group.iter().all(|target| find(&target.name).is_none()) {
            missing.extend(group.iter().map(|target| target.name.clone()));
        }
        let mut matches = Vec::new();
        for target in group {
            let Some((name, record)) = find(&target.name) else { continue };
            used.insert(name);
            match Match::new(target, record) {
                Ok(found) => matches.push(found),
                Err(problem) => problems.push(problem),
            }
        }
        plan.push(matches);
    }
    let unused = records.keys().filter(|name| !used.contains(name) && options.expects(name));
    let extra: Vec<String> = unused.cloned().collect();
    if !options.lenient {
        problems.extend(missing.iter().map(|name| format!("`{name}` is missing from the file")));
        problems.extend(extra.iter().map(|name| format!("`{name}` is extra in the file")));
    }
    if !problems.is_empty() {
        let list = problems.join("\n  ");
        return Err(Fault::format(format!("the tensors do not fit the model:\n  {list}")).at(&path));
    }

    let arrays: Vec<_> = plan.iter().map(|found| read(&mut files, found)).collect::<Result<_>>()?;
    for (group, array) in groups.into_iter().zip(arrays) {
        array.map_or(Ok(()), |array| commit(group, array))?;
    }
    Ok(LoadReport { missing, extra, metadata })
}
