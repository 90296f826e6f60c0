//! Puts operands in the form that their kernels want, so that later passes can share that work.

use crate::backend::{Extent, door};
use crate::graph::program::{Program, Task};
use crate::graph::recorded::Action;
use crate::kernel::{Argument, Op, Region};

pub fn simplify(program: &mut Program) {
    for mut task in std::mem::take(&mut program.tasks) {
        match task.op() {
            Some(Op::Map { .. }) => {
                let dims = task.outputs[0].layout.dims;
                task.reads_mut().for_each(|x| x.layout = x.layout.broadcast(dims));
            }
            Some(&Op::Write { region }) => {
                let y = task.outputs[0];
                let is_whole = y.count() == program.storages[y.buffer].extent.len;
                if is_whole
                    && y.layout.is_packed()
                    && region.offset == 0
                    && region.steps_like(&y.layout)
                {
                    overwrite_whole(&mut task);
                }
            }
            _ => {}
        }
        arrange_ahead(program, &mut task);
        program.tasks.push(task);
    }
}

/// A write that leaves nothing of its target is a copy, which can join a chain.
fn overwrite_whole(task: &mut Task) {
    let Region { layout, dtype, .. } = task.outputs[0];
    task.inputs.remove(0);
    task.action = Action::Kernel(match task.inputs[0] {
        Argument::Region(_) => Op::Copy { layout, dtype },
        Argument::Scalar(_) => Op::Fill { dims: layout.dims, dtype },
    });
}

/// Makes a task of the copy that a kernel would make of an operand. A weight that is used many times
/// is then transposed once.
fn arrange_ahead(program: &mut Program, task: &mut Task) {
    let Some((position, layout)) = task.call().and_then(|call| door::preferred_layout(&call))
    else {
        return;
    };
    let Argument::Region(old) = task.inputs[position] else { return };
    let extent = Extent { len: old.count(), dtype: old.dtype, place: old.place };
    let new = match old.layout.steps_like(&layout) {
        true => {
            Region { layout: crate::shape::Layout { offset: old.layout.offset, ..layout }, ..old }
        }
        false => {
            let new = Region::new(program.add_storage(extent), layout, old.dtype, old.place);
            program.tasks.push(task.copy(old, new));
            new
        }
    };
    task.inputs[position] = Argument::Region(new);
}
