//! What the ops that run on the host share.

use crate::array::Array;
use crate::error::Result;
use crate::kernel::{HostOp, Op, Routine, lend};
use crate::shape::Dims;
use std::sync::Arc;

/// Runs `routine` for the op `name`, and records nothing. The operands have their first `batch_rank`
/// axes in common. Each result has those too, and then its sizes in `results`.
pub fn on_host(
    name: &'static str,
    routine: Routine,
    batch_rank: usize,
    operands: &[&Array],
    results: &[&[usize]],
) -> Result<Vec<Array>> {
    for item in results {
        Dims::checked(&[&operands[0].dims()[..batch_rank], item].concat())?;
    }
    let op = Op::Host(Arc::new(HostOp {
        name,
        routine,
        operands: operands.iter().map(|x| Dims::new(&x.dims()[batch_rank..])).collect(),
        results: results.iter().map(|item| Dims::new(item)).collect(),
    }));
    let outputs = op.call(&mut lend(operands.iter().copied()))?;
    Ok(outputs.expect("the door declines no host op").into_vec())
}

/// The `N` items of a list that has so many.
pub fn all<T, const N: usize>(items: Vec<T>) -> [T; N] {
    items.try_into().ok().expect("the op has this many results")
}
