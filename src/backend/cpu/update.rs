//! Optimizer steps: one pass over each weight, its gradient and its state.

use super::copy::PIECE;
use super::simd::{Simd, with_simd};
use super::threads::{self, Shared};
use crate::element::DType;
use crate::kernel::{Coefficients, MAX_STATE, Rule, Update};

/// One tensor's buffers, which no other tensor in the step shares.
struct Tensor<'a> {
    weight: Shared<u8>,
    state: [Shared<u8>; MAX_STATE],
    gradient: &'a [u8],
    dtype: DType,
    coefficients: Coefficients<f64>,
}

/// Some elements of one tensor. They end on a whole vector, or where the buffers' slack begins.
struct Piece<'a> {
    tensor: &'a Tensor<'a>,
    range: std::ops::Range<usize>,
}

impl Piece<'_> {
    #[inline(always)]
    fn vectors<S: Simd>(&self, simd: S, rule: Rule) {
        let Tensor { weight, state, gradient, coefficients, .. } = self.tensor;
        let coefficients = coefficients.map(
            #[inline(always)]
            |c| simd.splat(c as f32),
        );
        let (weight, gradient) = (weight.0.cast::<f32>(), gradient.as_ptr().cast::<f32>());
        let state = [state[0].0.cast::<f32>(), state[1].0.cast(), state[2].0.cast()];
        let kept = rule.state_names().len();
        for n in self.range.clone().step_by(S::LANES) {
            // SAFETY: see `Piece` and `Tensor`.
            unsafe {
                let mut numbers = [simd.splat(0.0); MAX_STATE];
                for k in 0..kept {
                    numbers[k] = simd.read(state[k].add(n));
                }
                let (old, slope) = (simd.read(weight.add(n)), simd.read(gradient.add(n)));
                rule.apply(&coefficients, old, slope, &mut numbers).write(weight.add(n));
                for k in 0..kept {
                    numbers[k].write(state[k].add(n));
                }
            }
        }
    }

    fn doubles(&self, rule: Rule) {
        let Tensor { weight, state, gradient, coefficients, .. } = self.tensor;
        let kept = rule.state_names().len();
        for n in self.range.clone() {
            // SAFETY: see `Piece` and `Tensor`.
            unsafe {
                let at = |buffer: &Shared<u8>| buffer.0.cast::<f64>().add(n);
                let mut numbers =
                    std::array::from_fn(|k| if k < kept { *at(&state[k]) } else { 0.0 });
                let slope = *gradient.as_ptr().cast::<f64>().add(n);
                *at(weight) = rule.apply(coefficients, *at(weight), slope, &mut numbers);
                (0..kept).for_each(|k| *at(&state[k]) = numbers[k]);
            }
        }
    }

    fn run(&self, rule: Rule) {
        if self.tensor.dtype == DType::F64 {
            return self.doubles(rule);
        }
        // Naming a rule compiles a loop for it alone.
        with_simd!(simd => match rule {
            Rule::Sgd => self.vectors(simd, Rule::Sgd),
            Rule::Momentum => self.vectors(simd, Rule::Momentum),
            Rule::Nesterov => self.vectors(simd, Rule::Nesterov),
            Rule::Adam => self.vectors(simd, Rule::Adam),
            rule => self.vectors(simd, rule),
        });
    }
}

pub fn update(rule: Rule, updates: &mut [Update<'_>]) {
    let mut tensors = Vec::with_capacity(updates.len());
    for Update { weight, gradient, state, coefficients } in updates {
        let (count, dtype) = (weight.count(), weight.dtype());
        let fits = |array: &crate::array::Array| {
            array.count() == count && array.dtype() == dtype && array.layout().is_contiguous()
        };
        assert!(fits(weight) && fits(gradient) && state.iter().all(|array| fits(array)));
        assert!(state.len() == rule.state_names().len() && dtype == dtype.working());
        let state = std::array::from_fn(|k| {
            state.get_mut(k).map_or(Shared(std::ptr::null_mut()), |a| Shared::of(a.host_mut()))
        });
        let (weight, gradient) = (Shared::of(weight.host_mut()), gradient.host());
        tensors
            .push((Tensor { weight, state, gradient, dtype, coefficients: *coefficients }, count));
    }
    let mut pieces = Vec::with_capacity(tensors.len());
    for (tensor, count) in &tensors {
        let starts = (0..*count).step_by(PIECE);
        pieces.extend(
            starts.map(|start| Piece { tensor, range: start..(start + PIECE).min(*count) }),
        );
    }
    if tensors.iter().map(|(_, count)| count).sum::<usize>() <= PIECE {
        return pieces.iter().for_each(|piece| piece.run(rule));
    }
    threads::run(pieces.len(), &|n| pieces[n].run(rule));
}
