//! Random distortions of an 8×8 image.

use shapegrad::rand::{Rng, RngExt};

/// Where each pixel takes its ink from. `x` and `y` run from -1 to 1 across the image.
pub struct Warp {
    /// `x` moves by `slant · y + stretch · x + bow · y² + shift`.
    slant: f32,
    stretch: f32,
    bow: f32,
    shift: f32,
    /// `y` moves by `(tilt · x + lift) · (1 − y²)`, so that a digit still fills the height.
    tilt: f32,
    lift: f32,
}

impl Warp {
    pub fn random(rng: &mut impl Rng) -> Self {
        let mut within = |limit: f32| rng.random_range(-limit..limit);
        Self {
            slant: within(0.3),
            stretch: within(0.2),
            bow: within(0.2),
            shift: within(0.1),
            tilt: within(0.3),
            lift: within(0.3),
        }
    }

    pub fn apply(&self, image: &[f32]) -> [f32; 64] {
        std::array::from_fn(|n| {
            let x = (n % 8) as f32 / 3.5 - 1.0;
            let y = (n / 8) as f32 / 3.5 - 1.0;
            let from_x = x + self.slant * y + self.stretch * x + self.bow * y * y + self.shift;
            let from_y = y + (self.tilt * x + self.lift) * (1.0 - y * y);
            interpolate(image, (from_x + 1.0) * 3.5, (from_y + 1.0) * 3.5)
        })
    }
}

/// The ink between pixels. There is none outside the image.
fn interpolate(image: &[f32], column: f32, row: f32) -> f32 {
    let nearness = |pixel: usize, at: f32| (1.0 - (pixel as f32 - at).abs()).max(0.0);
    let share = |(n, ink): (usize, &f32)| ink * nearness(n % 8, column) * nearness(n / 8, row);
    image.iter().enumerate().map(share).sum()
}
