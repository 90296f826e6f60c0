//! A linear map of an image's pixels as one fused op. Its derivative is another such map.

use super::windows::image_of;
use crate::autodiff::{Record, Save, Var};
use crate::backend::fallible;
use crate::error::{OrPanic, Result};
use crate::kernel::{Op, Resampling, Term, Terms};
use std::{iter, sync::Arc};

/// The longest side whose terms are listed. A broadcast one can be longer than memory.
const LONGEST: usize = 1 << 20;

/// The batch `x` at `size`, where `terms(side, n)` has the old positions that the new position `n`
/// draws on, with their weights. It is `None` if the backend declines.
pub fn resample<I: Iterator<Item = Term>>(
    op: &'static str,
    x: &Var,
    size: [usize; 2],
    terms: impl Fn(usize, usize) -> I,
) -> Option<Var> {
    let image = image_of(x);
    if x.dims().count() == 0 || image.iter().chain(&size).any(|&len| len > LONGEST) {
        return None;
    }
    let sides = [0, 1].map(|side| list(size[side], |n| terms(side, n)).or_panic());
    apply(op, x, Resampling { image, sides })
}

fn apply(op: &'static str, x: &Var, resampling: Resampling) -> Option<Var> {
    let resampling = Arc::new(resampling);
    let [y] = Op::Resample(Arc::clone(&resampling)).fused([x.array().into()])?;
    Some(Record::of(op, [x], Save::Nothing).finish(y, move |_, dy| {
        let Resampling { image, sides } = &*resampling;
        let sides = [0, 1].map(|side| transpose(&sides[side], image[side]).or_panic());
        let back = Resampling { image: resampling.size(), sides };
        [Some(apply(op, &dy, back).expect("the transpose is served too"))]
    }))
}

fn list<I: Iterator<Item = Term>>(positions: usize, terms: impl Fn(usize) -> I) -> Result<Terms> {
    let mut all = fallible::with_capacity(positions)?;
    let mut starts = fallible::with_capacity(positions + 1)?;
    starts.push(0);
    for position in 0..positions {
        terms(position).try_for_each(|term| fallible::push(&mut all, term))?;
        starts.push(all.len());
    }
    Ok(Terms { all, starts })
}

/// For each of the `old_positions`, the new ones that draw on it, in order. It is a counting sort.
fn transpose(side: &Terms, old_positions: usize) -> Result<Terms> {
    let mut starts = fallible::collect(iter::repeat_n(0, old_positions + 1))?;
    side.all.iter().for_each(|&(old, _)| starts[old] += 1);
    (0..old_positions).for_each(|old| starts[old + 1] += starts[old]);
    // Each entry is now the end of its run, and reaches the start as the run is filled backwards.
    let mut all = fallible::collect(iter::repeat_n((0, 0.0), side.all.len()))?;
    for new in (0..side.positions()).rev() {
        for &(old, weight) in side.of(new).iter().rev() {
            starts[old] -= 1;
            all[starts[old]] = (new, weight);
        }
    }
    Ok(Terms { all, starts })
}
