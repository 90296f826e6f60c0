//! Instance norm.

use crate::autodiff::Var;
use crate::element::Float;
use crate::error::Error;
use crate::module::Module;
use crate::ops::layers::norm::instance_norm;
use crate::shape::{Shape, assertions};
use crate::tensor::{Device, Tape, Tensor};

/// Gives each channel of each sample mean 0 and variance 1 over its `SIDES` last axes, which must
/// hold more than one element. The batch axis may be left out.
///
/// Like PyTorch's by default, it has no parameters and no running statistics. The one with
/// `affine=True` is [`GroupNorm<C, C>`](super::GroupNorm), which has the same paths.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct InstanceNorm<const SIDES: usize> {
    /// Added to the variance; `1e-5` at first.
    pub eps: f64,
}

/// The [`InstanceNorm`] of signals.
pub type InstanceNorm1d = InstanceNorm<1>;
/// The [`InstanceNorm`] of images.
pub type InstanceNorm2d = InstanceNorm<2>;
/// The [`InstanceNorm`] of volumes.
pub type InstanceNorm3d = InstanceNorm<3>;

crate::non_trainable_module!(impl<const SIDES: usize> InstanceNorm<SIDES>);

impl<const SIDES: usize> Default for InstanceNorm<SIDES> {
    fn default() -> Self {
        Self { eps: super::EPSILON }
    }
}

impl<const SIDES: usize> InstanceNorm<SIDES> {
    pub(crate) fn run(&self, x: Var) -> Result<Var, Error> {
        instance_norm(x, SIDES, self.eps)
    }
}

impl<const SIDES: usize, S: Shape, E: Float, D: Device, T: Tape> Module<Tensor<S, E, D, T>>
    for InstanceNorm<SIDES>
{
    type Output = Tensor<S, E, D, T>;

    fn try_forward(&self, x: Self::Output) -> Result<Self::Output, Error> {
        const {
            let rank = S::SIZES.len();
            if rank != SIDES + 1 && rank != SIDES + 2 {
                let message = "this instance norm takes a shape of rank # or #, not #";
                assertions::fail(message, &[SIDES + 1, SIDES + 2, rank]);
            }
        }
        x.try_apply(|x| self.run(x))
    }
}
