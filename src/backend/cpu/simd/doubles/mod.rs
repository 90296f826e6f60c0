//! Vectors of `f64`. An instruction set has a second token for them, which its first one gives.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
pub(super) mod functions;
#[cfg(target_arch = "aarch64")]
mod neon;

use super::{Portable, Simd};

pub trait Doubles: Simd {
    type Token: Simd<f64>;

    fn doubles(self) -> Self::Token;
}

/// For these sets the compiler makes vectors of plain arrays.
macro_rules! plain_arrays {
    ($Simd:ty) => {
        impl Doubles for $Simd {
            type Token = Portable<f64>;

            #[inline(always)]
            fn doubles(self) -> Portable<f64> {
                Portable::default()
            }
        }
    };
}
plain_arrays!(Portable);
#[cfg(target_arch = "wasm32")]
plain_arrays!(super::simd128::Simd128);
