//! Ops that count or look up elements.
//!
//! The size of most of their results depends on the data. Those take it as an `Option`: with `None`
//! they read it from the device, which a recorded step cannot do.

use super::checks::{broadcast_dims, same_device};
use super::index::{gather, index_select};
use super::logic::refuse_any;
use super::segments::occurrences;
use crate::autodiff::Var;
use crate::element::{DType, Scalar};
use crate::error::{Error, Result};
use crate::graph::hooks;
use crate::kernel::{Binary, Reduction};
use crate::shape::{Axes, Dims};

fn integer(size: usize) -> Scalar {
    Scalar::Int(i64::try_from(size).unwrap_or(i64::MAX))
}

fn flat(x: Var) -> Var {
    let dims = Dims::new(&[x.dims().count()]);
    x.reshape(dims)
}

/// The one number in `size`, which `op` needs on the host. A negative one gives 0.
fn read_size(op: &str, size: Var) -> Result<usize> {
    size.array().announce_read(&format!(
        "`{op}`, whose size depends on the data; `{op}_static` is given its size"
    ));
    Ok(usize::try_from(size.array().item::<i64>()?.max(0)).unwrap_or(usize::MAX))
}

/// Each position `i` of the `i64` vector `counts`, `counts[i]` times. The list is cut off at `size`,
/// or filled up to it with the position past the last.
fn repeated_positions(op: &str, counts: Var, size: Option<usize>) -> Result<Var> {
    let size = size.map_or_else(|| read_size(op, counts.clone().sum(Axes::one(0))), Ok)?;
    // The position at a place in the list is the number of runs that have ended by then.
    let ends = counts.cumsum(0).with_scalar(Binary::Minimum, integer(size));
    Ok(occurrences(&ends, size.saturating_add(1))?.slice(0, 0, size, 1).cumsum(0))
}

/// The row-major positions of the elements that are not zero, as for [`repeated_positions`].
fn true_positions(op: &str, x: &Var, size: Option<usize>) -> Result<Var> {
    repeated_positions(op, flat(x.detach().cast(DType::Bool)).cast(DType::I64), size)
}

/// `[size, rank]` `i64`s: the index of each element that is not zero, and then rows of −1.
pub fn nonzero(x: &Var, size: Option<usize>) -> Result<Var> {
    let positions = true_positions("nonzero", x, size)?.unsqueeze(1);
    if x.rank() == 0 {
        return Ok(positions.slice(1, 0, 0, 1));
    }
    let mut rest = positions.clone();
    let mut columns = Vec::new();
    for &len in x.dims()[1..].iter().rev() {
        let len = integer(len.max(1));
        let outer = rest.clone().with_scalar(Binary::Div, len);
        columns.push(rest - outer.clone().with_scalar(Binary::Mul, len));
        rest = outer;
    }
    columns.push(rest);
    columns.reverse();
    let is_padding = positions.with_scalar(Binary::Equal, integer(x.dims().count()));
    Ok(is_padding.fill_where(Var::concat(columns, 1), -1))
}

/// A vector of the elements where the `bool` `mask` is true, and then `fill`. The two broadcast.
pub fn masked_select(x: Var, mask: &Var, size: Option<usize>, fill: Scalar) -> Result<Var> {
    let dims = broadcast_dims("masked_select", &x, mask)?;
    let positions = true_positions("masked_select", &mask.detach().broadcast(dims), size)?;
    let mut x = flat(x.broadcast(dims));
    if size.is_some() {
        x = x.pad(0, 0, 1, dims.count().saturating_add(1), fill);
    }
    gather(x, &positions, 0)
}

/// Position `i` of `axis`, `counts[i]` times in a row. A given `size` must be the counts' sum.
pub fn repeat_interleave_by(x: Var, counts: &Var, axis: usize, size: Option<usize>) -> Result<Var> {
    const OP: &str = "repeat_interleave_by";
    same_device(OP, &x, counts)?;
    if counts.dims()[..] != [x.dims()[axis]] {
        return Err(Error::mismatch(&format!("{OP} on axis {axis}"), x.dims(), counts.dims()));
    }
    let counts = counts.detach().cast(DType::I64);
    // A running total that wraps is negative at first.
    let least = counts.clone().binary(Binary::Minimum, counts.clone().cumsum(0));
    let message = "repeat_interleave_by: a count is negative, or their sum overflows";
    refuse_any(least.with_scalar(Binary::Less, 0.into()), message)?;
    if let Some(size) = size {
        let differs = counts.clone().sum(Axes::one(0)).with_scalar(Binary::NotEqual, integer(size));
        refuse_any(differs, "repeat_interleave_by_static: the counts do not add up to the size")?;
    }
    index_select(x, repeated_positions(OP, counts, size)?, axis)
}

/// How often each number from 0 occurs among the integers `x`: up to the largest, or below `bins`.
pub fn bincount(x: &Var, bins: Option<usize>) -> Result<Var> {
    let bins = match bins {
        Some(bins) => bins,
        None if x.dims().count() == 0 => 0,
        None => {
            let largest = x.detach().cast(DType::I64).extreme(Reduction::Max, Axes::all(x.rank()));
            read_size("bincount", largest)?.saturating_add(1)
        }
    };
    occurrences(x, bins).map_err(|error| match error {
        Error::Index(cause) => Error::Index(format!("bincount: a number has no bin ({cause})")),
        other => other,
    })
}

/// For each of `values`, how many elements of `sorted` are less than it; with `right`, how many are
/// not greater. Those are `i64`s. NaN goes after everything.
///
/// `sorted` ascends along its last axis. It is one vector, or has a line for each line of `values`.
pub fn searchsorted(sorted: &Var, values: &Var, right: bool) -> Result<Var> {
    same_device("searchsorted", sorted, values)?;
    let dims = *values.dims();
    let (len, values) = match (&sorted.dims()[..], &dims[..]) {
        (&[len], _) => (len, flat(values.detach())),
        ([lines @ .., len], [others @ .., _]) if lines == others => (*len, values.detach()),
        _ => return Err(Error::mismatch("searchsorted", sorted.dims(), &dims)),
    };
    let mut passed = values.scalar_like(0).cast(DType::I64).broadcast(*values.dims());

    // A binary search for all the values at once. An exported one must serve any length.
    let rounds = if hooks::is_exporting() { 32 } else { usize::BITS - len.leading_zeros() };
    let precedes = if right { Binary::LessOrEqual } else { Binary::Less };
    for round in (0..rounds).rev() {
        let probe = passed.clone().with_scalar(Binary::Add, Scalar::Int((1 << round) - 1));
        let probe = probe.with_scalar(Binary::Minimum, integer(len.saturating_sub(1)));
        let element = gather(sorted.detach(), &probe, sorted.rank() - 1)?;
        let past_probe = probe.with_scalar(Binary::Add, 1.into());
        passed = element.binary(precedes, values.clone()).select(past_probe, passed);
    }
    Ok(values.is_nan().fill_where(passed, integer(len)).reshape(dims))
}
