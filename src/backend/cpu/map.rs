//! Each formula's loop over contiguous floats of its working type.

use super::simd::{Simd, with_simd, with_simd_of};
use crate::element::{DType, Working};
use crate::kernel::{Evaluate, Formula, Instantiate, MAX_OPERANDS};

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
    match working.working_type() {
        Working::F32 => formula.instantiate(Floats { double: false }),
        Working::F64 => formula.instantiate(Floats { double: true }),
        Working::I64 => unreachable!("{formula:?} is for floats"),
    }
}
