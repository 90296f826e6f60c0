//! Feeds whole arrays to a pointwise loop. An operand that is strided, broadcast or of another type
//! is staged through a small buffer that stays in cache.

use super::cast::{self, Run};
use super::copy::{self, Reader};
use super::map::Stretch;
use super::memory;
use super::own_width::{Kernel, Typed};
use super::reduce::{self, RunningSum};
use super::scratch::with_scratch;
use super::threads::{self, PIECE, Shared};
use crate::array::Array;
use crate::element::{DType, Scalar};
use crate::error::OrPanic;
use crate::kernel::{Formula, Input, MAX_OPERANDS, Operand, Reduction};
use crate::shape::{Axes, Dims, Layout};
use std::mem::MaybeUninit;
use std::ops::Range;

/// Elements staged at a time.
const CHUNK: usize = 512;

/// Room for `CHUNK` elements of any type. It is reached only through pointers, since it starts
/// uninitialised.
#[repr(align(64))]
struct Stage(MaybeUninit<[u64; CHUNK]>);

impl Stage {
    const fn new() -> Self {
        Self(MaybeUninit::uninit())
    }

    fn start(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().cast()
    }
}

#[allow(clippy::large_enum_variant)] // it lives on the stack, and a box would cost an allocation
enum Source<'a> {
    /// Already in the output's order and the loop's type.
    Direct(&'a [u8]),
    /// Likewise, and its buffer has become the output's.
    Output,
    Staged(Reader<'a>),
    Scalar(Scalar),
}

fn is_direct(array: &Array, layout: &Layout, dtype: DType) -> bool {
    array.dtype() == dtype && array.layout().steps_like(layout)
}

#[inline]
fn kernel_for(formula: Formula, operands: &[Operand<'_>], working: DType, dtype: DType) -> Kernel {
    let mut types = [Typed::Array(working); MAX_OPERANDS];
    for (typed, operand) in types.iter_mut().zip(operands) {
        *typed = match operand.read() {
            Input::Array(array) => Typed::Array(array.dtype()),
            Input::Scalar(value) => Typed::Number(value),
        };
    }
    Kernel::new(formula, working, dtype, &types[..operands.len()])
}

struct Pointwise<'a> {
    kernel: Kernel,
    sources: [Option<Source<'a>>; MAX_OPERANDS],
    dtype: DType,
    /// Whether the results are staged, and then cast to the output.
    casts: bool,
}

impl<'a> Pointwise<'a> {
    /// The output has the packed `layout`, and the buffer of the operand at `reused`.
    #[inline]
    fn new(
        kernel: Kernel,
        operands: &'a [Operand<'_>],
        reused: Option<usize>,
        layout: &Layout,
        dtype: DType,
    ) -> Self {
        let mut sources = [const { None }; MAX_OPERANDS];
        for (k, (operand, input)) in operands.iter().zip(kernel.inputs).enumerate() {
            sources[k] = Some(match operand.read() {
                _ if reused == Some(k) => Source::Output,
                Input::Array(x) if is_direct(x, layout, input) => Source::Direct(x.host()),
                Input::Array(x) => Source::Staged(Reader::new(x, layout, input)),
                Input::Scalar(value) => Source::Scalar(value),
            });
        }
        let casts = dtype != kernel.output || reused.is_some() && !kernel.suits_overwriting;
        Self { kernel, sources, dtype, casts }
    }

    /// # Safety
    /// `range` is inside the layout, and its results may be written from `results` on.
    unsafe fn run(&self, range: Range<usize>, results: *mut u8) {
        let Self { ref kernel, ref sources, dtype, casts } = *self;
        let mut stages = [const { Stage::new() }; MAX_OPERANDS];
        let stages = stages.each_mut().map(Stage::start);
        let mut result = Stage::new();
        let result = result.start();
        let mut staged = casts;
        for (k, source) in sources.iter().flatten().enumerate() {
            staged |= matches!(source, Source::Staged(_) | Source::Scalar(_));
            let Source::Scalar(value) = *source else { continue };
            let len = range.len().min(CHUNK);
            // SAFETY: a stage holds `CHUNK` elements of any type.
            unsafe { cast::fill(Run::contiguous(stages[k]), len, kernel.inputs[k], value) };
        }
        let chunk = if staged { CHUNK } else { range.len() };
        for start in range.clone().step_by(chunk) {
            let len = chunk.min(range.end - start);
            let output = results.wrapping_add((start - range.start) * dtype.size());
            let mut inputs = stages.map(<*mut u8>::cast_const);
            for (k, source) in sources.iter().flatten().enumerate() {
                let offset = start * kernel.inputs[k].size();
                match source {
                    Source::Direct(bytes) => inputs[k] = bytes[offset..].as_ptr(),
                    Source::Output => inputs[k] = output,
                    // SAFETY: the layout is packed, so these positions land at the stage's start.
                    Source::Staged(reader) => unsafe {
                        reader.read(start..start + len, stages[k].wrapping_sub(offset));
                    },
                    Source::Scalar(_) => {}
                }
            }
            let stretch = Stretch { inputs, output: if casts { result } else { output }, len };
            // SAFETY: each operand is an array in step with the output, or has been staged.
            unsafe { (kernel.run)(&stretch) };
            if casts {
                let cast = cast::between(kernel.output, dtype);
                // SAFETY: `len` results have been staged, and the range is this task's.
                unsafe { cast(Run::contiguous(output), Run::contiguous(result), len) };
            }
        }
    }
}

/// A stage takes a transposed operand an element from each cache line, so a large one is first copied by
/// blocks. The output can often take over the copy's buffer.
fn untranspose(operands: &mut [Operand<'_>], layout: &Layout) {
    for operand in operands {
        let Some(x) = operand.array() else { continue };
        if *x.dims() == layout.dims && !x.layout().repeats() && copy::transposes(x.layout(), layout)
        {
            *operand = x.try_copy(*layout, x.dtype()).or_panic().into();
        }
    }
}

pub fn map(
    formula: Formula,
    operands: &mut [Operand<'_>],
    working: DType,
    layout: Layout,
    dtype: DType,
) -> Array {
    let count = layout.dims.count();
    if count > PIECE {
        untranspose(operands, &layout);
    }
    let kernel = kernel_for(formula, operands, working, dtype);
    let reused = operands.iter().zip(kernel.inputs).position(|(operand, input)| {
        input == dtype && operand.spent().is_some_and(|x| is_direct(x, &layout, dtype))
    });
    let mut output = match reused {
        Some(k) => operands[k].take(),
        None => memory::empty(layout, dtype),
    };
    let pointwise = Pointwise::new(kernel, operands, reused, &layout, dtype);
    let results = Shared::of(output.host_mut::<u8>());
    threads::for_ranges(count, PIECE, |range| {
        // SAFETY: the ranges are disjoint, and inside the output.
        unsafe { pointwise.run(range.clone(), results.at(range.start * dtype.size())) }
    });
    output
}

/// The sum of an `f32` map, with the bits of the two kernels, but no array between them.
pub fn map_sum(formula: Formula, operands: &[Operand<'_>], layout: Layout) -> Array {
    const TERMS: usize = RunningSum::TERMS;
    let count = layout.dims.count();
    let kernel = kernel_for(formula, operands, DType::F32, DType::F32);
    let pointwise = Pointwise::new(kernel, operands, None, &layout, DType::F32);
    let mut partials = memory::scratch::<f32>(&[count.div_ceil(TERMS)]);
    threads::for_pieces(partials.elements_mut::<f32>(), PIECE / TERMS, |first, partials| {
        with_scratch([TERMS], |[terms]| {
            for (partial, block) in partials.iter_mut().zip(first..) {
                let range = block * TERMS..count.min((block + 1) * TERMS);
                let terms = &mut terms[..range.len()];
                // SAFETY: the range is inside the layout, and the scratch has its length.
                unsafe { pointwise.run(range, terms.as_mut_ptr().cast()) };
                *partial = RunningSum::of_block(terms);
            }
        })
    });
    reduce::reduce(Reduction::Sum, &partials, Axes::one(0)).reshape(Dims::default())
}
