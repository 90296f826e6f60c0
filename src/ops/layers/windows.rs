//! What convolutions and pools share: batches of images, and the window that slides over them.

use crate::autodiff::Var;
use crate::error::{Error, Result};
use crate::kernel::Window;
use crate::shape::Dims;

/// Applies `op`, which takes `[batch, channels, height, width]`, to images with 1 or 2 `sides`,
/// with or without a batch axis. A signal becomes an image of height 1.
pub fn on_batch(
    name: &str,
    x: Var,
    sides: usize,
    op: impl FnOnce(Var) -> Result<Var>,
) -> Result<Var> {
    let mut added = Vec::new();
    match x.rank().checked_sub(sides) {
        Some(1) => added.push(0),
        Some(2) => {}
        _ => {
            let (axes, dims) = (if sides == 1 { "length" } else { "height, width" }, x.dims());
            let expected = format!("[batch, channels, {axes}] or [channels, {axes}]");
            return Err(Error::Shape(format!("{name}: expected {expected}, not shape {dims:?}")));
        }
    }
    added.extend((sides == 1).then_some(2));
    let y = op(added.iter().fold(x, |x, &axis| x.unsqueeze(axis)))?;
    Ok(if added.is_empty() { y } else { y.squeeze(added.into_iter().collect()) })
}

/// The `[height, width]` of a batch of images, or of a weight's kernel.
pub fn image_of(x: &Var) -> [usize; 2] {
    [x.dims()[2], x.dims()[3]]
}

/// Refuses settings of 0, and those so large that the window's arithmetic could overflow.
pub fn check_window(op: &str, window: &Window) -> Result<()> {
    let Some((name, size, range)) = window.out_of_range() else { return Ok(()) };
    let (least, most) = range.into_inner();
    Err(Error::Argument(format!("{op}: {name} {size} is outside {least} to {most}")))
}

/// The `[height, width]` that `window` makes of the batch `x`, which it must fit in.
pub fn slide(op: &str, x: &Var, window: &Window) -> Result<[usize; 2]> {
    check_window(op, window)?;
    let image = image_of(x);
    let padded = [0, 1].map(|side| image[side].saturating_add(2 * window.padding[side]));
    Dims::checked(&[&x.dims()[..2], &padded].concat())?;
    let span = [0, 1].map(|side| window.span(side));
    if span[0] > padded[0] || span[1] > padded[1] {
        let padding = window.padding;
        let message = format!(
            "{op}: a kernel that spans {span:?} is larger than its image of {image:?} with padding {padding:?}"
        );
        return Err(Error::Shape(message));
    }
    Ok([0, 1].map(|side| window.output(side, image[side])))
}

impl Var {
    /// A batch of images inside the window's border of `value`s.
    pub fn bordered(self, window: &Window, value: f64) -> Var {
        (0..2).filter(|&side| window.padding[side] > 0).fold(self, |x, side| {
            let size = x.dims()[2 + side] + 2 * window.padding[side];
            x.pad(2 + side, window.padding[side], 1, size, value)
        })
    }

    /// The view of a bordered batch that tap `tap` of one side reads, at each window position.
    pub fn tap(self, window: &Window, side: usize, tap: usize) -> Var {
        let positions = (self.dims()[2 + side] - window.span(side)) / window.stride[side] + 1;
        self.slice(2 + side, tap * window.dilation[side], positions, window.stride[side])
    }
}

/// Each `[row, column]` of the kernel, in row-major order.
pub fn taps(window: &Window) -> impl DoubleEndedIterator<Item = [usize; 2]> + use<> {
    let width = window.kernel[1];
    (0..window.taps()).map(move |tap| [tap / width, tap % width])
}
