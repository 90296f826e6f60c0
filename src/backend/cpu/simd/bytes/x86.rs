//! Dot products of bytes with AVX-512's VNNI, and with AVX2.

use super::ByteDot;
use crate::backend::cpu::simd::{Simd, Vector, avx2::Avx2, avx512::Avx512, intrinsics};
use std::arch::x86_64::*;

#[derive(Clone, Copy)]
pub struct Vnni(Avx512);

impl Vnni {
    pub fn detect(simd: Avx512) -> Option<Self> {
        let found = is_x86_feature_detected!("avx512vnni") && is_x86_feature_detected!("avx512bw");
        found.then_some(Self(simd))
    }
}

impl ByteDot for Vnni {
    type Simd = Avx512;
    type Sums = __m512i;
    type Bytes = __m512i;
    const SIGNED_INPUTS: bool = false;
    const TILE_ROWS: usize = 6;

    #[inline(always)]
    fn simd(self) -> Avx512 {
        self.0
    }

    #[inline(always)]
    fn enable<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512vnni,avx512bw,avx512f,avx512dq,avx2,fma")]
        fn enabled<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: the token shows that the machine has these features.
        unsafe { enabled(body) }
    }

    #[inline(always)]
    unsafe fn weights(self, from: *const i8) -> __m512i {
        // SAFETY: the token, and the caller's promise.
        unsafe { _mm512_loadu_si512(from.cast()) }
    }

    #[inline(always)]
    fn to_floats(self, sums: __m512i) -> Vector<Avx512> {
        // SAFETY: the token shows that the machine has this instruction.
        Vector { simd: self.0, register: unsafe { _mm512_cvtepi32_ps(sums) } }
    }

    intrinsics! {
        fn zero() -> __m512i = _mm512_setzero_si512();
        fn inputs(words: &[u32]) -> __m512i = _mm512_set1_epi32(words[0] as i32);
        fn dot(sums: __m512i, inputs: __m512i, weights: __m512i) -> __m512i =
            _mm512_dpbusd_epi32(sums, inputs, weights);
    }
}

/// AVX2's own product of bytes saturates at 16 bits. So the even bytes and the odd ones are widened
/// first, and multiplied as 16-bit numbers.
#[derive(Clone, Copy)]
pub struct Widening(pub Avx2);

impl ByteDot for Widening {
    type Simd = Avx2;
    type Sums = __m256i;
    type Bytes = [__m256i; 2];
    const SIGNED_INPUTS: bool = false;
    const INPUT_WORDS: usize = 2;
    const TILE_ROWS: usize = 4;

    #[inline(always)]
    fn simd(self) -> Avx2 {
        self.0
    }

    #[inline(always)]
    fn enable<R>(self, body: impl FnOnce() -> R) -> R {
        self.0.enable(body)
    }

    #[inline(always)]
    unsafe fn weights(self, from: *const i8) -> [__m256i; 2] {
        // SAFETY: the token, and the caller's promise.
        unsafe {
            let bytes = _mm256_loadu_si256(from.cast());
            [_mm256_srai_epi16::<8>(_mm256_slli_epi16::<8>(bytes)), _mm256_srai_epi16::<8>(bytes)]
        }
    }

    #[inline(always)]
    fn to_floats(self, sums: __m256i) -> Vector<Avx2> {
        // SAFETY: the token shows that the machine has this instruction.
        Vector { simd: self.0, register: unsafe { _mm256_cvtepi32_ps(sums) } }
    }

    intrinsics! {
        fn zero() -> __m256i = _mm256_setzero_si256();
        fn inputs(words: &[u32]) -> [__m256i; 2] =
            [_mm256_set1_epi32(words[0] as i32), _mm256_set1_epi32(words[1] as i32)];
        fn dot(sums: __m256i, inputs: [__m256i; 2], weights: [__m256i; 2]) -> __m256i = {
            let even = _mm256_add_epi32(sums, _mm256_madd_epi16(inputs[0], weights[0]));
            _mm256_add_epi32(even, _mm256_madd_epi16(inputs[1], weights[1]))
        };
    }
}
