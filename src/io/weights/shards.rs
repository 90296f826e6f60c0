//! One set of tensors in several files, with the index that Hugging Face's tools use.

use super::container::{Archive, Contents};
use super::header::HEADER_LIMIT;
use crate::array::Array;
use crate::backend::fallible;
use crate::error::Result;
use crate::io::{Fault, about, atomic};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::Path;

pub(super) fn is_index(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "json")
}

#[derive(Default)]
struct Index {
    /// The shard of each tensor.
    shards: BTreeMap<String, String>,
    /// Python's tools put a user's metadata here, and not in the shards.
    metadata: BTreeMap<String, String>,
}

fn read_index(path: &Path) -> Result<Index, Fault> {
    let file = File::open(path)?;
    let length = file.metadata()?.len();
    if length > HEADER_LIMIT {
        let message = format!("the index has {length} bytes, past the limit of {HEADER_LIMIT}");
        return Err(Fault::format(message));
    }
    let damaged = |error| Fault::format(format!("not an index with a `weight_map`: {error}"));
    let text = fallible::read_to_end(file, length)?;
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
    let index: Value = serde_json::from_slice(text).map_err(damaged)?;
    let shards: BTreeMap<String, String> =
        serde_json::from_value(index["weight_map"].clone()).map_err(damaged)?;
    let pairs = index["metadata"].as_object().into_iter().flatten();
    let metadata = pairs.filter_map(|(key, text)| Some((key.clone(), text.as_str()?.into())));
    match shards.values().find(|shard| Path::new(shard).file_name() != Some(shard.as_ref())) {
        Some(shard) => Err(Fault::format(format!("the shard `{shard}` is not beside the index"))),
        None => Ok(Index { shards, metadata: metadata.collect() }),
    }
}

/// Opens a file, or all the shards of an index.
pub(super) fn open(path: &Path) -> Result<Archive<'static>> {
    let mut archive = Archive::new(path);
    if !is_index(path) {
        return archive.add_file(path).map(|()| archive);
    }
    let Index { shards, metadata } = about(path, || read_index(path))?;
    archive.metadata = metadata;
    for shard in BTreeSet::from_iter(shards.values()) {
        archive.add_file(&path.with_file_name(shard))?;
    }
    match shards.iter().find(|(name, _)| !archive.records.contains_key(*name)) {
        Some((name, shard)) => Err(Fault::format(format!("`{shard}` lacks `{name}`")).at(path)),
        None => Ok(archive),
    }
}

fn bytes((_, array): &(String, Array)) -> u64 {
    (array.count() * array.dtype().size()) as u64
}

/// Runs of at most `limit` bytes, or of one tensor.
fn split(tensors: &[(String, Array)], limit: u64) -> Vec<&[(String, Array)]> {
    let (mut runs, mut start, mut size) = (Vec::new(), 0, 0);
    for (n, tensor) in tensors.iter().enumerate() {
        if n > start && size + bytes(tensor) > limit {
            runs.push(&tensors[start..n]);
            (start, size) = (n, 0);
        }
        size += bytes(tensor);
    }
    runs.push(&tensors[start..]);
    runs
}

/// The new shards take names that the old index does not use, so replacing the index switches from
/// one whole set to the other. Then the old set is removed.
pub(super) fn save(
    tensors: &[(String, Array)],
    metadata: &BTreeMap<String, String>,
    path: &Path,
    limit: u64,
) -> Result<()> {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let stem = stem.trim_end_matches(".index").trim_end_matches(".safetensors");
    let old = BTreeSet::from_iter(read_index(path).unwrap_or_default().shards.into_values());
    let runs = split(tensors, limit);
    let shard = |n: usize| {
        let name = |mark: String| format!("{stem}-{n:05}-of-{:05}{mark}.safetensors", runs.len());
        let marks = std::iter::once(String::new()).chain((2u64..).map(|take| format!("-{take}")));
        marks.map(name).find(|name| !old.contains(name)).expect("the marks never end")
    };
    let names: Vec<String> = (1..=runs.len()).map(shard).collect();
    // A shard that cannot be removed wastes space, and harms neither set.
    let remove = |name: &String| drop(fs::remove_file(path.with_file_name(name)));

    let mut index = BTreeMap::new();
    for (n, (run, name)) in runs.iter().zip(&names).enumerate() {
        let shard = path.with_file_name(name);
        atomic::replace_for(
            path,
            &shard,
            Box::new(|file| Contents::new(run, metadata)?.write(file)),
        )
        .inspect_err(|_| names[..n].iter().for_each(remove))?;
        index.extend(run.iter().map(|(tensor, _)| (tensor, name)));
    }
    let total: u64 = tensors.iter().map(bytes).sum();
    let index = json!({ "metadata": { "total_size": total }, "weight_map": index });
    atomic::replace(path, |file| {
        Ok(serde_json::to_writer_pretty(file, &index).map_err(std::io::Error::from)?)
    })?;
    // A copied index may still name the shards of its original, which are not ours to remove.
    let ours = |name: &&String| {
        let number = name.strip_prefix(stem).and_then(|rest| rest.split_once("-of-"));
        number.is_some_and(|(number, _)| number.len() == "-00001".len())
    };
    old.iter().filter(ours).for_each(remove);
    Ok(())
}
