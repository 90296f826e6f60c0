//! The states that a value can be in. `docs/architecture.md` has the table of their changes.

use super::graph::{Edge, Link};
use super::identity::Id;
use super::lineage::Lineage;
use crate::error::Error;
use crate::user_line::{Line, user_line};
use std::fmt::{self, Display};

/// How a value came to be, as far as gradients care.
#[derive(Clone)]
pub enum Origin {
    /// Untraced: a tensor of the user's, a parameter, or a value computed from data alone.
    Data(Lineage),
    /// Untraced, though a gradient should pass through it.
    OffTape(Cut),
    Traced(Edge),
    /// An `OffTape` value met a tape. Later ops pass the error on, and the front end reports it, so
    /// that no op has to.
    Refused(Box<Error>),
}

impl Default for Origin {
    #[inline]
    fn default() -> Self {
        Self::Data(Lineage::default())
    }
}

impl Origin {
    pub fn is_off_tape(&self) -> bool {
        matches!(self, Self::OffTape(_))
    }

    /// For an untraced value that is computed from two others, which have these untraced origins.
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Data(first), Self::Data(second)) => Self::Data(Lineage::union([first, second])),
            (Self::Data(_), graver) | (graver, _) => graver,
        }
    }
}

/// Where and why a value left the tape.
#[derive(Clone)]
pub struct Cut {
    line: Option<Line>,
    cause: Cause,
    /// The value that `split_tape` gives keeps its id and node, so it can join a tape again. So does
    /// a parameter's stand-in, which owns the node. Anything that is computed from them cannot.
    pub(super) way_back: Option<(Id, Link)>,
}

#[derive(Clone, Copy)]
pub(super) enum Cause {
    /// An untraced op on a parameter.
    Parameter,
    Split,
    /// A transform with untraced inputs, whose function used a parameter or a traced tensor.
    Transform,
}

impl Cut {
    /// At the user's line that is running.
    #[inline]
    pub(super) fn here(cause: Cause) -> Self {
        Self { line: user_line(), cause, way_back: None }
    }

    /// The cut of a value that is computed from one with this cut.
    #[inline]
    pub(super) fn inherited(&self) -> Self {
        Self { way_back: None, ..*self }
    }

    /// How to keep the value on the tape.
    pub fn cure(&self) -> &'static str {
        match self.cause {
            Cause::Parameter => {
                "`trace` the model's input there, or the parameter itself (with `trace_as` in a \
                 layer that is generic over the tape)"
            }
            Cause::Split => "Return its tape with `put_tape` before computing with it",
            Cause::Transform => "`trace` an input of that transform",
        }
    }

    /// The error for an `operand` of `op` that has this cut, beside a traced one.
    #[cold]
    pub(super) fn refusal(&self, op: &str, operand: &dyn Display, dims: &[usize]) -> Origin {
        Origin::Refused(Box::new(Error::Gradient(format!(
            "{op}: {operand}, of shape {dims:?}, {self}. It meets a tape{}, so a gradient would be \
             lost. {}; or `detach` the value to make it a constant",
            At(user_line()),
            self.cure(),
        ))))
    }
}

/// The rest of a sentence whose subject is the value.
impl Display for Cut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let at = At(self.line);
        match self.cause {
            Cause::Parameter => {
                write!(f, "was computed off the tape from a trainable parameter{at}")
            }
            Cause::Split => write!(f, "comes from a value that `split_tape` took off the tape{at}"),
            Cause::Transform => write!(
                f,
                "was computed off the tape from a trainable or traced tensor, by a transform{at}"
            ),
        }
    }
}

/// Prints as ` at file:line:column`, or as nothing.
pub(super) struct At(pub Option<Line>);

impl Display for At {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.map_or(Ok(()), |line| write!(f, " at {line}"))
    }
}
