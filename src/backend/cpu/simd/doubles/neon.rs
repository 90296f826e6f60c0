//! Arm's NEON. A vector is two registers of 2 lanes, since the kernels need at least 4.

use super::Doubles;
use crate::backend::cpu::simd::{Portable, Simd, intrinsics, neon::Neon};
use std::arch::aarch64::{vreinterpretq_f64_u64 as float, vreinterpretq_u64_f64 as bits, *};
use std::mem::transmute;

type Register = [float64x2_t; 2];
type Mask = [uint64x2_t; 2];

#[derive(Clone, Copy)]
pub struct NeonDoubles(Neon);

impl Doubles for Neon {
    type Token = NeonDoubles;

    #[inline(always)]
    fn doubles(self) -> NeonDoubles {
        NeonDoubles(self)
    }
}

/// Implements methods of `Simd` by what each does to one of the two registers.
macro_rules! by_halves {
    ($(fn $name:ident($($argument:ident: $Type:ty),*) -> $Output:ty = $half:expr;)*) => {
        intrinsics! {$(
            fn $name($($argument: $Type),*) -> $Output = [
                { $(let $argument = $argument[0];)* $half },
                { $(let $argument = $argument[1];)* $half },
            ];
        )*}
    };
}

impl Simd<f64> for NeonDoubles {
    type Register = Register;
    type Mask = Mask;
    const LANES: usize = 4;
    const TILE_VECTORS: usize = 2;

    #[inline(always)]
    fn enable<R>(self, body: impl FnOnce() -> R) -> R {
        self.0.enable(body)
    }

    #[inline(always)]
    unsafe fn load(self, from: *const f64) -> Register {
        // SAFETY: the caller's promise.
        unsafe { from.cast::<Register>().read_unaligned() }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut f64, a: Register) {
        // SAFETY: the caller's promise.
        unsafe { to.cast::<Register>().write_unaligned(a) }
    }

    #[inline(always)]
    unsafe fn load_first(self, from: *const f64, len: usize) -> Register {
        // SAFETY: the caller's promise, and a register is four numbers.
        unsafe { transmute::<[f64; 4], Register>(Portable::default().load_first(from, len)) }
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut f64, len: usize, a: Register) {
        // SAFETY: the caller's promise, and a register is four numbers.
        unsafe { Portable::default().store_first(to, len, transmute::<Register, [f64; 4]>(a)) }
    }

    #[inline(always)]
    unsafe fn transpose8(
        self,
        from: *const f64,
        from_stride: usize,
        to: *mut f64,
        to_stride: usize,
    ) {
        // SAFETY: the caller's promise.
        unsafe { Portable::default().transpose8(from, from_stride, to, to_stride) }
    }

    by_halves! {
        fn add(a: Register, b: Register) -> Register = vaddq_f64(a, b);
        fn sub(a: Register, b: Register) -> Register = vsubq_f64(a, b);
        fn mul(a: Register, b: Register) -> Register = vmulq_f64(a, b);
        fn div(a: Register, b: Register) -> Register = vdivq_f64(a, b);
        fn mul_add(a: Register, b: Register, c: Register) -> Register = vfmaq_f64(c, a, b);
        fn max(a: Register, b: Register) -> Register = vbslq_f64(vcltq_f64(b, a), a, b);
        fn min(a: Register, b: Register) -> Register = vbslq_f64(vcltq_f64(a, b), a, b);
        fn sqrt(a: Register) -> Register = vsqrtq_f64(a);
        fn floor(a: Register) -> Register = vrndmq_f64(a);
        fn round(a: Register) -> Register = vrndnq_f64(a);
        fn and(a: Register, b: Register) -> Register = float(vandq_u64(bits(a), bits(b)));
        fn xor(a: Register, b: Register) -> Register = float(veorq_u64(bits(a), bits(b)));
        fn shift_up(a: Register) -> Register = float(vshlq_n_u64::<52>(bits(a)));
        fn shift_down(a: Register) -> Register = float(vshrq_n_u64::<52>(bits(a)));
        fn lt(a: Register, b: Register) -> Mask = vcltq_f64(a, b);
        fn le(a: Register, b: Register) -> Mask = vcleq_f64(a, b);
        fn eq(a: Register, b: Register) -> Mask = vceqq_f64(a, b);
        fn select(mask: Mask, a: Register, b: Register) -> Register = vbslq_f64(mask, a, b);
    }

    intrinsics! {
        fn broadcast(value: f64) -> Register = [vdupq_n_f64(value); 2];
        fn sum_lanes(a: Register) -> f64 = vaddvq_f64(vaddq_f64(a[0], a[1]));
        fn max_lane(a: Register) -> f64 = vmaxvq_f64(vmaxq_f64(a[0], a[1]));
    }
}
