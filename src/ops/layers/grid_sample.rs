//! Reading images at given points.

use super::windows::image_of;
use crate::autodiff::{Var, share_tape};
use crate::element::{DType, Scalar};
use crate::error::{Error, Result};
use crate::graph::hooks;
use crate::kernel::Binary;
use crate::ops::{checks::same_device, index::gather};
use crate::shape::Dims;

/// What a point outside the image reads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Outside {
    #[default]
    Zeros,
    Border,
    Reflection,
}

/// The options of [`Tensor::grid_sample`](crate::Tensor::grid_sample). As in PyTorch, the default
/// is bilinear, with zeros around the image, and corners that are not aligned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct GridSample {
    nearest: bool,
    outside: Outside,
    align_corners: bool,
}

/// A row or a column that each point reads.
struct Tap {
    /// Its position, as a whole float. It may be outside the image.
    at: Var,
    weight: Var,
}

impl GridSample {
    /// Interpolates between the four pixels around each point.
    pub fn bilinear() -> Self {
        Self::default()
    }

    /// Takes the nearest pixel, or the even one of two. The grid's gradient is zero.
    pub fn nearest() -> Self {
        Self { nearest: true, ..Self::default() }
    }

    /// A point outside the image reads its border.
    pub fn border(self) -> Self {
        Self { outside: Outside::Border, ..self }
    }

    /// A point outside the image is reflected at −1 and 1 until it is inside.
    pub fn reflection(self) -> Self {
        Self { outside: Outside::Reflection, ..self }
    }

    /// −1 and 1 are the centres of the first and last pixels, and not their outer edges.
    pub fn align_corners(self) -> Self {
        Self { align_corners: true, ..self }
    }

    /// The grid's `coordinate` along a side of `size` pixels, in pixels from the first one's centre.
    fn position(self, coordinate: Var, size: usize) -> Var {
        let last = size as f64 - 1.0;
        // The position of −1, and the distance from there to 1.
        let (start, length) = if self.align_corners { (0.0, last) } else { (-0.5, last + 1.0) };
        let mut distance = coordinate + 1.0;
        if self.outside == Outside::Reflection {
            let within_period = distance.clone() - (distance * 0.25).floor() * 4.0;
            distance = -(within_period - 2.0).abs() + 2.0;
        }
        let position = distance * (length / 2.0) + start;
        if self.outside == Outside::Zeros {
            // All further points read zeros too, and this makes an infinite one finite.
            return position.clamp(-2.0, last + 2.0);
        }
        // On the border itself the slope is that of the outside, as in PyTorch.
        let limited = position.detach().clamp(0.0, last);
        let at_end = limited.clone().with_scalar(Binary::Equal, last.into());
        limited.is_zero().binary(Binary::Maximum, at_end).select(limited, position)
    }

    fn taps(self, position: Var) -> Vec<Tap> {
        if self.nearest {
            // A weight of 1, which gives the grid its gradient of 0 and passes a NaN on.
            let at = position.round();
            return vec![Tap { at: at.detach(), weight: at * 0.0 + 1.0 }];
        }
        let before = position.detach().floor();
        let share = position - before.clone();
        vec![
            Tap { at: before.clone(), weight: -share.clone() + 1.0 },
            Tap { at: before + 1.0, weight: share },
        ]
    }

    /// The float images `[batch, channels, height, width]` at the points of `grid`, which is
    /// `[batch, rows, columns, 2]` and has their type.
    pub(crate) fn run(self, x: Var, grid: Var) -> Result<Var> {
        check(&x, &grid)?;
        let (batch, channels) = (x.dims()[0], x.dims()[1]);
        let (rows, columns) = (grid.dims()[1], grid.dims()[2]);
        let ([height, width], dtype) = (image_of(&x), x.dtype());
        let (pixels, points) = (height * width, rows * columns);
        Dims::checked(&[batch, channels, points.max(pixels + 1)])?;
        let [x, grid] = share_tape("grid_sample", [x, grid]).map(Var::widen);

        // Many channels are copied as one run for each point; a few, point by point.
        let axis = if channels >= 8 && !hooks::is_exporting() { 1 } else { 2 };
        let table = x.reshape(Dims::new(&[batch, channels, pixels])).transpose(2, axis);
        let dims = *table.dims();
        // To flatten it puts it in this order in memory too.
        let table = table.reshape(Dims::new(&[dims.count()])).reshape(dims);
        // One more pixel, of zeros, stands for all those outside.
        let table = table.pad(axis, 0, 1, pixels + 1, 0.0);

        let per_point = Dims::new(&[batch, 1, 1]).with(axis, points);
        let coordinates = grid.split(3, &[1, 1]);
        let [across, down] = [(0, width, 1), (1, height, width)].map(|(side, size, stride)| {
            let position = self.position(coordinates[side].clone().reshape(per_point), size);
            let locate = |tap: Tap| (offset(tap.at, size, stride, pixels), tap.weight);
            Vec::from_iter(self.taps(position).into_iter().map(locate))
        });
        let mut sum: Option<Var> = None;
        for (row, row_weight) in &down {
            for (column, column_weight) in &across {
                let index = row.clone() + column.clone();
                let index = index.with_scalar(Binary::Minimum, Scalar::Int(pixels as i64));
                let read = gather(table.clone(), &index.broadcast(dims.with(axis, points)), axis)?;
                let weight = row_weight.clone() * column_weight.clone();
                sum = Some(match sum {
                    Some(sum) => read.mul_add(weight, sum),
                    None => read * weight,
                });
            }
        }
        let y = sum.expect("each side has a tap").transpose(2, axis);
        Ok(y.reshape(Dims::new(&[batch, channels, rows, columns])).cast(dtype))
    }
}

/// Refuses what is not a batch of images with pixels, and a grid of points for each.
fn check(x: &Var, grid: &Var) -> Result<()> {
    same_device("grid_sample", x, grid)?;
    match (&x.dims()[..], &grid.dims()[..]) {
        (&[batch, _, height, width], &[grids, _, _, 2]) if batch == grids && height * width > 0 => {
            Ok(())
        }
        (images, points) => Err(Error::Shape(format!(
            "grid_sample: expected [batch, channels, height, width] with pixels, and a grid of \
             [batch, rows, columns, 2], not shapes {images:?} and {points:?}"
        ))),
    }
}

/// The `i64` offset of each position `at` of a side of `size`, or `outside` if it has no such position.
fn offset(at: Var, size: usize, stride: usize, outside: usize) -> Var {
    let is_inside = at.clone().clamp(0.0, size as f64 - 1.0).binary(Binary::Equal, at.clone());
    let at = is_inside.clone().select(at.clone(), at.scalar_like(0)).cast(DType::I64);
    let offset = at.with_scalar(Binary::Mul, Scalar::Int(stride as i64));
    is_inside.select(offset.clone(), offset.scalar_like(Scalar::Int(outside as i64)))
}
