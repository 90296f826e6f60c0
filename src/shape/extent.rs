//! Arithmetic on sizes, done by the type checker.

use super::axis::{Calculated, static_axis};
use super::nat::{Bit, End, Even, Excess, Nat, Odd, Or, Product, Quotient, Sum, ToExtent};
use super::{Axis, Const, Dim, Per, Scaled, StaticAxis, sealed::Sealed};
use std::{fmt, marker::PhantomData};

/// An axis that the compiler can calculate with: a listed [`Const`], a [`Scaled`] or a [`Per`] of
/// such sizes, a [`Big`] or `usize`.
///
/// The listed sizes are `0..=1024`, and `m·2^k` up to `2^20` for `m ≤ 255`. A result is again an
/// `Extent`, so one bound serves a network of any depth. Anything involving `usize` is `usize`.
#[diagnostic::on_unimplemented(
    message = "cannot do compile-time arithmetic on `{Self}`",
    label = "this size is generic, or outside the size table",
    note = "in generic code, take the size as a type, `C: Extent`, and calculate with `Plus` and `Times`; or add the bound `{Self}: Extent`",
    note = "if the size is outside the table, make this axis a `usize`"
)]
pub trait Extent: Dim {
    #[doc(hidden)]
    type Digits: Nat;
    #[doc(hidden)]
    type Twice: Extent;
    #[doc(hidden)]
    type TwicePlusOne: Extent;
    /// `R` if `Self` is static, and otherwise `usize`.
    #[doc(hidden)]
    type IfStatic<R: Extent>: Extent;
    #[doc(hidden)]
    type Plus<R: Extent>: Extent;
    #[doc(hidden)]
    type Times<R: Extent>: Extent;
    /// `ceil((Self + Grow - Shrink) / Stride)`
    #[doc(hidden)]
    type Step<Grow: Extent, Shrink: Extent, Stride: Extent>: Extent;
}

/// A calculated size that is not in the table of [`Extent`]. Whether it equals a [`Const`] is
/// checked by `cargo build`, and not by `cargo check`.
pub struct Big<N>(PhantomData<fn() -> N>);

static_axis!([N: Nat] Big<N> = N::VALUE);
impl<N: Nat> Dim for Big<N> {}
impl<N: Nat> Calculated for Big<N> {}
impl<N> Copy for Big<N> {}

impl<N> Clone for Big<N> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<N> Default for Big<N> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<N: Nat> fmt::Debug for Big<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Big<{}>", N::VALUE)
    }
}

/// A row of the size table, which `build/sizes.rs` writes.
pub trait Listed {
    type Digits: Nat;
    type Twice: Extent;
    type TwicePlusOne: Extent;
}
include!(concat!(env!("OUT_DIR"), "/sizes.rs"));

type Digits<A> = <A as Extent>::Digits;

macro_rules! static_arithmetic {
    () => {
        type IfStatic<R: Extent> = R;
        type Plus<R: Extent> = R::IfStatic<ToExtent<Sum<Digits<Self>, R::Digits>>>;
        type Times<R: Extent> = R::IfStatic<ToExtent<Product<Digits<Self>, R::Digits>>>;
        type Step<G: Extent, K: Extent, S: Extent> = ToExtent<
            Quotient<
                Excess<Sum<Digits<Self>, Sum<G::Digits, S::Digits>>, <K::Digits as Nat>::Next>,
                S::Digits,
            >,
        >;
    };
}

#[diagnostic::do_not_recommend]
impl<const N: usize> Extent for Const<N>
where
    Self: Listed,
{
    type Digits = <Self as Listed>::Digits;
    type Twice = <Self as Listed>::Twice;
    type TwicePlusOne = <Self as Listed>::TwicePlusOne;
    static_arithmetic!();
}

#[diagnostic::do_not_recommend]
impl<N: Nat> Extent for Big<N> {
    type Digits = N;
    type Twice = Big<Even<N>>;
    type TwicePlusOne = Big<Odd<N>>;
    static_arithmetic!();
}

