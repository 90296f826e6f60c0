//! Pointwise kernels.
//!
//! A formula is compiled as one loop over contiguous numbers of its working type. An operand that
//! is strided, broadcast or of another type is staged through a small buffer that stays in cache.

use super::copy::{self, PIECE, Reader};
use super::memory;
use super::simd::{Simd, WIDEST, with_simd};
use super::threads::{self, Shared};
use crate::array::Array;
use crate::element::{DType, Scalar};
use crate::kernel::{Binary, Evaluate, Formula, Instantiate, MAX_OPERANDS, Operand};
use crate::shape::Layout;
use std::mem::MaybeUninit;
use std::ops::Range;

/// Elements staged at a time. Like `PIECE`, it is a whole number of vectors.
const CHUNK: usize = 512;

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
    /// Already in the output's order and the working type.
    Direct(&'a [u8]),
    /// Likewise, and its buffer has become the output's.
    Output,
    Staged(Reader<'a>),
    Scalar(Scalar),
}

/// One contiguous stretch of work. Whoever makes one vouches that each pointer is good for `len`
/// elements rounded up to whole vectors. An input may be the output.
#[derive(Clone, Copy)]
struct Stretch {
    inputs: [*const u8; MAX_OPERANDS],
    output: *mut u8,
    len: usize,
}

struct Vectors<S>(S, Stretch);

impl<S: Simd> Instantiate for Vectors<S> {
    type Output = ();

    #[inline]
    fn with<F: Evaluate>(self) {
        let Self(simd, Stretch { inputs, output, len }) = self;
        simd.enable(
            #[inline(always)]
            move || {
                let mut n = 0;
                while n < len {
                    let mut arguments = [simd.splat(0.0); MAX_OPERANDS];
                    for k in 0..F::ARITY {
                        // SAFETY: see `Stretch`.
                        arguments[k] = unsafe { simd.read(inputs[k].cast::<f32>().add(n)) };
                    }
                    // SAFETY: see `Stretch`.
                    unsafe { F::at(arguments).write(output.cast::<f32>().add(n)) };
                    n += S::LANES;
                }
            },
        );
    }
}

impl Stretch {
    #[inline(always)]
    fn each<T: Copy + Default>(self, arity: usize, formula: impl Fn([T; MAX_OPERANDS]) -> T) {
        for n in 0..self.len {
            let mut arguments = [T::default(); MAX_OPERANDS];
            for (argument, input) in arguments.iter_mut().zip(self.inputs).take(arity) {
                // SAFETY: see `Stretch`.
                *argument = unsafe { *input.cast::<T>().add(n) };
            }
            // SAFETY: see `Stretch`.
            unsafe { self.output.cast::<T>().add(n).write(formula(arguments)) };
        }
    }

    fn evaluate(self, formula: Formula, working: DType) {
        match (working, formula) {
            (DType::F32, _) => with_simd!(token simd => formula.instantiate(Vectors(simd, self))),
            (DType::F64, _) => formula.instantiate(self),
            (_, Formula::Binary(op)) => {
                // Naming an op compiles a loop for it alone.
                macro_rules! loops {
                    ($($Op:ident)*) => {
                        match op {
                            $(Binary::$Op => self.each(2, |[a, b, ..]| Binary::$Op.on_integers(a, b)),)*
                            _ => self.each(2, |[a, b, ..]| op.on_integers(a, b)),
                        }
                    };
                }
                loops!(Add Sub Mul Maximum Minimum Less LessOrEqual Equal NotEqual)
            }
            (_, Formula::Select) => {
                self.each(3, |[a, b, c, _]: [i64; 4]| if a != 0 { b } else { c })
            }
            _ => unreachable!("{formula:?} is for floats"),
        }
    }
}

/// The loop for `f64`.
impl Instantiate for Stretch {
    type Output = ();

    fn with<F: Evaluate>(self) {
        self.each::<f64>(F::ARITY, F::at);
    }
}

struct Kernel<'a> {
    formula: Formula,
    sources: [Option<Source<'a>>; MAX_OPERANDS],
    working: DType,
    dtype: DType,
    output: Shared<u8>,
}

impl Kernel<'_> {
    /// # Safety
    /// No other task has `range`. It starts on a multiple of `CHUNK`, and ends on one or at the
    /// end of the array, where every buffer has slack for a last whole vector.
    unsafe fn run(&self, range: Range<usize>) {
        let (mut stages, mut result) = ([const { Stage::new() }; MAX_OPERANDS], Stage::new());
        let (stages, result) = (stages.each_mut().map(Stage::start), result.start());
        let (size, casts) = (self.working.size(), self.dtype != self.working);
        let mut staged = casts;
        for (source, stage) in self.sources.iter().flatten().zip(stages) {
            let value = match source {
                Source::Direct(_) | Source::Output => continue,
                Source::Staged(_) => Scalar::Int(0),
                Source::Scalar(value) => *value,
            };
            staged = true;
            let len = range.len().min(CHUNK).next_multiple_of(WIDEST);
            // SAFETY: a stage holds `CHUNK` elements of any type.
            unsafe { copy::fill((stage, 1), len, self.working, value) };
        }
        let chunk = if staged { CHUNK } else { range.len() };
        for start in range.clone().step_by(chunk) {
            let len = chunk.min(range.end - start);
            let output = self.output.at(start * self.dtype.size());
            let mut inputs = stages.map(<*mut u8>::cast_const);
            for (k, source) in self.sources.iter().flatten().enumerate() {
                match source {
                    Source::Direct(bytes) => inputs[k] = bytes[start * size..].as_ptr(),
                    Source::Output => inputs[k] = output,
                    // SAFETY: the layout is packed, so these positions land at the stage's start.
                    Source::Staged(reader) => unsafe {
                        reader.read(start..start + len, stages[k].wrapping_sub(start * size));
                    },
                    Source::Scalar(_) => {}
                }
            }
            let stretch = Stretch { inputs, output: if casts { result } else { output }, len };
            stretch.evaluate(self.formula, self.working);
            if casts {
                // SAFETY: `len` results have been staged, and the range is this task's.
                unsafe { copy::caster(self.working, self.dtype)((output, 1), (result, 1), len) };
            }
        }
    }
}

pub fn map(
    formula: Formula,
    operands: &mut [Operand],
    working: DType,
    layout: Layout,
    dtype: DType,
) -> Array {
    let direct = |array: &Array| array.dtype() == working && array.layout().steps_like(&layout);
    let reused = operands.iter().position(|operand| {
        matches!(operand, Operand::Array(array) if dtype == working && array.is_unique() && direct(array))
    });
    let mut output = match reused.map(|k| std::mem::replace(&mut operands[k], 0.into())) {
        Some(Operand::Array(array)) => array,
        _ => memory::empty(layout, dtype),
    };
    let mut sources = [const { None }; MAX_OPERANDS];
    for (k, operand) in operands.iter().enumerate() {
        sources[k] = Some(match operand {
            _ if reused == Some(k) => Source::Output,
            Operand::Array(array) if direct(array) => Source::Direct(array.host()),
            Operand::Array(array) => Source::Staged(Reader::new(array, &layout, working)),
            Operand::Scalar(value) => Source::Scalar(*value),
        });
    }
    let kernel = Kernel { formula, sources, working, dtype, output: Shared::of(output.host_mut()) };
    // SAFETY: the ranges are disjoint, and `PIECE` is a multiple of `CHUNK`.
    threads::for_ranges(layout.dims.count(), PIECE, |range| unsafe { kernel.run(range) });
    output
}
