//! Removes a task that repeats an earlier one, or that changes nothing.
//!
//! A large result is reused only while something else still needs it. Otherwise this would undo a
//! checkpoint, which computes things twice on purpose.

use crate::graph::program::{Program, Task};
use crate::kernel::{Argument, Binary, Formula, Op, Region};
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

pub fn remove(program: &mut Program) {
    let last_reads = program.last_reads();
    // The storage that stands for each.
    let mut stand_in: Vec<usize> = (0..program.storages.len()).collect();
    // The latest task that has been kept, by a hash of its inputs.
    let mut latest: HashMap<u64, usize> = HashMap::with_capacity(program.tasks.len());
    for (position, mut task) in std::mem::take(&mut program.tasks).into_iter().enumerate() {
        task.reads_mut().for_each(|region| region.buffer = stand_in[region.buffer]);
        if let Some(x) = unchanged_operand(program, &task) {
            stand_in[task.outputs[0].buffer] = x;
            continue;
        }
        order_operands(&mut task);
        if let Some(hash) = hash(&task) {
            let at_hand = |y: &Region| program.is_small(y) || last_reads[y.buffer] > Some(position);
            let earlier = latest.get(&hash).map(|&earlier| &program.tasks[earlier]);
            if let Some(earlier) =
                earlier.filter(|x| repeats(&task, x) && x.outputs.iter().all(at_hand))
            {
                for (own, earlier) in task.outputs.iter().zip(&earlier.outputs) {
                    stand_in[own.buffer] = earlier.buffer;
                }
                continue;
            }
            latest.insert(hash, program.tasks.len());
        }
        program.tasks.push(task);
    }
    program.outputs.iter_mut().for_each(|region| region.buffer = stand_in[region.buffer]);
}

/// The storage that `task` multiplies by 1, if its result would be just the same.
fn unchanged_operand(program: &Program, task: &Task) -> Option<usize> {
    let Some(Op::Map { formula: Formula::Binary(Binary::Mul), working, dtype }) = task.op() else {
        return None;
    };
    let ([Argument::Region(x), Argument::Scalar(factor)]
    | [Argument::Scalar(factor), Argument::Region(x)]) = &task.inputs[..]
    else {
        return None;
    };
    let (y, extent) = (&task.outputs[0], |region: &Region| program.storages[region.buffer].extent);
    let is_same = x.is_same(&Region { buffer: x.buffer, ..*y }) && extent(x) == extent(y);
    (factor.to::<f64>() == 1.0 && working == dtype && is_same).then_some(x.buffer)
}

/// Makes `b * a` into `a * b`, and likewise for a sum.
fn order_operands(task: &mut Task) {
    if let Some(Op::Map { formula: Formula::Binary(Binary::Add | Binary::Mul), .. }) = task.op() {
        let buffer = |n: usize| task.inputs[n].region().map_or(usize::MAX, |x| x.buffer);
        if buffer(0) > buffer(1) {
            task.inputs.swap(0, 1);
        }
    }
}

/// `None` for a task that must run each time.
fn hash(task: &Task) -> Option<u64> {
    let op = task.op().filter(|op| !op.is_target(0) && !matches!(op, Op::Empty { .. }))?;
    let mut hasher = DefaultHasher::new();
    (std::mem::discriminant(op), task.dynamic).hash(&mut hasher);
    if let Op::Map { formula, .. } = op {
        formula.hash(&mut hasher);
    }
    for input in &task.inputs {
        match input {
            Argument::Region(x) => (x.buffer, x.layout.offset).hash(&mut hasher),
            Argument::Scalar(value) => value.to::<f64>().to_bits().hash(&mut hasher),
        }
    }
    Some(hasher.finish())
}

fn repeats(task: &Task, earlier: &Task) -> bool {
    let same_input = |pair: (&Argument, &Argument)| match pair {
        (Argument::Region(a), Argument::Region(b)) => a.is_same(b),
        (Argument::Scalar(a), Argument::Scalar(b)) => a.is_same(*b),
        _ => false,
    };
    let same_form = |(a, b): (&Region, &Region)| a.is_same(&Region { buffer: a.buffer, ..*b });
    (&task.action, task.dynamic, task.inputs.len())
        == (&earlier.action, earlier.dynamic, earlier.inputs.len())
        && task.inputs.iter().zip(&earlier.inputs).all(same_input)
        && task.outputs.iter().zip(&earlier.outputs).all(same_form)
}
