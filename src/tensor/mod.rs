//! The typed front end. Shape types stop here: each method checks what its types leave open, and
//! calls an op that is compiled once.

mod arithmetic;
mod backward;
mod device;
mod display;
#[doc(hidden)]
pub mod einsum;
mod geometry;
mod gradients;
mod index;
mod join;
mod literal;
mod logic;
mod matmul;
mod movement;
mod operand;
mod padding;
mod pointwise;
pub(crate) mod print;
mod quantile;
mod read;
mod reduce;
mod repeat;
mod routing;
mod running;
mod slicing;
mod special;
mod tape;
mod trace;

pub use crate::ops::padding::PadMode;
pub use device::{Cpu, Device};
pub use index::Indexing;
pub use join::{Concat, Stack};
pub use literal::Literal;
pub use operand::{IntoTensor, TensorOrNumber};
pub use repeat::Meshgrid;
pub use running::LinearScan;
pub use tape::{IsTraced, Merge, Merged, NoneTape, OwnedTape, Tape};
pub use trace::{trace, traced};

pub(crate) use device::sealed::OnPlace;
pub(crate) use operand::check_dims;
#[cfg(feature = "linalg")]
pub(crate) use operand::check_sizes;

use crate::array::Array;
use crate::autodiff::{Id, Var};
use crate::element::{Distribution, Element, Float};
use crate::error::{Error, OrPanic, Result};
use crate::shape::{Rank1, Rank2, Rank3, Rank4, Shape};
use crate::user_line::note_caller;
use std::marker::PhantomData;

mod sealed {
    /// Keeps other crates from implementing this module's traits, so that those can grow.
    pub trait Sealed {}

    impl<S, E, D, T> Sealed for crate::tensor::Tensor<S, E, D, T> {}
    impl<S, E, D, T> Sealed for &crate::tensor::Tensor<S, E, D, T> {}
    impl<E: crate::element::Element> Sealed for E {}
    impl<X, const N: usize> Sealed for [X; N] {}
    impl<X> Sealed for Vec<X> {}
}

/// An array of `E` with the shape `S`, on the device `D`, with the tape `T`.
///
/// A tensor is a cheap handle: `clone` shares the buffer and the id. Ops take their operand by
/// value, and reuse its buffer when no other handle has it.
///
/// ```
/// # use shapegrad::prelude::*;
/// let x: Tensor<Rank1<3>> = Cpu::default().tensor([1.0, 2.0, 3.0]);
/// let gradients = x.trace().square().sum().backward();
/// assert_eq!(gradients.get(&x).array(), [2.0, 4.0, 6.0]);
/// ```
#[must_use = "an op returns a new tensor, and leaves its operand's other handles as they were"]
pub struct Tensor<S, E = f32, D = Cpu, T = NoneTape> {
    pub(crate) var: Var,
    pub(crate) device: D,
    types: PhantomData<fn() -> (S, E, T)>,
}

/// An `f32` scalar on the CPU.
pub type Tensor0D<T = NoneTape> = Tensor<(), f32, Cpu, T>;
/// An `f32` vector on the CPU.
pub type Tensor1D<const M: usize, T = NoneTape> = Tensor<Rank1<M>, f32, Cpu, T>;
/// An `f32` matrix on the CPU.
pub type Tensor2D<const M: usize, const N: usize, T = NoneTape> = Tensor<Rank2<M, N>, f32, Cpu, T>;
/// An `f32` tensor of rank 3 on the CPU.
pub type Tensor3D<const M: usize, const N: usize, const O: usize, T = NoneTape> =
    Tensor<Rank3<M, N, O>, f32, Cpu, T>;
/// An `f32` tensor of rank 4 on the CPU.
pub type Tensor4D<const M: usize, const N: usize, const O: usize, const P: usize, T = NoneTape> =
    Tensor<Rank4<M, N, O, P>, f32, Cpu, T>;

impl<S, E, D: Clone, T> Clone for Tensor<S, E, D, T> {
    fn clone(&self) -> Self {
        Self { var: self.var.clone(), device: self.device.clone(), types: PhantomData }
    }
}

