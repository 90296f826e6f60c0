//! One kernel call of the sample, with stacks for its operands.

use super::stack::{Stack, padded, squeezed, stacked};
use crate::array::Array;
use crate::backend::door;
use crate::element::Scalar;
use crate::error::Result;
use crate::kernel::{Op, Operand, Outputs, Region};
use crate::shape::{Axes, Layout, MAX_RANK};

pub enum Argument {
    Stack(Stack),
    Number(Scalar),
}

impl Argument {
    /// The op's contract says that it is an array.
    pub fn stack(&self) -> &Stack {
        let Self::Stack(stack) = self else { unreachable!("the contract asks for an array") };
        stack
    }

    /// The operand that `show` makes of a stack.
    pub fn operand(self, show: impl FnOnce(Stack) -> Array) -> Operand<'static> {
        match self {
            Self::Stack(stack) => show(stack).into(),
            Self::Number(value) => Operand::Scalar(value),
        }
    }
}

/// What a rule gives: for each output, its samples one after another in row-major order. It is `None`
/// if the rule does not fit the call, or the backend declines at this size.
pub type Batches = Result<Option<Vec<Array>>>;

/// Runs a batched kernel.
pub fn run(op: &Op, operands: impl IntoIterator<Item = Array>) -> Batches {
    let mut operands: Vec<_> = operands.into_iter().map(Operand::Owned).collect();
    Ok(op.call(&mut operands)?.map(Outputs::into_vec))
}

pub struct BatchedCall<'a> {
    pub op: &'a Op,
    /// The number of samples.
    pub count: usize,
    pub arguments: Vec<Argument>,
    /// The results of one sample.
    pub outputs: &'a [Region],
    /// The length of each result's storage.
    pub lens: &'a [usize],
}

impl BatchedCall<'_> {
    pub fn stack(&self, position: usize) -> Stack {
        self.arguments[position].stack().clone()
    }

    /// The operands that are arrays.
    pub fn stacks(&self) -> impl Iterator<Item = Stack> {
        self.arguments.iter().filter_map(|argument| match argument {
            Argument::Stack(stack) => Some(stack.clone()),
            Argument::Number(_) => None,
        })
    }

    /// The highest rank of an operand or a result.
    pub fn rank(&self) -> usize {
        let outputs = self.outputs.iter().map(|output| output.layout.dims.len());
        self.stacks().map(|stack| stack.first.rank()).chain(outputs).max().unwrap_or(0)
    }

    /// The rule of a primitive that treats alike all its axes but `own`. The samples take a new first axis,
    /// or, if the rank has no room for that, an axis of size 1.
    ///
    /// `batched(shift, layout)` is the op for axes that have moved up by `shift`, and for a result
    /// with that `layout`.
    pub fn along_an_axis(
        &mut self,
        own: Axes,
        batched: impl FnOnce(usize, Layout) -> Op,
    ) -> Batches {
        let shift = usize::from(self.rank() < MAX_RANK);
        let (rank, y) = (self.rank() + shift, self.outputs[0].layout);
        let is_free = |&axis: &usize| {
            let mut shapes = self.stacks().map(|stack| stack.dims()).chain([y.dims]);
            shift == 1 || !own.contains(axis) && shapes.all(|dims| padded(&dims, rank)[axis] == 1)
        };
        let Some(axis) = (0..rank).find(is_free) else { return Ok(None) };
        let op = batched(shift, stacked(&y, rank, axis, self.count, y.dims.count()));
        let operands = std::mem::take(&mut self.arguments).into_iter();
        let mut operands: Vec<_> = operands.map(|x| x.operand(|x| x.along(rank, axis))).collect();
        let y = op.try_run(&mut operands)?;
        let order: Vec<usize> =
            [axis].into_iter().chain((0..rank).filter(|&n| n != axis)).collect();
        Ok(Some(vec![y.permute(&order)]))
    }

    /// The rule of an op whose operands and results all start with a batch axis. It is made longer.
    pub fn folded(&self) -> Batches {
        run(self.op, self.stacks().map(Stack::folded))
    }

    /// The lines of the results' storages, from a rule's `batches`.
    pub fn lines(&self, batches: Vec<Array>) -> Result<Vec<Stack>> {
        let outputs = self.outputs;
        if (1..outputs.len()).all(|n| outputs[..n].iter().all(|y| y.buffer != outputs[n].buffer)) {
            let line = |(batch, y): (Array, &Region)| {
                Stack::laid_out(batch, self.count, &y.layout).map(Stack::line)
            };
            return batches.into_iter().zip(outputs).map(line).collect();
        }
        self.written(|write| {
            for (n, batch) in batches.into_iter().enumerate() {
                let y = squeezed(&outputs[n].layout);
                let all = stacked(&y, y.dims.len() + 1, 0, self.count, self.lens[n]);
                write(n, all, batch.reshape(all.dims));
            }
            Ok(())
        })
    }

    /// The lines of the results' storages, from a call for each sample. The backend served the first.
    pub fn one_by_one(&self) -> Result<Vec<Stack>> {
        self.written(|write| {
            for sample in 0..self.count {
                let operand = |argument: &Argument| match argument {
                    Argument::Stack(stack) => stack.nth(sample).into(),
                    Argument::Number(value) => Operand::Scalar(*value),
                };
                let mut operands: Vec<_> = self.arguments.iter().map(operand).collect();
                let results = door::call(self.outputs[0].place, self.op, &mut operands)?;
                let results =
                    results.ok_or_else(|| self.op.refusal(&[], "it served one sample"))?;
                for (n, y) in results.into_vec().into_iter().enumerate() {
                    let layout = self.outputs[n].layout;
                    write(n, Layout { offset: layout.offset + sample * self.lens[n], ..layout }, y);
                }
            }
            Ok(())
        })
    }

    /// New lines for the results. `fill` gets a function that writes an array to a region of the
    /// buffer of the result with some number. Results that shared a storage share a buffer.
    fn written(
        &self,
        fill: impl FnOnce(&mut dyn FnMut(usize, Layout, Array)) -> Result<()>,
    ) -> Result<Vec<Stack>> {
        let owner = |n: usize| {
            let shares = |y: &Region| y.buffer == self.outputs[n].buffer;
            self.outputs.iter().position(shares).expect("it is one of them")
        };
        let room = |n: usize| {
            let len = if owner(n) == n { self.lens[n] } else { 0 };
            Stack::empty(&self.outputs[n], self.count, len).map(Stack::all)
        };
        let mut buffers = (0..self.outputs.len()).map(room).collect::<Result<Vec<_>>>()?;
        fill(&mut |n, region, source| buffers[owner(n)].write(region, source))?;
        Ok((0..buffers.len()).map(|n| Stack::of(buffers[owner(n)].clone())).collect())
    }
}
