//! AVX-512: 32 registers of 8 lanes.

use super::Doubles;
use crate::backend::cpu::simd::{Simd, avx512::Avx512, intrinsics};
use std::arch::x86_64::*;

#[derive(Clone, Copy)]
pub struct Avx512Doubles(Avx512);

impl Doubles for Avx512 {
    type Token = Avx512Doubles;

    #[inline(always)]
    fn doubles(self) -> Avx512Doubles {
        Avx512Doubles(self)
    }
}

#[inline(always)]
fn first(len: usize) -> __mmask8 {
    ((1u32 << len) - 1) as __mmask8
}

impl Simd<f64> for Avx512Doubles {
    type Register = __m512d;
    type Mask = __mmask8;
    const LANES: usize = 8;
    const TILE_VECTORS: usize = 4;
    const PREFETCHES: bool = true;

    #[inline(always)]
    fn enable<R>(self, body: impl FnOnce() -> R) -> R {
        self.0.enable(body)
    }

    #[inline(always)]
    unsafe fn load(self, from: *const f64) -> __m512d {
        // SAFETY: the token, and the caller's promise.
        unsafe { _mm512_loadu_pd(from) }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut f64, a: __m512d) {
        // SAFETY: the token, and the caller's promise.
        unsafe { _mm512_storeu_pd(to, a) }
    }

    #[inline(always)]
    unsafe fn load_first(self, from: *const f64, len: usize) -> __m512d {
        // SAFETY: the token, and the caller's promise. Masked lanes are not accessed.
        unsafe { _mm512_maskz_loadu_pd(first(len), from) }
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut f64, len: usize, a: __m512d) {
        // SAFETY: the token, and the caller's promise. Masked lanes are not accessed.
        unsafe { _mm512_mask_storeu_pd(to, first(len), a) }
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
        unsafe { self.0.avx2.doubles().transpose8(from, from_stride, to, to_stride) }
    }

    intrinsics! {
        fn broadcast(value: f64) -> __m512d = _mm512_set1_pd(value);
        fn add(a: __m512d, b: __m512d) -> __m512d = _mm512_add_pd(a, b);
        fn sub(a: __m512d, b: __m512d) -> __m512d = _mm512_sub_pd(a, b);
        fn mul(a: __m512d, b: __m512d) -> __m512d = _mm512_mul_pd(a, b);
        fn div(a: __m512d, b: __m512d) -> __m512d = _mm512_div_pd(a, b);
        fn mul_add(a: __m512d, b: __m512d, c: __m512d) -> __m512d = _mm512_fmadd_pd(a, b, c);
        fn max(a: __m512d, b: __m512d) -> __m512d = _mm512_max_pd(a, b);
        fn min(a: __m512d, b: __m512d) -> __m512d = _mm512_min_pd(a, b);
        fn sqrt(a: __m512d) -> __m512d = _mm512_sqrt_pd(a);
        fn floor(a: __m512d) -> __m512d =
            _mm512_roundscale_pd::<{ _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC }>(a);
        fn round(a: __m512d) -> __m512d =
            _mm512_roundscale_pd::<{ _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC }>(a);
        fn and(a: __m512d, b: __m512d) -> __m512d = _mm512_and_pd(a, b);
        fn xor(a: __m512d, b: __m512d) -> __m512d = _mm512_xor_pd(a, b);
        fn shift_up(a: __m512d) -> __m512d =
            _mm512_castsi512_pd(_mm512_slli_epi64::<52>(_mm512_castpd_si512(a)));
        fn shift_down(a: __m512d) -> __m512d =
            _mm512_castsi512_pd(_mm512_srli_epi64::<52>(_mm512_castpd_si512(a)));
        fn lt(a: __m512d, b: __m512d) -> __mmask8 = _mm512_cmp_pd_mask::<_CMP_LT_OQ>(a, b);
        fn le(a: __m512d, b: __m512d) -> __mmask8 = _mm512_cmp_pd_mask::<_CMP_LE_OQ>(a, b);
        fn eq(a: __m512d, b: __m512d) -> __mmask8 = _mm512_cmp_pd_mask::<_CMP_EQ_OQ>(a, b);
        fn select(mask: __mmask8, a: __m512d, b: __m512d) -> __m512d = _mm512_mask_blend_pd(mask, b, a);
        fn prefetch(address: *const f64) -> () = _mm_prefetch::<_MM_HINT_T0>(address.cast());
        fn sum_lanes(a: __m512d) -> f64 = _mm512_reduce_add_pd(a);
        fn max_lane(a: __m512d) -> f64 = _mm512_reduce_max_pd(a);
    }
}
