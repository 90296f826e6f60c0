//! Dot products of bytes in plain loops. This is also the model of what the instructions do.

use super::ByteDot;
use crate::backend::cpu::simd::{Simd, Vector, portable::Portable};

const LANES: usize = <Portable>::LANES;

impl ByteDot for Portable {
    type Simd = Self;
    type Sums = [i32; LANES];
    type Bytes = [[i16; 4]; LANES];
    const SIGNED_INPUTS: bool = false;
    const TILE_ROWS: usize = 2;

    #[inline(always)]
    fn simd(self) -> Self {
        self
    }

    #[inline(always)]
    fn enable<R>(self, body: impl FnOnce() -> R) -> R {
        Simd::enable(self, body)
    }

    #[inline(always)]
    fn zero(self) -> Self::Sums {
        [0; LANES]
    }

    #[inline(always)]
    unsafe fn weights(self, from: *const i8) -> Self::Bytes {
        // SAFETY: the caller's promise.
        unsafe { from.cast::<[[i8; 4]; LANES]>().read() }.map(|four| four.map(i16::from))
    }

    #[inline(always)]
    fn inputs(self, words: &[u32]) -> Self::Bytes {
        [words[0].to_le_bytes().map(i16::from); LANES]
    }

    #[inline(always)]
    fn dot(self, mut sums: Self::Sums, inputs: Self::Bytes, weights: Self::Bytes) -> Self::Sums {
        for lane in 0..LANES {
            for n in 0..4 {
                // 255 × 127 fits in 16 bits.
                let product = inputs[lane][n].wrapping_mul(weights[lane][n]);
                sums[lane] = sums[lane].wrapping_add(product.into());
            }
        }
        sums
    }

    #[inline(always)]
    fn to_floats(self, sums: Self::Sums) -> Vector<Self> {
        self.take(&sums.map(|sum| sum as f32))
    }
}
