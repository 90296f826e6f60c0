//! Optimizer steps: one pass over each weight, its gradient and its state.

use super::memory;
use super::simd::{Simd, Vector, with_simd};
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
        let Update { weight, gradient, state, coefficients } = update;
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

    #[inline(always)]
    fn starts<T>(&self) -> Starts<T> {
        let [first, second, third] = &self.state;
        Starts {
            weight: self.weight.at(0).cast(),
            state: [first.at(0).cast(), second.at(0).cast(), third.at(0).cast()],
            gradient: self.gradient.as_ptr().cast(),
        }
    }
}

/// The first element of each buffer, in a value that a loop can keep in registers.
struct Starts<T> {
    weight: *mut T,
    state: [*mut T; MAX_STATE],
    gradient: *const T,
}

impl Starts<f32> {
    /// Updates `len` elements from `at` on, which fit in one vector.
    ///
    /// # Safety
    /// They are inside the buffers, and no other task has them.
    #[inline(always)]
    unsafe fn step<S: Simd>(
        &self,
        simd: S,
        rule: Rule,
        coefficients: &Coefficients<Vector<S>>,
        at: usize,
        len: usize,
    ) {
        let kept = rule.state_names().len();
        let mut state = [simd.splat(0.0); MAX_STATE];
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

/// Some elements of one tensor, which no other piece has.
struct Piece<'a> {
    buffers: &'a Buffers<'a>,
    range: Range<usize>,
}

impl Piece<'_> {
    #[inline(always)]
    fn vectors<S: Simd>(&self, simd: S, rule: Rule) {
        let coefficients = self.buffers.coefficients.map(
            #[inline(always)]
            |c| simd.splat(c as f32),
        );
        let starts = self.buffers.starts::<f32>();
        let rest = self.range.len() % S::LANES;
        let last = self.range.end - rest;
        for at in (self.range.start..last).step_by(S::LANES) {
            // SAFETY: the elements are this piece's.
            unsafe { starts.step(simd, rule, &coefficients, at, S::LANES) };
        }
        if rest > 0 {
            // SAFETY: the elements are this piece's.
            unsafe { starts.step(simd, rule, &coefficients, last, rest) };
        }
    }

    /// Naming a rule compiles a loop for it alone.
    #[inline(always)]
    fn floats<S: Simd>(&self, simd: S, rule: Rule) {
        match rule {
            Rule::Sgd => self.vectors(simd, Rule::Sgd),
            Rule::Momentum => self.vectors(simd, Rule::Momentum),
            Rule::Nesterov => self.vectors(simd, Rule::Nesterov),
            Rule::Adam => self.vectors(simd, Rule::Adam),
            rule => self.vectors(simd, rule),
        }
    }

    fn doubles(&self, rule: Rule) {
        let Starts { weight, state, gradient } = self.buffers.starts::<f64>();
        let coefficients = &self.buffers.coefficients;
        let kept = rule.state_names().len();
        for n in self.range.clone() {
            // SAFETY: the element is this piece's.
            unsafe {
                let mut numbers =
                    std::array::from_fn(|k| if k < kept { *state[k].add(n) } else { 0.0 });
                let weight = weight.add(n);
                *weight = rule.apply(coefficients, *weight, *gradient.add(n), &mut numbers);
                (0..kept).for_each(|k| *state[k].add(n) = numbers[k]);
            }
        }
    }

    fn run(&self, rule: Rule) {
        match self.buffers.dtype.working_type() {
            Working::F64 => self.doubles(rule),
            Working::F32 => with_simd!(simd => self.floats(simd, rule)),
            Working::I64 => unreachable!("the contract asks for floats"),
        }
    }
}

pub fn update(rule: Rule, updates: &mut [Update<'_>]) {
    let tensors: Vec<_> = updates.iter_mut().map(Buffers::new).collect();
    if tensors.iter().map(|buffers| buffers.count).sum::<usize>() <= PIECE {
        for buffers in &tensors {
            Piece { buffers, range: 0..buffers.count }.run(rule);
        }
        return;
    }
    let count = tensors.iter().map(|buffers| buffers.count.div_ceil(PIECE)).sum();
    let mut pieces = memory::vec_with_capacity(count);
    for buffers in &tensors {
        let piece = |start| Piece { buffers, range: start..buffers.count.min(start + PIECE) };
        pieces.extend((0..buffers.count).step_by(PIECE).map(piece));
    }
    threads::run(pieces.len(), &|n| pieces[n].run(rule));
}
