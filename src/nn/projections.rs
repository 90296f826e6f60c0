//! The three projections that the stock attention packs into one tensor, under names of their own.

use crate::module::ParamInfo;
use std::ops::Range;

/// A tensor of a model, or some of its rows.
pub(crate) struct Piece {
    pub info: ParamInfo,
    /// `None` for all.
    pub rows: Option<Range<usize>>,
}

impl Piece {
    pub fn whole(info: &ParamInfo) -> Self {
        Self { info: info.clone(), rows: None }
    }

    /// `in_proj_weight` as `q_proj.weight`, `k_proj.weight` and `v_proj.weight`, and `in_proj_bias`
    /// likewise. Any other tensor of the model with the tensors `all` stays whole.
    pub fn separated(info: &ParamInfo, all: &[ParamInfo]) -> Vec<Self> {
        Self::projections(info, all).unwrap_or_else(|| vec![Self::whole(info)])
    }

    fn projections(info: &ParamInfo, all: &[ParamInfo]) -> Option<Vec<Self>> {
        let (layer, field) = info.path.rsplit_once("in_proj_")?;
        if !matches!(field, "weight" | "bias") || !(layer.is_empty() || layer.ends_with('.')) {
            return None;
        }
        let weight = format!("{layer}in_proj_weight");
        let [rows, width] = all.iter().find(|param| param.path == weight)?.dims[..] else {
            return None;
        };
        let shared = rows.checked_sub(width)? / 2;
        if info.dims.first() != Some(&(width + 2 * shared)) {
            return None;
        }
        let piece = |(name, rows): (&str, Range<usize>)| {
            let mut info =
                ParamInfo { path: format!("{layer}{name}_proj.{field}"), ..info.clone() };
            info.dims[0] = rows.len();
            Self { info, rows: Some(rows) }
        };
        let keys_end = width + shared;
        Some([("q", 0..width), ("k", width..keys_end), ("v", keys_end..rows)].map(piece).into())
    }
}
