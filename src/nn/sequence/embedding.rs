//! A table of vectors, one for each id.

use crate::autodiff::Var;
use crate::element::{DType, Distribution, Float, Int};
use crate::error::{Error, OrPanic};
use crate::module::{Build, Module};
use crate::ops::{index::index_select, matmul::matmul};
use crate::shape::{Const, Dim, Lead, StaticAxis};
use crate::tensor::{Cpu, Device, Tape, Tensor};
use shapegrad_derive::{Convert, Params};

/// An [`Embedding`] for any axis types.
#[derive(Clone, Debug, Params, Convert)]
#[non_exhaustive]
pub struct Lookup<V: Dim, C: Dim, E: Float = f32, D: Device = Cpu> {
    /// `[vocabulary, width]`, drawn from the standard normal distribution.
    #[shapegrad(__by_rows)]
    pub weight: Tensor<(V, C), E, D>,
}

/// Replaces each integer id with its row of the table: `[..]` to `[.., C]`. An id outside `0..V`
/// is an error. Trace the ids to train the table.
///
/// ```
/// # use shapegrad::prelude::*;
/// let dev = Cpu::default();
/// let table: Embedding<10, 4> = dev.build();
/// let rows: Tensor<Rank2<2, 4>> = table.forward(dev.tensor([7i64, 0]));
/// assert_eq!(rows.array()[0], table.weight.array()[7]);
/// ```
pub type Embedding<const V: usize, const C: usize, E = f32, D = Cpu> =
    Lookup<Const<V>, Const<C>, E, D>;

impl<V: Dim, C: Dim, E: Float, D: Device> Lookup<V, C, E, D> {
    /// A table of `(vocabulary, width)`, which may be run-time sizes.
    pub fn new(device: &D, sizes: (V, C)) -> Result<Self, Error> {
        let normal = Distribution::Normal { mean: 0.0, std: 1.0 };
        Ok(Self { weight: device.sample_shaped(sizes, normal)?.trainable() })
    }

    /// Takes integer ids, or `[.., vocabulary]` float weights by which to mix the rows.
    pub(crate) fn run(&self, x: Var) -> Result<Var, Error> {
        let table = self.weight.var.clone();
        match x.dtype() {
            DType::Bool => Err(Error::Type("an embedding takes ids or weights, not bools".into())),
            dtype if dtype.is_float() => matmul(x.cast(E::DTYPE), table),
            _ => index_select(table, x, 0),
        }
    }
}

impl<V: Dim + StaticAxis, C: Dim + StaticAxis, E: Float, D: Device> Build<D>
    for Lookup<V, C, E, D>
{
    fn build(device: &D) -> Self {
        Self::new(device, Default::default()).or_panic()
    }
}

impl<V: Dim, C: Dim, E: Float, D: Device, S: Lead, I: Int, T: Tape> Module<Tensor<S, I, D, T>>
    for Lookup<V, C, E, D>
{
    type Output = Tensor<S::Then<C>, E, D, T>;

    fn try_forward(&self, ids: Tensor<S, I, D, T>) -> Result<Self::Output, Error> {
        ids.try_apply(|ids| self.run(ids))
    }
}
