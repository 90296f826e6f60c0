//! The part of an input image that some rows of output need, with its padding.

use super::Slides;
use crate::array::Array;
use crate::backend::cpu::allocator::slack;

/// Cuts the images of a channels-last array into bands.
pub struct Bands<'a> {
    values: &'a [f32],
    channels: usize,
    image_height: usize,
    image_width: usize,
    slides: Slides<'a>,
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

/// Where one band's output lies.
pub struct Band {
    pub image: usize,
    pub first_row: usize,
    pub rows: usize,
}

impl<'a> Bands<'a> {
    /// Bands of about `pixels` output pixels, and at least one row.
    pub fn new(x: &'a Array, slides: Slides<'a>, pixels: usize, pitch: usize) -> Self {
        let Slides { down, across } = slides;
        let [batch, channels, image_height, image_width] = x.dims()[..] else {
            unreachable!("an image has rank 4")
        };
        let rows = down.count.div_ceil(down.count.div_ceil((pixels / across.count).max(1)));
        let per_image = down.count.div_ceil(rows);
        Self {
            values: x.elements(),
            channels,
            image_height,
            image_width,
            slides,
            rows,
            per_image,
            count: batch * per_image,
            width: across.reach(across.count),
            pitch,
        }
    }

    /// The numbers in the buffer for one band. Like an array, it ends with slack for a vector load.
    pub fn buffer_len(&self) -> usize {
        let pixels = self.slides.down.reach(self.rows).saturating_mul(self.width);
        pixels.saturating_mul(self.pitch).saturating_add(slack() / size_of::<f32>())
    }

    /// Where the patch of an output pixel starts in the buffer.
    pub fn patch(&self, row: usize, column: usize) -> usize {
        (row * self.slides.down.step * self.width + column * self.slides.across.step) * self.pitch
    }

    /// Copies band number `n` into `buffer`.
    pub fn load(&self, n: usize, buffer: &mut [f32]) -> Band {
        let Self { channels, image_height: height, image_width: width, .. } = *self;
        let Slides { down, across } = self.slides;
        let (image, first_row) = (n / self.per_image, n % self.per_image * self.rows);
        let rows = self.rows.min(down.count - first_row);
        // The columns of the band that are inside the image.
        let inside = |position: usize| {
            (position as isize - across.origin()).clamp(0, self.width as isize) as usize
        };
        let (left, right) = (inside(0), inside(width));
        let lines = buffer.chunks_exact_mut(self.width * self.pitch).take(down.reach(rows));
        for (line, y) in lines.zip((first_row * down.step) as isize + down.origin()..) {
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
        Band { image, first_row, rows }
    }
}
