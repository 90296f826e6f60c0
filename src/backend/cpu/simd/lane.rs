//! The number in a lane: `f32` or `f64`. A kernel that is generic over it serves both types.

use super::doubles::{self, Doubles};
use super::{Simd, Vector, WIDEST, functions, power};
use crate::element::Float;

/// Declares the functions of a vector whose steps differ between the types. With a module, it
/// implements them by that module's.
macro_rules! elementary {
    ($($module:path)?) => {
        elementary! {
            [$($module)?]
            vector_exp = exp, vector_exp_m1 = exp_m1, vector_ln = ln, vector_ln_1p = ln_1p,
            vector_sin = sin, vector_cos = cos, vector_tanh = tanh, vector_erf = erf
        }
    };
    ([] $($name:ident = $function:ident),*) => {$(
        fn $name<S: Simd<Self>>(x: Vector<S, Self>) -> Vector<S, Self>;
    )*};
    ([$module:path] $($name:ident = $function:ident),*) => {$(
        #[inline(always)]
        fn $name<S: Simd<Self>>(x: Vector<S, Self>) -> Vector<S, Self> {
            use $module as module;
            module::$function(x)
        }
    )*};
}

pub trait Lane: Float<Working = Self> + num_traits::Float + num_traits::NumAssign {
    const IS_DOUBLE: bool = size_of::<Self>() == 8;
    /// The numbers in a cache line.
    const LINE: usize = 64 / size_of::<Self>();
    /// The bits below the exponent's field.
    const FRACTION_BITS: usize;
    /// 0, 1, 2 and so on.
    const LANE_NUMBERS: [Self; WIDEST];
    type Bits: num_traits::PrimInt;

    /// The nearest to `value`.
    fn of(value: f64) -> Self;
    fn wide(self) -> f64;
    fn to_bits(self) -> Self::Bits;
    fn from_bits(bits: Self::Bits) -> Self;
    fn round_ties_even(self) -> Self;

    /// The token for vectors of this type, on the instruction set of `S`.
    type Token<S: Doubles>: Simd<Self>;
    fn token<S: Doubles>(simd: S) -> Self::Token<S>;

    elementary!();

    #[inline(always)]
    fn vector_pow<S: Simd<Self>>(x: Vector<S, Self>, y: Vector<S, Self>) -> Vector<S, Self> {
        x.by_lane(y, Self::powf)
    }
}

/// Implements the part of `Lane` that the standard library has for each type.
macro_rules! scalars {
    ($Type:ident, $Bits:ty) => {
        const FRACTION_BITS: usize = $Type::MANTISSA_DIGITS as usize - 1;
        const LANE_NUMBERS: [Self; WIDEST] =
            [0., 1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11., 12., 13., 14., 15.];
        type Bits = $Bits;

        #[inline(always)]
        fn of(value: f64) -> Self {
            value as $Type
        }

        #[inline(always)]
        fn wide(self) -> f64 {
            self as f64
        }

        #[inline(always)]
        fn to_bits(self) -> $Bits {
            $Type::to_bits(self)
        }

        #[inline(always)]
        fn from_bits(bits: $Bits) -> Self {
            $Type::from_bits(bits)
        }

        #[inline(always)]
        fn round_ties_even(self) -> Self {
            $Type::round_ties_even(self)
        }
    };
}

impl Lane for f32 {
    scalars!(f32, u32);
    elementary!(functions);

    #[inline(always)]
    fn vector_pow<S: Simd>(x: Vector<S>, y: Vector<S>) -> Vector<S> {
        power::pow(x, y)
    }

    type Token<S: Doubles> = S;

    #[inline(always)]
    fn token<S: Doubles>(simd: S) -> S {
        simd
    }
}

impl Lane for f64 {
    scalars!(f64, u64);
    elementary!(doubles::functions);

    type Token<S: Doubles> = S::Token;

    #[inline(always)]
    fn token<S: Doubles>(simd: S) -> S::Token {
        simd.doubles()
    }
}
