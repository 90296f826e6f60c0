//! Loading in three steps: match every name, shape and type; read every array; and only then
//! change the model.

use super::container::{Archive, Files, Record};
use super::placement::{Placement, placements};
use super::{LoadReport, Safetensors, misfit};
use crate::array::Array;
use crate::autodiff::{IdMap, IdSet, Var};
use crate::error::{Error, Result, catch};
use crate::io::Fault;
use crate::io::stream::{Encoding, converts};
use crate::module::{Params, Paths, Slot, State, entries, entries_mut};
use std::collections::{BTreeMap, HashSet};

/// What takes one value: the handles of a tied tensor together, or any other entry alone.
struct Target {
    /// Its positions among the model's entries.
    entries: Vec<usize>,
    /// For each run of rows that the file has as a tensor, the placement that each handle gives it.
    pieces: Vec<Vec<Placement>>,
}

/// What the file has for a placement.
struct Match<'a> {
    placement: &'a Placement,
    record: &'a Record,
    encoding: Encoding,
}

fn targets(options: &Safetensors, value: &dyn Params) -> Result<Vec<Target>> {
    let all = entries(value, Paths::Unnamed);
    let tensors = all.iter().filter_map(|entry| entry.tensor());
    let tied: IdSet = tensors.filter(|var| var.is_tied()).map(|var| var.id()).collect();
    let (mut targets, mut positions) = (Vec::<Target>::new(), IdMap::default());
    for (entry, (info, placements)) in placements(options, value)?.into_iter().enumerate() {
        let position = match tied.contains(&info.id) {
            true => *positions.entry(info.id).or_insert(targets.len()),
            false => targets.len(),
        };
        if position == targets.len() {
            let pieces = placements.iter().map(|_| Vec::new()).collect();
            targets.push(Target { entries: Vec::new(), pieces });
        }
        let target = &mut targets[position];
        if target.pieces.len() != placements.len() {
            let path = info.path;
            let message = format!("separate_qkv: only one side of the tie at `{path}` is packed");
            return Err(Error::Argument(message));
        }
        target.entries.push(entry);
        target.pieces.iter_mut().zip(placements).for_each(|(piece, place)| piece.push(place));
    }
    Ok(targets)
}

/// A file that stores a tied tensor once maps its other names to that one in the metadata.
pub(super) fn find<'a>(
    records: &'a BTreeMap<String, Record>,
    metadata: &BTreeMap<String, String>,
    name: &str,
) -> Option<(&'a String, &'a Record)> {
    records.get_key_value(name).or_else(|| records.get_key_value(metadata.get(name)?))
}

/// The array of each handle in `value` of which a load would keep nothing.
pub(super) fn replaced(
    options: &Safetensors,
    value: &dyn Params,
    Archive { records, metadata, .. }: &Archive<'_>,
) -> Result<Vec<Array>> {
    let is_read = |at: &Placement| at.is_picked && find(records, metadata, &at.name).is_some();
    let mut targets = targets(options, value)?;
    targets.retain(|target| target.pieces.iter().all(|piece| piece.iter().any(is_read)));
    let all = entries(value, Paths::Unnamed);
    let handles = targets.iter().flat_map(|target| &target.entries);
    Ok(handles.filter_map(|&entry| Some(all[entry].tensor()?.array().clone())).collect())
}

impl<'a> Match<'a> {
    /// The error says how `record` does not fit.
    fn new(placement: &'a Placement, record: &'a Record) -> Result<Self, String> {
        let Placement { name, order, is_counter, values, .. } = placement;
        let (dims, wanted) = (order.view(values.layout()).dims, values.dtype());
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
        let encoding = Encoding { dtype, big_endian: false, order: *order };
        Ok(Self { placement, record, encoding })
    }

