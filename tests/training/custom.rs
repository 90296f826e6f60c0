//! A user's own optimizer, on the public API alone.

use crate::optimizers::{Vector, refusals, slopes, vector};
use crate::{assert_fails, assert_relative};
use shapegrad::prelude::*;

/// Lion, from Chen and others' "Symbolic Discovery of Optimization Algorithms".
#[derive(Clone)]
struct Lion;

impl UpdateRule for Lion {
    const STATE: &[&str] = &["exp_avg"];

    fn update<E: Float, D: Device>(&self, step: UpdateStep<E, D>) -> Tensor<(usize,), E, D> {
        let blend = |beta: f64| step.state[0].clone() * beta + step.gradient.clone() * (1.0 - beta);
        let (direction, average) = (blend(0.9).sign(), blend(0.99));
        step.state[0] = average;
        step.weight - direction * step.lr
    }
}

/// Adam without its epsilon.
struct PlainAdam;

impl UpdateRule for PlainAdam {
    const STATE: &[&str] = &["exp_avg", "exp_avg_sq"];

    fn update<E: Float, D: Device>(&self, step: UpdateStep<E, D>) -> Tensor<(usize,), E, D> {
        let [first, second] = step.state else { unreachable!() };
        *first = first.clone() * 0.9 + step.gradient.clone() * 0.1;
        *second = second.clone() * 0.999 + step.gradient.square() * 0.001;
        let unbiased =
            |x: &Tensor<_, E, D>, beta: f64| x.clone() / (1.0 - beta.powi(step.count as i32));
        step.weight - unbiased(first, 0.9) / unbiased(second, 0.999).sqrt() * step.lr
    }
}

fn lion(model: &dyn Params) -> CustomOptimizer<Lion> {
    CustomOptimizer::new(&Cpu::default(), model, Lion, 0.125)
}

#[test]
fn it_has_the_refusals_of_the_built_in_ones() {
    refusals(lion);
}

#[test]
fn lion_keeps_its_state_through_a_file_and_a_cast_with_ties() -> Result<(), Error> {
    let start = || {
        let weight: Vector = vector(1.0);
        let model = [weight.tied(), weight];
        (lion(&model), model)
    };
    let (mut run, mut resumed) = (start(), start());
    let gradients = slopes(&run.1, 100.0);
    run.0.update(&mut run.1, &gradients)?;
    assert_eq!(run.0.params()[0].path, "state.0.exp_avg");
    resumed.load_bytes(&run.save_bytes()?)?;

    // The average outweighs this gradient, so the step goes the same way as the first.
    let (mut lion, mut model) = resumed.cast::<bf16>();
    let gradients = slopes(&model, -1.0);
    lion.update(&mut model, &gradients)?;
    assert_eq!(model.map(|part| part.array().map(bf16::to_f32)), [[0.75; 2]; 2]);
    Ok(())
}

#[test]
fn a_rule_for_adam_gives_the_fused_one_with_either_decay() -> Result<(), Error> {
    let dev = Cpu::seeded(1);
    for weight_decay in [None, Some(WeightDecay::L2(0.3)), Some(WeightDecay::Decoupled(0.3))] {
        let mut own: Tensor<Rank2<3, 2>, f64> =
            dev.sample_normal::<Rank2<2, 3>, _>().transpose::<0, 1>();
        let mut fused = own.deep_copy();
        let mut custom = CustomOptimizer::new(&dev, &own, PlainAdam, 0.1);
        custom.add_group("all", |_| true)?.weight_decay = weight_decay;
        let config = AdamConfig { lr: 0.1, eps: 0.0, weight_decay, ..Default::default() };
        let mut adam = Adam::new(&fused, config);
        for _ in 0..5 {
            let gradients = (own.trace().sin() + fused.trace().sin()).sum().backward();
            custom.update(&mut own, &gradients)?;
            adam.update(&mut fused, &gradients)?;
        }
        assert_relative(&own.to_vec(), &fused.to_vec(), 1e-10);
    }
    Ok(())
}

#[test]
fn a_rule_that_gives_a_wrong_length_changes_nothing() {
    struct Wrong;
    impl UpdateRule for Wrong {
        const STATE: &[&str] = &[];

        fn update<E: Float, D: Device>(&self, step: UpdateStep<E, D>) -> Tensor<(usize,), E, D> {
            let length = if step.info.path == "0" { 2 } else { 3 };
            step.weight.device().zeros_shaped((length,)).unwrap()
        }
    }
    let mut model: [Vector; 2] = [vector(1.0), vector(1.0)];
    let mut wrong = CustomOptimizer::new(&Cpu::default(), &model, Wrong, 1.0);
    let gradients = slopes(&model, 1.0);
    assert_fails(&["update of `1`: shapes [2] and [3]"], wrong.update(&mut model, &gradients));
    assert_eq!(model[0].array(), [1.0; 2]);
}
