//! Makes writes in place safe, and moves each weight's update to just after its gradient. The
//! gradient is then still in cache, and its memory is free for the next.

use crate::graph::program::{Program, Task};
use crate::graph::recorded::Action;
use crate::kernel::{Argument, Op, Region, Role};
use std::collections::HashSet;

/// Gives each tensor an update of its own, where the backend can fuse that.
pub fn split(program: &mut Program) {
    for task in std::mem::take(&mut program.tasks) {
        let Some(&Op::Update { rule, .. }) = task.op() else {
            program.tasks.push(task);
            continue;
        };
        let tensors =
            task.inputs.chunks(rule.operands()).zip(task.outputs.chunks(rule.operands() - 1));
        let part = |((inputs, outputs), dynamic): ((&[Argument], &[Region]), usize)| Task {
            action: Action::Kernel(Op::Update { rule, coefficients: vec![Default::default()] }),
            inputs: inputs.to_vec(),
            outputs: outputs.to_vec(),
            dynamic,
            ..task
        };
        let parts: Vec<Task> = tensors.zip(task.dynamic..).map(part).collect();
        match parts.iter().any(|part| part.role() == Role::Link) {
            true => program.tasks.extend(parts),
            false => program.tasks.push(task),
        }
    }
}

/// Copies a target whose old elements are still needed.
pub fn protect_targets(program: &mut Program) {
    let last_reads = program.last_reads();
    for (position, mut task) in std::mem::take(&mut program.tasks).into_iter().enumerate() {
        for n in 0..task.inputs.len() {
            let Some(&old) = task.inputs[n].region().filter(|_| task.overwrites(n)) else {
                continue;
            };
            let needed = program.storages[old.buffer].constant.is_some()
                || last_reads[old.buffer] > Some(position)
                || task.reads().filter(|x| x.buffer == old.buffer).count() > 1;
            if needed {
                let extent = program.storages[old.buffer].extent;
                let (buffer, layout) = (program.add_storage(extent), extent.line(0));
                program
                    .tasks
                    .push(task.copy(Region { layout, ..old }, Region { buffer, layout, ..old }));
                task.inputs[n] = Argument::Region(Region { buffer, ..old });
            }
        }
        program.tasks.push(task);
    }
}

/// Follows a program's tasks in order, to tell those that bad data can make fail. No update moves
/// ahead of one, so a step that fails has changed no weight that the plain step would not have.
#[derive(Default)]
pub struct Failures {
    /// The storages of the indices that a gather has found to be in range, with that range.
    in_range: HashSet<(usize, usize)>,
}

impl Failures {
    pub fn may_fail(&mut self, task: &Task) -> bool {
        let Some(call) = task.call() else { return true };
        match *call.op {
            Op::Gather { axis } | Op::ScatterAdd { axis } | Op::ScatterMax { axis } => {
                let checked = (call.input(1).buffer, call.input(0).layout.dims[axis]);
                self.in_range.insert(checked) || matches!(call.op, Op::Gather { .. })
            }
            _ => matches!(call.op, Op::CrossEntropy { .. } | Op::Host(_)),
        }
    }
}

pub fn hoist(program: &mut Program) {
    // A task goes after the one at its anchor, which is its own position unless it moves.
    let mut anchors = Vec::with_capacity(program.tasks.len());
    // For each storage, the anchor of the task that makes it, and the latest of those that read it.
    let mut made = vec![0; program.storages.len()];
    let mut read = made.clone();
    let (mut failures, mut barrier) = (Failures::default(), 0);
    for (position, task) in program.tasks.iter().enumerate() {
        if failures.may_fail(task) {
            barrier = position;
        }
        let mut anchor = position;
        if matches!(task.op(), Some(Op::Update { .. })) && task.role() == Role::Link {
            let ready = task.reads().map(|x| made[x.buffer]);
            anchor = ready.chain(task.targets().map(|x| read[x.buffer])).fold(barrier, usize::max);
        }
        task.reads().for_each(|x| read[x.buffer] = read[x.buffer].max(anchor));
        task.outputs.iter().for_each(|y| made[y.buffer] = anchor);
        anchors.push(anchor);
    }
    let mut tasks: Vec<Option<Task>> = program.tasks.drain(..).map(Some).collect();
    let mut order: Vec<usize> = (0..tasks.len()).collect();
    order.sort_by_key(|&position| anchors[position]);
    program.tasks.extend(order.into_iter().filter_map(|position| tasks[position].take()));
}
