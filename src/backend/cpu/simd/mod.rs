//! Vectors of `f32` or `f64`, on whichever instruction set the machine has.
//!
//! Only feature detection can make a [`Simd`] token, and every vector carries one. So arithmetic on
//! vectors is safe code, and a kernel is written once, generic over the token.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "x86_64")]
mod avx512_bf16;
mod bytes;
mod doubles;
mod functions;
mod halves;
mod lane;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
mod power;
#[cfg(any(target_arch = "aarch64", target_arch = "wasm32"))]
mod quad;
#[cfg(target_arch = "wasm32")]
mod simd128;
mod vector;

#[cfg(target_arch = "x86_64")]
use avx512_bf16::Avx512Bf16;
pub(super) use bytes::with_byte_dots;
pub use bytes::{ByteDot, ByteDots, byte_dots};
pub use halves::{Pairs, Storable, padded};
pub use lane::Lane;
pub use portable::Portable;
pub use vector::{Vector, WIDEST};

use crate::element::{bf16, f16};
use std::sync::LazyLock;

/// Proof that an instruction set is there, and its operations on registers of `T`.
///
/// Code that uses a token is fast only when it is inlined into [`Simd::enable`], so mark it, and
/// any closure in it, `#[inline(always)]`.
pub trait Simd<T: Lane = f32>: Copy + Send + Sync + 'static {
    type Register: Copy;
    type Mask: Copy;
    const LANES: usize;
    /// The vectors across one GEMM tile: as many as leave its sums in registers.
    const TILE_VECTORS: usize;
    /// Whether `mul_add` rounds once.
    const FUSES: bool = true;
    /// Whether `prefetch` does anything.
    const PREFETCHES: bool = false;

    /// Runs `body` in a function that is compiled for this instruction set.
    fn enable<R>(self, body: impl FnOnce() -> R) -> R;

    fn broadcast(self, value: T) -> Self::Register;
    /// # Safety
    /// `LANES` numbers are readable at `from`.
    unsafe fn load(self, from: *const T) -> Self::Register;
    /// # Safety
    /// `LANES` numbers are writable at `to`.
    unsafe fn store(self, to: *mut T, a: Self::Register);
    /// The other lanes are zero.
    ///
    /// # Safety
    /// `len <= LANES` numbers are readable at `from`.
    unsafe fn load_first(self, from: *const T, len: usize) -> Self::Register;
    /// # Safety
    /// `len <= LANES` numbers are writable at `to`.
    unsafe fn store_first(self, to: *mut T, len: usize, a: Self::Register);
    /// Copies an 8 × 8 block, turning rows into columns. The strides are from row to row.
    ///
    /// # Safety
    /// Both blocks are inside their buffers, and do not overlap.
    unsafe fn transpose8(self, from: *const T, from_stride: usize, to: *mut T, to_stride: usize);

    fn add(self, a: Self::Register, b: Self::Register) -> Self::Register;
    fn sub(self, a: Self::Register, b: Self::Register) -> Self::Register;
    fn mul(self, a: Self::Register, b: Self::Register) -> Self::Register;
    fn div(self, a: Self::Register, b: Self::Register) -> Self::Register;
    fn mul_add(self, a: Self::Register, b: Self::Register, c: Self::Register) -> Self::Register;
    /// `if a > b { a } else { b }`
    fn max(self, a: Self::Register, b: Self::Register) -> Self::Register;
    /// `if a < b { a } else { b }`
    fn min(self, a: Self::Register, b: Self::Register) -> Self::Register;
    fn sqrt(self, a: Self::Register) -> Self::Register;
    fn floor(self, a: Self::Register) -> Self::Register;
    fn round(self, a: Self::Register) -> Self::Register;

    fn and(self, a: Self::Register, b: Self::Register) -> Self::Register;
    fn xor(self, a: Self::Register, b: Self::Register) -> Self::Register;
    /// Shifts the bits between the low end and the exponent's field.
    fn shift_up(self, a: Self::Register) -> Self::Register;
    fn shift_down(self, a: Self::Register) -> Self::Register;

    fn lt(self, a: Self::Register, b: Self::Register) -> Self::Mask;
    fn le(self, a: Self::Register, b: Self::Register) -> Self::Mask;
    fn eq(self, a: Self::Register, b: Self::Register) -> Self::Mask;
    fn select(self, mask: Self::Mask, a: Self::Register, b: Self::Register) -> Self::Register;

    /// Asks for the cache line at `address`, which need not be valid.
    fn prefetch(self, _address: *const T) {}

    fn sum_lanes(self, a: Self::Register) -> T;
    /// Unspecified if a lane is NaN.
    fn max_lane(self, a: Self::Register) -> T;
    /// The sum of each one's lanes, in the first four lanes. The order is the same for all four.
    #[inline(always)]
    fn sum_lanes_of_four(self, [a, b, c, d]: [Self::Register; 4]) -> Self::Register {
        self.take(&[self.sum_lanes(a), self.sum_lanes(b), self.sum_lanes(c), self.sum_lanes(d)])
            .register
    }

    /// # Safety
    /// As for `load`. This and the next three serve [`Storable`].
    #[inline(always)]
    unsafe fn load_f16(self, from: *const f16) -> Self::Register {
        // SAFETY: the caller's promise.
        unsafe { halves::load_by_lane(self, from) }
    }
    /// # Safety
    /// As for `load`.
    #[inline(always)]
    unsafe fn load_bf16(self, from: *const bf16) -> Self::Register {
        // SAFETY: the caller's promise.
        unsafe { halves::load_by_lane(self, from) }
    }
    /// # Safety
    /// As for `store`.
    #[inline(always)]
    unsafe fn store_f16(self, to: *mut f16, a: Self::Register) {
        // SAFETY: the caller's promise.
        unsafe { halves::store_by_lane(self, to, a) }
    }
    /// # Safety
    /// As for `store`.
    #[inline(always)]
    unsafe fn store_bf16(self, to: *mut bf16, a: Self::Register) {
        // SAFETY: the caller's promise.
        unsafe { halves::store_by_lane(self, to, a) }
    }

    #[inline(always)]
    fn lanes(self) -> usize {
        Self::LANES
    }

    #[inline(always)]
    fn splat(self, value: T) -> Vector<Self, T> {
        Vector { simd: self, register: self.broadcast(value) }
    }

    #[inline(always)]
    fn zeros(self) -> Vector<Self, T> {
        self.splat(T::ZERO)
    }

    /// # Safety
    /// As for `load`.
    #[inline(always)]
    unsafe fn read(self, from: *const T) -> Vector<Self, T> {
        // SAFETY: the caller's promise.
        Vector { simd: self, register: unsafe { self.load(from) } }
    }

    /// The first `LANES` of the `len` numbers at `from`, or all of them and then zeros.
    ///
    /// # Safety
    /// Those numbers are readable.
    #[inline(always)]
    unsafe fn read_first(self, from: *const T, len: usize) -> Vector<Self, T> {
        // SAFETY: the caller's promise.
        let register = unsafe {
            match len >= Self::LANES {
                true => self.load(from),
                false => self.load_first(from, len),
            }
        };
        Vector { simd: self, register }
    }

    /// The first `LANES` of `values`, or all of them and then zeros.
    #[inline(always)]
    fn take(self, values: &[T]) -> Vector<Self, T> {
        // SAFETY: the load stays inside the slice.
        unsafe { self.read_first(values.as_ptr(), values.len()) }
    }

    /// Each lane's own number.
    #[inline(always)]
    fn lane_numbers(self) -> Vector<Self, T> {
        self.take(&T::LANE_NUMBERS)
    }
}

