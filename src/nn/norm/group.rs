//! Group norm.

use crate::autodiff::Var;
use crate::element::Float;
use crate::error::{Error, OrPanic};
use crate::module::{Build, Module};
use crate::ops::{checks::check_groups, layers::norm::group_norm};
use crate::shape::{Axis, Const, Dim, Feeds, HasAxis, StaticAxis, assertions};
use crate::tensor::{Cpu, Device, Tape, Tensor};
use shapegrad_derive::{Convert, Params};

/// A [`GroupNorm`] for any axis types.
#[derive(Clone, Debug, Params, Convert)]
#[non_exhaustive]
pub struct GroupedNorm<G: Dim, C: Dim, E: Float = f32, D: Device = Cpu> {
    /// `[channels]`
    pub weight: Tensor<(C,), E, D>,
    /// `[channels]`
    pub bias: Tensor<(C,), E, D>,
    /// Added to the variance; `1e-5` at first.
    #[shapegrad(skip)]
    pub eps: f64,
    #[shapegrad(skip)]
    groups: G,
}

/// Splits the channels of `[batch, C, ..]` into `G` equal runs, gives each run of each sample mean
/// 0 and variance 1, and then scales and shifts each channel. `G` must divide `C`.
pub type GroupNorm<const G: usize, const C: usize, E = f32, D = Cpu> =
    GroupedNorm<Const<G>, Const<C>, E, D>;

impl<G: Dim, C: Dim, E: Float, D: Device> GroupedNorm<G, C, E, D> {
    /// A layer of these sizes, which may be run-time ones.
    pub fn new(device: &D, (groups, channels): (G, C)) -> Result<Self, Error> {
        const {
            if let Some(groups) = G::SIZE {
                assertions::divisible("# channels do not divide into # groups", C::SIZE, groups);
            }
        }
        check_groups("group_norm", channels.size(), groups.size())?;
        let weight = device.ones_shaped((channels,))?.trainable();
        let bias = device.zeros_shaped((channels,))?.trainable();
        Ok(Self { weight, bias, eps: super::EPSILON, groups })
    }

    pub(crate) fn run(&self, x: Var) -> Result<Var, Error> {
        group_norm(x, &self.weight.var, &self.bias.var, self.groups.size(), self.eps)
    }
}

impl<G: Dim + StaticAxis, C: Dim + StaticAxis, E: Float, D: Device> Build<D>
    for GroupedNorm<G, C, E, D>
{
    fn build(device: &D) -> Self {
        Self::new(device, Default::default()).or_panic()
    }
}

impl<G: Dim, C: Dim, E: Float, D: Device, S: HasAxis<1, At: Feeds<C>>, T: Tape>
    Module<Tensor<S, E, D, T>> for GroupedNorm<G, C, E, D>
{
    type Output = Tensor<S, E, D, T>;

    fn try_forward(&self, x: Self::Output) -> Result<Self::Output, Error> {
        const { assertions::feeds(<S::At as Axis>::SIZE, C::SIZE) };
        x.try_apply(|x| self.run(x))
    }
}
