//! `Op::Concat` and `Op::Pad`, which every backend gets from its `Op::Write`.

use crate::array::Array;
use crate::error::Result;
use crate::kernel::{Operand, arrays};
use crate::shape::{Dims, Layout};

/// An array of `dims` in the memory order of `like`, with unspecified contents.
fn canvas(like: &Array, dims: Dims) -> Result<Array> {
    Array::empty(like.place(), Layout::ordered(dims, &like.layout().order()), like.dtype())
}

pub fn concat(operands: &[Operand<'_>], axis: usize) -> Result<Array> {
    let parts = || operands.iter().filter_map(Operand::array);
    let [first] = arrays(operands);
    let dims = first.dims().with(axis, parts().map(|part| part.dims()[axis]).sum());
    let regions = |whole: Layout| {
        parts().scan(0, move |start, part| {
            let len = part.dims()[axis];
            *start += len;
            Some((part, whole.sliced(axis, *start - len, len, 1)))
        })
    };
    let whole = Layout { dims, ..*first.layout() };
    let in_place = |(part, region): (&Array, Layout)| {
        let layout = part.layout();
        part.shares_buffer(first) && layout.offset == region.offset && layout.steps_like(&region)
    };
    if regions(whole).all(in_place) {
        return Ok(first.clone().view(whole));
    }
    let mut y = canvas(first, dims)?;
    regions(*y.layout()).for_each(|(part, region)| y.write(region, part));
    Ok(y)
}

pub fn pad(
    operands: &[Operand<'_>],
    axis: usize,
    [start, step, size]: [usize; 3],
) -> Result<Array> {
    let [x] = arrays(operands);
    let Operand::Scalar(value) = operands[1] else { unreachable!("the contract asks for one") };
    let mut y = canvas(x, x.dims().with(axis, size))?;
    let whole = *y.layout();
    y.write(whole, value);
    y.write(whole.sliced(axis, start, x.dims()[axis], step), x);
    Ok(y)
}
