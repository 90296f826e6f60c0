//! Images brought to a given size, by adaptive pools and by interpolation. Each works on one side
//! at a time.

use super::windows::{image_of, on_batch};
use super::{pool::larger, resample::resample};
use crate::array::Array;
use crate::autodiff::Var;
use crate::element::Scalar;
use crate::error::{Error, Result};
use crate::graph::{Summary, hooks};
use crate::kernel::{Binary, Curve, Reduction};
use crate::ops::index::index_select;
use crate::shape::{Axes, Dims};

/// How a new pixel is made from the old ones.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Resize {
    /// The mean of those that it overlaps.
    Mean,
    /// The largest of those that it overlaps.
    Max,
    /// The one that holds its top left corner.
    Nearest,
    /// A curve through those around its centre.
    Interpolate(Curve),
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
            let summary = match self {
                Self::Nearest => Summary::Nearest,
                Self::Interpolate(curve) => Summary::Interpolate(curve),
                _ if hooks::is_exporting() => {
                    let narrower = self.pool_last_axis(x.widen(), size[1]).transposed();
                    return Ok(self.pool_last_axis(narrower, size[0]).transposed().cast(dtype));
                }
                _ => return self.of_batch(op, x, size),
            };
            let summarize = hooks::summarize(summary, &[x.array()]);
            self.of_batch(op, x, size).inspect(|y| summarize(&[y.array()]))
        })
    }

    fn of_batch(self, op: &'static str, x: Var, size: [usize; 2]) -> Result<Var> {
        let (dtype, image) = (x.dtype(), image_of(&x));
        let terms = |side: usize, n| {
            let sizes = [image[side], size[side]];
            (0..self.taps(sizes)).map(move |tap| self.term(sizes, n, tap))
        };
        if let Some(y) = (self != Self::Max).then(|| resample(op, &x, size, terms)).flatten() {
            return Ok(y);
        }
        // With the axes in their order in memory, a channels-last image stays so.
        let channels_last = x.dims()[1] > 1 && x.array().layout().order()[3] == 1;
        let (x, rows) = if channels_last { (x.permute(&[0, 2, 3, 1]), 1) } else { (x, 2) };
        let y = self.along(self.along(x.widen(), rows + 1, size[1])?, rows, size[0])?.cast(dtype);
        Ok(if channels_last { y.permute(&[0, 3, 1, 2]) } else { y })
    }

    /// An adaptive pool along the last of four axes, by the same ops for every size.
    fn pool_last_axis(self, x: Var, new: usize) -> Var {
        let old = x.dims()[3];
        // In units of `1 / (old * new)` of the axis: where each old and each new position starts.
        let [old_length, new_length] = [new, old].map(|length| Scalar::Int(length as i64));
        let olds = x.arange(old).with_scalar(Binary::Mul, old_length).unsqueeze(1);
        let news = x.arange(new).with_scalar(Binary::Mul, new_length);
        let before_end = |start: &Var, other: &Var, length| {
            start.clone().binary(Binary::Less, other.clone().with_scalar(Binary::Add, length))
        };
        let overlaps = before_end(&olds, &news, new_length)
            .binary(Binary::Minimum, before_end(&news, &olds, old_length));
        if self == Self::Max {
            let lowest = x.scalar_like(f64::NEG_INFINITY);
            let candidates = overlaps.select(x.unsqueeze(4), lowest);
            return candidates.extreme(Reduction::Max, Axes::one(3)).squeeze(Axes::one(3));
        }
        let weights = overlaps.cast(x.dtype());
        x.matmul(weights.clone() / weights.sum(Axes::one(0)))
    }

    /// How many of `old` positions each of `new` ones reads.
    fn taps(self, [old, new]: [usize; 2]) -> usize {
        match self {
            _ if old == new => 1,
            Self::Nearest => 1,
            Self::Interpolate(curve) => curve.taps(),
            Self::Mean | Self::Max => old.div_ceil(new) + usize::from(!old.is_multiple_of(new)),
        }
    }

    /// The old position that `tap` of the new position `n` reads, and its weight.
    fn term(self, sizes @ [old, new]: [usize; 2], n: usize, tap: usize) -> (usize, f64) {
        // The product of two lengths of a sound does not fit in 32 bits.
        let scaled = |n: usize| n as u64 * old as u64;
        let start = (scaled(n) / new as u64) as usize;
        match self {
            _ if old == new => (n, 1.0),
            Self::Nearest => (start, 1.0),
            Self::Interpolate(curve) => curve.term(sizes, n, tap),
            // An overlap that is narrower than the taps repeats its last pixel.
            Self::Mean | Self::Max => {
                let overlap = start..scaled(n + 1).div_ceil(new as u64) as usize;
                let count = overlap.len();
                let copies = if tap + 1 < count { 1 } else { self.taps(sizes) - count + 1 };
                (overlap.start + tap.min(count - 1), ((count * copies) as f64).recip())
            }
        }
    }

    /// The definition, for one side.
    fn along(self, x: Var, axis: usize, new: usize) -> Result<Var> {
        let (dims, old) = (*x.dims(), x.dims()[axis]);
        let (line, taps) = (Line { x, axis, new }, self.taps([old, new]));
        let term = |n, tap| self.term([old, new], n, tap);
        let read = |tap| line.pick(|n| term(n, tap).0);
        Ok(match self {
            _ if old == new => line.x,
            Self::Nearest if new.is_multiple_of(old) => {
                let repeated =
                    line.x.unsqueeze(axis + 1).broadcast(dims.inserted(axis + 1, new / old));
                repeated.reshape(dims.with(axis, new))
            }
            Self::Mean if old.is_multiple_of(new) => {
                let blocks = line.x.reshape(dims.with(axis, new).inserted(axis + 1, old / new));
                blocks.mean(Axes::one(axis + 1)).reshape(dims.with(axis, new))
            }
            Self::Nearest | Self::Max => {
                (1..taps).try_fold(read(0)?, |best, tap| read(tap).map(|x| larger(best, x)))?
            }
            Self::Mean | Self::Interpolate(_) => line.blend(taps, term)?,
        })
    }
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
