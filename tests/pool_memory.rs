//! Memory over a long run. The buffer pool belongs to the process, so this is one test.

mod common;

use common::memory::{Counting, live_bytes, peak};
use shapegrad::prelude::*;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn train() {
    let dev = Cpu::default();
    let mut model: (Linear<8, 256>, LayerNorm<256>, Gelu, Dropout<10>, Linear<256, 1>) =
        dev.build();
    let mut adam = Adam::new(&model, AdamConfig::default());
    let mut step = |batch: usize| {
        let x = dev.ones_shaped((batch, Const::<8>)).unwrap();
        let gradients = model.forward_mut(x.traced()).square().mean().backward();
        adam.update(&mut model, &gradients).unwrap();
    };

    (0..10).for_each(|_| step(2));
    let settled = live_bytes();
    (0..10_000).for_each(|_| step(2));
    assert_eq!(live_bytes(), settled, "memory grows with the number of steps");

    // A pool that kept a block of every size would hold hundreds of times one step's memory.
    let before = live_bytes();
    let ((), largest) = peak(|| step(4000));
    let held = (live_bytes() - before) as usize;
    let ((), more) = peak(|| (0..150).for_each(|n| step(1 + n * 1543 % 4000)));
    println!("the largest batch takes {largest} bytes, and 150 sizes take {}", held + more);
    assert!(held + more <= largest * 7 / 4);
}

fn drop_traces() {
    let dev = Cpu::default();
    let (model, x) =
        (dev.build::<(Linear<4, 8>, Tanh, Linear<8, 2>)>(), dev.ones::<Rank1<4>, f32>());
    let growth = |passes: usize, kept: &mut dyn FnMut(Tensor1D<2, OwnedTape>)| {
        let before = live_bytes();
        (0..passes).for_each(|_| kept(model.forward(x.trace())));
        live_bytes() - before
    };
    let (leaked, mut held) = (growth(10_000, &mut drop), Vec::new());
    assert_eq!(growth(10_000, &mut drop), 0, "a trace that is dropped leaves memory behind");
    let hundred_traces = growth(100, &mut |y| held.push(y));
    assert!(leaked < hundred_traces, "{leaked} bytes, and 100 traces take {hundred_traces}");
}

#[test]
fn memory_is_flat_over_steps_and_traces_and_bounded_over_batch_sizes() {
    // One thread, so that every allocation is counted.
    let thread = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    thread.install(train);
    thread.install(drop_traces);
}
