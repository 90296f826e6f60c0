//! Dot products of bytes on WebAssembly. The even bytes and the odd ones are widened, and multiplied
//! as 16-bit numbers.

use super::ByteDot;
use crate::backend::cpu::simd::simd128::{Simd128, instructions};
use crate::backend::cpu::simd::{Simd, Vector};
use std::arch::wasm32::*;

impl ByteDot for Simd128 {
    type Simd = Self;
    type Sums = v128;
    type Bytes = [v128; 2];
    const SIGNED_INPUTS: bool = false;
    const INPUT_WORDS: usize = 2;
    const TILE_ROWS: usize = 3;

    #[inline(always)]
    fn simd(self) -> Self {
        self
    }

    #[inline(always)]
    fn enable<R>(self, body: impl FnOnce() -> R) -> R {
        Simd::enable(self, body)
    }

    #[inline(always)]
    unsafe fn weights(self, from: *const i8) -> [v128; 2] {
        // SAFETY: the caller's promise. The load may be unaligned.
        let bytes = unsafe { v128_load(from.cast()) };
        [i16x8_shr(i16x8_shl(bytes, 8), 8), i16x8_shr(bytes, 8)]
    }

    #[inline(always)]
    fn to_floats(self, sums: v128) -> Vector<Self> {
        Vector { simd: self, register: f32x4_convert_i32x4(sums) }
    }

    instructions! {
        fn zero() -> v128 = i32x4_splat(0);
        fn inputs(words: &[u32]) -> [v128; 2] = [u32x4_splat(words[0]), u32x4_splat(words[1])];
        fn dot(sums: v128, inputs: [v128; 2], weights: [v128; 2]) -> v128 = {
            let even = i32x4_add(sums, i32x4_dot_i16x8(inputs[0], weights[0]));
            i32x4_add(even, i32x4_dot_i16x8(inputs[1], weights[1]))
        };
    }
}
