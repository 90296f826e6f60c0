//! Shapes as types: tuples of up to eight axes, and the rules by which they combine.
//!
//! An axis is [`Const<N>`] when its size is known at compile time and `usize` when it is not.
//! Most programs need only those two and the aliases [`Rank0`] to [`Rank8`]. The traits here are
//! the bounds for code that is generic over a shape.

pub(crate) mod assertions;
mod axis;
mod dims;
pub(crate) mod extent;
mod layout;
pub(crate) mod nat;
mod parts;
pub(crate) mod relations;
mod tuples;
mod walk;

pub use axis::{Axis, Const, Dim, One, Per, Scaled, StaticAxis};
pub(crate) use dims::{Axes, Dims, MAX_RANK, resolve_axis};
pub use extent::{Big, Extent, Minus, Over, Plus, Times};
pub(crate) use layout::Layout;
pub use parts::{Divides, HasHeads, IsHead, Repeats};
pub use relations::{
    At, Broadcast, Broadcasted, Expands, Feeds, Flattens, HasAxis, HasGap, Inner, IsScalar, Join,
    Lead, MatMul, SameShape, Split, Unit, With, WithLast,
};
pub use tuples::{
    ArrayShape, Rank0, Rank1, Rank2, Rank3, Rank4, Rank5, Rank6, Rank7, Rank8, Shape, StaticShape,
};
pub(crate) use walk::Walk;

mod sealed {
    pub trait Sealed {}
}
