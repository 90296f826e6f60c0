//! Recomputation gives what the plain pass does.

use crate::common::{assert_close, assert_panics};
use crate::pair;
use shapegrad::prelude::*;
use std::sync::atomic::{AtomicBool, Ordering};

#[test]
fn recomputation_draws_the_same_mask() {
    let (dev, twin) = (Cpu::seeded(3), Cpu::seeded(3));
    let x: Tensor<Rank1<64>> = dev.ones();
    let y = dev.build::<Checkpointed<Dropout<50>>>().forward_mut(x.trace());
    assert!(y.array().contains(&0.0) && y.array().contains(&2.0));
    for _ in 0..2 {
        assert_eq!(y.clone().sum().backward().get(&x).array(), y.array());
    }

    assert_eq!(twin.build::<Dropout<50>>().forward_mut(x).array(), y.array());
    let next = |dev: Cpu| dev.sample_normal::<(), f32>().item();
    assert_eq!(next(dev), next(twin), "recomputation has advanced the stream");
}

#[test]
fn recomputation_updates_statistics_once() {
    let dev = Cpu::default();
    let mut norm: Checkpointed<BatchNorm1d<1>> = dev.build();
    let x = dev.tensor([[2.0], [6.0]]);
    let _ = norm.forward_mut(x.trace()).square().sum().backward();
    assert_close(&norm.0.running_mean.to_vec(), &[0.4], 1e-6);
    assert_close(&norm.0.running_var.to_vec(), &[1.7], 1e-6);
    assert_eq!(norm.0.num_batches_tracked.item(), 1);
}

type Block = (Linear<2, 4, f64>, Tanh, Dropout<25>, LayerNorm<4, f64>, Linear<4, 2, f64>);

/// A loss with a gradient penalty, in which the block is used twice. Its gradients, in one list.
fn penalised<M>(wrap: impl Fn(Block) -> M) -> Vec<f64>
where
    M: Module<crate::Pair<OwnedTape>, Output = crate::Pair<OwnedTape>>,
{
    let (block, x): (Block, _) = (Cpu::seeded(1).build(), pair(0.5, -1.0));
    let loss = wrap(block.clone())
        .training(|model| model.forward(model.forward(x.trace())))
        .square()
        .sum();
    let gradients = (loss.grad(&x).square().sum() + loss).backward();
    let weights = [gradients.get(&block.0.weight).to_vec(), gradients.get(&block.3.bias).to_vec()];
    [weights.concat(), gradients.get(&x).to_vec()].concat()
}

#[test]
fn second_derivatives_and_nesting_change_nothing() {
    let plain = penalised(|block| block);
    assert_close(&penalised(Checkpointed), &plain, 1e-12);
    assert_close(&penalised(|block| Checkpointed((Checkpointed(block), ()))), &plain, 1e-12);
}

#[test]
fn a_segment_has_several_inputs_and_outputs() -> Result<(), Error> {
    gradcheck((pair(1.0, 2.0), pair(3.0, 4.0)), |(a, b)| {
        let (product, _unused, same) =
            checkpoint(&(), (&a, &a, b), |(), (a, b, c)| (&a * b * c, a.clone().exp(), a));
        product * same
    })
}

#[test]
fn a_tensor_that_was_not_handed_over_is_loud() {
    let (x, weight) = (pair(1.0, 2.0), pair(3.0, 4.0));
    let with = |captured: crate::Pair| checkpoint(&(), x.trace(), move |(), x| x * &captured);
    assert_eq!(with(weight.clone()).sum().backward().get(&x).array(), [3.0, 4.0]);
    assert_panics(&["not handed"], || with(weight.clone().trainable()));

    let traced = x.trace().exp();
    assert_panics(&["not handed"], || checkpoint(&(), x.trace(), move |(), x| x * &traced));
}

#[test]
fn a_segment_that_draws_differently_is_loud() {
    let (x, first) = (pair(1.0, 2.0), AtomicBool::new(true));
    let y = checkpoint(&(), x.trace(), move |(), x| match first.swap(false, Ordering::Relaxed) {
        true => x,
        false => x.device().sample_normal::<Rank1<2>, f64>() * x,
    });
    assert_panics(&["0 random draws", "1 when"], || y.sum().backward());
}

#[test]
fn untraced_it_is_the_plain_call() {
    let (block, x): (Block, _) = (Cpu::default().build(), pair(0.5, -1.0));
    let lean = Checkpointed(block.clone());
    assert_eq!(lean.params(), block.params());
    assert_eq!(lean.forward(x.clone()).array(), block.forward(x.clone()).array());
    assert_panics(&["off the tape"], || lean.forward(x).trace());
}

#[test]
fn a_segment_whose_rerun_has_other_sizes_is_loud() {
    let (x, first) = (pair(1.0, 2.0), AtomicBool::new(true));
    let y = checkpoint(&(), x.trace(), move |(), x| {
        x.slice::<0>(..if first.swap(false, Ordering::Relaxed) { 2 } else { 1 }).exp()
    });
    assert_panics(&["checkpoint", "[2]", "[1]", "pure function"], || y.sum().backward());
}
