//! A table of vectors, one for each id.

use crate::autodiff::{Record, Save, Var};
use crate::element::{DType, Distribution, Float, Int};
use crate::error::{Error, OrPanic};
use crate::kernel::Binary;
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
    /// A row that is looked up like any other, but gets no gradient from that. There is none at
    /// first. Setting it leaves the row's values as they are, which suits a loaded table.
    #[shapegrad(skip)]
    pub padding_idx: Option<usize>,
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
        Ok(Self { weight: device.sample_shaped(sizes, normal)?.trainable(), padding_idx: None })
    }

    /// This table with `row` as its [`padding_idx`](Self::padding_idx), and zeros in that row, as
    /// PyTorch makes it.
    ///
    /// ```
    /// # use shapegrad::prelude::*;
    /// let dev = Cpu::default();
    /// let table = dev.build::<Embedding<10, 2>>().with_padding_idx(0)?;
    /// let rows = table.forward(dev.tensor([7i64, 0]).traced());
    /// assert_eq!(rows.array()[1], [0.0; 2]);
    /// assert_eq!(rows.sum().backward().get(&table.weight).array()[0], [0.0; 2]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn with_padding_idx(mut self, row: usize) -> Result<Self, Error> {
        self.padding_idx = Some(row);
        let table = self.weight.var.detach();
        if let Some(padding) = self.is_padding(|| table.arange(table.dims()[0]))? {
            self.weight.var.assign(padding.fill_where(table, 0));
        }
        Ok(self)
    }

    /// Which of `ids` are the padding's, with a new last axis, if the table has one.
    fn is_padding(&self, ids: impl FnOnce() -> Var) -> Result<Option<Var>, Error> {
        let Some(row) = self.padding_idx else { return Ok(None) };
        let rows = self.weight.dims()[0];
        if row >= rows {
            let message = format!("embedding: padding_idx {row} is outside a table of {rows} rows");
            return Err(Error::Index(message));
        }
        let ids = ids().cast(DType::I64);
        let last = ids.rank();
        Ok(Some(ids.with_scalar(Binary::Equal, (row as i64).into()).unsqueeze(last)))
    }

    /// Takes integer ids, or `[.., vocabulary]` float weights by which to mix the rows.
    pub(crate) fn run(&self, x: Var) -> Result<Var, Error> {
        let table = self.weight.var.clone();
        match x.dtype() {
            DType::Bool => Err(Error::Type("an embedding takes ids or weights, not bools".into())),
            dtype if dtype.is_float() => {
                let padding = self.is_padding(|| table.arange(table.dims()[0]))?;
                let table = table.traced_if(x.is_traced(), "embedding", "the table");
                matmul(x.cast(E::DTYPE), stop_gradient(table, padding))
            }
            _ => {
                let padding = self.is_padding(|| x.detach())?;
                Ok(stop_gradient(index_select(table, x, 0)?, padding))
            }
        }
    }
}

/// `x`, through which no gradient passes where `mask` is true.
fn stop_gradient(x: Var, mask: Option<Var>) -> Var {
    let Some(mask) = mask.map(Var::into_array) else { return x };
    let record = Record::of("padding_idx", [&x], Save::Nothing);
    record.finish(x.into_array(), move |_, dy| [Some(Var::from(mask.clone()).fill_where(dy, 0))])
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
