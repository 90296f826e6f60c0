//! AVX2 with FMA: 16 registers of 4 lanes.

use super::Doubles;
use crate::backend::cpu::simd::{Simd, avx2::Avx2, intrinsics};
use std::arch::x86_64::*;

#[derive(Clone, Copy)]
pub struct Avx2Doubles(Avx2);

impl Doubles for Avx2 {
    type Token = Avx2Doubles;

    #[inline(always)]
    fn doubles(self) -> Avx2Doubles {
        Avx2Doubles(self)
    }
}

/// Folds the four lanes with the two-lane instruction `$op`.
macro_rules! across {
    ($op:ident, $a:ident) => {{
        let two = $op(_mm256_castpd256_pd128($a), _mm256_extractf128_pd::<1>($a));
        _mm_cvtsd_f64($op(two, _mm_unpackhi_pd(two, two)))
    }};
}

impl Simd<f64> for Avx2Doubles {
    type Register = __m256d;
    type Mask = __m256d;
    const LANES: usize = 4;
    const TILE_VECTORS: usize = 2;
    const PREFETCHES: bool = true;

    #[inline(always)]
    fn enable<R>(self, body: impl FnOnce() -> R) -> R {
        self.0.enable(body)
    }

    #[inline(always)]
    unsafe fn load(self, from: *const f64) -> __m256d {
        // SAFETY: the token, and the caller's promise.
        unsafe { _mm256_loadu_pd(from) }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut f64, a: __m256d) {
        // SAFETY: the token, and the caller's promise.
        unsafe { _mm256_storeu_pd(to, a) }
    }

    #[inline(always)]
    unsafe fn load_first(self, from: *const f64, len: usize) -> __m256d {
        // SAFETY: the token, and the caller's promise. An `f64` is as long as two `f32`s.
        unsafe { _mm256_castps_pd(self.0.load_first(from.cast(), 2 * len)) }
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut f64, len: usize, a: __m256d) {
        // SAFETY: as for `load_first`.
        unsafe { self.0.store_first(to.cast(), 2 * len, _mm256_castpd_ps(a)) }
    }

    #[inline(always)]
    unsafe fn transpose8(
        self,
        from: *const f64,
        from_stride: usize,
        to: *mut f64,
        to_stride: usize,
    ) {
        // Rows `r` and `r + 2` share a register, so each half is a 2 × 2 transpose.
        for column in [0, 2, 4, 6] {
            for row in [0, 4] {
                // SAFETY: the token, and the caller's promise.
                unsafe {
                    let even = from.add(row * from_stride + column);
                    let odd = even.add(from_stride);
                    let even = _mm256_loadu2_m128d(even.add(2 * from_stride), even);
                    let odd = _mm256_loadu2_m128d(odd.add(2 * from_stride), odd);
                    let first = to.add(column * to_stride + row);
                    self.store(first, _mm256_unpacklo_pd(even, odd));
                    self.store(first.add(to_stride), _mm256_unpackhi_pd(even, odd));
                }
            }
        }
    }

    #[inline(always)]
    fn sum_lanes_of_four(self, [a, b, c, d]: [__m256d; 4]) -> __m256d {
        // SAFETY: the token.
        unsafe {
            let (ab, cd) = (_mm256_hadd_pd(a, b), _mm256_hadd_pd(c, d));
            _mm256_add_pd(
                _mm256_permute2f128_pd::<0x20>(ab, cd),
                _mm256_permute2f128_pd::<0x31>(ab, cd),
            )
        }
    }

    intrinsics! {
        fn broadcast(value: f64) -> __m256d = _mm256_set1_pd(value);
        fn add(a: __m256d, b: __m256d) -> __m256d = _mm256_add_pd(a, b);
        fn sub(a: __m256d, b: __m256d) -> __m256d = _mm256_sub_pd(a, b);
        fn mul(a: __m256d, b: __m256d) -> __m256d = _mm256_mul_pd(a, b);
        fn div(a: __m256d, b: __m256d) -> __m256d = _mm256_div_pd(a, b);
        fn mul_add(a: __m256d, b: __m256d, c: __m256d) -> __m256d = _mm256_fmadd_pd(a, b, c);
        fn max(a: __m256d, b: __m256d) -> __m256d = _mm256_max_pd(a, b);
        fn min(a: __m256d, b: __m256d) -> __m256d = _mm256_min_pd(a, b);
        fn sqrt(a: __m256d) -> __m256d = _mm256_sqrt_pd(a);
        fn floor(a: __m256d) -> __m256d = _mm256_floor_pd(a);
        fn round(a: __m256d) -> __m256d =
            _mm256_round_pd::<{ _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC }>(a);
        fn and(a: __m256d, b: __m256d) -> __m256d = _mm256_and_pd(a, b);
        fn xor(a: __m256d, b: __m256d) -> __m256d = _mm256_xor_pd(a, b);
        fn shift_up(a: __m256d) -> __m256d =
            _mm256_castsi256_pd(_mm256_slli_epi64::<52>(_mm256_castpd_si256(a)));
        fn shift_down(a: __m256d) -> __m256d =
            _mm256_castsi256_pd(_mm256_srli_epi64::<52>(_mm256_castpd_si256(a)));
        fn lt(a: __m256d, b: __m256d) -> __m256d = _mm256_cmp_pd::<_CMP_LT_OQ>(a, b);
        fn le(a: __m256d, b: __m256d) -> __m256d = _mm256_cmp_pd::<_CMP_LE_OQ>(a, b);
        fn eq(a: __m256d, b: __m256d) -> __m256d = _mm256_cmp_pd::<_CMP_EQ_OQ>(a, b);
        fn select(mask: __m256d, a: __m256d, b: __m256d) -> __m256d = _mm256_blendv_pd(b, a, mask);
        fn prefetch(address: *const f64) -> () = _mm_prefetch::<_MM_HINT_T0>(address.cast());
        fn sum_lanes(a: __m256d) -> f64 = across!(_mm_add_pd, a);
        fn max_lane(a: __m256d) -> f64 = across!(_mm_max_pd, a);
    }
}
