//! Images brought to a given size, by adaptive pools and by interpolation. Each works on one side
//! at a time.

use super::conv::windows::{image_of, on_batch};
use super::pool::{Sums, larger};
use crate::array::Array;
use crate::autodiff::Var;
use crate::error::{Error, Result};
use crate::kernel::Window;
use crate::ops::index::index_select;
use crate::shape::{Axes, Dims};
use std::ops::Range;

/// How a new pixel is made from the old ones.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Resize {
    /// The mean of those that it overlaps.
    Mean,
    /// The largest of those that it overlaps.
    Max,
    /// The one that holds its top left corner.
    Nearest,
    /// The four around its centre, each weighted by its nearness.
    Bilinear,
}

impl Resize {
    /// Float images, with or without a batch axis, at the `[height, width]` of `size`.
    pub fn run(self, x: Var, size: [usize; 2]) -> Result<Var> {
        let op = if matches!(self, Self::Mean | Self::Max) { "adaptive_pool" } else { "upsample" };
        on_batch(op, x, 2, |x| {
            let (dtype, image) = (x.dtype(), image_of(&x));
            if image.contains(&0) || size.contains(&0) {
                return Err(Error::Shape(format!(
                    "{op}: cannot resize an image of {image:?} to {size:?}"
                )));
            }
            let [height, width] = [0, 1].map(|side| image[side].max(size[side]));
            Dims::checked(&[x.dims()[0], x.dims()[1], height, width])?;
            if self == Self::Nearest
                && let Some(y) = magnified(&x, size)
            {
                return Ok(y);
            }
            // With the axes in their order in memory, a channels-last image stays so.
            let channels_last = x.dims()[1] > 1 && x.array().layout().order()[3] == 1;
            let (x, rows) = if channels_last { (x.permute(&[0, 2, 3, 1]), 1) } else { (x, 2) };
            let y =
                self.along(self.along(x.widen(), rows + 1, size[1])?, rows, size[0])?.cast(dtype);
            Ok(if channels_last { y.permute(&[0, 3, 1, 2]) } else { y })
        })
    }

    fn along(self, x: Var, axis: usize, new: usize) -> Result<Var> {
        let (dims, old) = (*x.dims(), x.dims()[axis]);
        let line = Line { x, axis, new };
        let overlap = |n: usize| n * old / new..((n + 1) * old).div_ceil(new);
        // No overlap is wider than this.
        let widest = old.div_ceil(new) + usize::from(!old.is_multiple_of(new));
        // One that is narrower repeats its last pixel.
        let nth = |pixels: Range<usize>, tap: usize| (pixels.start + tap).min(pixels.end - 1);
        Ok(match self {
            _ if old == new => line.x,
            Self::Nearest if new.is_multiple_of(old) => {
                let repeated =
                    line.x.unsqueeze(axis + 1).broadcast(dims.inserted(axis + 1, new / old));
                repeated.reshape(dims.with(axis, new))
            }
            Self::Nearest => line.pick(|n| n * old / new)?,
            Self::Mean if old.is_multiple_of(new) => {
                let blocks = line.x.reshape(dims.with(axis, new).inserted(axis + 1, old / new));
                blocks.mean(Axes::one(axis + 1)).reshape(dims.with(axis, new))
            }
            Self::Mean => line.blend(widest, |n, tap| {
                let count = overlap(n).len();
                let copies = if tap + 1 < count { 1 } else { widest - count + 1 };
                (nth(overlap(n), tap), ((count * copies) as f64).recip())
            })?,
            Self::Max => {
                let read = |tap| line.pick(|n| nth(overlap(n), tap));
                (1..widest).try_fold(read(0)?, |best, tap| read(tap).map(|x| larger(best, x)))?
            }
            Self::Bilinear => line.blend(2, |n, tap| {
                let centre = ((n as f64 + 0.5) * old as f64 / new as f64 - 0.5).max(0.0);
                let weights = [1.0 - centre.fract(), centre.fract()];
                ((centre as usize + tap).min(old - 1), weights[tap])
            })?,
        })
    }
}

/// Each pixel as a block of them, by a fused kernel, if `size` is a whole number of such blocks.
fn magnified(x: &Var, size: [usize; 2]) -> Option<Var> {
    let block = [0, 1].map(|side| size[side] / image_of(x)[side]);
    let window = Window { kernel: block, stride: block, padding: [0; 2], dilation: [1; 2] };
    let whole = (0..2).all(|side| size[side].is_multiple_of(image_of(x)[side]));
    whole.then(|| Sums { window, image: size, scale: 1.0 }.transposed(x))?
}

/// One axis of `x`, which is to get `new` positions.
struct Line {
    x: Var,
    axis: usize,
    new: usize,
}

impl Line {
    /// Position `n` of the result is position `source(n)` of `x`.
    fn pick(&self, source: impl Fn(usize) -> usize) -> Result<Var> {
        let index = Array::from_fn(self.x.array().place(), &[self.new], |n| source(n) as i64)?;
        index_select(self.x.clone(), index.into(), self.axis)
    }

    /// Position `n` is a weighted sum, whose terms `term(n, tap)` gives as a position and a weight.
    fn blend(&self, taps: usize, term: impl Fn(usize, usize) -> (usize, f64)) -> Result<Var> {
        let dims = self.x.dims().reduced(Axes::all(4)).with(self.axis, self.new);
        let weighted = |tap: usize| -> Result<Var> {
            let weights = Array::from_fn(self.x.array().place(), &dims, |n| term(n, tap).1)?;
            Ok(self.pick(|n| term(n, tap).0)? * Var::from(weights.cast(self.x.dtype())))
        };
        (1..taps).try_fold(weighted(0)?, |sum, tap| Ok(sum + weighted(tap)?))
    }
}
