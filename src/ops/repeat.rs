//! Ops that repeat elements a fixed number of times.

use super::checks::same_device;
use crate::autodiff::Var;
use crate::error::{Error, Result};
use crate::shape::{Axes, Dims};

/// Makes `axis` longer by repeating, `times` each, the blocks that the axes from `block` on make up.
fn repeat_blocks(op: &str, x: Var, axis: usize, block: usize, times: usize) -> Result<Var> {
    let size = x.dims()[axis];
    let Some(longer) = size.checked_mul(times) else {
        return Err(Error::Allocation(format!("{op}: {times} times {size} overflows usize")));
    };
    let dims = Dims::checked(&x.dims().with(axis, longer))?;
    let (blocks, elements) = x.dims().split_at(block);
    let once = Dims::new(&[blocks.iter().product(), 1, elements.iter().product()]);
    Ok(x.reshape(once).broadcast(Dims::checked(&once.with(1, times))?).reshape(dims))
}

/// The whole of `axis`, `times` over: `a b a b`.
pub fn tile(x: Var, axis: usize, times: usize) -> Result<Var> {
    repeat_blocks("tile", x, axis, axis, times)
}

/// Each position of `axis`, `times` in a row: `a a b b`.
pub fn repeat_interleave(x: Var, axis: usize, times: usize) -> Result<Var> {
    repeat_blocks("repeat_interleave", x, axis, axis + 1, times)
}

/// The vector `lines[axis]`, stretched to the grid that has an axis for each of `lines`.
pub fn meshgrid(lines: &[Var], axis: usize) -> Result<Var> {
    for line in lines {
        same_device("meshgrid", &lines[0], line)?;
        if line.rank() != 1 {
            return Err(Error::Shape(format!(
                "meshgrid needs vectors, not shape {:?}",
                line.dims()
            )));
        }
    }
    let grid = Dims::checked(&Vec::from_iter(lines.iter().map(|line| line.dims()[0])))?;
    let upright = grid.reduced(Axes::all(grid.len())).with(axis, grid[axis]);
    Ok(lines[axis].clone().reshape(upright).broadcast(grid))
}
