//! The operators, on tensors and plain numbers, owned or borrowed.

use super::{Device, IntoTensor, Merge, Merged, Tape, Tensor};
use crate::autodiff::Var;
use crate::element::{Element, Float, Number};
use crate::error::{Error, Result};
use crate::kernel::Binary;
use crate::ops::arithmetic;
use crate::shape::{Broadcast, Broadcasted, Shape, assertions};
use std::ops::{Add, Div, Mul, Neg, Rem, Sub};

/// Compares the sizes that pair up from the right, after skipping the last `skip`. Only the types
/// say which axes stretch, so a run-time size of 1 does not.
fn check_sizes(op: &str, [a, b]: [(&Var, &[bool]); 2], skip: usize) -> Result<()> {
    let left = a.0.dims().iter().zip(a.1).rev();
    let mut pairs = left.zip(b.0.dims().iter().zip(b.1).rev()).skip(skip);
    match pairs.all(|((m, &m_stretches), (n, &n_stretches))| m == n || m_stretches || n_stretches) {
        true => Ok(()),
        false => Err(Error::mismatch(op, a.0.dims(), b.0.dims())),
    }
}

/// What `S: Broadcast<R>` leaves to build time and to run time.
#[inline]
pub(crate) fn check_broadcast<S: Shape, R: Shape>(op: &str, a: &Var, b: &Var) -> Result<()> {
    const { assertions::aligned::<S, R>() };
    check_sizes(op, [(a, S::STRETCHES), (b, R::STRETCHES)], 0)
}

/// The same for the axes before two matrices.
pub(super) fn check_batches<S: Shape, R: Shape>(a: &Var, b: &Var) -> Result<()> {
    check_sizes("matmul", [(a, S::STRETCHES), (b, R::STRETCHES)], 2)
}

impl<S: Shape, E: Element, D: Device, T: Tape> Tensor<S, E, D, T> {
    /// `self op other`, with broadcasting.
    #[track_caller]
    pub(crate) fn binary<R: Shape, U, O: Shape, F: Element, V: Tape>(
        self,
        op: Binary,
        other: Tensor<R, E, D, U>,
    ) -> Tensor<O, F, D, V> {
        let checked = check_broadcast::<S, R>(arithmetic::name(op), &self.var, &other.var);
        self.apply(|x| checked.and_then(|()| arithmetic::binary(op, x, other.var)))
    }
}

macro_rules! with_tensor {
    ($Op:ident $method:ident: $Left:ty, $Right:ty) => {
        impl<S, R, E, D, T, U> $Op<$Right> for $Left
        where
            S: Shape + Broadcast<R>,
            R: Shape,
            E: Number,
            D: Device,
            T: Tape + Merge<U>,
            U: Tape,
        {
            type Output = Tensor<Broadcasted<S, R>, E, D, Merged<T, U>>;

            #[track_caller]
            fn $method(self, other: $Right) -> Self::Output {
                self.into_tensor().binary(Binary::$Op, other.into_tensor())
            }
        }
    };
}

macro_rules! with_anything {
    ($Op:ident $method:ident: $This:ty) => {
        with_tensor!($Op $method: $This, Tensor<R, E, D, U>);
        with_tensor!($Op $method: $This, &Tensor<R, E, D, U>);

        #[diagnostic::do_not_recommend]
        impl<S: Shape, E: Number, D: Device, T: Tape, N: Element<Kind = E::Kind>> $Op<N> for $This {
            type Output = Tensor<S, E, D, T>;

            #[track_caller]
            fn $method(self, number: N) -> Self::Output {
                self.into_tensor().apply(|x| arithmetic::binary_scalar(Binary::$Op, x, number.into()))
            }
        }

        // Only `f64` stands on the left, so that a literal there needs no suffix.
        impl<S: Shape, E: Float, D: Device, T: Tape> $Op<$This> for f64 {
            type Output = Tensor<S, E, D, T>;

            fn $method(self, x: $This) -> Self::Output {
                x.into_tensor().apply(|x| arithmetic::scalar_binary(Binary::$Op, self.into(), x))
            }
        }
    };
}

macro_rules! operators {
    ($($Op:ident $method:ident)*) => {$(
        with_anything!($Op $method: Tensor<S, E, D, T>);
        with_anything!($Op $method: &Tensor<S, E, D, T>);
    )*};
}
operators!(Add add Sub sub Mul mul Div div Rem rem);

impl<S: Shape, E: Number, D: Device, T: Tape> Neg for Tensor<S, E, D, T> {
    type Output = Self;

    fn neg(self) -> Self {
        self.apply(|x| Ok(-x))
    }
}

impl<S: Shape, E: Number, D: Device, T: Tape> Neg for &Tensor<S, E, D, T> {
    type Output = Tensor<S, E, D, T>;

    fn neg(self) -> Self::Output {
        -self.clone()
    }
}
