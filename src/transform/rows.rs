//! The rows of a Jacobian: a backward pass for each element of the output.

use super::call::Call;
use super::mapped::Mapped;
use crate::array::Array;
use crate::autodiff::{Id, Swept, Var, is_watching_for_anomalies};
use crate::error::{Error, Result, catch};
use crate::graph::Join;
use crate::kernel::Binary;
use crate::shape::{Axes, Dims};
use std::cell::Cell;
use std::ops::Range;

/// Rows are batched until all that they compute would take this many bytes.
const BATCH_BYTES: usize = 256 << 20;
/// Fewer rows do not repay a recording.
const FEWEST_BATCHED: usize = 3;

thread_local! {
    /// Whether this thread is in the backward pass that stands for a batch of rows.
    static IS_BATCHING: Cell<bool> = const { Cell::new(false) };
}

/// Makes the rows run one by one. A user's backward function calls for that, since it may read its
/// gradient, keep it, or count its calls.
pub(super) fn refuse_to_batch_rows() -> Result<()> {
    match IS_BATCHING.get() {
        true => Err(Error::Gradient("a custom op's rows cannot be batched".into())),
        false => Ok(()),
    }
}

/// Some consecutive rows.
struct Rows {
    /// For each argument, `[rows, its elements]`.
    blocks: Vec<Var>,
    /// For each row, the parameters' gradients.
    models: Vec<Swept>,
}

/// The Jacobian of `output` for each argument, and the parameters' gradients for each of its rows.
pub(super) fn differentiate(call: &Call, output: &Var) -> Result<(Vec<Var>, Vec<Swept>)> {
    let count = output.dims().count();
    let (mut parts, mut models) = (vec![Vec::new(); call.arguments.len()], Vec::new());
    // An anomaly is found only in a pass that really runs.
    let mut most = if is_watching_for_anomalies() { 1 } else { count };
    while models.len() < count {
        let rows = models.len()..count.min(models.len() + most);
        let found = match rows.len() < FEWEST_BATCHED {
            true => one_row(call, output, rows.start)?,
            false => match catch(|| many_rows(call, output, rows)) {
                Ok(Attempt::Done(rows)) => rows,
                // A fault that is not due to the batching comes again.
                attempt => {
                    most = if let Ok(Attempt::RoomFor(rows)) = attempt { rows } else { 1 };
                    continue;
                }
            },
        };
        parts.iter_mut().zip(found.blocks).for_each(|(parts, block)| parts.push(block));
        models.extend(found.models);
    }
    let block = |(argument, parts): (&Var, Vec<Var>)| {
        let dims = Dims::checked(&[&output.dims()[..], argument.dims()].concat())?;
        let block = match parts.is_empty() {
            true => argument.full_like(dims, 0),
            false => Var::concat(parts, 0).reshape(dims),
        };
        Ok(call.hand_back(block))
    };
    Ok((call.arguments.iter().zip(parts).map(block).collect::<Result<_>>()?, models))
}

/// The gradient of each argument as a vector, and all the gradients, for the seed `unit`.
fn pull(call: &Call, output: &Var, unit: Array) -> Result<(Vec<Var>, Swept)> {
    let unit = unit.cast(output.dtype()).reshape(*output.dims());
    let swept = call.pull(vec![(output.clone(), unit.into())], call.pass())?;
    let flat = |x: &Var| Ok(swept.or_zeros(x)?.reshape(Dims::new(&[x.dims().count()])));
    Ok((call.arguments.iter().map(flat).collect::<Result<_>>()?, swept))
}

fn one_row(call: &Call, output: &Var, row: usize) -> Result<Rows> {
    let unit = Array::from_fn(output.array().place(), output.dims(), |n| n == row)?;
    let (vectors, swept) = pull(call, output, unit)?;
    Ok(Rows { blocks: vectors.into_iter().map(|x| x.unsqueeze(0)).collect(), models: vec![swept] })
}

enum Attempt {
    Done(Rows),
    /// Only so many rows fit in [`BATCH_BYTES`].
    RoomFor(usize),
}

fn many_rows(call: &Call, output: &Var, rows: Range<usize>) -> Result<Attempt> {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_BATCHING.set(self.0);
        }
    }
    let positions = output.detach().arange(output.dims().count()).into_array();
    let mut mapped = Mapped::new();
    let row = mapped.argument(positions.clone().slice(0, rows.start, rows.len(), 1).into())?;
    let (vectors, swept) = mapped.run(|| {
        let _restore = Restore(IS_BATCHING.replace(true));
        pull(call, output, positions.binary(Binary::Equal, row.array()))
    })??;
    let room = (BATCH_BYTES / mapped.bytes()).max(1);
    if room < rows.len() {
        return Ok(Attempt::RoomFor(room));
    }
    let reached = |id: &Id| Some((*id, swept.gradients.get(id)?.detach()));
    let parameters: Vec<(Id, Var)> = call.parameters.iter().filter_map(reached).collect();
    let outputs = vectors.into_iter().chain(parameters.iter().map(|(_, slope)| slope.clone()));
    let mut blocks = mapped.finish(outputs.map(|y| (y, Join::Stack)).collect())?;
    let slopes = blocks.split_off(call.arguments.len());
    let model = |row: usize| {
        let of_row = |all: &Var| all.clone().slice(0, row, 1, 1).squeeze(Axes::one(0));
        let ids = parameters.iter().map(|(id, _)| *id);
        swept.with_gradients(ids.zip(slopes.iter().map(of_row)).collect())
    };
    Ok(Attempt::Done(Rows { blocks, models: (0..rows.len()).map(model).collect() }))
}
