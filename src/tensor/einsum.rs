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

/// Defines a way to take an axis off what is left of the shape `Whole`.
macro_rules! end {
    ($function:ident, $End:ident for $Bound:path: $Axis:ident, $Rest:ident) => {
        #[diagnostic::on_unimplemented(
            message = "einsum: shape `{Whole}` has fewer axes than labels",
            label = "the equation names too many axes for this"
        )]
        pub trait $End<Whole> {
            type Axis;
            type Rest;
        }

        #[diagnostic::do_not_recommend]
        impl<S: $Bound, Whole> $End<Whole> for S {
            type Axis = S::$Axis;
            type Rest = S::$Rest;
        }

        pub fn $function<S: $End<W>, W>(_: Of<S>, _: Of<W>) -> (Of<S::Axis>, Of<S::Rest>) {
            (Of, Of)
        }
    };
}
end!(first, First for HasAxis<0>: At, Without);
end!(last, Last for Split: Last, Lead);

/// What is left of the shape `Whole` once each label has had its axis.
#[diagnostic::on_unimplemented(
    message = "einsum: shape `{Whole}` has more axes than labels",
    label = "name each axis, or write `...` for the others"
)]
pub trait Finished<Whole> {}

#[diagnostic::do_not_recommend]
impl<Whole> Finished<Whole> for () {}

pub fn finished<S: Finished<W>, W>(_: Of<S>, _: Of<W>) {}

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
