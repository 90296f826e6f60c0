//! Ops that cut, extend or reorder the positions along one axis.

use super::checks::part_size;
use super::index::index_select;
use crate::autodiff::{Record, Save, Var};
use crate::element::Scalar;
use crate::error::{Error, OrPanic, Result};
use crate::graph::hooks;
use crate::kernel::{Binary, Op};
use crate::shape::{Axes, Dims};
use std::ops::Bound;

/// `len` positions from `start`.
pub fn narrow(x: Var, axis: usize, start: usize, len: usize) -> Result<Var> {
    let range = (Bound::Included(start), Bound::Excluded(start.saturating_add(len)));
    slice(x, axis, range, 1)
}

/// Every `step`th position of `range`, which must lie within the axis.
pub fn slice(x: Var, axis: usize, range: (Bound<usize>, Bound<usize>), step: usize) -> Result<Var> {
    let size = x.dims()[axis];
    let start = match range.0 {
        Bound::Included(start) => start,
        Bound::Excluded(before) => before.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.1 {
        Bound::Included(last) => last.saturating_add(1),
        Bound::Excluded(end) => end,
        Bound::Unbounded => size,
    };
    if start > end || end > size {
        let message = format!("slice: {start}..{end} is out of range for an axis of size {size}");
        return Err(Error::Index(message));
    }
    if step == 0 {
        return Err(Error::Argument("slice: the step is 0".into()));
    }
    Ok(x.slice(axis, start, (end - start).div_ceil(step), step))
}

/// The slice at `position`, without `axis`.
pub fn select(x: Var, axis: usize, position: usize) -> Result<Var> {
    let size = x.dims()[axis];
    if position >= size {
        let message =
            format!("select: index {position} is out of range for an axis of size {size}");
        return Err(Error::Index(message));
    }
    Ok(x.slice(axis, position, 1, 1).squeeze(Axes::one(axis)))
}

/// Parts of these `sizes`, which must add up to the axis.
pub fn split(x: Var, axis: usize, sizes: &[usize]) -> Result<Vec<Var>> {
    let size = x.dims()[axis];
    if sizes.iter().try_fold(0usize, |total, &len| total.checked_add(len)) != Some(size) {
        let message = format!("split: sizes {sizes:?} do not add up to an axis of size {size}");
        return Err(Error::Shape(message));
    }
    Ok(x.split(axis, sizes))
}

/// The positions before `middle`, and the rest.
pub fn split_at(x: Var, axis: usize, middle: usize) -> Result<[Var; 2]> {
    let size = x.dims()[axis];
    if middle > size {
        let message = format!("split_at: {middle} is out of range for an axis of size {size}");
        return Err(Error::Index(message));
    }
    let mut parts = x.split(axis, &[middle, size - middle]).into_iter();
    Ok(std::array::from_fn(|_| parts.next().expect("there are two parts")))
}

/// `parts` equal parts.
pub fn chunk(x: Var, axis: usize, parts: usize) -> Result<Vec<Var>> {
    let sizes = repeated("chunk", part_size("chunk", x.dims()[axis], parts)?, parts)?;
    Ok(x.split(axis, &sizes))
}

/// The slice at each position, without `axis`.
pub fn unstack(x: Var, axis: usize) -> Result<Vec<Var>> {
    let sizes = repeated("unstack", 1, x.dims()[axis])?;
    Ok(x.split(axis, &sizes).into_iter().map(|part| part.squeeze(Axes::one(axis))).collect())
}

/// The most parts that one op makes. An empty or broadcast axis can be longer than memory.
const MAX_PARTS: usize = 1 << 24;

fn repeated(op: &str, size: usize, parts: usize) -> Result<Vec<usize>> {
    match parts <= MAX_PARTS {
        true => Ok(vec![size; parts]),
        false => Err(Error::Allocation(format!("{op}: {parts} parts are more than {MAX_PARTS}"))),
    }
}

pub fn pad(x: Var, axis: usize, before: usize, after: usize, value: Scalar) -> Result<Var> {
    let size = x.dims()[axis];
    let Some(padded) = size.checked_add(before).and_then(|size| size.checked_add(after)) else {
        return Err(Error::Allocation(format!("pad: {before} + {size} + {after} overflows usize")));
    };
    Dims::checked(&x.dims().with(axis, padded))?;
    Ok(x.pad(axis, before, 1, padded, value))
}

/// The result of `op`, a fused op on one array whose gradient is the same op, unless the backend declines.
fn own_transpose(
    name: &'static str,
    op: Op,
    x: &Var,
    again: impl Fn(Var) -> Result<Var> + Send + Sync + 'static,
) -> Option<Var> {
    let [y] = op.fused([x.array().into()])?;
    Some(Record::of(name, [x], Save::Nothing).finish(y, move |_, dy| [Some(again(dy).or_panic())]))
}

pub fn flip(x: Var, axis: usize) -> Result<Var> {
    if let Some(y) = own_transpose("flip", Op::Flip { axis }, &x, move |dy| flip(dy, axis)) {
        return Ok(y);
    }
    let size = x.dims()[axis];
    let reversed = (-x.arange(size)).with_scalar(Binary::Add, Scalar::Int(size as i64 - 1));
    index_select(x, reversed, axis)
}

/// Moves each element `by` positions toward the end, and around.
pub fn roll(x: Var, axis: usize, by: isize) -> Var {
    let size = x.dims()[axis];
    if hooks::is_exporting() && size > 0 {
        let from = x.arange(size).with_scalar(Binary::Sub, Scalar::Int(by as i64));
        let from = from.with_scalar(Binary::Rem, Scalar::Int(size as i64));
        return index_select(x, from, axis).or_panic();
    }
    let wrapped = (by as i128).rem_euclid(size.max(1) as i128) as usize;
    let mut parts = x.split(axis, &[size - wrapped, wrapped]);
    parts.reverse();
    Var::concat(parts, axis)
}

/// Moves each element `by` positions toward the end. `value` fills the positions left behind.
pub fn shift(x: Var, axis: usize, by: isize, value: Scalar) -> Var {
    let size = x.dims()[axis];
    if hooks::is_exporting() {
        let gap = by.unsigned_abs();
        let (before, after) = if by < 0 { (0, gap) } else { (gap, 0) };
        return pad(x, axis, before, after, value).or_panic().slice(axis, after, size, 1);
    }
    let lost = by.unsigned_abs().min(size);
    let (from, to) = if by < 0 { (lost, 0) } else { (0, lost) };
    x.slice(axis, from, size - lost, 1).pad(axis, to, 1, size, value)
}

/// Zeroes the last two axes above a diagonal: `column - row > diagonal`.
pub fn tril(x: Var, diagonal: isize) -> Result<Var> {
    triangle(x, true, diagonal)
}

/// Zeroes the last two axes below a diagonal: `column - row < diagonal`.
pub fn triu(x: Var, diagonal: isize) -> Result<Var> {
    triangle(x, false, diagonal)
}

fn triangle(x: Var, lower: bool, diagonal: isize) -> Result<Var> {
    let name = if lower { "tril" } else { "triu" };
    let &[.., rows, columns] = &x.dims()[..] else {
        return Err(Error::Shape(format!(
            "{name} needs a matrix, but the shape is {:?}",
            x.dims()
        )));
    };
    let again = move |dy| triangle(dy, lower, diagonal);
    if let Some(y) = own_transpose(name, Op::Triangle { lower, diagonal }, &x, again) {
        return Ok(y);
    }
    // Any later diagonal misses the matrix too, and the sum could wrap.
    let shift = Scalar::Int((diagonal as i64).min(i64::MAX / 2));
    let on_diagonal = x.arange(rows).with_scalar(Binary::Add, shift).unsqueeze(1);
    let column = x.arange(columns);
    let (low, high) = if lower { (on_diagonal, column) } else { (column, on_diagonal) };
    Ok(low.binary(Binary::Less, high).fill_where(x, 0))
}
