//! The second operand of an elementwise op, and the size checks that its type leaves open.

use super::{Device, NoneTape, Tape, Tensor, sealed::Sealed};
use crate::array::Array;
use crate::autodiff::Var;
use crate::element::{Element, Scalar};
use crate::error::{Error, OrPanic, Result};
use crate::shape::{Dims, Shape, assertions};

/// A tensor, by value or by reference.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a tensor")]
pub trait IntoTensor: Sealed {
    /// Its shape.
    type Shape: Shape;
    /// Its element type.
    type Element: Element;
    /// Its device.
    type Device: Device;
    /// Its tape.
    type Tape: Tape;

    /// The tensor itself, or a clone of the handle.
    fn into_tensor(self) -> Tensor<Self::Shape, Self::Element, Self::Device, Self::Tape>;
}

macro_rules! into_tensor {
    ($Type:ty, |$x:ident| $tensor:expr) => {
        impl<S: Shape, E: Element, D: Device, T: Tape> IntoTensor for $Type {
            type Shape = S;
            type Element = E;
            type Device = D;
            type Tape = T;

            fn into_tensor(self) -> Tensor<S, E, D, T> {
                let $x = self;
                $tensor
            }
        }
    };
}
into_tensor!(Tensor<S, E, D, T>, |x| x);
into_tensor!(&Tensor<S, E, D, T>, |x| x.clone());

/// A [`TensorOrNumber`] with its type erased.
#[allow(clippy::large_enum_variant)] // it lives for one call
pub enum Erased {
    Tensor(Var),
    Number(Scalar),
}

impl Erased {
    /// The tensor; or else the number on the device of `x`, in its working type.
    pub(crate) fn beside(self, x: &Var) -> Var {
        let (place, dtype) = (x.array().place(), x.dtype().working());
        match self {
            Self::Tensor(y) => y,
            Self::Number(y) => Array::full(place, Dims::default(), dtype, y).or_panic().into(),
        }
    }
}

/// What combines elementwise with a tensor of `E` on `D`: another such tensor, by value or by
/// reference, or a plain number of the same kind.
#[diagnostic::on_unimplemented(
    message = "a tensor of `{E}` does not combine with `{Self}`",
    label = "expected a tensor of `{E}` on `{D}`, or a number of that kind",
    note = "nothing is promoted: `.cast::<{E}>()` converts a tensor, and `as` a number"
)]
pub trait TensorOrNumber<E, D>: Sealed {
    /// Its shape; a number has `()`.
    type Shape: Shape;
    /// Its tape; a number has [`NoneTape`].
    type Tape: Tape;

    #[doc(hidden)]
    fn erase(self) -> Erased;
}

macro_rules! tensors {
    ($($Type:ty, |$x:ident| $var:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<S: Shape, E: Element, D: Device, T: Tape> TensorOrNumber<E, D> for $Type {
            type Shape = S;
            type Tape = T;

            fn erase(self) -> Erased {
                let $x = self;
                Erased::Tensor($var)
            }
        }
    )*};
}

tensors! {
    Tensor<S, E, D, T>, |x| x.var;
    &Tensor<S, E, D, T>, |x| x.var.clone();
}

#[diagnostic::do_not_recommend]
impl<E: Element, D, N: Element<Kind = E::Kind>> TensorOrNumber<E, D> for N {
    type Shape = ();
    type Tape = NoneTape;

    fn erase(self) -> Erased {
        Erased::Number(self.into())
    }
}

/// Compares the sizes that pair up from the right, after skipping the last `skip`. Only the types
/// say which axes stretch, so a run-time size of 1 does not.
pub(crate) fn check_sizes(op: &str, [a, b]: [(&[usize], &[bool]); 2], skip: usize) -> Result<()> {
    let left = a.0.iter().zip(a.1).rev();
    let mut pairs = left.zip(b.0.iter().zip(b.1).rev()).skip(skip);
    match pairs.all(|((m, &m_stretches), (n, &n_stretches))| m == n || m_stretches || n_stretches) {
        true => Ok(()),
        false => Err(Error::mismatch(op, a.0, b.0)),
    }
}

/// What `S: Broadcast<R>` leaves to build time and to run time.
#[inline]
pub(crate) fn check_dims<S: Shape, R: Shape>(op: &str, a: &[usize], b: &[usize]) -> Result<()> {
    const { assertions::aligned::<S, R>() };
    check_sizes(op, [(a, S::STRETCHES), (b, R::STRETCHES)], 0)
}

/// The same for two values.
#[inline]
pub(super) fn check_broadcast<S: Shape, R: Shape>(op: &str, a: &Var, b: &Var) -> Result<()> {
    check_dims::<S, R>(op, a.dims(), b.dims())
}

/// The same for the axes before two matrices.
pub(super) fn check_batches<S: Shape, R: Shape>(op: &str, a: &Var, b: &Var) -> Result<()> {
    check_sizes(op, [(a.dims(), S::STRETCHES), (b.dims(), R::STRETCHES)], 2)
}
