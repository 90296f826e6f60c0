//! What becomes of an axis that is cut into equal parts, or made of them.

use super::nat::Nat;
use super::{Axis, Big, Const, Extent, Over, Per, Scaled, Times};

/// An axis that `chunk` can cut into `N` equal parts.
#[diagnostic::on_unimplemented(
    message = "cannot work out the size of `{Self}` cut into {N} parts",
    note = "in generic code, write the axis as `Scaled<{N}, C>`; otherwise make it a `usize`"
)]
pub trait Divides<const N: usize>: Axis {
    /// One part.
    type Part: Axis;
}

/// An axis that `split_heads` can cut into `HEADS` heads.
#[diagnostic::on_unimplemented(message = "cannot cut `{Self}` into {HEADS} heads")]
pub trait HasHeads<const HEADS: usize>: Axis {
    /// The width of one head.
    type Head: Axis;
}

/// A count of equal parts, each of them the axis `A`.
#[diagnostic::on_unimplemented(
    message = "cannot work out the size of `{Self}` times `{A}`",
    note = "if one is generic, bound it by `Extent`; otherwise make it a `usize`"
)]
pub trait Repeats<A>: Axis {
    /// All the parts together.
    type Total: Axis;
}

/// The width of a head, `H` of which `merge_heads` joins.
#[diagnostic::on_unimplemented(message = "cannot merge `{H}` heads of width `{Self}`")]
pub trait IsHead<H>: Axis {
    /// All the heads together.
    type Whole: Axis;
}

macro_rules! rules {
    ($([$($generics:tt)*] $Axis:ty: $Trait:ty => $Name:ident = $Result:ty $(, if $Listed:ty)*;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> $Trait for $Axis where $($Listed: Extent),* {
            type $Name = $Result;
        }
    )*};
}

rules! {
    [const N: usize] usize: Divides<N> => Part = usize;
    [const N: usize, const C: usize] Scaled<N, C>: Divides<N> => Part = Const<C>;
    [const N: usize, const C: usize] Const<C>: Divides<N> => Part = Over<Self, Const<N>>, if Self, if Const<N>;
    [const N: usize, C: Nat] Big<C>: Divides<N> => Part = Over<Self, Const<N>>, if Const<N>;

    [const H: usize] usize: HasHeads<H> => Head = usize;
    [const H: usize, const C: usize] Const<C>: HasHeads<H> => Head = Per<C, H>;
    [const H: usize, const C: usize] Scaled<H, C>: HasHeads<H> => Head = Const<C>;

    [A: Axis] usize: Repeats<A> => Total = usize;
    [A: Extent, const N: usize] Const<N>: Repeats<A> => Total = Times<Self, A>, if Self;

    [H: Axis] usize: IsHead<H> => Whole = usize;
    [const H: usize, const C: usize] Per<C, H>: IsHead<Const<H>> => Whole = Const<C>;
    [H: Extent, const C: usize] Const<C>: IsHead<H> => Whole = Times<Self, H>, if Self;
}
