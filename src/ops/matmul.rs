//! Matrix products.

use super::checks::same_device;
use crate::array::Array;
use crate::autodiff::{Record, Save, Var, share_tape};
use crate::error::{Error, Result};
use crate::kernel::Op;
use crate::shape::Dims;

/// The axes before the last `trailing`.
fn leading(dims: &Dims, trailing: usize) -> Dims {
    Dims::new(&dims[..dims.len().saturating_sub(trailing)])
}

/// With all leading axes as one.
fn as_rows(dims: &Dims) -> Dims {
    Dims::new(&[leading(dims, 1).count(), dims[dims.len() - 1]])
}

/// NumPy's `matmul`: a vector loses its axis, and the axes before a matrix's two broadcast.
pub fn matmul(a: Var, b: Var) -> Result<Var> {
    same_device("matmul", &a, &b)?;
    let (left, right) = (*a.dims(), *b.dims());
    let inner = right.get(right.len().saturating_sub(2));
    let batch = leading(&left, 2).broadcast(&leading(&right, 2));
    let Some(batch) = batch.filter(|_| inner.is_some() && inner == left.last()) else {
        return Err(Error::mismatch("matmul", &left, &right));
    };
    let rows = left.len().checked_sub(2).map(|axis| left[axis]);
    let columns = (right.len() > 1).then(|| right[right.len() - 1]);
    let dims = Dims::checked(&batch.iter().copied().chain(rows).chain(columns).collect::<Dims>())?;

    let [mut a, mut b] = share_tape("matmul", [a, b]);
    if columns.is_none() {
        b = b.unsqueeze(1);
    }
    if rows.is_none() || (b.rank() == 2 && a.rank() > 2) {
        a = a.reshape(as_rows(&left));
    }
    let y = a.matmul(b);
    Ok(if *y.dims() == dims { y } else { y.reshape(dims) })
}

/// `x weightᵀ + bias` along the last axis, for a weight of `[outputs, inputs]`.
pub fn linear(x: Var, weight: &Var, bias: Option<&Var>) -> Result<Var> {
    same_device("linear", &x, weight)?;
    let (dims, outputs) = (*x.dims(), weight.dims()[0]);
    if dims.last() != weight.dims().get(1) {
        let inputs = weight.dims()[1];
        let message = format!("a linear layer that takes {inputs} inputs is given shape {dims:?}");
        return Err(Error::Shape(message));
    }
    if let Some(bias) = bias.filter(|bias| bias.dims()[..] != [outputs]) {
        return Err(Error::mismatch("linear's weight and bias", weight.dims(), bias.dims()));
    }
    let record = match bias {
        Some(bias) => Record::of("linear", [&x, weight, bias], Save::Factors),
        None => Record::of("linear", [&x, weight], Save::Factors),
    };
    let rows = x.into_array().reshape(as_rows(&dims));
    let columns = weight.array().clone().transpose(0, 1);
    let y = match bias {
        Some(bias) => Op::Matmul.run([rows.into(), columns.into(), bias.array().into()]),
        None => Op::Matmul.run([rows.into(), columns.into()]),
    };
    Ok(record.finish(y.reshape(dims.with(dims.len() - 1, outputs)), move |cx, dy| {
        let dy = dy.into_rows();
        [
            cx.wants(0).then(|| dy.clone().matmul(cx.input(1)).reshape(dims)),
            cx.wants(1).then(|| dy.clone().transpose(0, 1).matmul(cx.input(0).into_rows())),
            cx.wants(2).then(|| dy.sum_to(Dims::new(&[outputs]))),
        ]
    }))
}

impl Var {
    /// A matrix of the last axis by all the others.
    pub fn into_rows(self) -> Var {
        let dims = as_rows(self.dims());
        if self.rank() == 2 { self } else { self.reshape(dims) }
    }

    /// Swaps the last two axes.
    pub fn transposed(self) -> Var {
        let rank = self.rank();
        self.transpose(rank - 2, rank - 1)
    }

    /// Both have rank 2 or more, and their leading axes broadcast.
    pub fn matmul(self, other: Var) -> Var {
        let record = Record::of("matmul", [&self, &other], Save::Factors);
        let dims = [*self.dims(), *other.dims()];
        let batch = leading(&dims[0], 2).broadcast(&leading(&dims[1], 2)).expect("they broadcast");
        let stretch = |x: Array| match batch.is_empty() {
            true => x,
            false => {
                let dims = batch.iter().chain(&x.dims()[x.rank() - 2..]).copied().collect();
                x.broadcast(dims)
            }
        };
        let (a, b) = (stretch(self.into_array()), stretch(other.into_array()));
        record.finish(Op::Matmul.run([a.into(), b.into()]), move |cx, dy| {
            [
                cx.wants(0).then(|| dy.clone().matmul(cx.input(1).transposed()).sum_to(dims[0])),
                cx.wants(1).then(|| cx.input(0).transposed().matmul(dy).sum_to(dims[1])),
            ]
        })
    }
}