/// Implements methods of `Simd` that are each one expression of intrinsics.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! intrinsics {
    ($(fn $name:ident($($argument:ident: $Type:ty),*) -> $Output:ty = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name(self, $($argument: $Type),*) -> $Output {
            // SAFETY: the token shows that the machine has these instructions.
            unsafe { $body }
        }
    )*};
}
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use intrinsics;

#[derive(Clone, Copy)]
pub enum Isa {
    #[cfg(target_arch = "x86_64")]
    Avx512(avx512::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(avx2::Avx2),
    #[cfg(target_arch = "aarch64")]
    Neon(neon::Neon),
    #[cfg(target_arch = "wasm32")]
    Simd128(simd128::Simd128),
    Portable(Portable),
}

impl Isa {
    /// AVX2 in place of AVX-512, and any other set as it is.
    #[inline(always)]
    pub fn narrowed(self) -> Self {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(simd) => Self::Avx2(simd.avx2),
            other => other,
        }
    }

    fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Self::Neon(_) => "neon",
            #[cfg(target_arch = "wasm32")]
            Self::Simd128(_) => "simd128",
            Self::Portable(_) => "portable",
        }
    }
}

/// The instruction sets that this machine has, best first.
fn available() -> Vec<Isa> {
    let all = [
        #[cfg(target_arch = "x86_64")]
        avx512::Avx512::detect().map(Isa::Avx512),
        #[cfg(target_arch = "x86_64")]
        avx2::Avx2::detect().map(Isa::Avx2),
        #[cfg(target_arch = "aarch64")]
        neon::Neon::detect().map(Isa::Neon),
        #[cfg(target_arch = "wasm32")]
        Some(Isa::Simd128(simd128::Simd128)),
        Some(Isa::Portable(Portable::default())),
    ];
    all.into_iter().flatten().collect()
}

