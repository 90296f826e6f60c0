//! AVX512-BF16, which some machines with AVX-512 have.

use super::{Pairs, Simd, Vector, avx512::Avx512};
use crate::element::bf16;
use std::arch::x86_64::*;
use std::mem::transmute;

#[derive(Clone, Copy)]
pub struct Avx512Bf16 {
    simd: Avx512,
}

const LANES: usize = Avx512::LANES;
/// The class of subnormal numbers, for `vfpclassps`.
const SUBNORMAL: i32 = 0x20;

impl Avx512Bf16 {
    #[inline]
    pub fn detect(simd: Avx512) -> Option<Self> {
        let found = is_x86_feature_detected!("avx512bf16") && is_x86_feature_detected!("avx512bw");
        found.then_some(Self { simd })
    }

    /// Rounds as many of `len` numbers as fill pairs of vectors, and returns how many that is. The bits
    /// are those of [`Simd::store_bf16`].
    ///
    /// # Safety
    /// `len` numbers are readable at `from`, and writable at `to`.
    #[inline]
    pub unsafe fn round(self, to: *mut bf16, from: *const f32, len: usize) -> usize {
        self.enable(
            #[inline(always)]
            move || {
                for n in 0..len / (2 * LANES) {
                    // SAFETY: the caller's promise.
                    unsafe {
                        self.round_two_vectors(to.add(n * 2 * LANES), from.add(n * 2 * LANES))
                    };
                }
            },
        );
        len - len % (2 * LANES)
    }

    /// # Safety
    /// As for `round`.
    #[inline(always)]
    unsafe fn round_two_vectors(self, to: *mut bf16, from: *const f32) {
        // SAFETY: the token, and the caller's promise.
        unsafe {
            let (low, high) = (self.simd.load(from), self.simd.load(from.add(LANES)));
            let subnormal = _mm512_fpclass_ps_mask::<SUBNORMAL>(low)
                | _mm512_fpclass_ps_mask::<SUBNORMAL>(high);
            if subnormal == 0 {
                to.cast::<__m512bh>().write_unaligned(_mm512_cvtne2ps_pbh(high, low));
            } else {
                // The instruction would make zeros of them.
                self.simd.store_bf16(to, low);
                self.simd.store_bf16(to.add(LANES), high);
            }
        }
    }
}

impl Pairs for Avx512Bf16 {
    type Simd = Avx512;

    #[inline(always)]
    fn simd(self) -> Avx512 {
        self.simd
    }

    #[inline(always)]
    fn enable<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512bf16,avx512bw,avx512f,avx512dq,avx2,fma,f16c")]
        fn enabled<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: the token shows that the machine has these features.
        unsafe { enabled(body) }
    }

    #[inline(always)]
    unsafe fn read_pairs(self, from: *const bf16) -> Vector<Avx512> {
        // SAFETY: the token, and the caller's promise. The load needs no alignment.
        Vector { simd: self.simd, register: unsafe { _mm512_loadu_ps(from.cast()) } }
    }

    #[inline(always)]
    unsafe fn read_first_pairs(self, from: *const bf16, len: usize) -> Vector<Avx512> {
        // SAFETY: the token, and the caller's promise. Masked lanes are not accessed.
        let register =
            unsafe { _mm512_castsi512_ps(_mm512_maskz_loadu_epi16((1 << len) - 1, from.cast())) };
        Vector { simd: self.simd, register }
    }

    #[inline(always)]
    unsafe fn interleave(self, first: *const bf16, second: *const bf16) -> Vector<Avx512> {
        // SAFETY: the token, and the caller's promise.
        let register = unsafe {
            let low = _mm512_cvtepu16_epi32(_mm256_loadu_si256(first.cast()));
            _mm512_or_ps(_mm512_castsi512_ps(low), self.simd.load_bf16(second))
        };
        Vector { simd: self.simd, register }
    }

    #[inline(always)]
    fn dot_pairs(
        self,
        a: Vector<Avx512>,
        b: Vector<Avx512>,
        sums: Vector<Avx512>,
    ) -> Vector<Avx512> {
        // SAFETY: the token, and both kinds of register are plain bits.
        unsafe {
            let a = transmute::<__m512, __m512bh>(a.register);
            let b = transmute::<__m512, __m512bh>(b.register);
            sums.with(_mm512_dpbf16_ps(sums.register, a, b))
        }
    }
}
