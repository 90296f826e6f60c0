//! A linear map of an image's pixels as one fused op. Its derivative is another such map.

use super::windows::image_of;
use crate::autodiff::{Record, Save, Var};
use crate::kernel::{Op, Resampling};
use std::sync::Arc;

/// The longest side whose terms are listed. A broadcast one can be longer than memory.
const LONGEST: usize = 1 << 20;

/// The batch `x` at `size`, where `terms(side, n)` has the old positions that the new position `n`
/// draws on, with their weights. It is `None` if the backend declines.
pub fn resample(
    op: &'static str,
    x: &Var,
    size: [usize; 2],
    terms: impl Fn(usize, usize) -> Vec<(usize, f64)>,
) -> Option<Var> {
    let image = image_of(x);
    let listed = x.dims().count() > 0 && image.iter().chain(&size).all(|&len| len <= LONGEST);
    let side = |side: usize| (0..size[side]).map(|n| terms(side, n)).collect();
    listed.then(|| apply(op, x, Resampling { image, sides: [side(0), side(1)] }))?
}

fn apply(op: &'static str, x: &Var, resampling: Resampling) -> Option<Var> {
    let resampling = Arc::new(resampling);
    let [y] = Op::Resample(Arc::clone(&resampling)).fused([x.array().into()])?;
    Some(Record::of(op, [x], Save::Nothing).finish(y, move |_, dy| {
        [Some(apply(op, &dy, resampling.transposed()).expect("the transpose is served too"))]
    }))
}
