//! The collectives on tensors and numbers.

use super::ProcessGroup;
use super::group::Remarks;
use super::transport::MAX_COUNT;
use crate::array::{Array, Place};
use crate::element::{Element, Number};
use crate::error::{Error, Result};
use crate::kernel::Reduction;
use crate::module::Kind;
use crate::shape::{Dims, Shape};
use crate::tensor::{Device, Tensor};
use std::fmt;
use std::hash::{Hash, Hasher};

/// How [`ProcessGroup::all_reduce`] combines the ranks' elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ReduceOp {
    /// Their sum. Half types are added in `f32`, and integers wrap.
    Sum,
    /// The largest. What becomes of a NaN is up to MPI or NCCL.
    Max,
    /// The smallest, likewise.
    Min,
}

/// An operand, as far as the ranks must agree on it.
pub(super) struct Term<'a> {
    pub name: &'a str,
    pub array: &'a Array,
    pub kind: Kind,
}

impl Term<'_> {
    fn device(&self) -> &str {
        if self.array.place() == Place::Cpu { "the CPU" } else { "a GPU" }
    }
}

impl Hash for Term<'_> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let Self { name, array, kind } = self;
        (name, array.dtype(), &array.dims()[..], self.device(), kind).hash(hasher);
    }
}

impl fmt::Debug for Term<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, array, kind } = self;
        let frozen = if *kind == Kind::Frozen { "a frozen " } else { "" };
        write!(f, "{frozen}`{name}` of {}{:?} on {}", array.dtype(), array.dims(), self.device())
    }
}

/// Each of these needs tensors of one shape and type on all ranks, and gives constants.
impl ProcessGroup {
    /// The `x` of the rank `root`.
    pub fn broadcast<S: Shape, E: Element, D: Device>(
        &self,
        x: &Tensor<S, E, D>,
        root: usize,
    ) -> Result<Tensor<S, E, D>, Error> {
        Tensor::from_array(self.broadcast_array(x.var.array(), root), x.device())
    }

    /// Every rank's `x`, combined element by element.
    pub fn all_reduce<S: Shape, E: Number, D: Device>(
        &self,
        x: &Tensor<S, E, D>,
        op: ReduceOp,
    ) -> Result<Tensor<S, E, D>, Error> {
        Tensor::from_array(self.reduce_array(x.var.array(), op), x.device())
    }

    /// Every rank's `x`, in the order of the ranks. Together they must be under 2 GiB.
    pub fn all_gather<S: Shape, E: Element, D: Device>(
        &self,
        x: &Tensor<S, E, D>,
    ) -> Result<Vec<Tensor<S, E, D>>, Error> {
        let arrays = self.gather_array(x.var.array())?;
        arrays.into_iter().map(|array| Tensor::from_array(Ok(array), x.device())).collect()
    }

    /// The mean of the ranks' `value`s, such as their losses, each weighted by its `samples`.
    ///
    /// The value of a rank with no samples is ignored. It is an error if none has any.
    pub fn average(&self, value: impl Into<f64>, samples: usize) -> Result<f64, Error> {
        let all = self.agree("average", &[(); 0], [samples as u64, value.into().to_bits()])?;
        let total = total_samples("average", &all)?;
        let counted = all.iter().filter(|[samples, _]| *samples > 0);
        Ok(counted.map(|&[samples, value]| samples as f64 / total * f64::from_bits(value)).sum())
    }

    fn agree_on(&self, op: &str, array: &Array) -> Result<()> {
        self.agree(op, &[Term { name: "x", array, kind: Kind::Buffer }], Remarks::default())
            .map(drop)
    }

    fn broadcast_array(&self, x: &Array, root: usize) -> Result<Array> {
        self.agree_on(&format!("broadcast from {root}"), x)?;
        let size = self.size();
        if root >= size {
            let message = format!("broadcast: rank {root} is out of range for {size} ranks");
            return Err(Error::Index(message));
        }
        Ok(self.transfer(|transport| transport.broadcast(x, root)))
    }

    fn reduce_array(&self, x: &Array, op: ReduceOp) -> Result<Array> {
        self.agree_on(&format!("all_reduce by {op:?}"), x)?;
        let reduction = match op {
            ReduceOp::Sum => Reduction::Sum,
            ReduceOp::Max => Reduction::Max,
            ReduceOp::Min => Reduction::Min,
        };
        Ok(self.transfer(|transport| transport.all_reduce(x.clone(), reduction)).cast(x.dtype()))
    }

    fn gather_array(&self, x: &Array) -> Result<Vec<Array>> {
        self.agree_on("all_gather", x)?;
        let bytes = x.count().saturating_mul(x.dtype().size() * self.size());
        if bytes > MAX_COUNT {
            return Err(Error::Allocation(format!("all_gather: {bytes} bytes is 2 GiB or more")));
        }
        let flat = x.clone().reshape(Dims::new(&[x.count()]));
        let all = self.transfer(|transport| transport.all_gather(&flat));
        let row = |rank| all.clone().slice(0, rank, 1, 1).reshape(*x.dims());
        Ok((0..self.size()).map(row).collect())
    }
}

/// The sum of the ranks' first remarks, which must not be zero.
pub(super) fn total_samples(op: &str, remarks: &[Remarks]) -> Result<f64> {
    let total: f64 = remarks.iter().map(|[samples, _]| *samples as f64).sum();
    let none = || Error::Argument(format!("{op}: no rank has any samples"));
    (total > 0.0).then_some(total).ok_or_else(none)
}
