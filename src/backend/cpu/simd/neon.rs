//! Arm's NEON: 32 registers of 4 lanes.

use super::quad::{Quad, quad_methods};
use super::{Simd, intrinsics};
use std::arch::aarch64::{vreinterpretq_f32_u32 as float, vreinterpretq_u32_f32 as bits, *};

#[derive(Clone, Copy)]
pub struct Neon(());

impl Neon {
    pub fn detect() -> Option<Self> {
        std::arch::is_aarch64_feature_detected!("neon").then_some(Self(()))
    }
}

impl Quad for Neon {
    intrinsics! {
        fn zip(a: float32x4_t, b: float32x4_t) -> [float32x4_t; 2] =
            [vzip1q_f32(a, b), vzip2q_f32(a, b)];
    }
}

impl Simd for Neon {
    type Register = float32x4_t;
    type Mask = uint32x4_t;
    const LANES: usize = 4;
    const TILE_VECTORS: usize = 4;

    #[inline(always)]
    fn enable<R>(self, body: impl FnOnce() -> R) -> R {
        #[inline(never)]
        #[target_feature(enable = "neon")]
        fn enabled<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: the token shows that the machine has this feature.
        unsafe { enabled(body) }
    }

    #[inline(always)]
    unsafe fn load(self, from: *const f32) -> float32x4_t {
        // SAFETY: the token, and the caller's promise.
        unsafe { vld1q_f32(from) }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut f32, a: float32x4_t) {
        // SAFETY: the token, and the caller's promise.
        unsafe { vst1q_f32(to, a) }
    }

    quad_methods!();

    // NEON's own maximum and minimum give NaN for a NaN on either side.
    #[inline(always)]
    fn max(self, a: float32x4_t, b: float32x4_t) -> float32x4_t {
        self.select(self.lt(b, a), a, b)
    }

    #[inline(always)]
    fn min(self, a: float32x4_t, b: float32x4_t) -> float32x4_t {
        self.select(self.lt(a, b), a, b)
    }

    intrinsics! {
        fn broadcast(value: f32) -> float32x4_t = vdupq_n_f32(value);
        fn add(a: float32x4_t, b: float32x4_t) -> float32x4_t = vaddq_f32(a, b);
        fn sub(a: float32x4_t, b: float32x4_t) -> float32x4_t = vsubq_f32(a, b);
        fn mul(a: float32x4_t, b: float32x4_t) -> float32x4_t = vmulq_f32(a, b);
        fn div(a: float32x4_t, b: float32x4_t) -> float32x4_t = vdivq_f32(a, b);
        fn mul_add(a: float32x4_t, b: float32x4_t, c: float32x4_t) -> float32x4_t =
            vfmaq_f32(c, a, b);
        fn sqrt(a: float32x4_t) -> float32x4_t = vsqrtq_f32(a);
        fn floor(a: float32x4_t) -> float32x4_t = vrndmq_f32(a);
        fn round(a: float32x4_t) -> float32x4_t = vrndnq_f32(a);
        fn and(a: float32x4_t, b: float32x4_t) -> float32x4_t =
            float(vandq_u32(bits(a), bits(b)));
        fn xor(a: float32x4_t, b: float32x4_t) -> float32x4_t =
            float(veorq_u32(bits(a), bits(b)));
        fn shift_up(a: float32x4_t) -> float32x4_t = float(vshlq_n_u32::<23>(bits(a)));
        fn shift_down(a: float32x4_t) -> float32x4_t = float(vshrq_n_u32::<23>(bits(a)));
        fn lt(a: float32x4_t, b: float32x4_t) -> uint32x4_t = vcltq_f32(a, b);
        fn le(a: float32x4_t, b: float32x4_t) -> uint32x4_t = vcleq_f32(a, b);
        fn eq(a: float32x4_t, b: float32x4_t) -> uint32x4_t = vceqq_f32(a, b);
        fn select(mask: uint32x4_t, a: float32x4_t, b: float32x4_t) -> float32x4_t =
            vbslq_f32(mask, a, b);
        fn sum_lanes(a: float32x4_t) -> f32 = vaddvq_f32(a);
        fn max_lane(a: float32x4_t) -> f32 = vmaxvq_f32(a);
    }
}
