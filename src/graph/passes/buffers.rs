//! Gives each storage a buffer.
//!
//! Small buffers stay with the plan, and each serves one storage after another, so a small step
//! allocates nothing. A large one is taken from the allocator when it is written, and given back after
//! its last read. So large memory is shared with the kernels' own, and with every other plan.

use super::chains::is_aligned;
use crate::array::Array;
use crate::backend::Extent;
use crate::graph::program::{Program, Task};
use crate::kernel::{Op, Region, Role};
use std::collections::HashMap;

/// The tasks of one kernel, whose regions now name buffers.
pub struct Group {
    pub tasks: Vec<Task>,
    /// The buffers that are given back afterwards.
    pub releases: Vec<usize>,
}

pub struct Allotment {
    pub groups: Vec<Group>,
    pub extents: Vec<Extent>,
    pub constants: Vec<(usize, Array)>,
    pub inputs: Vec<Region>,
    pub outputs: Vec<Region>,
    /// Whether each buffer is written in place by a target.
    pub overwritten: Vec<bool>,
    /// Whether each buffer keeps its memory from one run to the next.
    pub stays: Vec<bool>,
}

#[derive(Clone, Copy, PartialEq)]
enum Tenure {
    /// A constant, or an input that the caller keeps.
    Outside,
    /// Any other input. It is given back after its last read, but never written over.
    Given,
    /// It stays with the plan.
    Resident,
    Borrowed,
}

struct Allotter<'a> {
    program: &'a Program,
    /// For each storage, its buffer, and the last group that reads it.
    buffers: Vec<Option<usize>>,
    last_reads: Vec<Option<usize>>,
    /// For each buffer, its extent, its tenure, and the storage that it holds now.
    extents: Vec<Extent>,
    tenures: Vec<Tenure>,
    holders: Vec<Option<usize>>,
    /// The resident buffers that hold nothing, by length. The last is the likeliest to be in cache.
    idle: HashMap<usize, Vec<usize>>,
}

const KEPT: Option<usize> = Some(usize::MAX);

