//! From a model to named arrays, and from those to a file.

use super::container::{Contents, IN_MEMORY};
use super::header::METADATA_KEY;
use super::placement::{Placement, placements};
use super::{Safetensors, shards};
use crate::array::Array;
use crate::error::{Error, Result};
use crate::io::{about, atomic};
use crate::module::Params;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

const DEFAULT_SHARD_SIZE: u64 = 5_000_000_000;

/// The arrays under their names in the file, and the metadata.
fn contents(
    options: &Safetensors,
    value: &dyn Params,
) -> Result<(Vec<(String, Array)>, BTreeMap<String, String>)> {
    let (mut tensors, mut metadata) = (Vec::<(String, Array)>::new(), options.metadata.clone());
    let (mut names, mut first) = (HashSet::from([METADATA_KEY.to_string()]), HashMap::new());
    for (info, placements) in placements(options, value)? {
        let picked = placements.into_iter().filter(|placement| placement.is_picked);
        for Placement { name, order, rows, values, .. } in picked {
            if !names.insert(name.clone()) {
                return Err(Error::Argument(format!("save: the name `{name}` is used twice")));
            }
            let array = values.with_layout(|layout| order.view(layout));
            let earlier = *first.entry((info.id, rows)).or_insert(tensors.len());
            match tensors.get(earlier) {
                Some((kept, same)) if options.ties_once && same.is_same(&array) => {
                    metadata.insert(name, kept.clone());
                }
                _ => tensors.push((name, array)),
            }
        }
    }
    Ok((tensors, metadata))
}

pub(super) fn to_path(options: &Safetensors, value: &dyn Params, path: &Path) -> Result<()> {
    let (tensors, metadata) = contents(options, value)?;
    match (shards::is_index(path), options.shard_size) {
        (true, size) => shards::save(&tensors, &metadata, path, size.unwrap_or(DEFAULT_SHARD_SIZE)),
        (false, None) => {
            atomic::replace(path, |file| Contents::new(&tensors, &metadata)?.write(file))
        }
        (false, Some(_)) => Err(Error::Argument(format!(
            "save: shards need the path of an index, such as `{}.index.json`",
            path.display()
        ))),
    }
}

pub(super) fn to_bytes(options: &Safetensors, value: &dyn Params) -> Result<Vec<u8>> {
    let (tensors, metadata) = contents(options, value)?;
    about(Path::new(IN_MEMORY), || Contents::new(&tensors, &metadata)?.to_bytes())
}
