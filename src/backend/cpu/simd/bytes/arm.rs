//! Dot products of bytes with Arm's `sdot`, and with plain NEON. Both multiply signed bytes.

use super::ByteDot;
use crate::backend::cpu::simd::{Simd, Vector, intrinsics, neon::Neon};
use std::arch::{aarch64::*, asm, is_aarch64_feature_detected};

/// For a machine that has the feature `dotprod`. All but `dot` is plain NEON.
#[derive(Clone, Copy)]
pub struct Sdot(Neon);

impl Sdot {
    pub fn detect(simd: Neon) -> Option<Self> {
        is_aarch64_feature_detected!("dotprod").then_some(Self(simd))
    }
}

/// The intrinsic for this is not stable.
#[inline]
#[target_feature(enable = "dotprod")]
fn sdot(mut sums: int32x4_t, a: int8x16_t, b: int8x16_t) -> int32x4_t {
    // SAFETY: the instruction touches only these registers.
    unsafe {
        asm!(
            "sdot {sums:v}.4s, {a:v}.16b, {b:v}.16b",
            sums = inout(vreg) sums,
            a = in(vreg) a,
            b = in(vreg) b,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sums
}

impl ByteDot for Sdot {
    type Simd = Neon;
    type Sums = int32x4_t;
    type Bytes = int8x16_t;
    const SIGNED_INPUTS: bool = true;
    const TILE_ROWS: usize = 6;

    #[inline(always)]
    fn simd(self) -> Neon {
        self.0
    }

    #[inline(always)]
    fn enable<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "neon,dotprod")]
        fn enabled<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: the token shows that the machine has these features.
        unsafe { enabled(body) }
    }

    #[inline(always)]
    fn zero(self) -> int32x4_t {
        self.0.zero()
    }

    #[inline(always)]
    unsafe fn weights(self, from: *const i8) -> int8x16_t {
        // SAFETY: the caller's promise.
        unsafe { self.0.weights(from) }
    }

    #[inline(always)]
    fn inputs(self, words: &[u32]) -> int8x16_t {
        self.0.inputs(words)
    }

    #[inline(always)]
    fn to_floats(self, sums: int32x4_t) -> Vector<Neon> {
        self.0.to_floats(sums)
    }

    intrinsics! {
        fn dot(sums: int32x4_t, inputs: int8x16_t, weights: int8x16_t) -> int32x4_t =
            sdot(sums, inputs, weights);
    }
}

impl ByteDot for Neon {
    type Simd = Self;
    type Sums = int32x4_t;
    type Bytes = int8x16_t;
    const SIGNED_INPUTS: bool = true;
    const TILE_ROWS: usize = 4;

    #[inline(always)]
    fn simd(self) -> Self {
        self
    }

    #[inline(always)]
    fn enable<R>(self, body: impl FnOnce() -> R) -> R {
        Simd::enable(self, body)
    }

    #[inline(always)]
    unsafe fn weights(self, from: *const i8) -> int8x16_t {
        // SAFETY: the token, and the caller's promise.
        unsafe { vld1q_s8(from) }
    }

    #[inline(always)]
    fn to_floats(self, sums: int32x4_t) -> Vector<Self> {
        // SAFETY: the token shows that the machine has this instruction.
        Vector { simd: self, register: unsafe { vcvtq_f32_s32(sums) } }
    }

    intrinsics! {
        fn zero() -> int32x4_t = vdupq_n_s32(0);
        fn inputs(words: &[u32]) -> int8x16_t = vreinterpretq_s8_u32(vdupq_n_u32(words[0]));
        // No weight is -128, so the sum of two products fits in 16 bits.
        fn dot(sums: int32x4_t, inputs: int8x16_t, weights: int8x16_t) -> int32x4_t = {
            let low = vmull_s8(vget_low_s8(inputs), vget_low_s8(weights));
            vpadalq_s16(sums, vpaddq_s16(low, vmull_high_s8(inputs, weights)))
        };
    }
}
