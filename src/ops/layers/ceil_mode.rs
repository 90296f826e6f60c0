//! Pools whose size rounds up, so that a last window may hang over the end of the padded image.

use super::pool::Pooling;
use super::windows::{check_window, image_of, on_batch};
use crate::autodiff::Var;
use crate::element::Scalar;
use crate::error::{Error, Result};
use crate::graph::hooks;
use crate::kernel::{Binary, Window};

impl Pooling {
    /// As `slide`, but with each window that the image needs to be covered, if it starts before the
    /// image's end. What hangs over the padding does not count in a mean.
    pub fn slide_rounding_up(self, x: Var, window: &Window, sides: usize) -> Result<Var> {
        on_batch(self.name(), x, sides, |x| {
            let (op, image, dtype) = (self.name(), image_of(&x), x.dtype());
            check_window(op, window)?;
            let Window { stride, padding, .. } = *window;
            let positions = [0, 1].map(|side| {
                let overlap = window.span(side).saturating_sub(stride[side] + padding[side]);
                image[side]
                    .saturating_add(padding[side])
                    .saturating_sub(overlap)
                    .div_ceil(stride[side])
            });
            if positions.contains(&0) {
                let span = [0, 1].map(|side| window.span(side));
                return Err(Error::Shape(format!(
                    "{op}: a kernel that spans {span:?} is a stride or more larger than its image of \
                     {image:?} with padding {padding:?}"
                )));
            }
            self.check_padding(window, image, positions)?;

            // A stride more of padding gives the last window, and one before the first that is cut off.
            let padded = [0, 1].map(|side| image[side].saturating_add(2 * padding[side]));
            let hangs_over = [0, 1].map(|side| match hooks::is_exporting() {
                true => stride[side] > 1,
                false => {
                    ((positions[side] - 1) * stride[side]).saturating_add(window.span(side))
                        > padded[side]
                }
            });
            let padding =
                [0, 1].map(|side| padding[side] + stride[side] * usize::from(hangs_over[side]));
            let wider = Window { padding, ..*window };
            let mut y = self.slide_over_padding(x.widen(), &wider)?;
            for side in (0..2).filter(|&side| hangs_over[side]) {
                y = y.slice(2 + side, 1, positions[side], 1);
                if self == Self::Mean {
                    y = y.clone() / share_inside(&y, window, side, padded[side]);
                }
            }
            Ok(y.cast(dtype))
        })
    }
}

/// For each position of a `side` of the pooled batch `y`: the share of its taps that lie in the
/// `padded` image.
fn share_inside(y: &Var, window: &Window, side: usize, padded: usize) -> Var {
    let whole = |number: usize| Scalar::Int(number as i64);
    let (kernel, dilation) = (window.kernel[side], window.dilation[side]);
    let starts = y.arange(y.dims()[2 + side]).with_scalar(Binary::Mul, whole(window.stride[side]));
    let room = (-starts).with_scalar(Binary::Add, whole(padded + dilation - 1));
    let taps =
        room.with_scalar(Binary::Div, whole(dilation)).with_scalar(Binary::Minimum, whole(kernel));
    let share = taps.cast(y.dtype()) / kernel as f64;
    if side == 0 { share.unsqueeze(1) } else { share }
}
