//! The type parameter that says whether a layer has a bias.

use crate::autodiff::Var;
use crate::element::Float;
use crate::error::Result;
use crate::module::Params;
use crate::shape::Dim;
use crate::tensor::{Device, Tensor};

pub(super) mod sealed {
    use super::{Result, Tensor, Var};

    pub trait MaybeTensor<O, E, D>: Sized {
        /// Calls `make` only if there is to be a bias.
        fn create(make: impl FnOnce() -> Result<Tensor<(O,), E, D>>) -> Result<Self>;
        fn var(&self) -> Option<&Var>;
    }
}

/// The bias of a layer with `O` outputs: a `Tensor<(O,), E, D>`, or [`NoBias`].
pub trait Bias<O, E, D>: sealed::MaybeTensor<O, E, D> + Params {}

/// Stands where a layer has no bias.
#[derive(Clone, Copy, Debug, Default)]
pub struct NoBias;

crate::non_trainable_module!(NoBias);

impl<O, E, D> Bias<O, E, D> for NoBias {}
impl<O, E, D> sealed::MaybeTensor<O, E, D> for NoBias {
    fn create(_: impl FnOnce() -> Result<Tensor<(O,), E, D>>) -> Result<Self> {
        Ok(Self)
    }

    fn var(&self) -> Option<&Var> {
        None
    }
}

impl<O: Dim, E: Float, D: Device> Bias<O, E, D> for Tensor<(O,), E, D> {}
impl<O: Dim, E: Float, D: Device> sealed::MaybeTensor<O, E, D> for Tensor<(O,), E, D> {
    fn create(make: impl FnOnce() -> Result<Self>) -> Result<Self> {
        make()
    }

    fn var(&self) -> Option<&Var> {
        Some(&self.var)
    }
}