/// Checks that an op's result has the sizes that its type claims, and gives it an id.
fn admit(var: Result<Var>, sizes: &[Option<usize>], traced: bool) -> Result<Var> {
    let mut var = var?.traced_if(traced, "the conversion to a traced `Tensor`", "the value");
    var.publish()?;
    debug_assert_eq!(var.is_traced(), traced);
    let dims = var.dims();
    let fits = |(size, dim): (&Option<usize>, &usize)| size.is_none_or(|size| size == *dim);
    if sizes.len() != dims.len() || !sizes.iter().zip(dims.iter()).all(fits) {
        let names: Vec<_> = sizes.iter().map(|s| s.map_or("_".into(), |s| s.to_string())).collect();
        return Err(Error::Shape(format!("expected shape [{}], not {dims:?}", names.join(", "))));
    }
    Ok(var)
}

impl<S: Shape, E: Element, D: Device, T: Tape> Tensor<S, E, D, T> {
    /// Gives an op's result its type.
    #[inline]
    pub(crate) fn try_wrap(var: Result<Var>, device: D) -> Result<Self> {
        let var = admit(var, S::SIZES, T::TRACED)?;
        debug_assert_eq!(var.dtype(), E::DTYPE);
        Ok(Self { var, device, types: PhantomData })
    }

    /// The same, with a panic at the user's line.
    #[inline]
    #[track_caller]
    pub(crate) fn wrap(var: Result<Var>, device: D) -> Self {
        Self::try_wrap(var, device).or_panic()
    }

    /// A constant with a new id.
    pub(crate) fn from_array(array: Result<Array>, device: &D) -> Result<Self> {
        Self::try_wrap(array.map(Var::from), device.clone())
    }

    /// The result of `op` on this tensor.
    #[inline]
    #[track_caller]
    pub(crate) fn try_apply<R: Shape, F: Element, U: Tape>(
        self,
        op: impl FnOnce(Var) -> Result<Var>,
    ) -> Result<Tensor<R, F, D, U>> {
        let _line = note_caller();
        Tensor::try_wrap(op(self.var), self.device)
    }

    /// The same, with a panic at the user's line.
    #[inline]
    #[track_caller]
    pub(crate) fn apply<R: Shape, F: Element, U: Tape>(
        self,
        op: impl FnOnce(Var) -> Result<Var>,
    ) -> Tensor<R, F, D, U> {
        self.try_apply(op).or_panic()
    }

    /// The id. `clone`, `trace`, `assign`, loading and an optimizer's step keep it.
    pub fn id(&self) -> Id {
        self.var.id()
    }

    /// The size of each axis.
    pub fn dims(&self) -> &[usize] {
        self.var.dims()
    }

    /// The shape, as a tuple of axes.
    pub fn shape(&self) -> S {
        S::from_dims(self.dims())
    }

    /// The number of elements.
    pub fn num_elements(&self) -> usize {
        self.var.dims().count()
    }

    /// A constant of zeros, with this shape, element type and device.
    #[track_caller]
    pub fn zeros_like(&self) -> Tensor<S, E, D> {
        self.full_like(E::ZERO)
    }

    /// A constant drawn from the standard normal distribution, with this shape, element type and
    /// device.
    #[track_caller]
    pub fn sample_normal_like(&self) -> Tensor<S, E, D>
    where
        E: Float,
    {
        let normal = Distribution::Normal { mean: 0.0, std: 1.0 };
        self.device.sample_shaped(self.shape(), normal).or_panic()
    }

    /// A constant of ones, with this shape, element type and device.
    #[track_caller]
    pub fn ones_like(&self) -> Tensor<S, E, D> {
        self.full_like(E::ONE)
    }

    /// A constant of `value`s, with this shape, element type and device.
    #[track_caller]
    pub fn full_like(&self, value: impl Element<Kind = E::Kind>) -> Tensor<S, E, D> {
        self.device.full_shaped(self.shape(), value.to()).or_panic()
    }

    /// The device that made this tensor, with its stream of random numbers.
    pub fn device(&self) -> &D {
        &self.device
    }
}
