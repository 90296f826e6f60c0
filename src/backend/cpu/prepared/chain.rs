//! Runs a chain of pointwise calls a block at a time.
//!
//! Each call becomes a few *instructions*, which are the plain kernels' own loops. A temporary lives
//! in a *stage* of one block, so it never leaves the first-level cache. That needs no code to be
//! generated, and an instruction costs one indirect call for each block.

use super::address::{Address, Bases, FIRST_BUFFER, NUMBERS, PARTIAL_SUMS, STAGES};
use super::arithmetic::{Arithmetic, as_arithmetic};
use super::ports::{OVERLAP, Port, Verdict, WRONG_RESULT, require};
use crate::array::Array;
use crate::backend::buffers::{Buffers, Prepared};
use crate::backend::cpu::cast::{self, Cast, Run};
use crate::backend::cpu::copy::Transfer;
use crate::backend::cpu::map::{Loop, Stretch};
use crate::backend::cpu::own_width::{Kernel, Typed};
use crate::backend::cpu::reduce::{self, RunningSum};
use crate::backend::cpu::scratch::with_scratch;
use crate::backend::cpu::threads::{self, PIECE};
use crate::backend::cpu::{memory, update};
use crate::element::{DType, Scalar};
use crate::error::Result;
use crate::kernel::MOST_PORTS;
use crate::kernel::{Argument, Call, DynamicArguments, MAX_OPERANDS, MAX_STATE};
use crate::kernel::{Binary, Op, Reduction, Region, Role, Rule};
use crate::shape::Axes;
use std::ops::Range;
use std::slice::from_raw_parts;

/// The positions in a block.
const BLOCK: usize = 512;

enum Instruction {
    Arithmetic(Arithmetic),
    Evaluate {
        formula: Loop,
        inputs: [Address; MAX_OPERANDS],
        output: Address,
    },
    Cast {
        cast: Cast,
        from: Address,
        to: Address,
    },
    /// Reads an operand that is strided or broadcast. `to` advances as if it were whole.
    Load {
        transfer: Box<Transfer>,
        from: Address,
        to: Address,
        size: usize,
    },
    Update {
        rule: Rule,
        dtype: DType,
        dynamic: usize,
        operands: [Address; 2 + MAX_STATE],
    },
    /// Leaves a partial sum at `partials` for each of a plain sum's blocks.
    Sum {
        terms: Address,
        running: Address,
        partials: Address,
    },
}

/// A buffer that the chain uses.
struct Used {
    buffer: usize,
    bytes: usize,
    is_written: bool,
    /// The address of its blocks, unless it is used in more ways than one.
    only_as: Option<Address>,
}

pub struct Links {
    count: usize,
    instructions: Vec<Instruction>,
    used: Vec<Used>,
    /// A block of each number that is an operand.
    numbers: Option<Array>,
    /// The bytes of all stages.
    scratch: usize,
    /// Where each sum goes.
    sums: Vec<Port>,
}

struct Builder {
    links: Links,
    /// The bytes of a stage, or of a block of numbers.
    pitch: usize,
    idle_stages: Vec<Address>,
    /// The stage of each temporary that is still needed, by its name.
    temporaries: Vec<(usize, Address)>,
    numbers: Vec<(Scalar, DType)>,
}

