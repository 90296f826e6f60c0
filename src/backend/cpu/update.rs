//! Optimizer steps: one pass over each weight, its gradient and its state.

use super::memory;
use super::simd::{Lane, Simd, Vector, with_simd, with_simd_of};
use super::threads::{self, PIECE, Shared};
use crate::element::{DType, Working};
use crate::kernel::{Coefficients, MAX_STATE, Rule, Update};
use std::ops::Range;

/// One tensor's buffers, which no other tensor in the step shares. The weight, the gradient and
/// each state that the rule keeps have `count` elements of `dtype`.
struct Buffers<'a> {
    weight: Shared<'a, u8>,
    state: [Shared<'a, u8>; MAX_STATE],
    gradient: &'a [u8],
    count: usize,
    dtype: DType,
    coefficients: Coefficients<f64>,
}

impl<'a> Buffers<'a> {
    fn new(update: &'a mut Update<'_>) -> Self {
        let Update { weight, gradient, state, coefficients, .. } = update;
        let (count, dtype) = (weight.count(), weight.dtype());
        let mut state = state.iter_mut().flatten().map(|array| array.host_mut());
        Self {
            weight: Shared::of(weight.host_mut()),
            state: std::array::from_fn(|_| Shared::of(state.next().unwrap_or_default())),
            gradient: gradient.host(),
            count,
            dtype,
            coefficients: *coefficients,
        }
    }

    /// # Safety
    /// `range` is inside the buffers, and no other task has it.
    unsafe fn update(&self, rule: Rule, range: Range<usize>) {
        let skipped = range.start * self.dtype.size();
        let [first, second, third] = self.state.each_ref().map(|state| state.at(skipped));
        let gradient = self.gradient.as_ptr().wrapping_add(skipped).cast_mut();
        let operands = [self.weight.at(skipped), gradient, first, second, third];
        // SAFETY: the caller's promise.
        unsafe { stretch(rule, self.dtype, &self.coefficients, operands, range.len()) };
    }
}

/// The first element of each buffer, in a value that a loop can keep in registers.
struct Starts<T> {
    weight: *mut T,
    state: [*mut T; MAX_STATE],
    gradient: *const T,
}

impl<T: Lane> Starts<T> {
    /// Updates `len` elements from `at` on, which fit in one vector.
    ///
    /// # Safety
    /// They are inside the buffers, and no other task has them.
    #[inline(always)]
    unsafe fn step<S: Simd<T>>(
        &self,
        simd: S,
        rule: Rule,
        coefficients: &Coefficients<Vector<S, T>>,
        at: usize,
        len: usize,
    ) {
        let kept = rule.state_names().len();
        let mut state = [simd.zeros(); MAX_STATE];
        // SAFETY: the caller's promise.
        unsafe {
            for k in 0..kept {
                state[k] = simd.read_first(self.state[k].add(at), len);
            }
            let weight = simd.read_first(self.weight.add(at), len);
            let gradient = simd.read_first(self.gradient.add(at), len);
            let weight = rule.apply(coefficients, weight, gradient, &mut state);
            weight.write_first(self.weight.add(at), len);
            for k in 0..kept {
                state[k].write_first(self.state[k].add(at), len);
            }
        }
    }
}

impl<T> Starts<T> {
    #[inline(always)]
    fn of([weight, gradient, first, second, third]: [*mut u8; 2 + MAX_STATE]) -> Self {
        let state = [first.cast(), second.cast(), third.cast()];
        Self { weight: weight.cast(), state, gradient: gradient.cast() }
    }
}

/// # Safety
/// See [`stretch`].
#[inline(always)]
unsafe fn vectors<T: Lane, S: Simd<T>>(
    simd: S,
    rule: Rule,
    coefficients: &Coefficients<f64>,
    starts: Starts<T>,
    len: usize,
) {
    let coefficients = coefficients.map(
        #[inline(always)]
        |c| simd.splat(T::of(c)),
    );
    let rest = len % S::LANES;
    // SAFETY: the caller's promise.
    unsafe {
        for at in (0..len - rest).step_by(S::LANES) {
            starts.step(simd, rule, &coefficients, at, S::LANES);
        }
        if rest > 0 {
            starts.step(simd, rule, &coefficients, len - rest, rest);
        }
    }
}

/// Naming a rule compiles a loop for it alone.
///
/// # Safety
/// See [`stretch`].
#[inline(always)]
unsafe fn singles<S: Simd>(
    simd: S,
    rule: Rule,
    coefficients: &Coefficients<f64>,
    starts: Starts<f32>,
    len: usize,
) {
    // SAFETY: the caller's promise.
    unsafe {
        match rule {
            Rule::Sgd => vectors(simd, Rule::Sgd, coefficients, starts, len),
            Rule::Momentum => vectors(simd, Rule::Momentum, coefficients, starts, len),
            Rule::Nesterov => vectors(simd, Rule::Nesterov, coefficients, starts, len),
            Rule::Adam => vectors(simd, Rule::Adam, coefficients, starts, len),
            rule => vectors(simd, rule, coefficients, starts, len),
        }
    }
}

/// Updates `len` weights. `operands` has the weight, the gradient, and the state that the rule keeps.
///
/// # Safety
/// Each of those has `len` elements of `dtype`, which no other task uses.
pub unsafe fn stretch(
    rule: Rule,
    dtype: DType,
    coefficients: &Coefficients<f64>,
    operands: [*mut u8; 2 + MAX_STATE],
    len: usize,
) {
    match dtype.working_type() {
        Working::F64 => {
            // SAFETY: the caller's promise.
            with_simd_of!(f64, simd => unsafe { vectors(simd, rule, coefficients, Starts::of(operands), len) })
        }
        Working::F32 => {
            // SAFETY: the caller's promise.
            with_simd!(simd => unsafe { singles(simd, rule, coefficients, Starts::of(operands), len) })
        }
        Working::I64 => unreachable!("the contract asks for floats"),
    }
}

pub fn update(rule: Rule, updates: &mut [Update<'_>]) {
    let tensors: Vec<_> = updates.iter_mut().map(Buffers::new).collect();
    if tensors.iter().map(|buffers| buffers.count).sum::<usize>() <= PIECE {
        for buffers in &tensors {
            // SAFETY: this is the only task.
            unsafe { buffers.update(rule, 0..buffers.count) };
        }
        return;
    }
    let count = tensors.iter().map(|buffers| buffers.count.div_ceil(PIECE)).sum();
    let mut pieces = memory::vec_with_capacity(count);
    for buffers in &tensors {
        let piece = |start| (buffers, start..buffers.count.min(start + PIECE));
        pieces.extend((0..buffers.count).step_by(PIECE).map(piece));
    }
    threads::run(pieces.len(), &|n| {
        let (buffers, range) = &pieces[n];
        // SAFETY: the pieces are disjoint.
        unsafe { buffers.update(rule, range.clone()) };
    });
}
