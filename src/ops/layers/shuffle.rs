//! Pixel shuffle, which trades channels for pixels, and its inverse.

use super::windows::{image_of, on_batch};
use crate::autodiff::Var;
use crate::error::{Error, Result};
use crate::ops::checks::part_size;
use crate::shape::Dims;

/// Each run of `factor²` channels becomes one channel, of `factor` times the height and width.
pub fn pixel_shuffle(x: Var, factor: usize) -> Result<Var> {
    on_batch("pixel_shuffle", x, 2, |x| {
        let (batch, [height, width]) = (x.dims()[0], image_of(&x));
        let block = block_size("pixel_shuffle", factor)?;
        let channels = part_size("pixel_shuffle", x.dims()[1], block)?;
        let blocks = Dims::checked(&[batch, channels, factor, factor, height, width])?;
        let dims = Dims::new(&[batch, channels, height * factor, width * factor]);
        Ok(x.reshape(blocks).permute(&[0, 1, 4, 2, 5, 3]).reshape(dims))
    })
}

/// The inverse of `pixel_shuffle`.
pub fn pixel_unshuffle(x: Var, factor: usize) -> Result<Var> {
    on_batch("pixel_unshuffle", x, 2, |x| {
        let (batch, channels) = (x.dims()[0], x.dims()[1]);
        let block = block_size("pixel_unshuffle", factor)?;
        let height = part_size("pixel_unshuffle", x.dims()[2], factor)?;
        let width = part_size("pixel_unshuffle", x.dims()[3], factor)?;
        let blocks = Dims::checked(&[batch, channels, height, factor, width, factor])?;
        let dims = Dims::new(&[batch, channels * block, height, width]);
        Ok(x.reshape(blocks).permute(&[0, 1, 3, 5, 2, 4]).reshape(dims))
    })
}

/// `factor²`
fn block_size(op: &str, factor: usize) -> Result<usize> {
    let size = factor.checked_mul(factor).filter(|&size| size > 0);
    size.ok_or_else(|| Error::Argument(format!("{op}: the factor {factor} is out of range")))
}
