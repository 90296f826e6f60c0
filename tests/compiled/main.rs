//! Compiled steps against plain ones.

#[path = "../common/mod.rs"]
mod common;
mod inference;
mod models;
mod numbers;
mod programs;
mod promises;
mod refusals;
mod serving;
mod state;

use shapegrad::compile::StepTensors;
use shapegrad::prelude::*;

/// Takes `steps` steps plainly and compiled, each from a state of its own, and asserts that every
/// output and the last state have the same bits. It returns the compiled step's kernels.
#[track_caller]
fn assert_same<S: Params, X: StepTensors, Y: StepTensors + Params>(
    steps: u64,
    start: impl Fn() -> S,
    batch: impl Fn(u64) -> X,
    step: impl Fn(&mut S, X) -> Result<Y, Error>,
) -> Vec<String> {
    let mut plain = start();
    let mut compiled = compile(start(), &step);
    // Neither side may change an output that the caller still holds.
    let mut outputs = Vec::new();
    for n in 0..steps {
        outputs.push((compiled.run(batch(n)).unwrap(), step(&mut plain, batch(n)).unwrap()));
    }
    for (n, (seen, right)) in outputs.iter().enumerate() {
        let same = seen.save_bytes().unwrap() == right.save_bytes().unwrap();
        assert!(same, "the outputs of step {n} differ:\n{compiled}");
    }
    let same = compiled.state().save_bytes().unwrap() == plain.save_bytes().unwrap();
    assert!(same, "the states differ:\n{compiled}");
    let kernels: Vec<String> = compiled.kernels().into_iter().map(|x| x.description).collect();
    assert!(!kernels.is_empty(), "nothing was replayed");
    kernels
}

fn normal<S: Shape, E: Float>(seed: u64, shape: S) -> Tensor<S, E> {
    Cpu::seeded(seed).sample_shaped(shape, Distribution::Normal { mean: 0.0, std: 1.0 }).unwrap()
}

/// Takes the gradients of `loss`, updates `model`, and returns the loss.
fn descend<E: Float>(
    loss: Tensor<(), E, Cpu, OwnedTape>,
    model: &mut impl Params,
    optimizer: &mut impl Optimizer,
) -> Result<Tensor<(), E>, Error> {
    let value = loss.detach();
    let gradients = loss.backward_for(model);
    optimizer.update(model, &gradients).map(|()| value)
}
