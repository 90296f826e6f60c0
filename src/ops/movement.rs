//! Ops that rearrange elements. Most are views, and copy nothing.

use super::same_device;
use crate::array::Array;
use crate::autodiff::{Record, Save, Var};
use crate::error::{Error, OrPanic, Result};
use crate::kernel::Operand;
use crate::shape::{Axes, Dims, Layout};

pub fn reshape(x: Var, dims: &[usize]) -> Result<Var> {
    let (from, to) = (*x.dims(), Dims::checked(dims)?);
    if from.count() != to.count() {
        let (given, needed) = (from.count(), to.count());
        let message = format!("reshape: {from:?} has {given} elements, but {to:?} has {needed}");
        return Err(Error::Shape(message));
    }
    Ok(x.reshape(to))
}

/// Joins one or more `parts` of one element type along `axis`, which the first has.
pub fn concat(parts: Vec<Var>, axis: usize) -> Result<Var> {
    let (first, off_axis) = (&parts[0], |x: &Var| x.dims().without(Axes::one(axis)));
    let mut total = 0usize;
    for part in &parts {
        same_device("concat", first, part)?;
        if part.rank() != first.rank() || off_axis(part) != off_axis(first) {
            return Err(Error::mismatch(
                &format!("concat on axis {axis}"),
                first.dims(),
                part.dims(),
            ));
        }
        total = total.saturating_add(part.dims()[axis]);
    }
    Dims::checked(&first.dims().with(axis, total))?;
    Ok(Var::concat(parts, axis))
}

/// An array of `dims` in the memory order of `like`, with unspecified contents.
fn canvas(like: &Array, dims: Dims) -> Array {
    like.backend().empty(Layout::ordered(dims, &like.layout().order()), like.dtype()).or_panic()
}

fn paste(canvas: &mut Array, region: impl FnOnce(Layout) -> Layout, source: impl Into<Operand>) {
    let region = region(*canvas.layout());
    canvas.backend().write(canvas, &region, &source.into());
}

impl Var {
    /// Keeps the row-major order of the elements, whatever their order in memory.
    pub fn reshape(self, dims: Dims) -> Var {
        let (record, from) = (Record::of("reshape", [&self], Save::Nothing), *self.dims());
        record.finish(self.into_array().reshape(dims), move |_, dy| [Some(dy.reshape(from))])
    }

    /// Removes `axes`, which have size 1.
    pub fn squeeze(self, axes: Axes) -> Var {
        let dims = self.dims().without(axes);
        self.reshape(dims)
    }

    pub fn unsqueeze(self, axis: usize) -> Var {
        let dims = self.dims().inserted(axis, 1);
        self.reshape(dims)
    }

    /// Axis `n` of the result is axis `order[n]` of this one.
    pub fn permute(self, order: &[usize]) -> Var {
        let mut inverse = Dims::new(order);
        order.iter().enumerate().for_each(|(to, &from)| inverse[from] = to);
        let record = Record::of("permute", [&self], Save::Nothing);
        let y = self.into_array().with_layout(|layout| layout.permuted(order));
        record.finish(y, move |_, dy| [Some(dy.permute(&inverse))])
    }

    pub fn transpose(self, a: usize, b: usize) -> Var {
        let record = Record::of("transpose", [&self], Save::Nothing);
        let y = self.into_array().with_layout(|layout| layout.transposed(a, b));
        record.finish(y, move |_, dy| [Some(dy.transpose(a, b))])
    }

    pub fn broadcast(self, dims: Dims) -> Var {
        let (record, from) = (Record::of("broadcast", [&self], Save::Nothing), *self.dims());
        let y = self.into_array().with_layout(|layout| layout.broadcast(dims));
        record.finish(y, move |_, dy| [Some(dy.sum_to(from))])
    }

    /// `len` positions of `axis`: `start`, `start + step`, and so on.
    pub fn slice(self, axis: usize, start: usize, len: usize, step: usize) -> Var {
        let (record, size) = (Record::of("slice", [&self], Save::Nothing), self.dims()[axis]);
        let y = self.into_array().with_layout(|layout| layout.sliced(axis, start, len, step));
        record.finish(y, move |_, dy| [Some(dy.embed(axis, start, step, size, 0.0))])
    }

    /// The inverse of `slice`: `axis` grows to `size`, and `value` fills the new positions.
    pub fn embed(
        self,
        axis: usize,
        start: usize,
        step: usize,
        size: usize,
        value: impl Into<Operand>,
    ) -> Var {
        let (record, len) = (Record::of("pad", [&self], Save::Nothing), self.dims()[axis]);
        let mut y = canvas(self.array(), self.dims().with(axis, size));
        paste(&mut y, |whole| whole, value);
        paste(&mut y, |whole| whole.sliced(axis, start, len, step), self.into_array());
        record.finish(y, move |_, dy| [Some(dy.slice(axis, start, len, step))])
    }

    pub fn concat(parts: Vec<Var>, axis: usize) -> Var {
        let record = Record::of("concat", &parts, Save::Nothing);
        let sizes: Vec<usize> = parts.iter().map(|part| part.dims()[axis]).collect();
        let mut y = canvas(parts[0].array(), parts[0].dims().with(axis, sizes.iter().sum()));
        let mut start = 0;
        for (part, &len) in parts.into_iter().zip(&sizes) {
            paste(&mut y, |whole| whole.sliced(axis, start, len, 1), part.into_array());
            start += len;
        }
        record.finish(y, move |_, dy| dy.split(axis, &sizes).into_iter().map(Some))
    }

    /// The inverse of `concat`; `sizes` add up to the axis. It is one node, so its gradient is
    /// written once and not once per part.
    pub fn split(self, axis: usize, sizes: &[usize]) -> Vec<Var> {
        let (record, dims) = (Record::of("split", [&self], Save::Nothing), *self.dims());
        let mut start = 0;
        let cut = |&len: &usize| {
            start += len;
            self.array().clone().with_layout(|layout| layout.sliced(axis, start - len, len, 1))
        };
        let (parts, sizes) = (sizes.iter().map(cut).collect(), sizes.to_vec());
        record.finish_many(parts, move |_, dys| {
            let zero = dys.iter().flatten().next().expect("one part has a gradient").scalar_like(0);
            let or_zeros = |(dy, &len): (Option<Var>, &usize)| {
                dy.unwrap_or_else(|| zero.clone().broadcast(dims.with(axis, len)))
            };
            Ok(vec![Some(Var::concat(dys.into_iter().zip(&sizes).map(or_zeros).collect(), axis))])
        })
    }
}
