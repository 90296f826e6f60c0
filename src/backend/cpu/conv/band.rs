//! The part of an input image that some rows of output need, with its padding.

use super::Side;
use crate::array::Array;

/// Cuts the images of a channels-last array into bands.
pub struct Bands<'a> {
    values: &'a [f32],
    /// `[channels, height, width]`
    image: [usize; 3],
    sides: [&'a Side; 2],
    /// The output rows in a full band.
    pub rows: usize,
    /// The bands in one image.
    per_image: usize,
    pub count: usize,
    /// The pixels in a row of a band.
    pub width: usize,
    /// From one pixel of a band to the next: the channels, or more.
    pub pitch: usize,
}

/// One band: its image, its first output row, and its output rows.
pub struct Band {
    pub image: usize,
    pub first: usize,
    pub rows: usize,
}

impl<'a> Bands<'a> {
    /// Bands of about `pixels` output pixels, and at least one row.
    pub fn new(
        x: &'a Array,
        sides @ [down, across]: [&'a Side; 2],
        pixels: usize,
        pitch: usize,
    ) -> Self {
        let rows = down.count.div_ceil(down.count.div_ceil((pixels / across.count).max(1)));
        let (per_image, dims) = (down.count.div_ceil(rows), x.dims());
        let (image, width) = ([dims[1], dims[2], dims[3]], across.reach(across.count));
        Self {
            values: x.elements(),
            image,
            sides,
            rows,
            per_image,
            count: dims[0] * per_image,
            width,
            pitch,
        }
    }

    /// The numbers in the buffer for one band.
    pub fn len(&self) -> usize {
        self.sides[0].reach(self.rows) * self.width * self.pitch
    }

    /// Where the patch of an output pixel starts in the buffer.
    pub fn patch(&self, row: usize, column: usize) -> usize {
        (row * self.sides[0].step * self.width + column * self.sides[1].step) * self.pitch
    }

    /// Copies band number `n` into `buffer`.
    pub fn load(&self, n: usize, buffer: &mut [f32]) -> Band {
        let ([channels, height, width], [down, across]) = (self.image, self.sides);
        let (image, first) = (n / self.per_image, n % self.per_image * self.rows);
        let rows = self.rows.min(down.count - first);
        // The columns of the band that are inside the image.
        let inside = |position: usize| {
            (position as isize - across.origin()).clamp(0, self.width as isize) as usize
        };
        let (left, right) = (inside(0), inside(width));
        let lines = buffer.chunks_exact_mut(self.width * self.pitch).take(down.reach(rows));
        for (line, y) in lines.zip((first * down.step) as isize + down.origin()..) {
            if !(0..height as isize).contains(&y) || left == right {
                line.fill(0.0);
                continue;
            }
            line[..left * self.pitch].fill(0.0);
            line[right * self.pitch..].fill(0.0);
            let pixel =
                (image * height + y as usize) * width + (left as isize + across.origin()) as usize;
            let source = &self.values[pixel * channels..][..(right - left) * channels];
            let target = &mut line[left * self.pitch..right * self.pitch];
            if self.pitch == channels {
                target.copy_from_slice(source);
                continue;
            }
            for (to, from) in target.chunks_exact_mut(self.pitch).zip(source.chunks_exact(channels))
            {
                to[..channels].copy_from_slice(from);
            }
        }
        Band { image, first, rows }
    }
}
