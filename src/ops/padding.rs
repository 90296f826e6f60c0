//! Padding that is made of an axis's own elements.

use super::slicing::flip;
use crate::autodiff::Var;
use crate::error::{Error, Result};
use crate::graph::hooks;
use crate::shape::Dims;

/// Where padding takes its elements from. Each example pads `a b c d` by 2 at both ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PadMode {
    /// `c b | a b c d | c b`: a mirror at each end element. The padding is shorter than the axis.
    Reflect,
    /// `a a | a b c d | d d`
    Replicate,
    /// `c d | a b c d | a b`. The padding is no longer than the axis.
    Circular,
}

impl PadMode {
    /// The shortest axis that can be padded by `width` at one end.
    pub(crate) const fn shortest(self, width: usize) -> usize {
        match self {
            _ if width == 0 => 0,
            Self::Reflect => width.saturating_add(1),
            Self::Replicate => 1,
            Self::Circular => width,
        }
    }

    /// The `width` positions that go before `axis` of `x`, or after it.
    fn border(self, x: &Var, axis: usize, width: usize, is_after: bool) -> Result<Var> {
        let size = x.dims()[axis];
        let part = |start, len| x.clone().slice(axis, start, len, 1);
        match self {
            Self::Reflect => flip(part(if is_after { size - 1 - width } else { 1 }, width), axis),
            Self::Replicate => {
                let edge = part(if is_after { size - 1 } else { 0 }, 1);
                Ok(edge.broadcast(x.dims().with(axis, width)))
            }
            Self::Circular => Ok(part(if is_after { 0 } else { size - width }, width)),
        }
    }
}

/// `x` with `before` more positions at the start of `axis`, and `after` more at its end.
pub fn pad_with(x: Var, axis: usize, before: usize, after: usize, mode: PadMode) -> Result<Var> {
    let (size, width) = (x.dims()[axis], before.max(after));
    let shortest = mode.shortest(width);
    if size < shortest {
        return Err(Error::Shape(format!(
            "pad: {mode:?} by {width} needs an axis of at least {shortest}, not {size}"
        )));
    }
    let Some(padded) = size.checked_add(before).and_then(|size| size.checked_add(after)) else {
        return Err(Error::Allocation(format!("pad: {before} + {size} + {after} overflows usize")));
    };
    Dims::checked(&x.dims().with(axis, padded))?;
    // With the axes in their order in memory, a channels-last image stays so.
    let order =
        if hooks::is_exporting() { (0..x.rank()).collect() } else { x.array().layout().order() };
    let place_of = |axis| order.iter().position(|&other| other == axis).expect("each has a place");
    let (x, axis) = (x.permute(&order), place_of(axis));
    let mut parts = vec![x.clone()];
    if before > 0 {
        parts.insert(0, mode.border(&x, axis, before, false)?);
    }
    if after > 0 {
        parts.push(mode.border(&x, axis, after, true)?);
    }
    Ok(Var::concat(parts, axis).permute(&(0..x.rank()).map(place_of).collect::<Dims>()))
}