    /// The placement's new values.
    fn read(&self, files: &mut Files<'_>, is_placeholder: IsPlaceholder<'_>) -> Result<Array> {
        let Self { placement: Placement { values: old, is_counter, .. }, record, encoding } = *self;
        // The order of a kernel's sums follows its operands' strides. A view that still has the
        // values that it was made with was a view when it was saved, and must stay one.
        if !old.layout().is_contiguous()
            && !is_placeholder(old)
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

/// Tells the arrays that only stand where a draw was skipped.
type IsPlaceholder<'a> = &'a dyn Fn(&Array) -> bool;

/// The values of one piece, if the file has any of its names. Where it has several, they must agree.
fn read_piece(
    files: &mut Files<'_>,
    matches: &[Match<'_>],
    is_placeholder: IsPlaceholder<'_>,
) -> Result<Option<Array>> {
    let Some((first, others)) = matches.split_first() else { return Ok(None) };
    let array = first.read(files, is_placeholder)?;
    for other in others {
        files.read(other.record, |source| match other.encoding.matches(source, &array)? {
            true => Ok(()),
            false => Err(Fault::format(format!(
                "`{}` and `{}` are tied in the model, but differ in the file",
                first.placement.name, other.placement.name
            ))),
        })?;
    }
    Ok(Some(array))
}

/// The new value of `target`, if any of its pieces was `read`. The others keep their values.
fn assemble(target: &Target, mut read: Vec<Option<Array>>) -> Result<Option<Array>> {
    if target.pieces[0][0].rows.is_none() || read.iter().all(Option::is_none) {
        return Ok(read.remove(0));
    }
    let piece = |(new, piece): (Option<Array>, &Vec<Placement>)| {
        Var::from(new.unwrap_or_else(|| piece[0].values.clone()))
    };
    let pieces = read.into_iter().zip(&target.pieces).map(piece).collect();
    catch(|| Ok(Some(Var::concat(pieces, 0).into_array())))
}

/// The first handle takes `array`, and its ties follow it, so that all end with one version.
fn commit<'a>(
    slots: impl Iterator<Item = Slot<&'a mut Var, &'a mut dyn State>>,
    array: Array,
) -> Result<()> {
    let mut leader: Option<&Var> = None;
    for slot in slots {
        match (slot, leader) {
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
    is_placeholder: IsPlaceholder<'_>,
) -> Result<LoadReport, Error> {
    let Archive { path, records, metadata, mut files } = archive;
    let targets = targets(options, value)?;
    let slots = entries_mut(value, Paths::Unnamed)?.into_iter().map(|entry| Some(entry.slot));
    let mut slots: Vec<_> = slots.collect();
    let pieces = || targets.iter().flat_map(|target| &target.pieces);

    let (mut plan, mut used) = (Vec::new(), HashSet::new());
    let (mut wrong, mut missing) = (Vec::new(), Vec::<&Placement>::new());
    for piece in pieces() {
        let found = piece.iter().filter_map(|at| Some((at, find(&records, &metadata, &at.name)?)));
        let mut found: Vec<_> = found.collect();
        used.extend(found.iter().map(|(_, (name, _))| *name));
        found.retain(|(placement, _)| placement.is_picked);
        if found.is_empty() {
            missing.extend(piece.iter().filter(|placement| placement.is_picked));
        }
        let mut matches = Vec::new();
        for (placement, (_, record)) in found {
            match Match::new(placement, record) {
                Ok(found) => matches.push(found),
                Err(fault) => wrong.push(fault),
            }
        }
        plan.push(matches);
    }
    let unused = records.keys().filter(|name| !used.contains(name) && options.expects(name));
    let extra: Vec<String> = unused.cloned().collect();
    let needed = missing.iter().filter(|placement| !placement.is_counter);
    let needed: Vec<String> = needed.map(|placement| placement.name.clone()).collect();
    let (lacks, surplus) = if options.lenient { (&[][..], &[][..]) } else { (&*needed, &*extra) };
    if [&*wrong, lacks, surplus].iter().any(|faults| !faults.is_empty()) {
        let picked = pieces().flatten().filter(|placement| placement.is_picked);
        let wanted: Vec<_> = picked.map(|placement| placement.name.as_str()).collect();
        let stored: Vec<_> = records.keys().map(String::as_str).collect();
        let hint = misfit::hint(options, &wanted, &stored);
        return Err(Fault::format(misfit::message(&wrong, lacks, surplus, hint)).at(&path));
    }
    let missing = missing.into_iter().map(|placement| placement.name.clone()).collect();

    let mut read = plan.iter().map(|matches| read_piece(&mut files, matches, is_placeholder));
    let value_of = |target: &Target| {
        assemble(target, read.by_ref().take(target.pieces.len()).collect::<Result<_>>()?)
    };
    let arrays: Vec<_> = targets.iter().map(value_of).collect::<Result<_>>()?;
    for (target, array) in targets.iter().zip(arrays) {
        let handles = target.entries.iter().filter_map(|&entry| slots[entry].take());
        array.map_or(Ok(()), |array| commit(handles, array))?;
    }
    Ok(LoadReport { missing, extra, metadata })
}
