//! Reading the header of a safetensors file, which the `safetensors` crate defines and validates.

use crate::backend::fallible;
use crate::io::stream::check_length;
use crate::io::{Fault, signature};
use safetensors::tensor::{Dtype, Metadata};
use serde_json::{Map, Value, json};
use std::collections::HashMap;
use std::io::{Read, Seek, SeekFrom};

pub(super) const METADATA_KEY: &str = "__metadata__";
/// The most bytes in a header or an index. The format's own readers have the same limit.
pub(super) const HEADER_LIMIT: u64 = 100_000_000;

pub(super) trait Source: Read + Seek {}
impl<T: Read + Seek> Source for T {}

pub(super) struct Header {
    pub contents: Metadata,
    /// The type of each tensor that `contents` has as plain bytes, since the crate does not know it.
    pub unknown_types: HashMap<String, String>,
    /// Where the data starts. The tensors cover the rest of the file exactly.
    pub data_start: u64,
}

impl Header {
    pub fn read(source: &mut dyn Source) -> Result<Self, Fault> {
        let mut first = [0; 8];
        source.read_exact(&mut first)?;
        let length = u64::from_le_bytes(first);
        let rest = source.seek(SeekFrom::End(0))?.saturating_sub(8);
        if length > rest.min(HEADER_LIMIT) {
            let advice = signature::advice_for(source).filter(|&it| it != signature::SAFETENSORS);
            return Err(Fault::format(match advice {
                Some(advice) => format!("not a safetensors file: {advice}"),
                None if length > HEADER_LIMIT => format!(
                    "not a safetensors file: its header would have {length} bytes, past the limit \
                     of {HEADER_LIMIT}"
                ),
                None => format!("the file is cut short: its header has {rest} of {length} bytes"),
            }));
        }
        source.seek(SeekFrom::Start(8))?;
        let text = fallible::read_to_end(source.take(length), length)?;

        let damaged = |error| Fault::format(format!("the safetensors header is damaged: {error}"));
        let mut entries: Map<String, Value> = serde_json::from_slice(&text).map_err(damaged)?;
        let unknown_types = (entries.iter_mut().filter(|(name, _)| *name != METADATA_KEY))
            .filter_map(|(name, entry)| Some((name.clone(), hide_unknown_type(entry)?)))
            .collect();
        let contents: Metadata = serde_json::from_value(entries.into()).map_err(damaged)?;
        check_length(contents.data_len() as u128, rest - length)?;
        Ok(Self { contents, unknown_types, data_start: 8 + length })
    }
}

/// The format keeps gaining element types, and the crate refuses a whole header for one that it
/// does not know. So such an `entry` becomes a row of bytes, and its type is returned.
fn hide_unknown_type(entry: &mut Value) -> Option<String> {
    let name = entry["dtype"].as_str()?.to_string();
    if serde_json::from_value::<Dtype>(json!(name)).is_ok() {
        return None;
    }
    let [start, end] = [0, 1].map(|n| entry["data_offsets"][n].as_u64());
    entry["shape"] = json!([end?.checked_sub(start?)?]);
    entry["dtype"] = json!(Dtype::U8);
    Some(name)
}
