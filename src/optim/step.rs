//! One step on a model's tensors. All that can fail comes before the first write.

use super::member::Member;
use super::parameters::Parameter;
use crate::array::{Array, Place};
use crate::autodiff::Var;
use crate::error::Result;
use crate::kernel::{Coefficients, Op, Operand, Rule, Update};
use crate::shape::Layout;

/// A user's rule in place of the fused one. From a member, its weight and gradient in the working
/// type, and the coefficients, it makes the new weight, followed by the new moments.
pub(super) type Composed<'a> =
    &'a dyn Fn(&Member, Array, Array, Coefficients<f64>) -> Result<Vec<Array>>;

/// One tensor's part in a step.
pub(super) struct Task<'a> {
    parameter: Parameter<'a>,
    member: &'a mut Member,
    gradient: &'a Array,
    coefficients: Coefficients<f64>,
    /// Whether the kernel itself goes between a half type and the master. On a GPU each cast would
    /// be a launch.
    is_mixed: bool,
    /// The gradient as the kernel takes it, if that is a copy.
    packed_gradient: Option<Array>,
    /// A buffer for the weight, if its own cannot be written.
    new_buffer: Option<Array>,
    /// The master with what the user has written to the weight, if there is any such.
    new_master: Option<Array>,
}

/// A contiguous copy of `array`, unless it is contiguous and has just that many `holders`.
#[inline]
fn copy_unless_writable(array: &Array, holders: usize) -> Result<Option<Array>> {
    if array.holders() == holders && array.layout().is_contiguous() {
        return Ok(None);
    }
    array.copy_to_write().map(Some)
}

impl<'a> Task<'a> {
    #[inline]
    pub fn new(
        parameter: Parameter<'a>,
        member: &'a mut Member,
        gradient: &'a Array,
        coefficients: Coefficients<f64>,
    ) -> Self {
        Self {
            new_master: None,
            is_mixed: false,
            packed_gradient: None,
            new_buffer: None,
            parameter,
            member,
            gradient,
            coefficients,
        }
    }

    pub fn member(&self) -> &Member {
        self.member
    }

    fn reserve_weight(&mut self) -> Result<()> {
        let Parameter { var, ties } = &self.parameter;
        let sharing = ties.iter().filter(|tie| tie.array().is_same(var.array())).count();
        self.new_buffer = copy_unless_writable(var.array(), 1 + sharing)?;
        Ok(())
    }

    /// Gets all the memory that the fused kernel needs, and changes no value.
    fn reserve_all(&mut self) -> Result<()> {
        let own = self.parameter.var.dtype();
        self.is_mixed = self.member.master.is_some()
            && self.gradient.place() != Place::Cpu
            && self.gradient.dtype() == own;
        let (dtype, lies_right) = match self.is_mixed {
            true => (own, Update::reads_in_place(self.gradient.layout())),
            false => {
                self.new_master = self.member.caught_up_master(self.parameter.var)?;
                (own.working(), self.gradient.layout().is_contiguous())
            }
        };
        self.reserve_weight()?;
        if self.gradient.dtype() != dtype || !lies_right {
            let layout = Layout::contiguous(*self.gradient.dims());
            self.packed_gradient = Some(self.gradient.try_copy(layout, dtype)?);
        }
        for state in self.member.moments.iter_mut().chain(&mut self.member.master) {
            if let Some(copy) = copy_unless_writable(state.array(), 1)? {
                *state.array_mut() = copy;
            }
        }
        Ok(())
    }

    /// Puts the reserved buffers in place. The ties let go of the weight's, and hold the gradient
    /// for the time being, since any other stand-in would have to be allocated.
    fn begin_writing(&mut self) {
        for tie in &mut self.parameter.ties {
            *tie.array_mut() = self.gradient.clone();
        }
        if let Some(buffer) = self.new_buffer.take() {
            *self.parameter.var.array_mut() = buffer;
        }
        if let Some((master, new)) = self.member.master.as_mut().zip(self.new_master.take()) {
            *master.array_mut() = new;
        }
    }

    /// Rounds the master into the weight, and counts the step.
    #[inline]
    pub fn finish(&mut self) {
        if let Some(master) = self.member.master.as_ref().filter(|_| !self.is_mixed) {
            let weight = writable(self.parameter.var);
            weight.write(*weight.layout(), master.array());
        }
        self.member.step += 1;
        self.member.version = self.parameter.var.version();
        self.parameter.var.note_update();
        self.parameter.restore_ties();
    }
}

/// The memory has been reserved, so this copies only if `holders` missed a clone of a tie's own view.
fn writable(var: &mut Var) -> &mut Array {
    let array = var.array_mut();
    array.make_writable();
    array
}

/// One kernel call for each run of tensors that are on one device, and all mixed or all not.
pub(super) fn fused_step(rule: Rule, tasks: &mut [Task<'_>]) -> Result<()> {
    tasks.iter_mut().try_for_each(Task::reserve_all)?;
    let mut runs = tasks
        .chunk_by_mut(|a, b| (a.gradient.place(), a.is_mixed) == (b.gradient.place(), b.is_mixed));
    let outcome = runs.try_for_each(|run| run_kernel(rule, run));
    if outcome.is_err() {
        tasks.iter_mut().for_each(|task| task.parameter.restore_ties());
    }
    outcome
}

fn run_kernel(rule: Rule, tasks: &mut [Task<'_>]) -> Result<()> {
    let coefficients = tasks.iter().map(|task| task.coefficients).collect();
    let op = match tasks[0].is_mixed {
        true => Op::MixedUpdate { rule, coefficients },
        false => Op::Update { rule, coefficients },
    };
    let mut operands = Vec::with_capacity(tasks.len() * rule.operands());
    for task in tasks {
        task.begin_writing();
        let Task { parameter, member, gradient, packed_gradient, is_mixed, .. } = task;
        let (weight, rounded) = match &mut member.master {
            Some(master) => (writable(master), is_mixed.then(|| writable(parameter.var))),
            None => (writable(parameter.var), None),
        };
        let gradient = packed_gradient.as_ref().unwrap_or(gradient);
        operands.extend([Operand::Target(weight), gradient.into()]);
        operands.extend(member.moments.iter_mut().map(|state| Operand::Target(state.array_mut())));
        operands.extend(rounded.map(Operand::Target));
    }
    op.call(&mut operands).map(drop)
}

/// Works out every tensor before it writes any, so a rule that fails changes nothing.
pub(super) fn composed_step(rule: Composed<'_>, tasks: &mut [Task<'_>]) -> Result<()> {
    let outcome = |task: &mut Task<'_>| {
        if task.member.master.is_some() {
            task.reserve_weight()?;
        }
        let current = task.member.master.as_ref().unwrap_or(task.parameter.var).array();
        let caught_up = task.member.caught_up_master(task.parameter.var)?;
        let weight = caught_up.unwrap_or_else(|| current.clone());
        let gradient = task.gradient.clone().cast(weight.dtype());
        rule(task.member, weight, gradient, task.coefficients)
    };
    let outcomes = tasks.iter_mut().map(outcome).collect::<Result<Vec<_>>>()?;
    for (task, arrays) in tasks.iter_mut().zip(outcomes) {
        task.begin_writing();
        let Task { parameter, member, .. } = task;
        let weight = member.master.as_mut().unwrap_or(parameter.var);
        let vars = [weight].into_iter().chain(&mut member.moments);
        vars.zip(arrays).for_each(|(old, new)| *old.array_mut() = new);
    }
    Ok(())
}
