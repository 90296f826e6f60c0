//! One kernel of a replay: how it runs, and how it is described.

use super::host::{Callback, Lent};
use super::passes::Group;
use super::program::Task;
use super::recorded::Action;
use crate::array::Array;
use crate::backend::{Buffers, Prepared, door};
use crate::element::replay::Draws;
use crate::error::{Error, Result};
use crate::kernel::{Argument, DynamicArguments, Op, Operand, Region, Role};
use crate::shape::Layout;
use std::fmt;
use std::panic::Location;
use std::time::Duration;

/// One kernel of a compiled step.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KernelInfo {
    /// The ops that it fuses, and the type and shape of its first result. The wording may change.
    pub description: String,
    /// The line of your code that its first op came from.
    pub line: Option<&'static Location<'static>>,
    /// Its mean time, if it has been timed.
    pub time: Option<Duration>,
}

impl fmt::Display for KernelInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(time) = self.time {
            write!(f, "{:10.2} µs  ", time.as_secs_f64() * 1e6)?;
        }
        f.write_str(&self.description)?;
        self.line.map_or(Ok(()), |line| write!(f, "  at {}:{}", line.file(), line.line()))
    }
}

enum Work {
    Prepared(Box<dyn Prepared>),
    /// It goes through the door, or calls back.
    Plain(Box<Task>),
}

pub struct Step {
    work: Work,
    /// The buffers that are given back afterwards.
    releases: Box<[usize]>,
    /// Of the node that its first task comes from.
    pub position: usize,
}

impl Step {
    pub fn new(Group { mut tasks, releases }: Group) -> Result<(Self, KernelInfo)> {
        let names: Vec<String> = tasks.iter().map(|task| task.action.name()).collect();
        let mut description = names.join(" + ");
        if let Some(y) = tasks[0].outputs.first() {
            description += &format!(" → {}{:?}", y.dtype, y.layout.dims);
        }
        let info = KernelInfo { description, line: tasks[0].line, time: None };
        let position = tasks[0].position;
        let work = match tasks[0].role() {
            Role::Plain => Work::Plain(Box::new(tasks.remove(0))),
            _ => Work::Prepared(door::prepare(
                &tasks.iter().filter_map(Task::call).collect::<Vec<_>>(),
            )?),
        };
        Ok((Self { work, releases: releases.into(), position }, info))
    }

    #[inline]
    pub fn run(
        &mut self,
        buffers: &mut Buffers,
        dynamic: &DynamicArguments,
        lent: &[Lent<'_>],
    ) -> Result<()> {
        match &mut self.work {
            Work::Prepared(kernel) => kernel.run(buffers, dynamic)?,
            Work::Plain(task) => match &task.action {
                Action::Callback(callback) => call_back(callback, task, buffers, dynamic, lent)?,
                _ => call_kernel(task, &self.releases, buffers, dynamic)?,
            },
        }
        self.releases.iter().for_each(|&buffer| buffers.release(buffer));
        Ok(())
    }
}

fn call_back(
    callback: &Callback,
    task: &Task,
    buffers: &mut Buffers,
    dynamic: &DynamicArguments,
    lent: &[Lent<'_>],
) -> Result<()> {
    let Callback { name, function, numbers, draws } = callback;
    let inputs = task.reads().map(|region| buffers.view(region)).collect();
    let call = || function(&dynamic.numbers[numbers.clone()], inputs, lent);
    let outputs = Draws::of(&dynamic.keys[draws.clone()]).replay(name, call)??;
    keep(outputs, &task.outputs, buffers)
}

/// Sends `task` through the door. The kernel may write over the buffers that are `spent`.
fn call_kernel(
    task: &mut Task,
    spent: &[usize],
    buffers: &mut Buffers,
    dynamic: &DynamicArguments,
) -> Result<()> {
    match &mut task.action {
        Action::Kernel(Op::Random { key, .. }) => *key = dynamic.keys[task.dynamic],
        Action::Kernel(Op::Update { coefficients, .. } | Op::MixedUpdate { coefficients, .. }) => {
            let len = coefficients.len();
            coefficients.copy_from_slice(&dynamic.coefficients[task.dynamic..][..len]);
        }
        _ => {}
    }
    task.targets().try_for_each(|region| buffers.own(region.buffer))?;
    let mut targets: Vec<Array> = task.targets().map(|region| buffers.take(region)).collect();
    let moved;
    let op = match task.op().expect("it is a kernel") {
        Op::Write { region } => {
            let offset = region.offset + targets[0].layout().offset - task.outputs[0].layout.offset;
            moved = Op::Write { region: Layout { offset, ..*region } };
            &moved
        }
        op => op,
    };
    let mut unused_targets = targets.iter_mut();
    let is_read_once = |buffer| task.reads().filter(|x| x.buffer == buffer).count() == 1;
    let operand = |(position, input): (usize, &Argument)| match input {
        Argument::Scalar(value) => Operand::Scalar(*value),
        _ if op.is_target(position) => Operand::Target(unused_targets.next().expect("one each")),
        Argument::Region(x) if spent.contains(&x.buffer) && is_read_once(x.buffer) => {
            buffers.take(x).into()
        }
        Argument::Region(x) => buffers.view(x).into(),
    };
    let mut operands: Vec<Operand<'_>> = task.inputs.iter().enumerate().map(operand).collect();
    let outcome = door::call(task.outputs[0].place, op, &mut operands);
    drop(operands);
    task.outputs.iter().zip(targets).for_each(|(region, target)| buffers.put(region, target));
    let outputs = outcome?.ok_or_else(|| op.refusal(&[], "it served them when it was recorded"))?;
    if op.is_target(0) { Ok(()) } else { keep(outputs.into_vec(), &task.outputs, buffers) }
}

/// Makes `arrays` the contents of `regions`. They are copied only if they lie otherwise than they did
/// when the step was recorded.
fn keep(arrays: Vec<Array>, regions: &[Region], buffers: &mut Buffers) -> Result<()> {
    let pairs = || arrays.iter().zip(regions);
    if let Some((array, region)) = pairs().find(|(x, region)| *x.dims() != region.layout.dims) {
        return Err(Error::mismatch(
            "a compiled step's callback",
            &region.layout.dims,
            array.dims(),
        ));
    }
    let origin =
        |array: &Array, region: &Region| array.layout().offset.checked_sub(region.layout.offset);
    let lies_right = |(array, region): (&Array, &Region)| {
        let (first, its_region) =
            pairs().find(|(_, x)| x.buffer == region.buffer).expect("it is one");
        array.layout().steps_like(&region.layout)
            && array.shares_buffer(first)
            && origin(array, region).is_some_and(|own| Some(own) == origin(first, its_region))
    };
    if pairs().all(lies_right) {
        arrays.into_iter().zip(regions).for_each(|(array, region)| buffers.put(region, array));
        return Ok(());
    }
    regions.iter().for_each(|region| buffers.release(region.buffer));
    for (array, region) in pairs() {
        buffers.own(region.buffer)?;
        let mut target = buffers.take(region);
        target.write(*target.layout(), array);
        buffers.put(region, target);
    }
    Ok(())
}
