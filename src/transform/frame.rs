//! The structure of a transform's inputs without their values, to be filled with other values.

use crate::array::Array;
use crate::autodiff::{Gradients, Id, IdMap, Swept, Var};
use crate::element::Float;
use crate::error::Result;
use crate::shape::Shape;
use crate::tensor::{Device, Tape, Tensor};
use std::marker::PhantomData;

/// Values on their way into a frame.
pub struct Source<'a> {
    /// One for each tensor, in order.
    pub(super) tensors: std::vec::IntoIter<Var>,
    /// Where the models' gradients are.
    pub(super) swept: Option<&'a Swept>,
}

/// The values that were read out of a filled frame.
#[derive(Default)]
pub struct Sink {
    pub(super) tensors: Vec<Var>,
    pub(super) parameters: IdMap<Array>,
}

pub trait Frame: Clone + Send + Sync + 'static {
    /// The structure, with a tensor of the tape `T` for each tensor.
    type Filled<T: Tape>;

    fn take<T: Tape>(&self, source: &mut Source<'_>) -> Result<Self::Filled<T>>;

    fn put<T: Tape>(filled: &Self::Filled<T>, sink: &mut Sink);

    fn fill<T: Tape>(&self, tensors: Vec<Var>, swept: Option<&Swept>) -> Result<Self::Filled<T>> {
        self.take(&mut Source { tensors: tensors.into_iter(), swept })
    }

    fn read<T: Tape>(filled: &Self::Filled<T>) -> Sink {
        let mut sink = Sink::default();
        Self::put::<T>(filled, &mut sink);
        sink
    }
}

/// Where a tensor stood.
#[derive(Clone)]
pub struct TensorFrame<S, E, D> {
    pub(super) device: D,
    pub(super) types: PhantomData<fn() -> (S, E)>,
}

impl<S: Shape, E: Float, D: Device> Frame for TensorFrame<S, E, D> {
    type Filled<T: Tape> = Tensor<S, E, D, T>;

    fn take<T: Tape>(&self, source: &mut Source<'_>) -> Result<Self::Filled<T>> {
        Tensor::try_wrap(Ok(source.tensors.next().expect("one for each")), self.device.clone())
    }

    fn put<T: Tape>(filled: &Self::Filled<T>, sink: &mut Sink) {
        sink.tensors.push(filled.var.clone());
    }
}

/// Where a model stood.
#[derive(Clone)]
pub struct ModelFrame {
    pub(super) trainables: Vec<Id>,
}

impl Frame for ModelFrame {
    type Filled<T: Tape> = Gradients;

    fn take<T: Tape>(&self, source: &mut Source<'_>) -> Result<Gradients> {
        Ok(source.swept.map(|swept| Gradients::among(swept, &self.trainables)).unwrap_or_default())
    }

    fn put<T: Tape>(filled: &Gradients, sink: &mut Sink) {
        sink.parameters.extend(filled.arrays.clone());
    }
}

impl<F: Frame> Frame for Vec<F> {
    type Filled<T: Tape> = Vec<F::Filled<T>>;

    fn take<T: Tape>(&self, source: &mut Source<'_>) -> Result<Self::Filled<T>> {
        self.iter().map(|frame| frame.take(source)).collect()
    }

    fn put<T: Tape>(filled: &Self::Filled<T>, sink: &mut Sink) {
        filled.iter().for_each(|item| F::put::<T>(item, sink));
    }
}

impl<F: Frame, const N: usize> Frame for [F; N] {
    type Filled<T: Tape> = [F::Filled<T>; N];

    fn take<T: Tape>(&self, source: &mut Source<'_>) -> Result<Self::Filled<T>> {
        self.iter().map(|frame| frame.take(source)).collect::<Result<_>>().map(into_array)
    }

    fn put<T: Tape>(filled: &Self::Filled<T>, sink: &mut Sink) {
        filled.iter().for_each(|item| F::put::<T>(item, sink));
    }
}

impl<F: Frame> Frame for Option<F> {
    type Filled<T: Tape> = Option<F::Filled<T>>;

    fn take<T: Tape>(&self, source: &mut Source<'_>) -> Result<Self::Filled<T>> {
        self.as_ref().map(|frame| frame.take(source)).transpose()
    }

    fn put<T: Tape>(filled: &Self::Filled<T>, sink: &mut Sink) {
        filled.iter().for_each(|item| F::put::<T>(item, sink));
    }
}

/// `items` came from an array of this length.
pub(super) fn into_array<T, const N: usize>(items: Vec<T>) -> [T; N] {
    items.try_into().ok().expect("one for each")
}

/// Calls `$tuple!` for each length up to 12, with the type and the position of each member.
macro_rules! for_tuples {
    ($tuple:ident) => {
        for_tuples!($tuple [] A0 0 A1 1 A2 2 A3 3 A4 4 A5 5 A6 6 A7 7 A8 8 A9 9 A10 10 A11 11);
    };
    ($tuple:ident [$($done:tt)*]) => {
        $tuple!($($done)*);
    };
    ($tuple:ident [$($done:tt)*] $A:ident $n:tt $($rest:tt)*) => {
        $tuple!($($done)*);
        for_tuples!($tuple [$($done)* $A $n] $($rest)*);
    };
}
pub(super) use for_tuples;

macro_rules! tuple {
    ($($A:ident $n:tt)*) => {
        impl<$($A: Frame),*> Frame for ($($A,)*) {
            type Filled<T: Tape> = ($($A::Filled<T>,)*);

            fn take<T: Tape>(&self, _source: &mut Source<'_>) -> Result<Self::Filled<T>> {
                Ok(($(self.$n.take(_source)?,)*))
            }

            fn put<T: Tape>(_filled: &Self::Filled<T>, _sink: &mut Sink) {
                $($A::put::<T>(&_filled.$n, _sink);)*
            }
        }
    };
}
for_tuples!(tuple);
