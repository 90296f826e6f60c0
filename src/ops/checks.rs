//! The checks of users' operands that several ops share.

use crate::autodiff::Var;
use crate::error::{Error, Result};
use crate::shape::Dims;

/// Refuses operands that are on different devices.
pub fn same_device(op: &str, a: &Var, b: &Var) -> Result<()> {
    let (a, b) = (a.array().place(), b.array().place());
    match a == b {
        true => Ok(()),
        false => Err(Error::Device(format!("{op}: one operand is on {a:?} and another on {b:?}"))),
    }
}

/// The shape that `a` and `b` broadcast to.
pub fn broadcast_dims(op: &str, a: &Var, b: &Var) -> Result<Dims> {
    same_device(op, a, b)?;
    let dims = a.dims().broadcast(b.dims()).ok_or_else(|| Error::mismatch(op, a.dims(), b.dims()));
    Dims::checked(&dims?)
}

/// Refuses a shape `from` that does not broadcast to exactly `to`.
pub fn expands(op: &str, from: &Dims, to: &Dims) -> Result<()> {
    match from.broadcast(to) == Some(*to) {
        true => Ok(()),
        false => Err(Error::Shape(format!("{op}: shape {from:?} does not broadcast to {to:?}"))),
    }
}

/// The size of each of `parts` equal parts of `size`.
pub fn part_size(op: &str, size: usize, parts: usize) -> Result<usize> {
    size.checked_div(parts).filter(|part| part * parts == size).ok_or_else(|| {
        Error::Shape(format!("{op}: an axis of size {size} does not divide into {parts} parts"))
    })
}

/// Refuses `channels` that do not divide into `groups`.
pub fn check_groups(op: &str, channels: usize, groups: usize) -> Result<()> {
    match groups > 0 && channels.is_multiple_of(groups) {
        true => Ok(()),
        false => Err(Error::Shape(format!(
            "{op}: {channels} channels do not divide into {groups} groups"
        ))),
    }
}
