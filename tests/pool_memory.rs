//! Memory over a long run. The allocator belongs to the process, so these checks are one test.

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

    // An allocator that kept a block of every size would hold hundreds of times one step's memory.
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
    // Otherwise the blocks that training has left would go back in the middle of a measurement.
    thread.install(|| Cpu::default().release_memory()).unwrap();
    thread.install(drop_traces);
}

/// `.ci/memcheck` rests on this: a block with room to spare would hide an overrun.
#[test]
#[cfg(debug_assertions)]
fn in_exact_mode_an_array_takes_exactly_its_bytes_and_is_not_kept() {
    const VARIABLE: &str = "SHAPEGRAD_EXACT_MEMORY";
    if std::env::var_os(VARIABLE).is_none() {
        let mut again = common::child::only(std::thread::current().name().unwrap(), None);
        return common::child::assert_passed(again.env(VARIABLE, "1").output().unwrap());
    }
    let dev = Cpu::default();
    let taken = |len: usize| peak(|| drop(dev.ones_shaped::<_, u8>((len,)))).1;
    taken(1);
    let before = live_bytes();
    assert_eq!(taken(1002), taken(1001) + 1);
    assert_eq!(live_bytes(), before);
}
