//! Pointwise kernels.
//!
//! A formula is compiled as one loop over contiguous numbers of its working type. An operand that
//! is strided, broadcast or of another type is staged through a small buffer that stays in cache.

use super::cast::{self, Run};
use super::copy::Reader;
use super::memory;
use super::simd::{Simd, with_simd, with_simd_of};
use super::threads::{self, PIECE, Shared};
use crate::array::Array;
use crate::element::{DType, Scalar, Working};
use crate::kernel::{Binary, Evaluate, Formula, Input, Instantiate, MAX_OPERANDS, Operand};
use crate::shape::Layout;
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
    /// Already in the output's order and the working type.
    Direct(&'a [u8]),
    /// Likewise, and its buffer has become the output's.
    Output,
    Staged(Reader<'a>),
    Scalar(Scalar),
}

/// One contiguous stretch of work. Each pointer is good for `len` elements, and an input may be the
/// output.
#[derive(Clone, Copy)]
pub struct Stretch {
    pub inputs: [*const u8; MAX_OPERANDS],
    pub output: *mut u8,
    pub len: usize,
}

/// A formula's loop for one working type.
///
/// # Safety
/// The stretch is as it says, for that type.
pub type Loop = unsafe fn(&Stretch);

/// The loop for `f32`.
struct Vectors<S> {
    simd: S,
    stretch: Stretch,
}

impl<S: Simd> Vectors<S> {
    /// Evaluates `len` elements from `start` on, or as many of them as fit in one vector.
    #[inline(always)]
    fn step<F: Evaluate>(&self, start: usize, len: usize) {
        let Stretch { inputs, output, .. } = self.stretch;
        let mut arguments = [self.simd.splat(0.0); MAX_OPERANDS];
        for k in 0..F::ARITY {
            // SAFETY: see `Stretch`.
            arguments[k] = unsafe { self.simd.read_first(inputs[k].cast::<f32>().add(start), len) };
        }
        // SAFETY: see `Stretch`.
        unsafe { F::at(arguments).write_first(output.cast::<f32>().add(start), len) };
    }

    #[inline(always)]
    fn run<F: Evaluate>(self) {
        if const { F::IS_LONG } {
            for start in (0..self.stretch.len).step_by(S::LANES) {
                self.step::<F>(start, self.stretch.len - start);
            }
            return;
        }
        let rest = self.stretch.len % S::LANES;
        let whole = self.stretch.len - rest;
        let mut start = 0;
        while start < whole {
            self.step::<F>(start, S::LANES);
            start += S::LANES;
        }
        if rest > 0 {
            self.step::<F>(whole, rest);
        }
    }
}

/// # Safety
/// See [`Loop`].
unsafe fn singles<F: Evaluate>(stretch: &Stretch) {
    // A local copy of the stretch, which the stores cannot alias.
    with_simd!(simd => Vectors { simd, stretch: *stretch }.run::<F>());
}

/// # Safety
/// See [`Loop`].
unsafe fn doubles<F: Evaluate>(stretch: &Stretch) {
    // SAFETY: the caller's promise.
    unsafe { in_whole_vectors(stretch, F::ARITY, whole_doubles::<F>) }
}

/// The most `f64`s in a vector.
const DOUBLES: usize = 8;

/// Runs `formula`, which takes a multiple of [`DOUBLES`], on any number of `f64`s. The last few go
/// through a buffer, so that the formula need not be compiled again for a part of a vector.
///
/// # Safety
/// See [`Loop`].
#[inline(never)]
unsafe fn in_whole_vectors(stretch: &Stretch, arity: usize, formula: Loop) {
    let rest = stretch.len % DOUBLES;
    let whole = stretch.len - rest;
    if whole > 0 {
        // SAFETY: the caller's promise.
        unsafe { formula(&Stretch { len: whole, ..*stretch }) };
    }
    if rest == 0 {
        return;
    }
    let (mut operands, mut results) = ([[1.0; DOUBLES]; MAX_OPERANDS], [0.0; DOUBLES]);
    // SAFETY: the caller's promise, and each buffer holds `DOUBLES` numbers.
    unsafe {
        for k in 0..arity {
            let from = stretch.inputs[k].cast::<f64>().add(whole);
            from.copy_to_nonoverlapping(operands[k].as_mut_ptr(), rest);
        }
        let inputs = operands.each_ref().map(|numbers| numbers.as_ptr().cast());
        formula(&Stretch { inputs, output: results.as_mut_ptr().cast(), len: DOUBLES });
        stretch.output.cast::<f64>().add(whole).copy_from_nonoverlapping(results.as_ptr(), rest);
    }
}

/// # Safety
/// See [`Loop`]. The length is a multiple of [`DOUBLES`].
unsafe fn whole_doubles<F: Evaluate>(stretch: &Stretch) {
    #[inline(always)]
    fn run<S: Simd<f64>, F: Evaluate>(simd: S, stretch: Stretch) {
        if const { !S::FUSES } {
            // Such a set calls the scalar functions anyway.
            return stretch.each::<f64>(F::ARITY, F::at);
        }
        let mut start = 0;
        while start < stretch.len {
            let mut arguments = [simd.zeros(); MAX_OPERANDS];
            for k in 0..F::ARITY {
                // SAFETY: see `Stretch`.
                arguments[k] = unsafe { simd.read(stretch.inputs[k].cast::<f64>().add(start)) };
            }
            // SAFETY: see `Stretch`.
            unsafe { F::at(arguments).write(stretch.output.cast::<f64>().add(start)) };
            start += S::LANES;
        }
    }
    with_simd_of!(widest f64, simd => run::<_, F>(simd, *stretch));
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
}

pub fn loop_for(formula: Formula, working: DType) -> Loop {
    struct Floats {
        double: bool,
    }
    impl Instantiate for Floats {
        type Output = Loop;

        fn with<F: Evaluate>(self) -> Loop {
            if self.double { doubles::<F> } else { singles::<F> }
        }
    }
    // Naming an op compiles a loop for it alone.
    macro_rules! integers {
        ($op:ident: $($Op:ident)*) => {
            match $op {
                $(Binary::$Op => |stretch| stretch.each(2, |[a, b, ..]| Binary::$Op.on_integers(a, b)),)*
                Binary::Fmod | Binary::Pow => unreachable!("{formula:?} is for floats"),
            }
        };
    }
    match (working.working_type(), formula) {
        (Working::F32, _) => formula.instantiate(Floats { double: false }),
        (Working::F64, _) => formula.instantiate(Floats { double: true }),
        (Working::I64, Formula::Binary(op)) => {
            integers!(op: Add Sub Mul Div Rem Maximum Minimum Less LessOrEqual Equal NotEqual)
        }
        (Working::I64, Formula::Select) => {
            |stretch| stretch.each(3, |[a, b, c, _]: [i64; 4]| if a != 0 { b } else { c })
        }
        _ => unreachable!("{formula:?} is for floats"),
    }
}

struct Pointwise<'a> {
    formula: Loop,
    sources: [Option<Source<'a>>; MAX_OPERANDS],
    working: DType,
    dtype: DType,
    output: Shared<'a, u8>,
}

impl Pointwise<'_> {
    /// # Safety
    /// `range` is inside the output, and no other task has it.
    unsafe fn run(&self, range: Range<usize>) {
        let mut stages = [const { Stage::new() }; MAX_OPERANDS];
        let stages = stages.each_mut().map(Stage::start);
        let mut result = Stage::new();
        let result = result.start();
        let size = self.working.size();
        let casts = self.dtype != self.working;
        let mut staged = casts;
        for (source, stage) in self.sources.iter().flatten().zip(stages) {
            staged |= matches!(source, Source::Staged(_) | Source::Scalar(_));
            let Source::Scalar(value) = *source else { continue };
            let len = range.len().min(CHUNK);
            // SAFETY: a stage holds `CHUNK` elements of any type.
            unsafe { cast::fill(Run::contiguous(stage), len, self.working, value) };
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
            // SAFETY: each operand is an array in step with the output, or has been staged.
            unsafe { (self.formula)(&stretch) };
            if casts {
                let cast = cast::between(self.working, self.dtype);
                // SAFETY: `len` results have been staged, and the range is this task's.
                unsafe { cast(Run::contiguous(output), Run::contiguous(result), len) };
            }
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
    let direct = |array: &Array| array.dtype() == working && array.layout().steps_like(&layout);
    let reused =
        operands.iter().position(|operand| dtype == working && operand.spent().is_some_and(direct));
    let mut output = match reused {
        Some(k) => operands[k].take(),
        None => memory::empty(layout, dtype),
    };
    let mut sources = [const { None }; MAX_OPERANDS];
    for (k, operand) in operands.iter().enumerate() {
        sources[k] = Some(match operand.read() {
            _ if reused == Some(k) => Source::Output,
            Input::Array(array) if direct(array) => Source::Direct(array.host()),
            Input::Array(array) => Source::Staged(Reader::new(array, &layout, working)),
            Input::Scalar(value) => Source::Scalar(value),
        });
    }
    let formula = loop_for(formula, working);
    let kernel =
        Pointwise { formula, sources, working, dtype, output: Shared::of(output.host_mut()) };
    // SAFETY: the ranges are disjoint, and inside the output.
    threads::for_ranges(layout.dims.count(), PIECE, |range| unsafe { kernel.run(range) });
    output
}
