//! Layers that branch and join.

use crate::element::Float;
use crate::error::Error;
use crate::kernel::Binary;
use crate::module::Module;
use crate::ops::arithmetic::binary;
use crate::shape::{SameShape, Shape, assertions};
use crate::tensor::{Device, Merge, Merged, Tape, Tensor};
use shapegrad_derive::{Build, Convert, Params};

/// The end of a branch, to which another can be added. Unlike `+`, it never broadcasts or panics.
#[diagnostic::on_unimplemented(message = "cannot add the branches `{Self}` and `{R}`")]
pub trait Addend<R> {
    type Output;

    fn try_add(self, other: R) -> Result<Self::Output, Error>;
}

impl<S: Shape + SameShape<R>, R: Shape, E: Float, D: Device, T: Tape + Merge<U>, U: Tape>
    Addend<Tensor<R, E, D, U>> for Tensor<S, E, D, T>
{
    type Output = Tensor<S, E, D, Merged<T, U>>;

    fn try_add(self, other: Tensor<R, E, D, U>) -> Result<Self::Output, Error> {
        const { assertions::aligned::<S, R>() };
        if self.dims() != other.dims() {
            return Err(Error::mismatch("the sum of two branches", self.dims(), other.dims()));
        }
        // The second branch is usually the deeper one, whose buffer and memory order can be kept.
        self.try_apply(|x| binary(Binary::Add, other.var, x))
    }
}

/// `x + M(x)`, where `M` keeps the shape. It adds no segment to a path.
///
/// ```
/// # use shapegrad::prelude::*;
/// let y = Residual(ReLU).forward(Cpu::default().tensor([-1.0f32, 2.0]));
/// assert_eq!(y.array(), [-1.0, 4.0]);
/// ```
#[derive(Clone, Debug, Default, Params, Build, Convert)]
pub struct Residual<M>(#[shapegrad(flatten)] pub M);

impl<X: Clone + Addend<M::Output>, M: Module<X>> Module<X> for Residual<M> {
    type Output = X::Output;

    fn try_forward(&self, x: X) -> Result<X::Output, Error> {
        let change = self.0.try_forward(x.clone())?;
        x.try_add(change)
    }
}

/// `skip(x) + body(x)`: a residual whose body changes the shape, so that `x` needs a projection.
#[derive(Clone, Debug, Default, Params, Build, Convert)]
#[non_exhaustive]
pub struct ProjectedResidual<M, P> {
    /// The main branch.
    pub body: M,
    /// The projection.
    pub skip: P,
}

impl<M, P> ProjectedResidual<M, P> {
    /// A layer of these two branches.
    pub fn new(body: M, skip: P) -> Self {
        Self { body, skip }
    }
}

impl<X: Clone, M: Module<X>, P: Module<X, Output: Addend<M::Output>>> Module<X>
    for ProjectedResidual<M, P>
{
    type Output = <P::Output as Addend<M::Output>>::Output;

    fn try_forward(&self, x: X) -> Result<Self::Output, Error> {
        let change = self.body.try_forward(x.clone())?;
        self.skip.try_forward(x)?.try_add(change)
    }
}

/// Gives one input to each of a tuple of 2 to 6 modules, and returns the tuple of their outputs.
/// It adds no segment to a path.
///
/// ```
/// # use shapegrad::prelude::*;
/// let dev = Cpu::default();
/// let heads: Branches<(Linear<8, 3>, Linear<8, 1>)> = dev.build();
/// let (policy, value) = heads.forward(dev.zeros::<Rank1<8>, f32>());
/// assert_eq!([policy.dims(), value.dims()], [[3], [1]]);
/// ```
#[derive(Clone, Debug, Default, Params, Build, Convert)]
pub struct Branches<M>(#[shapegrad(flatten)] pub M);

/// Gives each of a tuple of 2 to 6 inputs to its own module, and adds the outputs, which have one
/// shape. It adds no segment to a path.
///
/// ```
/// # use shapegrad::prelude::*;
/// let dev = Cpu::default();
/// let inputs = (dev.tensor([-1.0f32, 2.0]), dev.tensor([10.0f32, 20.0]));
/// assert_eq!(Summed((ReLU, ())).forward(inputs).array(), [10.0, 22.0]);
/// ```
#[derive(Clone, Debug, Default, Params, Build, Convert)]
pub struct Summed<M>(#[shapegrad(flatten)] pub M);

/// Implements both for the tuple of `M0` and the modules in brackets, and then for each longer
/// one. An entry is a module, its input, its position, and the sum of the outputs before its own.
macro_rules! tuples {
    ([$($M:ident $X:ident $n:tt $Before:ty;)*] $Sum:ty; $Next:ident $NextX:ident $next:tt $($rest:tt)*) => {
        tuples!(@impls [$($M $X $n $Before;)* $Next $NextX $next $Sum;]
            <$Sum as Addend<$Next::Output>>::Output; $($rest)*);
    };
    ($done:tt $Sum:ty;) => {};
    (@impls [$($M:ident $X:ident $n:tt $Before:ty;)*] $Sum:ty; $($rest:tt)*) => {
        impl<X: Clone, M0: Module<X>, $($M: Module<X>),*> Module<X> for Branches<(M0, $($M),*)> {
            type Output = (M0::Output, $($M::Output),*);

            fn try_forward(&self, x: X) -> Result<Self::Output, Error> {
                Ok((self.0.0.try_forward(x.clone())?, $(self.0.$n.try_forward(x.clone())?),*))
            }
        }

        impl<X0, M0: Module<X0>, $($X, $M: Module<$X>),*> Module<(X0, $($X),*)>
            for Summed<(M0, $($M),*)>
        where
            $($Before: Addend<$M::Output>,)*
        {
            type Output = $Sum;

            fn try_forward(&self, inputs: (X0, $($X),*)) -> Result<$Sum, Error> {
                let sum = self.0.0.try_forward(inputs.0)?;
                $(let sum = sum.try_add(self.0.$n.try_forward(inputs.$n)?)?;)*
                Ok(sum)
            }
        }

        tuples!([$($M $X $n $Before;)*] $Sum; $($rest)*);
    };
}
tuples!([] M0::Output; M1 X1 1 M2 X2 2 M3 X3 3 M4 X4 4 M5 X5 5);