impl Allotter<'_> {
    fn assign(&mut self, storage: usize, buffer: usize) {
        self.buffers[storage] = Some(buffer);
        self.holders[buffer] = Some(storage);
    }

    fn add(&mut self, storage: usize, tenure: Tenure) -> usize {
        let extent = self.program.storages[storage].extent;
        let idle = self.idle.get_mut(&extent.len).filter(|_| tenure == Tenure::Resident);
        let reused = idle.and_then(|idle| {
            Some(idle.remove(idle.iter().rposition(|&buffer| self.extents[buffer] == extent)?))
        });
        let buffer = reused.unwrap_or_else(|| {
            self.extents.push(extent);
            self.tenures.push(tenure);
            self.holders.push(None);
            self.extents.len() - 1
        });
        self.assign(storage, buffer);
        buffer
    }

    /// A buffer that link `position` of `tasks` can write its result over: one that this group is
    /// the last to read, and has by then read for the last time, always block by block.
    fn spent_buffer(&self, group: usize, tasks: &[Task], position: usize) -> Option<usize> {
        let y = &tasks[position].outputs[0];
        // A formula reads each element before it writes that position. A cast may not.
        let reads_first = matches!(tasks[position].op(), Some(Op::Map { .. }));
        let is_done_with = |storage: usize| {
            tasks.iter().enumerate().all(|(n, task)| {
                let in_time = n < position || n == position && reads_first;
                let is_fine =
                    |x: &Region| in_time && task.role() == Role::Link && is_aligned(task, x);
                task.reads().filter(|x| x.buffer == storage).all(is_fine)
            })
        };
        tasks[..=position].iter().rev().flat_map(Task::reads).find_map(|x| {
            let buffer = self.buffers[x.buffer]?;
            let suits = match self.tenures[buffer] {
                Tenure::Resident => self.last_reads[y.buffer] != KEPT,
                Tenure::Borrowed => !self.program.is_small(y),
                Tenure::Outside | Tenure::Given => false,
            };
            let is_spent =
                self.holders[buffer] == Some(x.buffer) && self.last_reads[x.buffer] == Some(group);
            let fits = self.extents[buffer] == self.program.storages[y.buffer].extent;
            (suits && is_spent && fits && is_done_with(x.buffer)).then_some(buffer)
        })
    }

    /// Gives buffers to what `tasks[position]` makes.
    fn place_outputs(&mut self, group: usize, tasks: &[Task], position: usize) {
        let task = &tasks[position];
        for (old, new) in task.targets().zip(&task.outputs) {
            self.assign(new.buffer, self.buffers[old.buffer].expect("a target is stored"));
        }
        let role = task.role();
        let is_pointwise = role == Role::Link && !matches!(task.op(), Some(Op::Reduce { .. }));
        for y in &task.outputs {
            if self.buffers[y.buffer].is_some() {
                continue;
            }
            let is_target = || tasks.iter().flat_map(Task::targets).any(|x| x.buffer == y.buffer);
            if is_pointwise && self.last_reads[y.buffer] == Some(group) && !is_target() {
                continue;
            }
            if let Some(buffer) =
                is_pointwise.then(|| self.spent_buffer(group, tasks, position)).flatten()
            {
                self.assign(y.buffer, buffer);
                continue;
            }
            let stays = role != Role::Plain
                && self.program.is_small(y)
                && self.last_reads[y.buffer] != KEPT;
            self.add(y.buffer, if stays { Tenure::Resident } else { Tenure::Borrowed });
        }
    }

    fn rename(&self, region: &mut Region) {
        match self.buffers[region.buffer] {
            Some(buffer) => region.buffer = buffer,
            None => region.is_temporary = true,
        }
    }

    fn allot(&mut self, group: usize, mut tasks: Vec<Task>) -> Group {
        (0..tasks.len()).for_each(|position| self.place_outputs(group, &tasks, position));
        let mut releases = Vec::new();
        for region in tasks.iter().flat_map(|task| task.reads().chain(&task.outputs)) {
            let Some(buffer) = self.buffers[region.buffer] else { continue };
            if self.holders[buffer] == Some(region.buffer)
                && self.last_reads[region.buffer] <= Some(group)
            {
                self.holders[buffer] = None;
                match self.tenures[buffer] {
                    Tenure::Resident => {
                        self.idle.entry(self.extents[buffer].len).or_default().push(buffer)
                    }
                    Tenure::Borrowed | Tenure::Given => releases.push(buffer),
                    Tenure::Outside => {}
                }
            }
        }
        for task in &mut tasks {
            task.reads_mut().for_each(|region| self.rename(region));
            task.outputs.iter_mut().for_each(|region| self.rename(region));
        }
        Group { tasks, releases }
    }
}

/// The inputs before `kept` are never given back.
pub fn allot(program: Program, groups: Vec<Vec<Task>>, kept: usize) -> Allotment {
    let mut last_reads = vec![None; program.storages.len()];
    for (group, tasks) in groups.iter().enumerate() {
        tasks.iter().flat_map(Task::reads).for_each(|x| last_reads[x.buffer] = Some(group));
    }
    program.outputs.iter().for_each(|region| last_reads[region.buffer] = KEPT);
    let (extents, tenures, holders, idle) = Default::default();
    let buffers = vec![None; last_reads.len()];
    let mut allotter =
        Allotter { program: &program, buffers, last_reads, extents, tenures, holders, idle };
    for (n, input) in program.inputs.iter().enumerate() {
        allotter.add(input.buffer, if n < kept { Tenure::Outside } else { Tenure::Given });
    }
    let storages = program.storages.iter().enumerate();
    let constants = storages.filter_map(|(n, storage)| Some((n, storage.constant.clone()?)));
    let constants = constants.map(|(n, array)| (allotter.add(n, Tenure::Outside), array)).collect();
    let groups: Vec<Group> = (0..).zip(groups).map(|(n, tasks)| allotter.allot(n, tasks)).collect();

    let mut overwritten = vec![false; allotter.extents.len()];
    let targets = groups.iter().flat_map(|group| &group.tasks).flat_map(Task::targets);
    targets.for_each(|target| overwritten[target.buffer] = true);
    let [mut inputs, mut outputs] = [program.inputs.clone(), program.outputs.clone()];
    inputs.iter_mut().chain(&mut outputs).for_each(|region| allotter.rename(region));
    let mut stays: Vec<bool> =
        allotter.tenures.iter().map(|&tenure| tenure == Tenure::Resident).collect();
    let constants: Vec<(usize, Array)> = constants;
    constants.iter().for_each(|&(buffer, _)| stays[buffer] = true);
    Allotment { groups, extents: allotter.extents, constants, inputs, outputs, overwritten, stays }
}
