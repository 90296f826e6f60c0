//! Ops that go along an axis in order: running sums and sorting.

use super::index::gather;
use crate::autodiff::{Record, Save, Var};
use crate::element::DType;
use crate::error::{Error, Result};
use crate::kernel::Op;
use crate::shape::Dims;

/// `y[i] = x[i] + gamma * y[i + 1]`, for floats.
pub fn discounted_sum(x: Var, axis: usize, gamma: f64) -> Result<Var> {
    if !(0.0..=1.0).contains(&gamma) {
        return Err(Error::Argument(format!("discounted_sum: gamma {gamma} is outside 0 to 1")));
    }
    Ok(x.scan(axis, gamma, true))
}

/// The sorted values, and the constant `i64` position that each came from.
pub fn sort(x: Var, axis: usize, descending: bool) -> Result<(Var, Var)> {
    let size = x.dims()[axis];
    first_in_order(x, axis, size, descending)
}

/// The `k` largest values, largest first, and their positions.
pub fn topk(x: Var, axis: usize, k: usize) -> Result<(Var, Var)> {
    let size = x.dims()[axis];
    if k > size {
        return Err(Error::Shape(format!("topk: cannot take {k} from an axis of size {size}")));
    }
    first_in_order(x, axis, k, true)
}

fn first_in_order(x: Var, axis: usize, count: usize, descending: bool) -> Result<(Var, Var)> {
    let positions = Var::from(Op::ArgSort { axis, descending, count }.try_run([x.array().into()])?);
    Ok((gather(x, &positions, axis)?, positions))
}

impl Var {
    /// `y[i] = x[i] + decay * y[i - 1]`, or with `y[i + 1]` if `reverse`.
    pub fn scan(self, axis: usize, decay: f64, reverse: bool) -> Var {
        let y = Op::Scan { axis, decay, reverse }.run([self.array().into()]);
        Record::of("cumsum", [&self], Save::Nothing)
            .finish(y, move |_, dy| [Some(dy.scan(axis, decay, !reverse))])
    }

    pub fn cumsum(self, axis: usize) -> Var {
        self.scan(axis, 1.0, false)
    }

    /// The `i64` constant `0, 1, .., len - 1`, made on this value's device.
    pub fn arange(&self, len: usize) -> Var {
        let one = self.scalar_like(1).cast(DType::I64);
        one.clone().broadcast(Dims::new(&[len])).cumsum(0) - one
    }
}