/// Lets a symbolic axis calculate as the axis `$Equal` of the same size does.
macro_rules! symbolic_extent {
    ($Axis:ident<$A:ident, $B:ident> = $Equal:ty) => {
        #[diagnostic::do_not_recommend]
        impl<const $A: usize, const $B: usize> Extent for $Axis<$A, $B>
        where
            Const<$A>: Extent,
            Const<$B>: Extent,
        {
            type Digits = Digits<$Equal>;
            type Twice = <$Equal as Extent>::Twice;
            type TwicePlusOne = <$Equal as Extent>::TwicePlusOne;
            static_arithmetic!();
        }
    };
}
symbolic_extent!(Scaled<FACTOR, N> = Times<Const<FACTOR>, Const<N>>);
symbolic_extent!(Per<N, PARTS> = Over<Const<N>, Const<PARTS>>);

#[diagnostic::do_not_recommend]
impl Extent for usize {
    type Digits = End;
    type Twice = usize;
    type TwicePlusOne = usize;
    type IfStatic<R: Extent> = usize;
    type Plus<R: Extent> = usize;
    type Times<R: Extent> = usize;
    type Step<G: Extent, K: Extent, S: Extent> = usize;
}

/// The axis of size `A + B`.
pub type Plus<A, B> = <A as Extent>::Plus<B>;
/// The axis of size `A * B`.
pub type Times<A, B> = <A as Extent>::Times<B>;
/// The axis of size `A - B`, or 0 if that is negative.
pub type Minus<A, B> = <B as Extent>::IfStatic<<A as Extent>::Step<Const<0>, B, Const<1>>>;
/// The axis of size `A / B`, rounded up.
pub type Over<A, B> = <B as Extent>::IfStatic<<A as Extent>::Step<Const<0>, Const<0>, B>>;

/// `ceil((Size + Grow - Shrink) / Stride)`. `Grow` and `Shrink` cancel before they touch `Size`,
/// so a change of nothing is `Size` itself, even when that is generic.
type Resize<Size, Grow, Shrink, Stride> = <Or<
    Or<<Excess<Grow, Shrink> as Nat>::Positive, <Excess<Shrink, Grow> as Nat>::Positive>,
    <<Digits<Stride> as Nat>::High as Nat>::Positive,
> as Bit>::IfExtent<
    <Size as Extent>::Step<ToExtent<Excess<Grow, Shrink>>, ToExtent<Excess<Shrink, Grow>>, Stride>,
    Size,
>;

/// The positions that a dilated kernel covers: `Dilation * (Kernel - 1) + 1`.
type Span<Kernel, Dilation> =
    <Product<Digits<Dilation>, Excess<Digits<Kernel>, Odd<End>>> as Nat>::Next;

/// The size after a convolution or a pool.
pub type Slide<Size, Kernel, Stride, Padding, Dilation> =
    Resize<Size, Odd<Digits<Padding>>, Span<Kernel, Dilation>, Stride>;

/// The size after a pool that rounds up, but starts no window past the end of the image.
pub type SlideUp<Size, Kernel, Stride, Padding, Dilation> = Resize<
    Size,
    Digits<Padding>,
    Excess<Span<Kernel, Dilation>, Sum<Digits<Stride>, Digits<Padding>>>,
    Stride,
>;

/// The size after a transposed convolution that adds `Extra` positions at the end.
pub type Spread<Size, Kernel, Stride, Padding, Dilation, Extra> = Resize<
    <<<Digits<Stride> as Nat>::High as Nat>::Positive as Bit>::IfExtent<Times<Size, Stride>, Size>,
    Sum<Span<Kernel, Dilation>, Digits<Extra>>,
    Sum<Even<Digits<Padding>>, Digits<Stride>>,
    Const<1>,
>;
