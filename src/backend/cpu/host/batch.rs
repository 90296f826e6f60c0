//! Shows a routine each item of a batch, as row-major slices.

use crate::array::Array;
use crate::backend::cpu::memory;
use crate::backend::cpu::threads::{self, PIECE, Shared};
use crate::element::Number;
use crate::error::{Error, Result};
use crate::kernel::HostOp;
use crate::shape::{Dims, Layout};
use std::sync::{Mutex, PoisonError};

/// What is wrong with an item, in words that follow "the matrix".
pub type Fault = &'static str;

/// Takes one item of each operand, and fills one of each result.
pub type Worker<'a, E> = Box<dyn FnMut(&[&[E]], &mut [&mut [E]]) -> Result<(), Fault> + 'a>;

/// The results of `op`, or the fault of the first item that has one. Each thread that takes part
/// gets a worker from `hire`, which can so keep its working memory.
pub fn for_each_item<'a, E: Number>(
    op: &HostOp,
    operands: &[Array],
    hire: &(dyn Fn() -> Worker<'a, E> + Sync),
) -> Result<Vec<Array>> {
    let batch = op.batch(operands[0].dims()).expect("it was checked");
    let operands: Vec<Array> = operands.iter().map(|x| packed_items(x, batch.len())).collect();
    let empty = |item: &Dims| {
        let dims = batch.iter().chain(item.iter()).copied().collect();
        memory::try_empty(Layout::contiguous(dims), E::DTYPE)
    };
    let mut results = op.results.iter().map(empty).collect::<Result<Vec<_>>>()?;
    let targets: Vec<Shared<'_, E>> =
        results.iter_mut().map(|y| Shared::of(y.elements_mut())).collect();

    let (count, size) = (batch.count(), op.operands.iter().map(Dims::count).sum::<usize>());
    let piece = PIECE.div_ceil(size);
    let first_fault: Mutex<Option<(usize, Fault)>> = Mutex::new(None);
    threads::share(count.div_ceil(piece), &|tasks| {
        let (mut worker, mut inputs, mut outputs) = (hire(), Vec::new(), Vec::new());
        for n in tasks.flat_map(|task| task * piece..count.min((task + 1) * piece)) {
            let index = batch.index_of(n);
            inputs.clear();
            for (x, item) in operands.iter().zip(&op.operands) {
                let steps = index.iter().zip(x.layout().strides.iter());
                let start: usize = steps.map(|(position, stride)| position * stride).sum();
                inputs.push(&x.host::<E>()[start..][..item.count()]);
            }
            outputs.clear();
            for (target, len) in targets.iter().zip(op.results.iter().map(Dims::count)) {
                // SAFETY: the result has `count` items of this length, and this task alone has item `n`.
                outputs.push(unsafe { target.slice(n * len..(n + 1) * len) });
            }
            if let Err(fault) = worker(&inputs, &mut outputs) {
                let mut first = first_fault.lock().unwrap_or_else(PoisonError::into_inner);
                *first = first.filter(|&(earlier, _)| earlier < n).or(Some((n, fault)));
            }
        }
    });
    let Some((n, fault)) = first_fault.into_inner().unwrap_or_else(PoisonError::into_inner) else {
        return Ok(results);
    };
    Err(Error::Argument(match batch.is_empty() {
        true => format!("{}: the matrix {fault}", op.name),
        false => format!("{}: the matrix at {:?} of the batch {fault}", op.name, batch.index_of(n)),
    }))
}

/// `x` with each item contiguous. An item that is broadcast along the batch is not repeated.
fn packed_items(x: &Array, batch_rank: usize) -> Array {
    let mut distinct = *x.layout();
    for axis in (0..batch_rank).filter(|&axis| x.layout().strides[axis] == 0) {
        distinct.dims[axis] = 1;
    }
    x.clone().view(distinct).contiguous().broadcast(*x.dims())
}
