//! Kernels that are set up once for a compiled step: their loops are chosen, and their operands are
//! offsets into numbered buffers. The arithmetic is that of the plain kernels, so the bits are too.
//!
//! They cover the ops of which a small step has many. The others take long enough to go through the
//! door each time.

mod address;
mod arithmetic;
mod chain;
mod paste;
mod ports;
mod product;
mod sum;

use super::{matmul, reduce};
use crate::backend::buffers::Prepared;
use crate::element::DType;
use crate::kernel::{Argument, Call, Op, Reduction, Role};
use crate::shape::Layout;

/// With more elements, a copy or a sum is worth the plain kernel's threads.
const FEW: usize = super::threads::PIECE;

pub fn role(call: &Call<'_>) -> Role {
    let y = &call.outputs[0];
    let is_full_float = matches!(y.dtype, DType::F32 | DType::F64);
    match *call.op {
        Op::Map { .. } | Op::Fill { .. } | Op::Update { .. } => Role::Link,
        Op::Copy { .. } if call.input(0).layout.steps_like(&y.layout) => Role::Link,
        Op::Copy { .. } if y.count() <= FEW => match paste::is_transposition(call) {
            true => Role::Alone,
            false => Role::Link,
        },
        Op::Concat { .. } | Op::Pad { .. } | Op::Write { .. } if y.count() <= FEW => Role::Alone,
        Op::Reduce { reduction, axes } if is_full_float => {
            let x = call.input(0);
            let is_total = reduction == Reduction::Sum && y.count() == 1 && x.layout.is_packed();
            match x.count() <= FEW {
                true if reduce::only_pass(&x.layout, axes).is_some() => Role::Alone,
                false if is_total && y.dtype == DType::F32 => Role::Link,
                _ => Role::Plain,
            }
        }
        Op::Matmul if is_full_float => {
            let bias = call.inputs.get(2).and_then(Argument::region);
            let (a, b) = (call.input(0), call.input(1));
            let is_direct = match b.is_weight {
                true => y.dtype == DType::F32 && a.layout.strides.last() == Some(&1),
                false => matmul::takes_tiles(&a.layout, &b.layout),
            };
            let suits = is_direct
                && y.layout.dims.len() == 2
                && bias.is_none_or(|bias| bias.layout.is_contiguous());
            if suits { Role::Head } else { Role::Plain }
        }
        _ => Role::Plain,
    }
}

/// An operand that the kernel would first copy, and the layout of that copy.
pub fn preferred_layout(call: &Call<'_>) -> Option<(usize, Layout)> {
    if !matches!(call.op, Op::Matmul) || role(call) != Role::Head || call.input(1).is_weight {
        return None;
    }
    let (a, b) = (&call.input(0).layout, &call.input(1).layout);
    let rows = Layout::contiguous(b.dims);
    // The dot products sum in another order, so the copy must not change whether they are used.
    let packs = b.strides[1] != 1 && !matmul::takes_dots(a, b) && !matmul::takes_dots(a, &rows);
    (packs && b.dims.count() <= FEW).then_some((1, rows))
}

/// `calls` is one that stands alone, or links, or a head and its links. The door has checked each
/// one's operands. The error is the rule that their results or their buffers break.
pub fn prepare(calls: &[Call<'_>]) -> Result<Box<dyn Prepared>, &'static str> {
    Ok(match (role(&calls[0]), calls[0].op) {
        (Role::Link, _) => Box::new(chain::Links::new(calls)?),
        (Role::Head, _) => Box::new(product::Head::new(&calls[0], &calls[1..])?),
        (Role::Alone, _) if calls.len() > 1 => return Err("it stands alone"),
        (Role::Alone, &Op::Reduce { reduction, axes }) => {
            Box::new(sum::Fold::new(&calls[0], reduction, axes)?)
        }
        (Role::Alone, Op::Copy { .. }) => Box::new(paste::Transposition::new(&calls[0])?),
        (Role::Alone, _) => Box::new(paste::Pastes::new(&calls[0])?),
        (Role::Plain, _) => return Err("it cannot be prepared"),
    })
}
