//! Loading in three steps: match every name, shape and type; read every array; and only then
//! change the model.

use super::container::{Archive, Files, Record};
use super::{LoadReport, Safetensors, misfit};
use crate::array::Array;
use crate::autodiff::{IdMap, IdSet, Var};
use crate::element::DType;
use crate::error::{Error, Result};
use crate::io::Fault;
use crate::io::stream::{Encoding, Order, converts};
use crate::module::{Params, Paths, Slot, State, entries_mut};
use std::collections::HashSet;

/// A place in the model.
struct Target<'a> {
    name: String,
    order: Order,
    /// Whether it is a batch norm's count of batches. That changes no output, and PyTorch takes a
    /// file that lacks it, or has it as any type or with the shape `[1]`.
    is_counter: bool,
    /// The present value, which gives the shape, the type and the device.
    old: Array,
    slot: Slot<&'a mut Var, &'a mut dyn State>,
}

/// What the file has for a target.
struct Match<'a, 'b> {
    target: &'a Target<'b>,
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
        let (name, order) = (options.name(&entry.path), options.order(&entry.path, old.rank())?);
        groups.resize_with(groups.len().max(position + 1), Vec::new);
        let is_counter = entry.path.rsplit('.').next() == Some("num_batches_tracked")
            && (old.dtype(), old.rank()) == (DType::I64, 0);
        groups[position].push(Target { name, order, is_counter, old, slot: entry.slot });
    }
    Ok(groups)
}

impl<'a, 'b> Match<'a, 'b> {
    /// The error says how `record` does not fit.
    fn new(target: &'a Target<'b>, record: &'a Record) -> Result<Self, String> {
        let Target { name, order, is_counter, old, .. } = target;
        let (dims, wanted) = (order.view(old.layout()).dims, old.dtype());
        let misfit = |stored: String, needed: String| {
            format!("`{name}` is {stored} in the file, but {needed} is needed")
        };
        let dtype = record.dtype.clone().map_err(|stored| misfit(stored, wanted.to_string()))?;
        if !(record.shape == *dims || *is_counter && record.shape == [1]) {
            return Err(misfit(format!("{:?}", record.shape), format!("{dims:?}")));
        }
        if !(converts(dtype, wanted) || *is_counter) {
            return Err(misfit(dtype.to_string(), wanted.to_string()));
        }
        Ok(Self { target, record, encoding: Encoding { dtype, big_endian: false, order: *order } })
    }

    /// The target's new value.
    fn read(&self, files: &mut Files<'_>) -> Result<Array> {
        let Self { target: Target { old, is_counter, .. }, record, encoding } = *self;
        // The order of a kernel's sums follows its operands' strides. A view that still has the
        // values that it was made with was a view when it was saved, and must stay one.
        if !old.layout().is_contiguous()
            && files.read(record, |file| encoding.matches(file, old))?
        {
            return Ok(old.clone());
        }
        let dtype = if *is_counter { encoding.dtype } else { old.dtype() };
        files.read(record, |file| {
            Ok(encoding.read(file, *old.dims(), dtype, old.place())?.cast(old.dtype()))
        })
    }
}

/// The value of one group, if the file has any of its names. Where it has several, they must agree.
fn read(files: &mut Files<'_>, matches: &[Match<'_, '_>]) -> Result<Option<Array>> {
    let Some((first, others)) = matches.split_first() else { return Ok(None) };
    let array = first.read(files)?;
    for other in others {
        files.read(other.record, |source| match other.encoding.matches(source, &array)? {
            true => Ok(()),
            false => Err(Fault::format(format!(
                "`{}` and `{}` are tied in the model, but differ in the file",
                first.target.name, other.target.name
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
    let (mut wrong, mut missing) = (Vec::new(), Vec::<&Target<'_>>::new());
    for group in &groups {
        if group.iter().all(|target| find(&target.name).is_none()) {
            missing.extend(group);
        }
        let mut matches = Vec::new();
        for target in group {
            let Some((name, record)) = find(&target.name) else { continue };
            used.insert(name);
            match Match::new(target, record) {
                Ok(found) => matches.push(found),
                Err(fault) => wrong.push(fault),
            }
        }
        plan.push(matches);
    }
    let unused = records.keys().filter(|name| !used.contains(name) && options.expects(name));
    let extra: Vec<String> = unused.cloned().collect();
    let needed = missing.iter().filter(|target| !target.is_counter);
    let needed: Vec<String> = needed.map(|target| target.name.clone()).collect();
    let (lacks, surplus) = if options.lenient { (&[][..], &[][..]) } else { (&*needed, &*extra) };
    if [&*wrong, lacks, surplus].iter().any(|faults| !faults.is_empty()) {
        let wanted: Vec<_> = groups.iter().flatten().map(|target| target.name.as_str()).collect();
        let stored: Vec<_> = records.keys().map(String::as_str).collect();
        let hint = misfit::hint(options, &wanted, &stored);
        return Err(Fault::format(misfit::message(&wrong, lacks, surplus, hint)).at(&path));
    }
    let missing = missing.into_iter().map(|target| target.name.clone()).collect();

    let arrays: Vec<_> = plan.iter().map(|found| read(&mut files, found)).collect::<Result<_>>()?;
    for (group, array) in groups.into_iter().zip(arrays) {
        array.map_or(Ok(()), |array| commit(group, array))?;
    }
    Ok(LoadReport { missing, extra, metadata })
}
