//! The two kinds of tape, and how they combine.

use crate::autodiff::Edge;
use std::fmt::{self, Debug};

/// Nothing is recorded.
#[derive(Clone, Copy, Debug, Default)]
pub struct NoneTape;

/// Ops are recorded. It is a cheap handle to a shared graph, so a traced tensor can be cloned,
/// branched and sent to another thread.
#[derive(Clone, Default)]
pub struct OwnedTape(Vec<Edge>);

impl Debug for OwnedTape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("OwnedTape")
    }
}

pub(super) mod sealed {
    pub trait Edges {
        fn from_edges(edges: Vec<super::Edge>) -> Self;
        fn into_edges(self) -> Vec<super::Edge>;
    }
}
use sealed::Edges;

/// [`NoneTape`] or [`OwnedTape`]. The supertraits let a generic tape meet itself and either.
pub trait Tape:
    Edges
    + Clone
    + Debug
    + Default
    + Send
    + Sync
    + 'static
    + Merge<Self, Output = Self>
    + Merge<NoneTape, Output = Self>
    + Merge<OwnedTape, Output = OwnedTape>
{
    /// Whether ops are recorded.
    const TRACED: bool;
}

/// The result of an op on two tensors is traced if either is.
pub trait Merge<R>: Edges {
    /// The tape of the result.
    type Output: Tape;

    /// One tape with the histories of both.
    fn merge(self, other: R) -> Self::Output
    where
        Self: Sized,
        R: Tape,
    {
        Edges::from_edges([self.into_edges(), other.into_edges()].concat())
    }
}

/// The tape of an op on tensors with the tapes `T` and `U`.
pub type Merged<T, U> = <T as Merge<U>>::Output;

/// The tape of a tensor that can be differentiated.
#[diagnostic::on_unimplemented(
    message = "this tensor is not traced, so there is nothing to differentiate",
    label = "its tape is `{Self}`",
    note = "start from `x.trace()` or `x.traced()`"
)]
pub trait IsTraced: Tape {}

#[diagnostic::do_not_recommend]
impl IsTraced for OwnedTape {}

impl Tape for NoneTape {
    const TRACED: bool = false;
}

impl Tape for OwnedTape {
    const TRACED: bool = true;
}

impl<R: Tape> Merge<R> for NoneTape {
    type Output = R;
}

impl<R> Merge<R> for OwnedTape {
    type Output = OwnedTape;
}

impl Edges for NoneTape {
    fn from_edges(_: Vec<Edge>) -> Self {
        Self
    }

    fn into_edges(self) -> Vec<Edge> {
        Vec::new()
    }
}

impl Edges for OwnedTape {
    fn from_edges(edges: Vec<Edge>) -> Self {
        Self(edges)
    }

    fn into_edges(self) -> Vec<Edge> {
        self.0
    }
}
