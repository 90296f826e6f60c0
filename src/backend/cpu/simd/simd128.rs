//! WebAssembly's vectors of 4 lanes, which the engine maps to SSE or NEON.

use super::Simd;
use super::quad::{Quad, quad_methods};
use std::arch::wasm32::*;

/// A module cannot ask what its engine has. One without these instructions refuses the whole
/// module, so code that runs at all has them.
#[derive(Clone, Copy)]
pub struct Simd128;

/// As `intrinsics!`, for WebAssembly's, which are safe.
macro_rules! instructions {
    ($(fn $name:ident($($argument:ident: $Type:ty),*) -> $Output:ty = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name(self, $($argument: $Type),*) -> $Output {
            $body
        }
    )*};
}
pub(super) use instructions;

/// Folds the four lanes with `$op`.
macro_rules! across {
    ($op:ident, $a:ident) => {{
        let two = $op($a, i32x4_shuffle::<2, 3, 0, 1>($a, $a));
        f32x4_extract_lane::<0>($op(two, i32x4_shuffle::<1, 0, 3, 2>(two, two)))
    }};
}

impl Quad for Simd128 {
    instructions! {
        fn zip(a: v128, b: v128) -> [v128; 2] =
            [i32x4_shuffle::<0, 4, 1, 5>(a, b), i32x4_shuffle::<2, 6, 3, 7>(a, b)];
    }
}

impl Simd for Simd128 {
    type Register = v128;
    type Mask = v128;
    const LANES: usize = 4;
    const FUSES: bool = false;
    /// The engine may have only 16 registers.
    const TILE_VECTORS: usize = 2;

    #[inline(always)]
    fn enable<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "simd128")]
        fn enabled<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        enabled(body)
    }

    #[inline(always)]
    unsafe fn load(self, from: *const f32) -> v128 {
        // SAFETY: the caller's promise. The load may be unaligned.
        unsafe { v128_load(from.cast()) }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut f32, a: v128) {
        // SAFETY: the caller's promise. The store may be unaligned.
        unsafe { v128_store(to.cast(), a) }
    }

    quad_methods!();

    instructions! {
        fn broadcast(value: f32) -> v128 = f32x4_splat(value);
        fn add(a: v128, b: v128) -> v128 = f32x4_add(a, b);
        fn sub(a: v128, b: v128) -> v128 = f32x4_sub(a, b);
        fn mul(a: v128, b: v128) -> v128 = f32x4_mul(a, b);
        fn div(a: v128, b: v128) -> v128 = f32x4_div(a, b);
        // Rounds twice. The relaxed instruction that may fuse gives other bits on other machines.
        fn mul_add(a: v128, b: v128, c: v128) -> v128 = f32x4_add(f32x4_mul(a, b), c);
        // These two give their first operand unless the second beats it.
        fn max(a: v128, b: v128) -> v128 = f32x4_pmax(b, a);
        fn min(a: v128, b: v128) -> v128 = f32x4_pmin(b, a);
        fn sqrt(a: v128) -> v128 = f32x4_sqrt(a);
        fn floor(a: v128) -> v128 = f32x4_floor(a);
        fn round(a: v128) -> v128 = f32x4_nearest(a);
        fn and(a: v128, b: v128) -> v128 = v128_and(a, b);
        fn xor(a: v128, b: v128) -> v128 = v128_xor(a, b);
        fn shift_up(a: v128) -> v128 = u32x4_shl(a, 23);
        fn shift_down(a: v128) -> v128 = u32x4_shr(a, 23);
        fn lt(a: v128, b: v128) -> v128 = f32x4_lt(a, b);
        fn le(a: v128, b: v128) -> v128 = f32x4_le(a, b);
        fn eq(a: v128, b: v128) -> v128 = f32x4_eq(a, b);
        fn select(mask: v128, a: v128, b: v128) -> v128 = v128_bitselect(a, b, mask);
        fn sum_lanes(a: v128) -> f32 = across!(f32x4_add, a);
        fn max_lane(a: v128) -> f32 = across!(f32x4_pmax, a);
    }
}