/// Whether any of `calls` reads the temporary called `name`.
fn is_read(name: usize, calls: &[Call<'_>]) -> bool {
    let mut reads = calls.iter().flat_map(|call| call.inputs).filter_map(Argument::region);
    reads.any(|x| x.is_temporary && x.buffer == name)
}

impl Builder {
    fn stage(&mut self) -> Address {
        self.idle_stages.pop().unwrap_or_else(|| {
            self.links.scratch += self.pitch;
            Address { base: STAGES, advance: 0, offset: self.links.scratch - self.pitch }
        })
    }

    fn number(&mut self, value: Scalar, dtype: DType) -> Address {
        let known =
            self.numbers.iter().position(|known| known.0.is_same(value) && known.1 == dtype);
        let position = known.unwrap_or_else(|| {
            self.numbers.push((value, dtype));
            self.numbers.len() - 1
        });
        Address { base: NUMBERS, advance: 0, offset: position * self.pitch }
    }

    /// The address of a stored region: of each block if it is `in_step`, and else of its start.
    fn stored(&mut self, region: &Region, in_step: bool, is_written: bool) -> Verdict<Address> {
        let Port { buffer, start, end } = Port::of(region)?;
        let used = &mut self.links.used;
        let position = used.iter().position(|used| used.buffer == buffer).unwrap_or(used.len());
        require(position < MOST_PORTS, "it uses too many buffers")?;
        let advance = if in_step { region.dtype.size() as u8 } else { 0 };
        let address = Address { base: FIRST_BUFFER + position as u8, advance, offset: start };
        if position == used.len() {
            used.push(Used { buffer, bytes: 0, is_written, only_as: Some(address) });
        }
        let used = &mut used[position];
        used.bytes = used.bytes.max(end);
        used.is_written |= is_written;
        used.only_as = used.only_as.filter(|&known| in_step && known == address);
        // Each task then touches only its own positions of a buffer that is written.
        require(!used.is_written || used.only_as.is_some(), OVERLAP).map(|()| address)
    }

    /// The address of the blocks of `x`, which is in step with the chain.
    fn in_step(&mut self, x: &Region) -> Verdict<Address> {
        if !x.is_temporary {
            return self.stored(x, true, false);
        }
        let stage = self.temporaries.iter().find(|(name, _)| *name == x.buffer);
        stage.map(|&(_, stage)| stage).ok_or("a temporary is read before it is made")
    }

    fn output(&mut self, y: &Region) -> Verdict<Address> {
        require(y.count() == self.links.count && y.layout.is_packed(), WRONG_RESULT)?;
        if !y.is_temporary {
            return self.stored(y, true, true);
        }
        let stage = self.stage();
        self.temporaries.push((y.buffer, stage));
        Ok(stage)
    }

    /// Casts `input` to the blocks at `to`.
    fn copy(
        &mut self,
        call: &Call<'_>,
        input: &Argument,
        to: Address,
        dtype: DType,
    ) -> Verdict<()> {
        let instruction = match input {
            Argument::Scalar(value) => Instruction::Cast {
                cast: cast::between(dtype, dtype),
                from: self.number(*value, dtype),
                to,
            },
            Argument::Region(x) if x.layout.steps_like(call.space()) => Instruction::Cast {
                cast: cast::between(x.dtype, dtype),
                from: self.in_step(x)?,
                to,
            },
            Argument::Region(x) => {
                let dims = call.space().dims;
                require(x.layout.dims.broadcast(&dims) == Some(dims), WRONG_RESULT)?;
                let transfer = Box::new(Transfer::new(&x.layout, x.dtype, call.space(), dtype));
                Instruction::Load {
                    transfer,
                    from: self.stored(x, false, false)?,
                    to,
                    size: dtype.size(),
                }
            }
        };
        if let Instruction::Cast { from, .. } = instruction {
            require(from != to, OVERLAP)?;
        }
        self.links.instructions.push(instruction);
        Ok(())
    }

    /// The blocks of `input` as `dtype`. A stage that this takes is added to `borrowed`.
    fn operand(
        &mut self,
        call: &Call<'_>,
        input: &Argument,
        dtype: DType,
        borrowed: &mut Vec<Address>,
    ) -> Verdict<Address> {
        match input {
            Argument::Scalar(value) => Ok(self.number(*value, dtype)),
            Argument::Region(x) if x.dtype == dtype && x.layout.steps_like(call.space()) => {
                self.in_step(x)
            }
            Argument::Region(_) => {
                let stage = self.stage();
                borrowed.push(stage);
                self.copy(call, input, stage, dtype).map(|()| stage)
            }
        }
    }

    fn add(&mut self, call: &Call<'_>, later: &[Call<'_>]) -> Verdict<()> {
        let y = &call.outputs[0];
        require(
            super::role(call) == Role::Link && call.space().dims.count() == self.links.count,
            "it is no link",
        )?;
        let mut borrowed = Vec::new();
        match *call.op {
            Op::Map { formula, working, dtype } => {
                require(y.dtype == dtype, WRONG_RESULT)?;
                let typed = |input: &Argument| match input {
                    Argument::Region(x) => Typed::Array(x.dtype),
                    Argument::Scalar(value) => Typed::Number(*value),
                };
                let types: Vec<_> = call.inputs.iter().map(typed).collect();
                let kernel = Kernel::new(formula, working, dtype, &types);
                let mut inputs = [Address::default(); MAX_OPERANDS];
                for (k, input) in call.inputs.iter().enumerate() {
                    inputs[k] = self.operand(call, input, kernel.inputs[k], &mut borrowed)?;
                }
                let to = self.output(y)?;
                let overwrites = inputs[..types.len()].contains(&to);
                let casts = dtype != kernel.output || overwrites && !kernel.suits_overwriting;
                let output = if casts { self.stage() } else { to };
                match as_arithmetic(formula, inputs).filter(|_| kernel.output == DType::F32) {
                    Some(op) => self.add_arithmetic(op, output, later),
                    None => {
                        let evaluate =
                            Instruction::Evaluate { formula: kernel.run, inputs, output };
                        self.links.instructions.push(evaluate);
                    }
                }
                if casts {
                    borrowed.push(output);
                    let cast = cast::between(kernel.output, dtype);
                    self.links.instructions.push(Instruction::Cast { cast, from: output, to });
                }
            }
            Op::Update { rule, .. } => {
                require(call.inputs.len() == rule.operands(), "it updates several tensors")?;
                require(call.input(0).count() == self.links.count, WRONG_RESULT)?;
                let mut operands = [Address::default(); 2 + MAX_STATE];
                for n in 0..rule.operands() {
                    operands[n] = match call.op.is_target(n) {
                        true => self.stored(call.input(n), true, true)?,
                        false => self.in_step(call.input(n))?,
                    };
                }
                let (dtype, dynamic) = (call.input(0).dtype, call.dynamic);
                self.links.instructions.push(Instruction::Update {
                    rule,
                    dtype,
                    dynamic,
                    operands,
                });
            }
            Op::Reduce { .. } => {
                let terms = self.operand(call, &call.inputs[0], DType::F32, &mut borrowed)?;
                // It lasts from block to block, so no earlier instruction may have had it.
                let idle = std::mem::take(&mut self.idle_stages);
                let running = self.stage();
                self.idle_stages = idle;
                let offset =
                    self.links.sums.len() * self.links.blocks_of_a_sum() * size_of::<f32>();
                let partials = Address { base: PARTIAL_SUMS, advance: 0, offset };
                self.links.sums.push(Port::of(y)?);
                self.links.instructions.push(Instruction::Sum { terms, running, partials });
            }
            _ => {
                let to = self.output(y)?;
                self.copy(call, &call.inputs[0], to, y.dtype)?;
            }
        }
        self.idle_stages.extend(borrowed);
        Ok(())
    }

    fn add_arithmetic(
        &mut self,
        op: (Binary, Address, Address),
        output: Address,
        later: &[Call<'_>],
    ) {
        let Self { links: Links { instructions, .. }, temporaries, .. } = self;
        if !matches!(instructions.last(), Some(Instruction::Arithmetic(_))) {
            instructions.push(Instruction::Arithmetic(Arithmetic::default()));
        }
        let is_spent =
            |block| temporaries.iter().any(|&(name, at)| at == block && !is_read(name, later));
        if let Some(Instruction::Arithmetic(arithmetic)) = instructions.last_mut() {
            arithmetic.push(op, output, is_spent);
        }
    }

    /// Frees the stages of the temporaries that none of the `later` calls reads.
    fn retire(&mut self, later: &[Call<'_>]) {
        self.temporaries.retain(|&(name, stage)| {
            let needed = is_read(name, later);
            self.idle_stages.extend((!needed).then_some(stage));
            needed
        });
    }

    fn finish(mut self) -> Links {
        if !self.numbers.is_empty() {
            let mut blocks = memory::scratch::<u8>(&[self.numbers.len() * self.pitch]);
            let all = blocks.host_mut::<u8>().chunks_exact_mut(self.pitch);
            for (block, &(value, dtype)) in all.zip(&self.numbers) {
                let len = self.links.count.min(BLOCK);
                // SAFETY: the pitch is a multiple of every size, and holds a block of any type used.
                unsafe { cast::fill(Run::contiguous(block.as_mut_ptr()), len, dtype, value) };
            }
            self.links.numbers = Some(blocks);
        }
        self.links
    }
}

impl Links {
    pub fn new(calls: &[Call<'_>]) -> Verdict<Self> {
        Self::build(calls[0].space().dims.count(), None, calls)
    }

    /// Links that run on parts of `head` as another kernel finishes them.
    pub fn after(head: &Region, calls: &[Call<'_>]) -> Verdict<Self> {
        let links = Self::build(head.count(), Some(head), calls)?;
        require(links.sums.is_empty(), "a sum cannot be an epilogue").map(|()| links)
    }

    fn build(count: usize, head: Option<&Region>, calls: &[Call<'_>]) -> Verdict<Self> {
        let sizes = |call: &Call<'_>| {
            let regions = call.inputs.iter().filter_map(Argument::region).chain(call.outputs);
            let working = if let Op::Map { working, .. } = call.op { working.size() } else { 0 };
            regions.map(|region| region.dtype.size()).fold(working, usize::max)
        };
        let widest = calls.iter().map(sizes).max().unwrap_or(0);
        // An odd number of cache lines keeps the stages from competing for the cache's sets.
        let pitch = ((count.min(BLOCK) * widest).div_ceil(64) | 1) * 64;
        let (instructions, used, sums) = Default::default();
        let links = Self { count, instructions, used, numbers: None, scratch: 0, sums };
        let (idle_stages, temporaries, numbers) = Default::default();
        let mut builder = Builder { links, pitch, idle_stages, temporaries, numbers };
        if let Some(head) = head {
            builder.stored(head, true, true)?;
        }
        for (n, call) in calls.iter().enumerate() {
            builder.add(call, &calls[n + 1..])?;
            builder.retire(&calls[n + 1..]);
        }
        Ok(builder.finish())
    }

    fn blocks_of_a_sum(&self) -> usize {
        self.count.div_ceil(RunningSum::TERMS)
    }

    /// Whether it goes through so much memory that it should do so in long runs, and not in pieces of rows.
    pub fn streams_much(&self) -> bool {
        self.used.len() > 2
            || self.instructions.iter().any(|x| matches!(x, Instruction::Update { .. }))
    }

    /// Finds the buffers.
    #[inline(always)]
    pub fn bind(&self, buffers: &mut Buffers, bases: &mut Bases) {
        if let Some(numbers) = &self.numbers {
            bases.set(NUMBERS, numbers.host_buffer());
        }
        for (base, used) in (FIRST_BUFFER..).zip(&self.used) {
            let start = match used.is_written {
                true => buffers.for_writing(used.buffer, used.bytes),
                false => buffers.for_reading(used.buffer, used.bytes),
            };
            bases.set(base, start);
        }
    }

    /// Runs on each of `ranges`, with stages of this thread's own.
    ///
    /// # Safety
    /// As for `run_range`, but for the stages.
    pub unsafe fn run_as_task(
        &self,
        bases: &Bases,
        dynamic: &DynamicArguments,
        ranges: impl Iterator<Item = Range<usize>>,
    ) {
        with_scratch([self.scratch / size_of::<f32>()], |[stages]| {
            let mut bases = bases.clone();
            bases.set(STAGES, stages.as_mut_ptr().cast());
            // SAFETY: the caller's promise, and the scratch has the size of the stages.
            ranges.for_each(|range| unsafe { self.run_range(&bases, dynamic, range) });
        });
    }

    /// # Safety
    /// `bases` is from `bind`, with room for the stages, and the buffers have not changed since. `range`
    /// is inside the chain's, and no other task has it. If the chain has a sum, the range starts and
    /// ends where that has its blocks.
    unsafe fn run_range(&self, bases: &Bases, dynamic: &DynamicArguments, range: Range<usize>) {
        let mut start = range.start;
        while start < range.end {
            let len = BLOCK.min(range.end - start);
            for instruction in &self.instructions {
                // SAFETY: the builder gave each address room for a block of its type, and what is
                // written overlaps only a formula's own operands.
                unsafe { self.execute(instruction, bases, dynamic, start, len) };
            }
            start += len;
        }
    }

    /// # Safety
    /// As for `run_range`, for the block of `len` positions from `start`.
    #[inline(always)]
    unsafe fn execute(
        &self,
        instruction: &Instruction,
        bases: &Bases,
        arguments: &DynamicArguments,
        start: usize,
        len: usize,
    ) {
        let at = |address: Address| bases.at(address, start);
        match *instruction {
            // SAFETY: the caller's promise.
            Instruction::Arithmetic(ref arithmetic) => unsafe { arithmetic.run(bases, start, len) },
            Instruction::Evaluate { formula, ref inputs, output } => {
                let inputs = inputs.map(|input| at(input).cast_const());
                // SAFETY: the caller's promise.
                unsafe { formula(&Stretch { inputs, output: at(output), len }) };
            }
            Instruction::Cast { cast, from, to } => {
                // SAFETY: the caller's promise.
                unsafe { cast(Run::contiguous(at(to)), Run::contiguous(at(from)), len) };
            }
            Instruction::Load { ref transfer, from, to, size } => {
                // SAFETY: the chain's layout is packed, so these positions land in the block.
                unsafe {
                    transfer.run(start..start + len, at(from), at(to).wrapping_sub(start * size))
                };
            }
            Instruction::Update { rule, dtype, dynamic, operands } => {
                let coefficients = &arguments.coefficients[dynamic];
                // SAFETY: the caller's promise.
                unsafe { update::stretch(rule, dtype, coefficients, operands.map(at), len) };
            }
            Instruction::Sum { terms, running, partials } => {
                // SAFETY: the caller's promise. A stage is larger than a running sum, and this task
                // has the whole of the sum's block.
                unsafe {
                    let running = &mut *at(running).cast::<RunningSum>();
                    let is_last = start + len == self.count;
                    if let Some(total) =
                        running.add(start, from_raw_parts(at(terms).cast(), len), is_last)
                    {
                        *at(partials).cast::<f32>().add(start / RunningSum::TERMS) = total;
                    }
                }
            }
        }
    }
}

impl Prepared for Links {
    fn run(&self, buffers: &mut Buffers, dynamic: &DynamicArguments) -> Result<()> {
        let mut bases = Bases::NULL;
        self.bind(buffers, &mut bases);
        if self.count <= PIECE && self.sums.is_empty() {
            bases.set(STAGES, buffers.scratch(self.scratch)?);
            // SAFETY: this is the only task.
            unsafe { self.run_range(&bases, dynamic, 0..self.count) };
            return Ok(());
        }
        let mut partials = memory::scratch::<f32>(&[self.sums.len(), self.blocks_of_a_sum()]);
        bases.set(PARTIAL_SUMS, partials.host_mut::<u8>().as_mut_ptr());
        const {
            assert!(
                PIECE.is_multiple_of(RunningSum::TERMS) && RunningSum::TERMS.is_multiple_of(BLOCK)
            )
        };
        threads::share(self.count.div_ceil(PIECE), &|claims| {
            let ranges = claims.map(|n| n * PIECE..self.count.min((n + 1) * PIECE));
            // SAFETY: the ranges are disjoint, and are made of a sum's whole blocks.
            unsafe { self.run_as_task(&bases, dynamic, ranges) }
        });
        if !self.sums.is_empty() {
            let totals = reduce::reduce(Reduction::Sum, &partials, Axes::one(1));
            for (port, &total) in self.sums.iter().zip(totals.elements::<f32>()) {
                // SAFETY: the port is one `f32`.
                unsafe { *port.for_writing(buffers) = total };
            }
        }
        Ok(())
    }
}
