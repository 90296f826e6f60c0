//! Where the options put each of a model's tensors in a file.

use super::Safetensors;
use crate::array::Array;
use crate::autodiff::Var;
use crate::element::DType;
use crate::error::Result;
use crate::io::stream::Order;
use crate::module::{Entry, ParamInfo, Params, Paths, Slot, State, entries, none_picked};
use crate::nn::projections::Piece;
use std::ops::Range;

/// One name in the file.
pub(super) struct Placement {
    pub name: String,
    pub order: Order,
    /// The rows of the tensor that it has, or `None` for all.
    pub rows: Option<Range<usize>>,
    /// The present values of those rows, which give the shape, the type and the device.
    pub values: Array,
    /// Whether `only` lets it be saved and loaded.
    pub is_picked: bool,
    /// Whether it is a batch norm's count of batches. That changes no output, and PyTorch takes a
    /// file that lacks it, or has it as any type or with the shape `[1]`.
    pub is_counter: bool,
}

/// An entry as a tensor. A number or a generator is a buffer with an id of its own.
fn describe(entry: Entry<&Var, &dyn State>) -> Result<(ParamInfo, Array)> {
    let var = match entry.slot {
        Slot::Tensor(var) => var.clone(),
        Slot::State(state) => Var::leaf(state.pack()?, false),
    };
    Ok((ParamInfo::of(entry.path, entry.kind, &var), var.into_array()))
}

/// Each entry of `value`, with its one placement, or its three.
pub(super) fn placements(
    options: &Safetensors,
    value: &dyn Params,
) -> Result<Vec<(ParamInfo, Vec<Placement>)>> {
    let described = entries(value, Paths::Named).into_iter().map(describe);
    let (infos, arrays): (Vec<_>, Vec<_>) = described.collect::<Result<_>>()?;
    let mut all = Vec::with_capacity(infos.len());
    for (info, array) in infos.iter().zip(arrays) {
        let pieces = match options.separate_qkv {
            true => Piece::separated(info, &infos),
            false => vec![Piece::whole(info)],
        };
        let place = |Piece { info, rows }| {
            Ok(Placement {
                name: options.name(&info.path),
                order: options.order(&info.path, array.rank())?,
                values: match &rows {
                    Some(rows) => array.clone().slice(0, rows.start, rows.len(), 1),
                    None => array.clone(),
                },
                rows,
                is_picked: options.picks.iter().all(|pick| pick(&info)),
                is_counter: info.path.rsplit('.').next() == Some("num_batches_tracked")
                    && (array.dtype(), array.rank()) == (DType::I64, 0),
            })
        };
        all.push((info.clone(), pieces.into_iter().map(place).collect::<Result<Vec<_>>>()?));
    }
    let any_picked = all.iter().flat_map(|(_, places)| places).any(|place| place.is_picked);
    match any_picked || options.picks.is_empty() {
        true => Ok(all),
        false => Err(none_picked("only", "tensor", &infos)),
    }
}
