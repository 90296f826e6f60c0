//! The kinds of axis that can stand in a shape.

use super::{assertions, sealed::Sealed};
use std::fmt::Debug;

/// Anything that can stand in a shape tuple.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an axis",
    label = "expected `Const<N>` or `usize`"
)]
pub trait Axis: Sealed + Copy + Debug + Send + Sync + 'static {
    /// The size, if the type fixes it.
    const SIZE: Option<usize>;
    #[doc(hidden)]
    const STRETCHES: bool = false;

    /// The number of positions along this axis.
    fn size(&self) -> usize;

    #[doc(hidden)]
    fn from_size(size: usize) -> Self;
}

/// Every axis but [`One`]: it never stretches in a broadcast.
pub trait Dim: Axis {}

/// An axis whose type fixes its size.
#[diagnostic::on_unimplemented(
    message = "the size of the axis `{Self}` is not known at compile time",
    note = "give run-time sizes to a layer's `new`, or to a function whose name ends in `_shaped`"
)]
pub trait StaticAxis: Axis + Default {}

/// A static size that is calculated, so the compiler can compare it with a [`Const`] only when it
/// builds the program.
pub trait Calculated: Dim + StaticAxis {}

/// An axis of `N` positions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Const<const N: usize>;

/// An axis of size 1 that stretches in a broadcast; no other does. It comes from `unsqueeze` and
/// the `*_keep` reductions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct One;

/// `N / PARTS`, kept symbolic so that generic code can undo it. It is the width of one head.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Per<const N: usize, const PARTS: usize>;

/// A remainder fails the build.
impl<const N: usize, const PARTS: usize> Default for Per<N, PARTS> {
    fn default() -> Self {
        const { assertions::divisible("# does not divide into # equal parts", Some(N), PARTS) };
        Self
    }
}

/// `FACTOR * N`, for code in which `N` is a const parameter and Rust forbids `{ 4 * N }`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Scaled<const FACTOR: usize, const N: usize>;

macro_rules! static_axis {
    ([$($generics:tt)*] $Type:ty = $size:expr $(, $extra:item)?) => {
        impl<$($generics)*> Sealed for $Type {}
        impl<$($generics)*> StaticAxis for $Type {}
        impl<$($generics)*> Axis for $Type {
            const SIZE: Option<usize> = Some($size);
            $($extra)?

            fn size(&self) -> usize {
                $size
            }

            fn from_size(_: usize) -> Self {
                Self::default()
            }
        }
    };
}
pub(super) use static_axis;

static_axis!([const N: usize] Const<N> = N);
static_axis!([] One = 1, const STRETCHES: bool = true;);
static_axis!([const N: usize, const PARTS: usize] Per<N, PARTS> = N / PARTS);
static_axis!([const FACTOR: usize, const N: usize] Scaled<FACTOR, N> = FACTOR * N);

impl Sealed for usize {}
impl Axis for usize {
    const SIZE: Option<usize> = None;

    fn size(&self) -> usize {
        *self
    }

    fn from_size(size: usize) -> Self {
        size
    }
}

impl Dim for usize {}
impl<const N: usize> Dim for Const<N> {}
impl<const N: usize, const PARTS: usize> Dim for Per<N, PARTS> {}
impl<const FACTOR: usize, const N: usize> Dim for Scaled<FACTOR, N> {}
impl<const N: usize, const PARTS: usize> Calculated for Per<N, PARTS> {}
impl<const FACTOR: usize, const N: usize> Calculated for Scaled<FACTOR, N> {}
