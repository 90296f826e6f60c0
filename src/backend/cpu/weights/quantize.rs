//! Rounds rows of floats to bytes.

use crate::backend::cpu::simd::Simd;
use crate::kernel::Real;

/// Adding this rounds a small number to a whole one, and leaves that in the lowest bits.
const ROUNDER: f32 = 12_582_912.0;
/// The steps that a row's range is cut into. The last of a byte's is spent on making zero exact.
const STEPS: f32 = 254.0;
/// A row whose range is more than this many times its mean size has outliers, beside which the other
/// numbers would get only a few steps.
const WIDEST_RANGE: f32 = 24.0;

/// What a row of bytes stands for: `scale * byte + offset`.
#[derive(Clone, Copy)]
pub struct Scaling {
    pub scale: f32,
    pub offset: f32,
}

/// Rounds one output's `weights` to `-127..=127`, and returns the size of a step. That is NaN if a
/// weight is not finite.
pub fn round_weights(weights: &[f32], bytes: &mut [i8]) -> f32 {
    // The bits of sizes are in the order of the sizes, with NaN the largest.
    let largest = f32::from_bits(weights.iter().fold(0, |most, w| w.abs().to_bits().max(most)));
    let per_unit = steps_per_unit(127.0, largest);
    for (byte, weight) in bytes.iter_mut().zip(weights) {
        *byte = (weight * per_unit + ROUNDER).to_bits() as i8;
    }
    if largest.is_finite() { largest / 127.0 } else { f32::NAN }
}

/// Zero for a range so small that the quotient overflows.
#[inline(always)]
fn steps_per_unit(steps: f32, range: f32) -> f32 {
    Some(steps / range).filter(|quotient| quotient.is_finite()).unwrap_or(0.0)
}

/// Rounds a row of inputs to the bytes `first`, which are `signed` or not. For a row with outliers,
/// `second` gets what that left over, so that the sum of both has 16 bits.
#[inline(always)]
pub fn round_inputs<S: Simd>(
    simd: S,
    signed: bool,
    inputs: &[f32],
    [first, second]: [&mut [u8]; 2],
) -> (Scaling, Option<Scaling>) {
    let zero = simd.splat(0.0);
    let (mut high, mut low, mut size) = (zero, zero, zero);
    for start in (0..inputs.len()).step_by(S::LANES) {
        let x = simd.take(&inputs[start..]);
        (high, low, size) = (high.at_least(x), low.at_most(x), size + x.abs());
    }
    let (high, low, size) = (high.max(), -(-low).max(), size.sum());
    let range = high - low;
    let per_unit = steps_per_unit(STEPS, range);
    let scale = if size.is_finite() { range / STEPS } else { f32::NAN };
    let zero_point = (-low * per_unit).ceil() - if signed { 128.0 } else { 0.0 };
    for (byte, x) in first.iter_mut().zip(inputs) {
        *byte = (x * per_unit + (zero_point + ROUNDER)).to_bits() as u8;
    }
    let coarse = Scaling { scale, offset: -zero_point * scale };
    if range * inputs.len() as f32 <= WIDEST_RANGE * size {
        return (coarse, None);
    }
    let middle = if signed { 0.0 } else { 128.0 };
    for (byte, x) in second.iter_mut().zip(inputs) {
        let steps = x * per_unit;
        let left_over = steps - ((steps + (zero_point + ROUNDER)) - (zero_point + ROUNDER));
        *byte = (left_over * STEPS + (middle + ROUNDER)).to_bits() as u8;
    }
    (coarse, Some(Scaling { scale: scale / STEPS, offset: -middle * scale / STEPS }))
}
