//! Putting a tensor on a tape, taking it off, and the ways in which handles relate.

use super::{Device, IntoTensor, OwnedTape, Tape, Tensor};
use crate::element::{Element, Float};
use crate::error::Error;
use crate::shape::{SameShape, Shape};
use crate::user_line::note_caller;

impl<S: Shape, E: Element, D: Device> Tensor<S, E, D> {
    /// A traced handle with the same id. Ops on it are recorded, and it gets a gradient.
    ///
    /// # Panics
    /// If it was computed off the tape from a trainable parameter, whose gradient would be lost.
    #[track_caller]
    pub fn trace(&self) -> Tensor<S, E, D, OwnedTape> {
        self.clone().traced()
    }

    /// [`trace`](Self::trace) by value. If no other handle is left, `backward` skips its gradient.
    #[track_caller]
    pub fn traced(self) -> Tensor<S, E, D, OwnedTape> {
        self.apply(|x| Ok(x.traced()))
    }

    /// [`trace`](Self::trace) if `T` is `OwnedTape`, and otherwise `clone`. A layer that is generic
    /// over the tape uses it to compute with a parameter before that meets the input.
    #[track_caller]
    pub fn trace_as<T: Tape>(&self) -> Tensor<S, E, D, T> {
        self.clone().apply(|x| Ok(if T::TRACED { x.traced() } else { x }))
    }

    /// Gives this tensor a tape from [`split_tape`](Self::split_tape). The id stays.
    #[track_caller]
    pub fn put_tape<T: Tape>(self, tape: T) -> Tensor<S, E, D, T> {
        self.apply(|x| Ok(if T::TRACED { x.put_tape(tape.into_edges()) } else { x }))
    }

    /// Makes this a parameter, for every handle of its id: it gets a gradient whenever it meets a
    /// traced tensor.
    pub fn trainable(self) -> Self
    where
        E: Float,
    {
        self.var.make_trainable();
        self
    }

    /// Whether it is a parameter.
    pub fn is_trainable(&self) -> bool {
        self.var.is_trainable()
    }

    /// A handle that may stand in the same model as this one. The two have their gradients added
    /// and are updated once. A plain `clone` in the same model is an optimizer error.
    #[track_caller]
    pub fn tied(&self) -> Self {
        self.clone().apply(|x| Ok(x.with_tie(true)))
    }

    /// Takes the values of `source`, and keeps the id. Other handles keep the old values.
    ///
    /// Nothing is recorded, so a traced `source` gets a [warning](crate::warnings) unless it is
    /// detached first.
    #[track_caller]
    pub fn assign<Y: IntoTensor<Element = E, Device = D>>(&mut self, source: Y)
    where
        S: SameShape<Y::Shape>,
    {
        let _line = note_caller();
        let source = source.into_tensor().var;
        if source.dims() != self.var.dims() {
            Error::mismatch("assign", self.dims(), source.dims()).panic();
        }
        self.var.assign(source);
    }
}

impl<S: Shape, E: Element, D: Device, T: Tape> Tensor<S, E, D, T> {
    /// The untraced value, with the same id, and its tape.
    ///
    /// If the value is then used in a traced op, the tape must come back through
    /// [`put_tape`](Self::put_tape), or `backward` panics. For a constant, use `detach`.
    #[track_caller]
    pub fn split_tape(self) -> (Tensor<S, E, D>, T) {
        let _line = note_caller();
        let (value, edge) = self.var.split_tape();
        (Tensor::wrap(Ok(value), self.device), T::from_edges(edge.into_iter().collect()))
    }

    /// The same values as a constant, with a new id.
    #[track_caller]
    pub fn detach(&self) -> Tensor<S, E, D> {
        let _line = note_caller();
        Tensor::wrap(Ok(self.var.detach_for_user()), self.device.clone())
    }
}

/// The same as [`Tensor::trace`].
#[track_caller]
pub fn trace<S: Shape, E: Element, D: Device>(x: &Tensor<S, E, D>) -> Tensor<S, E, D, OwnedTape> {
    x.trace()
}

/// The same as [`Tensor::traced`].
#[track_caller]
pub fn traced<S: Shape, E: Element, D: Device>(x: Tensor<S, E, D>) -> Tensor<S, E, D, OwnedTape> {
    x.traced()
}
