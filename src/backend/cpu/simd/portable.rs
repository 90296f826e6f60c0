//! Short arrays, whose loops the compiler turns into SSE or whatever the target has.

use super::{Lane, Simd};
use std::marker::PhantomData;

const LANES: usize = 4;
type Register<T> = [T; LANES];
type Mask = [bool; LANES];

#[derive(Clone, Copy, Default)]
pub struct Portable<T = f32>(PhantomData<T>);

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

impl<T: Lane> Simd<T> for Portable<T> {
    type Register = Register<T>;
    type Mask = Mask;
    const LANES: usize = LANES;
    // Four `f64`s take two registers.
    const TILE_VECTORS: usize = if T::IS_DOUBLE { 1 } else { 2 };
    // Without the instruction, `mul_add` is a slow library call.
    const FUSES: bool = cfg!(any(target_arch = "aarch64", target_feature = "fma"));

    #[inline(never)]
    fn enable<R>(self, body: impl FnOnce() -> R) -> R {
        body()
    }

    #[inline(always)]
    fn broadcast(self, value: T) -> Register<T> {
        [value; LANES]
    }

    #[inline(always)]
    unsafe fn load(self, from: *const T) -> Register<T> {
        // SAFETY: the caller's promise.
        unsafe { *from.cast() }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut T, a: Register<T>) {
        // SAFETY: the caller's promise.
        unsafe { *to.cast() = a }
    }

    /// This and `store_first` are calls: inlined, their tests would be much of each kernel's code.
    #[inline(never)]
    unsafe fn load_first(self, from: *const T, len: usize) -> Register<T> {
        // SAFETY: the caller's promise.
        std::array::from_fn(|n| if n < len { unsafe { *from.add(n) } } else { T::ZERO })
    }

    #[inline(never)]
    unsafe fn store_first(self, to: *mut T, len: usize, a: Register<T>) {
        for n in (0..LANES).filter(|&n| n < len) {
            // SAFETY: the caller's promise.
            unsafe { *to.add(n) = a[n] };
        }
    }

    #[inline(always)]
    unsafe fn transpose8(self, from: *const T, from_stride: usize, to: *mut T, to_stride: usize) {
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
        fn add(a: Register<T>, b: Register<T>) -> Register<T> = a + b;
        fn sub(a: Register<T>, b: Register<T>) -> Register<T> = a - b;
        fn mul(a: Register<T>, b: Register<T>) -> Register<T> = a * b;
        fn div(a: Register<T>, b: Register<T>) -> Register<T> = a / b;
        fn mul_add(a: Register<T>, b: Register<T>, c: Register<T>) -> Register<T> =
            if Self::FUSES { a.mul_add(b, c) } else { a * b + c };
        fn max(a: Register<T>, b: Register<T>) -> Register<T> = if a > b { a } else { b };
        fn min(a: Register<T>, b: Register<T>) -> Register<T> = if a < b { a } else { b };
        fn sqrt(a: Register<T>) -> Register<T> = a.sqrt();
        fn floor(a: Register<T>) -> Register<T> = a.floor();
        fn round(a: Register<T>) -> Register<T> = a.round_ties_even();
        fn and(a: Register<T>, b: Register<T>) -> Register<T> = T::from_bits(a.to_bits() & b.to_bits());
        fn xor(a: Register<T>, b: Register<T>) -> Register<T> = T::from_bits(a.to_bits() ^ b.to_bits());
        fn shift_up(a: Register<T>) -> Register<T> = T::from_bits(a.to_bits() << T::FRACTION_BITS);
        fn shift_down(a: Register<T>) -> Register<T> = T::from_bits(a.to_bits() >> T::FRACTION_BITS);
        fn lt(a: Register<T>, b: Register<T>) -> Mask = a < b;
        fn le(a: Register<T>, b: Register<T>) -> Mask = a <= b;
        fn eq(a: Register<T>, b: Register<T>) -> Mask = a == b;
        fn select(mask: Mask, a: Register<T>, b: Register<T>) -> Register<T> = if mask { a } else { b };
    }

    #[inline(always)]
    fn sum_lanes(self, a: Register<T>) -> T {
        a[0] + a[1] + a[2] + a[3]
    }

    #[inline(always)]
    fn max_lane(self, a: Register<T>) -> T {
        a.into_iter().fold(T::NEG_INFINITY, T::max)
    }
}