#[cfg_attr(target_arch = "wasm32", expect(dead_code))]
static CHOSEN: LazyLock<Isa> = LazyLock::new(|| {
    let available = available();
    let Some(wanted) = std::env::var_os("SHAPEGRAD_ISA").filter(|name| !name.is_empty()) else {
        return available[0];
    };
    available.iter().copied().find(|isa| wanted == isa.name()).unwrap_or_else(|| {
        let names: Vec<&str> = available.iter().map(|isa| isa.name()).collect();
        panic!("SHAPEGRAD_ISA is {wanted:?}, but this machine has only: {}", names.join(", "))
    })
});

#[inline]
pub fn isa() -> Isa {
    // A constant keeps the portable kernels out of a module that visitors must download.
    #[cfg(target_arch = "wasm32")]
    return Isa::Simd128(simd128::Simd128);
    #[cfg(not(target_arch = "wasm32"))]
    *CHOSEN
}

/// The instructions for `bf16`, if the set in use has them on this machine.
#[cfg(target_arch = "x86_64")]
#[inline]
pub fn avx512_bf16() -> Option<Avx512Bf16> {
    if let Isa::Avx512(simd) = isa() { Avx512Bf16::detect(simd) } else { None }
}

/// The name of the instruction set in use.
pub fn instruction_set() -> &'static str {
    isa().name()
}

/// Compiles `$body` for each instruction set, and runs it for the chosen one, with `$simd` as the
/// token. With `token`, `$body` calls `enable` itself.
///
/// Keep `$body` to one call of an `#[inline(always)]` function: rustfmt does not enter macros.
macro_rules! with_simd {
    (token $simd:ident => $body:expr) => {
        match $crate::backend::cpu::simd::isa() {
            #[cfg(target_arch = "x86_64")]
            $crate::backend::cpu::simd::Isa::Avx512($simd) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::backend::cpu::simd::Isa::Avx2($simd) => $body,
            #[cfg(target_arch = "aarch64")]
            $crate::backend::cpu::simd::Isa::Neon($simd) => $body,
            #[cfg(target_arch = "wasm32")]
            $crate::backend::cpu::simd::Isa::Simd128($simd) => $body,
            $crate::backend::cpu::simd::Isa::Portable($simd) => $body,
        }
    };
    ($simd:ident => $body:expr) => {
        with_simd!(token $simd => $simd.enable(#[inline(always)] || $body))
    };
}
pub(super) use with_simd;

/// [`with_simd`] for vectors of the [`Lane`] `$T`.
///
/// Each copy of a kernel lengthens the build. So for `f64` one copy serves both AVX2 and AVX-512,
/// unless the kernel is bound by its arithmetic and asks for the `widest` vectors.
macro_rules! with_simd_of {
    (@narrows $narrows:expr, $T:ty, $simd:ident => $body:expr) => {{
        use $crate::backend::cpu::simd::{Isa, Lane, Portable, isa};
        match if $narrows { isa().narrowed() } else { isa() } {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512(simd) if const { !$narrows } => {
                let $simd = <$T as Lane>::token(simd);
                $body
            }
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2(simd) => {
                let $simd = <$T as Lane>::token(simd);
                $body
            }
            #[cfg(target_arch = "aarch64")]
            Isa::Neon(simd) => {
                let $simd = <$T as Lane>::token(simd);
                $body
            }
            #[cfg(target_arch = "wasm32")]
            Isa::Simd128(simd) => {
                let $simd = <$T as Lane>::token(simd);
                $body
            }
            _ => {
                let $simd = <$T as Lane>::token(Portable::<f32>::default());
                $body
            }
        }
    }};
    (widest $T:ty, token $simd:ident => $body:expr) => {
        with_simd_of!(@narrows false, $T, $simd => $body)
    };
    (widest $T:ty, $simd:ident => $body:expr) => {
        with_simd_of!(widest $T, token $simd => $simd.enable(#[inline(always)] || $body))
    };
    ($T:ty, token $simd:ident => $body:expr) => {
        with_simd_of!(@narrows <$T as Lane>::IS_DOUBLE, $T, $simd => $body)
    };
    ($T:ty, $simd:ident => $body:expr) => {
        with_simd_of!($T, token $simd => $simd.enable(#[inline(always)] || $body))
    };
}
pub(super) use with_simd_of;
