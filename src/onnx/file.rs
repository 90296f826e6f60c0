//! Writes the model: as one file, or with its large tensors in a second one.

use super::proto::{self, EXTERNAL, StringStringEntry, data_type, raw_data};
use super::trace::refusal;
use crate::array::Array;
use crate::error::Result;
use crate::io::{Fault, atomic};
use prost::Message;
use std::io::Write;
use std::path::Path;

/// Protocol Buffers cannot hold a larger message.
pub const LARGEST_FILE: u64 = i32::MAX as u64;
/// A smaller tensor stays in the model, where shape inference can read it.
const SMALLEST_EXTERNAL: u64 = 1024;
/// ONNX advises that external tensors start on a page, so that a runtime can map them.
const PAGE: u64 = 4096;
/// More than the bytes of a tensor's tags, lengths and dims.
const TENSOR_OVERHEAD: u64 = 128;

fn size_of(array: &Array) -> u64 {
    array.count() as u64 * array.dtype().size() as u64
}

/// Saves `graph` with its `initializers`. If that would take more than `limit` bytes, the large ones
/// go to the file whose name is that of `path` and `.data`.
pub fn save(
    path: &Path,
    mut graph: proto::Graph,
    initializers: &[(String, Array)],
    limit: u64,
) -> Result<()> {
    let sizes =
        initializers.iter().map(|(name, x)| size_of(x) + name.len() as u64 + TENSOR_OVERHEAD);
    let is_split = sizes.sum::<u64>() + graph.encoded_len() as u64 + TENSOR_OVERHEAD > limit;
    let location = || {
        let name = path.file_name().and_then(|name| name.to_str());
        let unnamed = || refusal(format!("{} has no name in UTF-8", path.display()));
        name.map(|name| format!("{name}.data")).ok_or_else(unnamed)
    };

    let (mut external, mut end) = (Vec::new(), 0u64);
    for (name, array) in initializers {
        let mut tensor = proto::Tensor {
            dims: array.dims().iter().map(|&size| size as i64).collect(),
            data_type: data_type(array.dtype()),
            name: name.clone(),
            ..Default::default()
        };
        if is_split && size_of(array) >= SMALLEST_EXTERNAL {
            let (offset, length) = (end.next_multiple_of(PAGE), size_of(array));
            let entries = [
                ("location", location()?),
                ("offset", offset.to_string()),
                ("length", length.to_string()),
            ];
            tensor.external_data =
                entries.map(|(key, value)| StringStringEntry { key: key.into(), value }).into();
            tensor.data_location = EXTERNAL;
            external.push((offset - end, array));
            end = offset + length;
        } else {
            tensor.raw_data = Some(raw_data(array)?);
        }
        graph.initializer.push(tensor);
    }
    let model = proto::Model {
        ir_version: proto::IR_VERSION,
        producer_name: env!("CARGO_PKG_NAME").into(),
        producer_version: env!("CARGO_PKG_VERSION").into(),
        graph,
        opset_import: vec![proto::OperatorSetId { domain: String::new(), version: proto::OPSET }],
    };

    // The data is written in the midst of the model, so neither replaces an old file until both are whole.
    atomic::replace(path, |file| {
        file.write_all(&model.encode_to_vec())?;
        file.flush()?;
        if !external.is_empty() {
            atomic::replace(&path.with_file_name(location()?), |data| {
                external.iter().try_for_each(|&(gap, array)| {
                    data.write_all(&[0; PAGE as usize][..gap as usize])?;
                    Ok::<_, Fault>(data.write_all(&raw_data(array)?)?)
                })
            })?;
        }
        Ok(())
    })
}
