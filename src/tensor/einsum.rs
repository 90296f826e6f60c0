//! What `einsum!` expands to. It takes each operand's shape apart, axis by axis, makes the axes that
//! share a label meet, and puts the result's shape together. Only types take part, as `PhantomData`.

use super::{Device, IntoTensor, Merge, Merged, Tape, Tensor};
use crate::autodiff::Var;
use crate::element::Float;
use crate::ops::einsum::einsum;
use crate::shape::relations::Meet;
use crate::shape::{Axis, Broadcast, HasAxis, HasGap, Lead, Shape, Split, assertions};
use crate::user_line::note_caller;
use std::marker::PhantomData as Of;

/// The operands so far, whose tapes merge to `T`.
pub struct Operands<E, D, T> {
    vars: Vec<Var>,
    stretches: Vec<&'static [bool]>,
    device: D,
    types: Of<(E, T)>,
}

impl<E: Float, D: Device, T: Tape> Operands<E, D, T> {
    pub fn new<X: IntoTensor<Element = E, Device = D, Tape = T>>(x: X) -> (Self, Of<X::Shape>) {
        let Tensor { var, device, .. } = x.into_tensor();
        (Self { vars: vec![var], stretches: vec![X::Shape::STRETCHES], device, types: Of }, Of)
    }

    pub fn and<X>(self, x: X) -> (Operands<E, D, Merged<T, X::Tape>>, Of<X::Shape>)
    where
        X: IntoTensor<Element = E, Device = D>,
        T: Merge<X::Tape>,
    {
        let Self { mut vars, mut stretches, device, .. } = self;
        vars.push(x.into_tensor().var);
        stretches.push(X::Shape::STRETCHES);
        (Operands { vars, stretches, device, types: Of }, Of)
    }

    #[track_caller]
    pub fn run<R: Shape>(self, equation: &str, _: Of<R>) -> Tensor<R, E, D, T> {
        let _line = note_caller();
        let stretches = |operand: usize, axis: usize| self.stretches[operand][axis];
        Tensor::wrap(einsum(equation, self.vars, &stretches), self.device)
    }
}

/// A shape of rank `N`, for an operand with that many labels and no `...`.
#[diagnostic::on_unimplemented(
    message = "einsum: the equation labels a tensor of rank {N}, but its shape is `{Self}`",
    label = "expected a label for each axis, or `...` for the others"
)]
pub trait Labelled<const N: usize> {
    /// The shape itself. If the rank is wrong there is none, and so no further error follows.
    type Shape;
}

macro_rules! labelled {
    ($($rank:literal: $($A:ident)*;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($A),*> Labelled<$rank> for ($($A,)*) {
            type Shape = Self;
        }
    )*};
}

labelled! {
    0: ; 1: A; 2: A B; 3: A B C; 4: A B C D; 5: A B C D E; 6: A B C D E F; 7: A B C D E F G;
    8: A B C D E F G H;
}

pub fn labelled<const N: usize, S: Labelled<N>>(_: Of<S>) -> Of<S::Shape> {
    Of
}

pub fn first<S: HasAxis<0>>(_: Of<S>) -> (Of<S::At>, Of<S::Without>) {
    (Of, Of)
}

pub fn last<S: Split>(_: Of<S>) -> (Of<S::Last>, Of<S::Lead>) {
    (Of, Of)
}

/// Two axes that may share the label `L`.
#[diagnostic::on_unimplemented(
    message = "einsum: the label {L} has two sizes, `{Self}` and `{B}`",
    label = "size mismatch"
)]
pub trait Shares<const L: char, B> {
    type Axis;
}

#[diagnostic::do_not_recommend]
impl<const L: char, A: Meet<B>, B> Shares<L, B> for A {
    type Axis = A::Output;
}

pub fn meet<const L: char, A: Axis + Shares<L, B>, B: Axis>(_: Of<A>, _: Of<B>) -> Of<A::Axis> {
    const { assertions::aligned::<(A,), (B,)>() };
    Of
}

pub fn broadcast<S: Broadcast<R>, R>(_: Of<S>, _: Of<R>) -> Of<S::Output> {
    Of
}

pub fn prepend<A: Axis, S: HasGap<0>>(_: Of<A>, _: Of<S>) -> Of<S::Insert<A>> {
    Of
}

pub fn append<S: Lead, A: Axis>(_: Of<S>, _: Of<A>) -> Of<S::Then<A>> {
    Of
}
