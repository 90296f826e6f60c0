//! Ops that rearrange elements. Most are views, and copy nothing.

use super::checks::{expands, part_size, same_device};
use crate::autodiff::{Record, Save, Var, share_tape};
use crate::element::Scalar;
use crate::error::{Error, OrPanic, Result};
use crate::kernel::{Binary, Op, lend};
use crate::shape::{Axes, Dims};

pub fn reshape(x: Var, dims: &[usize]) -> Result<Var> {
    let (from, to) = (*x.dims(), Dims::checked(dims)?);
    if from.count() != to.count() {
        let (given, needed) = (from.count(), to.count());
        let message = format!("reshape: {from:?} has {given} elements, but {to:?} has {needed}");
        return Err(Error::Shape(message));
    }
    Ok(x.reshape(to))
}

/// Removes `axis`, which must have size 1.
pub fn squeeze(x: Var, axis: usize) -> Result<Var> {
    match x.dims()[axis] {
        1 => Ok(x.squeeze(Axes::one(axis))),
        _ => Err(Error::Shape(format!("squeeze: axis {axis} of {:?} is not 1 long", x.dims()))),
    }
}

/// Inserts an axis of size 1 at `axis`, which is at most the rank.
pub fn unsqueeze(x: Var, axis: usize) -> Result<Var> {
    let dims = Dims::checked(&[&x.dims()[..axis], &[1], &x.dims()[axis..]].concat())?;
    Ok(x.reshape(dims))
}

/// Merges `axis` and all that follow it into one.
pub fn flatten(x: Var, axis: usize) -> Var {
    let (kept, merged) = x.dims().split_at(axis);
    let dims = kept.iter().copied().chain([merged.iter().product()]).collect();
    x.reshape(dims)
}

/// Axis `n` of the result is axis `order[n]` of `x`.
pub fn permute(x: Var, order: &[usize]) -> Result<Var> {
    if order.len() != x.rank() || !(0..x.rank()).all(|axis| order.contains(&axis)) {
        let message = format!("permute: {order:?} does not name each axis of {:?} once", x.dims());
        return Err(Error::Shape(message));
    }
    Ok(x.permute(order))
}

pub fn broadcast(x: Var, dims: &[usize]) -> Result<Var> {
    let dims = Dims::checked(dims)?;
    expands("broadcast", x.dims(), &dims).map(|()| x.broadcast(dims))
}

/// `[.., length, heads * width]` to `[.., heads, length, width]`, for a rank from 2 to 7.
pub fn split_heads(x: Var, heads: usize) -> Result<Var> {
    let (last, dims) = (x.rank() - 1, *x.dims());
    let width = part_size("split_heads", dims[last], heads)?;
    let dims = Dims::checked(&dims.with(last, width).inserted(last, heads))?;
    Ok(x.reshape(dims).transpose(last - 1, last))
}

/// The inverse of `split_heads`, for a rank of 3 or more.
pub fn merge_heads(x: Var) -> Var {
    let heads = x.rank() - 3;
    flatten(x.transpose(heads, heads + 1), heads + 1)
}

