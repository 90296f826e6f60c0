//! Dot products of bytes, for int8 weights. Each lane sums four products at a time, in 32 bits, so
//! nothing saturates.

#[cfg(target_arch = "aarch64")]
mod arm;
mod portable;
#[cfg(target_arch = "wasm32")]
mod wasm;
#[cfg(target_arch = "x86_64")]
mod x86;

use super::{Isa, Simd, Vector, isa};
use std::sync::LazyLock;

/// Proof that the machine has one way to multiply bytes. As with [`Simd`], code that uses it is fast
/// only when it is inlined into `enable`.
pub trait ByteDot: Copy + Send + Sync + 'static {
    /// The vectors of `f32` that have as many lanes.
    type Simd: Simd;
    /// An `i32` in each lane.
    type Sums: Copy;
    /// Four bytes in each lane, in the form that `dot` wants.
    type Bytes: Copy;
    /// Whether the inputs' bytes are signed. The weights' always are, and are never -128.
    const SIGNED_INPUTS: bool;
    /// The words that hold four inputs. One has them all, with the first as its lowest byte. Two have
    /// the even ones and the odd ones, in 16 bits each.
    const INPUT_WORDS: usize = 1;
    /// The rows of a tile, at most 6: as many as leave its sums in registers.
    const TILE_ROWS: usize;

    fn simd(self) -> Self::Simd;

    /// Runs `body` in a function that is compiled for these instructions.
    fn enable<R>(self, body: impl FnOnce() -> R) -> R;

    fn zero(self) -> Self::Sums;
    /// # Safety
    /// Four bytes for each lane are readable at `from`.
    unsafe fn weights(self, from: *const i8) -> Self::Bytes;
    /// The same four inputs in each lane.
    fn inputs(self, words: &[u32]) -> Self::Bytes;
    /// `sums`, plus each lane's four products.
    fn dot(self, sums: Self::Sums, inputs: Self::Bytes, weights: Self::Bytes) -> Self::Sums;
    fn to_floats(self, sums: Self::Sums) -> Vector<Self::Simd>;
}

#[derive(Clone, Copy)]
pub enum ByteDots {
    #[cfg(target_arch = "x86_64")]
    Vnni(x86::Vnni),
    #[cfg(target_arch = "x86_64")]
    Avx2(x86::Widening),
    #[cfg(target_arch = "aarch64")]
    Sdot(arm::Sdot),
    #[cfg(target_arch = "aarch64")]
    Neon(super::neon::Neon),
    #[cfg(target_arch = "wasm32")]
    Simd128(super::simd128::Simd128),
    Portable(super::portable::Portable),
}

/// The best way that the chosen instruction set allows.
pub fn byte_dots() -> ByteDots {
    static CHOSEN: LazyLock<ByteDots> = LazyLock::new(|| match isa() {
        #[cfg(target_arch = "x86_64")]
        Isa::Avx512(simd) => {
            x86::Vnni::detect(simd).map_or(ByteDots::Avx2(x86::Widening(simd.avx2)), ByteDots::Vnni)
        }
        #[cfg(target_arch = "x86_64")]
        Isa::Avx2(simd) => ByteDots::Avx2(x86::Widening(simd)),
        #[cfg(target_arch = "aarch64")]
        Isa::Neon(simd) => arm::Sdot::detect(simd).map_or(ByteDots::Neon(simd), ByteDots::Sdot),
        #[cfg(target_arch = "wasm32")]
        Isa::Simd128(simd) => ByteDots::Simd128(simd),
        Isa::Portable(simd) => ByteDots::Portable(simd),
    });
    *CHOSEN
}

/// Compiles `$body` for each way, and runs it for the chosen one, with `$dots` as the token. `$body`
/// calls `enable` itself.
macro_rules! with_byte_dots {
    ($dots:ident => $body:expr) => {
        match $crate::backend::cpu::simd::byte_dots() {
            #[cfg(target_arch = "x86_64")]
            $crate::backend::cpu::simd::ByteDots::Vnni($dots) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::backend::cpu::simd::ByteDots::Avx2($dots) => $body,
            #[cfg(target_arch = "aarch64")]
            $crate::backend::cpu::simd::ByteDots::Sdot($dots) => $body,
            #[cfg(target_arch = "aarch64")]
            $crate::backend::cpu::simd::ByteDots::Neon($dots) => $body,
            #[cfg(target_arch = "wasm32")]
            $crate::backend::cpu::simd::ByteDots::Simd128($dots) => $body,
            $crate::backend::cpu::simd::ByteDots::Portable($dots) => $body,
        }
    };
}
pub(in crate::backend::cpu) use with_byte_dots;
