//! Short arrays, whose loops the compiler turns into SSE or whatever the target has.

use super::Simd;

const LANES: usize = 4;
type Register = [f32; LANES];
type Mask = [bool; LANES];

#[derive(Clone, Copy)]
pub struct Portable;

/// Implements methods of `Simd` by what each does to one lane.
macro_rules! lanewise {
    ($(fn $name:ident($($argument:ident: $Type:ty),*) -> $Output:ty = $lane:expr;)*) => {$(
        #[inline(always)]
        fn $name(self, $($argument: $Type),*) -> $Output {
            let mut output = <$Output>::default();
            for n in 0..LANES {
                $(let $argument = $argument[n];)*
                output[n] = $lane;
            }
            output
        }
    )*};
}

/// Without the instruction, `f32::mul_add` is a slow library call.
const FUSES: bool = cfg!(any(target_arch = "aarch64", target_feature = "fma"));

impl Simd for Portable {
    type Register = Register;
    type Mask = Mask;
    const LANES: usize = LANES;
    const TILE_VECTORS: usize = 2;

    #[inline(never)]
    fn enable<R>(self, body: impl FnOnce() -> R) -> R {
        body()
    }

    #[inline(always)]
    fn broadcast(self, value: f32) -> Register {
        [value; LANES]
    }

    #[inline(always)]
    unsafe fn load(self, from: *const f32) -> Register {
        // SAFETY: the caller's promise.
        unsafe { *from.cast() }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut f32, a: Register) {
        // SAFETY: the caller's promise.
        unsafe { *to.cast() = a }
    }

    #[inline(always)]
    unsafe fn load_first(self, from: *const f32, len: usize) -> Register {
        // SAFETY: the caller's promise.
        std::array::from_fn(|n| if n < len { unsafe { *from.add(n) } } else { 0.0 })
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut f32, len: usize, a: Register) {
        for n in (0..LANES).filter(|&n| n < len) {
            // SAFETY: the caller's promise.
            unsafe { *to.add(n) = a[n] };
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
        for row in 0..8 {
            for column in 0..8 {
                // SAFETY: the caller's promise.
                unsafe {
                    *to.add(column * to_stride + row) = *from.add(row * from_stride + column)
                };
            }
        }
    }

    lanewise! {
        fn add(a: Register, b: Register) -> Register = a + b;
        fn sub(a: Register, b: Register) -> Register = a - b;
        fn mul(a: Register, b: Register) -> Register = a * b;
        fn div(a: Register, b: Register) -> Register = a / b;
        fn mul_add(a: Register, b: Register, c: Register) -> Register =
            if FUSES { a.mul_add(b, c) } else { a * b + c };
        fn max(a: Register, b: Register) -> Register = if a > b { a } else { b };
        fn min(a: Register, b: Register) -> Register = if a < b { a } else { b };
        fn sqrt(a: Register) -> Register = a.sqrt();
        fn floor(a: Register) -> Register = a.floor();
        fn round(a: Register) -> Register = a.round_ties_even();
        fn and(a: Register, b: Register) -> Register = f32::from_bits(a.to_bits() & b.to_bits());
        fn xor(a: Register, b: Register) -> Register = f32::from_bits(a.to_bits() ^ b.to_bits());
        fn shift_up(a: Register) -> Register = f32::from_bits(a.to_bits() << 23);
        fn shift_down(a: Register) -> Register = f32::from_bits(a.to_bits() >> 23);
        fn lt(a: Register, b: Register) -> Mask = a < b;
        fn le(a: Register, b: Register) -> Mask = a <= b;
        fn eq(a: Register, b: Register) -> Mask = a == b;
        fn select(mask: Mask, a: Register, b: Register) -> Register = if mask { a } else { b };
    }

    #[inline(always)]
    fn sum_lanes(self, a: Register) -> f32 {
        a.iter().sum()
    }

    #[inline(always)]
    fn max_lane(self, a: Register) -> f32 {
        a.into_iter().fold(f32::NEG_INFINITY, f32::max)
    }
}
