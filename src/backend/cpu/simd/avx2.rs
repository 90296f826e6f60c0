//! AVX2 with FMA and F16C: 16 registers of 8 lanes.

use super::{Simd, intrinsics};
use crate::element::{bf16, f16};
use std::arch::x86_64::*;

#[derive(Clone, Copy)]
pub struct Avx2(());

impl Avx2 {
    pub fn detect() -> Option<Self> {
        let found = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
        (found && is_x86_feature_detected!("f16c")).then_some(Self(()))
    }

    intrinsics! {
        fn first(len: usize) -> __m256i =
            _mm256_cmpgt_epi32(_mm256_set1_epi32(len as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
    }
}

/// Folds the eight lanes with the four-lane instruction `$op`.
macro_rules! across {
    ($op:ident, $a:ident) => {{
        let four = $op(_mm256_castps256_ps128($a), _mm256_extractf128_ps::<1>($a));
        let two = $op(four, _mm_movehl_ps(four, four));
        _mm_cvtss_f32($op(two, _mm_movehdup_ps(two)))
    }};
}

impl Simd for Avx2 {
    type Register = __m256;
    type Mask = __m256;
    const LANES: usize = 8;
    const TILE_VECTORS: usize = 2;
    const PREFETCHES: bool = true;

    #[inline(always)]
    fn enable<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,fma,f16c")]
        fn enabled<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: the token shows that the machine has these features.
        unsafe { enabled(body) }
    }

    #[inline(always)]
    unsafe fn load(self, from: *const f32) -> __m256 {
        // SAFETY: the token, and the caller's promise.
        unsafe { _mm256_loadu_ps(from) }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut f32, a: __m256) {
        // SAFETY: the token, and the caller's promise.
        unsafe { _mm256_storeu_ps(to, a) }
    }

    #[inline(always)]
    unsafe fn load_first(self, from: *const f32, len: usize) -> __m256 {
        // SAFETY: the token, and the caller's promise. Masked lanes are not accessed.
        unsafe { _mm256_maskload_ps(from, self.first(len)) }
    }

    /// In pieces of 4, 2 and 1, because AMD's masked store takes dozens of cycles.
    #[inline(always)]
    unsafe fn store_first(self, mut to: *mut f32, len: usize, a: __m256) {
        // SAFETY: the token, and the caller's promise. The pieces add up to `len`.
        unsafe {
            if len == 8 {
                return self.store(to, a);
            }
            let mut rest = _mm256_castps256_ps128(a);
            if len & 4 != 0 {
                _mm_storeu_ps(to, rest);
                (to, rest) = (to.add(4), _mm256_extractf128_ps::<1>(a));
            }
            if len & 2 != 0 {
                to.cast::<f64>().write_unaligned(_mm_cvtsd_f64(_mm_castps_pd(rest)));
                (to, rest) = (to.add(2), _mm_movehl_ps(rest, rest));
            }
            if len & 1 != 0 {
                _mm_store_ss(to, rest);
            }
        }
    }

    #[inline(always)]
    unsafe fn transpose8(
        self,
        from: *const f32,
        from_stride: usize,
        to: *mut f32,
        to_stride: usize,
    ) {
        // Rows `r` and `r + 4` share a register, so each half is a 4 × 4 transpose.
        for column in [0, 4] {
            // SAFETY: the token, and the caller's promise.
            unsafe {
                let mut rows = [_mm256_setzero_ps(); 4];
                for (r, row) in rows.iter_mut().enumerate() {
                    let low = from.add(r * from_stride + column);
                    *row = _mm256_loadu2_m128(low.add(4 * from_stride), low);
                }
                let [a, b, c, d] = rows;
                let (ab_low, ab_high) = (_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
                let (cd_low, cd_high) = (_mm256_unpacklo_ps(c, d), _mm256_unpackhi_ps(c, d));
                let first = to.add(column * to_stride);
                self.store(first, _mm256_shuffle_ps::<0x44>(ab_low, cd_low));
                self.store(first.add(to_stride), _mm256_shuffle_ps::<0xee>(ab_low, cd_low));
                self.store(first.add(2 * to_stride), _mm256_shuffle_ps::<0x44>(ab_high, cd_high));
                self.store(first.add(3 * to_stride), _mm256_shuffle_ps::<0xee>(ab_high, cd_high));
            }
        }
    }

    #[inline(always)]
    fn sum_lanes_of_four(self, [a, b, c, d]: [__m256; 4]) -> __m256 {
        // SAFETY: the token.
        unsafe {
            let ab = _mm256_add_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
            let cd = _mm256_add_ps(_mm256_unpacklo_ps(c, d), _mm256_unpackhi_ps(c, d));
            let all =
                _mm256_add_ps(_mm256_shuffle_ps::<0x44>(ab, cd), _mm256_shuffle_ps::<0xee>(ab, cd));
            _mm256_add_ps(all, _mm256_permute2f128_ps::<1>(all, all))
        }
    }

    #[inline(always)]
    unsafe fn load_f16(self, from: *const f16) -> __m256 {
        // SAFETY: the token, and the caller's promise.
        unsafe { _mm256_cvtph_ps(_mm_loadu_si128(from.cast())) }
    }

    #[inline(always)]
    unsafe fn load_bf16(self, from: *const bf16) -> __m256 {
        // SAFETY: the token, and the caller's promise.
        unsafe {
            let bits = _mm256_cvtepu16_epi32(_mm_loadu_si128(from.cast()));
            _mm256_castsi256_ps(_mm256_slli_epi32::<16>(bits))
        }
    }

    #[inline(always)]
    unsafe fn store_f16(self, to: *mut f16, a: __m256) {
        // SAFETY: the token, and the caller's promise.
        unsafe { _mm_storeu_si128(to.cast(), _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(a)) }
    }

    /// Adds just under half of the last place that is kept, or half if that place is odd. A NaN is
    /// made quiet instead, since its payload may lie all in the bits that go.
    #[inline(always)]
    unsafe fn store_bf16(self, to: *mut bf16, a: __m256) {
        // SAFETY: the token, and the caller's promise.
        unsafe {
            let bits = _mm256_castps_si256(a);
            let odd = _mm256_and_si256(_mm256_srli_epi32::<16>(bits), _mm256_set1_epi32(1));
            let rounded = _mm256_add_epi32(bits, _mm256_add_epi32(odd, _mm256_set1_epi32(0x7fff)));
            let quiet = _mm256_castsi256_ps(_mm256_or_si256(bits, _mm256_set1_epi32(1 << 22)));
            let chosen = self.select(self.eq(a, a), _mm256_castsi256_ps(rounded), quiet);
            let kept = _mm256_srli_epi32::<16>(_mm256_castps_si256(chosen));
            let (low, high) = (_mm256_castsi256_si128(kept), _mm256_extracti128_si256::<1>(kept));
            _mm_storeu_si128(to.cast(), _mm_packus_epi32(low, high));
        }
    }

    intrinsics! {
        fn broadcast(value: f32) -> __m256 = _mm256_set1_ps(value);
        fn add(a: __m256, b: __m256) -> __m256 = _mm256_add_ps(a, b);
        fn sub(a: __m256, b: __m256) -> __m256 = _mm256_sub_ps(a, b);
        fn mul(a: __m256, b: __m256) -> __m256 = _mm256_mul_ps(a, b);
        fn div(a: __m256, b: __m256) -> __m256 = _mm256_div_ps(a, b);
        fn mul_add(a: __m256, b: __m256, c: __m256) -> __m256 = _mm256_fmadd_ps(a, b, c);
        fn max(a: __m256, b: __m256) -> __m256 = _mm256_max_ps(a, b);
        fn min(a: __m256, b: __m256) -> __m256 = _mm256_min_ps(a, b);
        fn sqrt(a: __m256) -> __m256 = _mm256_sqrt_ps(a);
        fn floor(a: __m256) -> __m256 = _mm256_floor_ps(a);
        fn round(a: __m256) -> __m256 =
            _mm256_round_ps::<{ _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC }>(a);
        fn and(a: __m256, b: __m256) -> __m256 = _mm256_and_ps(a, b);
        fn xor(a: __m256, b: __m256) -> __m256 = _mm256_xor_ps(a, b);
        fn shift_up(a: __m256) -> __m256 =
            _mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_castps_si256(a)));
        fn shift_down(a: __m256) -> __m256 =
            _mm256_castsi256_ps(_mm256_srli_epi32::<23>(_mm256_castps_si256(a)));
        fn lt(a: __m256, b: __m256) -> __m256 = _mm256_cmp_ps::<_CMP_LT_OQ>(a, b);
        fn le(a: __m256, b: __m256) -> __m256 = _mm256_cmp_ps::<_CMP_LE_OQ>(a, b);
        fn eq(a: __m256, b: __m256) -> __m256 = _mm256_cmp_ps::<_CMP_EQ_OQ>(a, b);
        fn select(mask: __m256, a: __m256, b: __m256) -> __m256 = _mm256_blendv_ps(b, a, mask);
        fn prefetch(address: *const f32) -> () = _mm_prefetch::<_MM_HINT_T0>(address.cast());
        fn sum_lanes(a: __m256) -> f32 = across!(_mm_add_ps, a);
        fn max_lane(a: __m256) -> f32 = across!(_mm_max_ps, a);
    }
}