/// Joins one or more `parts` of one shape and element type along a new `axis`.
pub fn stack(parts: Vec<Var>, axis: usize) -> Result<Var> {
    if let Some(odd) = parts.iter().find(|part| part.dims() != parts[0].dims()) {
        return Err(Error::mismatch("stack", parts[0].dims(), odd.dims()));
    }
    let parts = share_tape("stack", parts).into_iter().map(|part| unsqueeze(part, axis));
    concat(parts.collect::<Result<_>>()?, axis)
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

impl Var {
    /// Keeps the row-major order of the elements, whatever their order in memory.
    pub fn reshape(self, dims: Dims) -> Var {
        let (record, from) = (Record::of("reshape", [&self], Save::Nothing), *self.dims());
        record.finish(self.into_array().reshape(dims), move |_, dy| [Some(dy.reshape(from))])
    }

    /// Removes `axes`, which have size 1.
    #[inline(never)]
    pub fn squeeze(self, axes: Axes) -> Var {
        let dims = self.dims().without(axes);
        self.reshape(dims)
    }

    #[inline(never)]
    pub fn unsqueeze(self, axis: usize) -> Var {
        let dims = self.dims().inserted(axis, 1);
        self.reshape(dims)
    }

    /// Axis `n` of the result is axis `order[n]` of this one.
    pub fn permute(self, order: &[usize]) -> Var {
        let mut inverse = Dims::new(order);
        order.iter().enumerate().for_each(|(to, &from)| inverse[from] = to);
        let record = Record::of("permute", [&self], Save::Nothing);
        let y = self.into_array().permute(order);
        record.finish(y, move |_, dy| [Some(dy.permute(&inverse))])
    }

    pub fn transpose(self, a: usize, b: usize) -> Var {
        let record = Record::of("transpose", [&self], Save::Nothing);
        let y = self.into_array().transpose(a, b);
        record.finish(y, move |_, dy| [Some(dy.transpose(a, b))])
    }

    pub fn broadcast(self, dims: Dims) -> Var {
        let (record, from) = (Record::of("broadcast", [&self], Save::Nothing), *self.dims());
        let y = self.into_array().broadcast(dims);
        record.finish(y, move |_, dy| [Some(dy.sum_to(from))])
    }

    /// `len` positions of `axis`: `start`, `start + step`, and so on.
    pub fn slice(self, axis: usize, start: usize, len: usize, step: usize) -> Var {
        let (record, size) = (Record::of("slice", [&self], Save::Nothing), self.dims()[axis]);
        let y = self.into_array().slice(axis, start, len, step);
        record.finish_pick(y, move |sum, dy| match sum {
            Some(sum) => sum.add_to_slice(axis, start, step, dy.widen()),
            None => dy.pad(axis, start, step, size, 0.0),
        })
    }

    /// Adds `part` at the positions of `axis` that `slice` would take. It works in place if nothing
    /// else has the buffer, and then costs only as much as `part` is large.
    fn add_to_slice(self, axis: usize, start: usize, step: usize, part: Var) -> Var {
        let record = Record::of("add_to_slice", [&self, &part], Save::Nothing);
        let len = part.dims()[axis];
        let mut whole = self.into_array();
        if !whole.is_unique() || !whole.layout().is_packed() {
            whole = whole.try_copy(whole.layout().packed(), whole.dtype()).or_panic();
        }
        let region = whole.layout().sliced(axis, start, len, step);
        // The view is only lent, so that the sum cannot take over the buffer that it is written to.
        let earlier = whole.clone().slice(axis, start, len, step);
        let sum = part.into_array().binary(Binary::Add, &earlier);
        drop(earlier);
        whole.write(region, sum);
        record
            .finish(whole, move |_, dy| [Some(dy.clone()), Some(dy.slice(axis, start, len, step))])
    }

    /// The inverse of `slice`: `axis` grows to `size`, and `value` fills the new positions.
    pub fn pad(
        self,
        axis: usize,
        start: usize,
        step: usize,
        size: usize,
        value: impl Into<Scalar>,
    ) -> Var {
        let (record, len) = (Record::of("pad", [&self], Save::Nothing), self.dims()[axis]);
        let y = Op::Pad { axis, start, step, size }.run([self.array().into(), value.into().into()]);
        record.finish(y, move |_, dy| [Some(dy.slice(axis, start, len, step))])
    }

    pub fn concat(parts: Vec<Var>, axis: usize) -> Var {
        let record = Record::of_all("concat", &parts, Save::Nothing);
        let sizes: Vec<usize> = parts.iter().map(|part| part.dims()[axis]).collect();
        let y = Op::Concat { axis }.run(lend(parts.iter().map(Var::array)));
        record.finish(y, move |_, dy| Vec::from_iter(dy.split(axis, &sizes).into_iter().map(Some)))
    }

    /// The inverse of `concat`; `sizes` add up to the axis. It is one node, so its gradient is
    /// written once and not once per part.
    pub fn split(self, axis: usize, sizes: &[usize]) -> Vec<Var> {
        let (record, dims) = (Record::of("split", [&self], Save::Nothing), *self.dims());
        let mut start = 0;
        let cut = |&len: &usize| {
            start += len;
            self.array().clone().slice(axis, start - len, len, 1)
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
