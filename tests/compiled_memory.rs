//! The memory of compiled steps. The allocator is shared by all threads, so this is one test.

mod common;

use common::memory::{Counting, live_bytes, peak};
use common::{on_threads, sgd};
use shapegrad::prelude::*;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

type Rows = Tensor<(usize, Const<64>)>;

fn train<
    M: Module<
            Tensor<(usize, Const<64>), f32, Cpu, OwnedTape>,
            Output = Tensor<(usize, Const<64>), f32, Cpu, OwnedTape>,
        >,
>(
    (model, sgd): &mut (M, Sgd),
    x: Rows,
) -> Result<(), Error> {
    let gradients = model.forward_mut(x.traced()).square().mean().backward_for(model);
    sgd.update(model, &gradients)
}

fn start<M: Params + Build<Cpu>>() -> (M, Sgd) {
    let model: M = Cpu::default().build();
    let sgd = sgd(&model, 1e-3);
    (model, sgd)
}

fn rows(count: usize) -> Rows {
    Cpu::default().ones_shaped((count, Const)).unwrap()
}

/// The most that `step` holds at once, from an empty allocator.
fn peak_of(step: impl FnOnce() -> Result<(), Error>) -> usize {
    Cpu::default().release_memory().unwrap();
    peak(|| step().unwrap()).1
}

fn is_flat_as_sizes_change() {
    let mut step = compile(start::<(Linear<64, 4>, Tanh, Linear<4, 64>)>(), train);
    // Each of the first sizes comes four times, and so gets a plan. Each later one comes once.
    let mut run = |n: usize| step.run(rows(1 + if n < 5000 { n / 4 } else { n } % 97)).unwrap();
    let mut held_after = |runs: std::ops::Range<usize>| {
        runs.for_each(&mut run);
        Cpu::default().release_memory().unwrap();
        live_bytes()
    };
    let early = held_after(0..4 * 97 * 2);
    let planned = held_after(4 * 97 * 2..4 * 97 * 12);
    let late = held_after(5000..10_000);
    assert!(planned.max(late) <= early + (64 << 10), "{early}, {planned} and then {late} bytes");
}

fn is_no_more_than_plain<M>()
where
    M: Build<Cpu>
        + Module<
            Tensor<(usize, Const<64>), f32, Cpu, OwnedTape>,
            Output = Tensor<(usize, Const<64>), f32, Cpu, OwnedTape>,
        >,
{
    let (mut plain, mut step) = (start::<M>(), compile(start::<M>(), train));
    (0..4).for_each(|_| step.run(rows(2000)).unwrap());
    let plain = peak_of(|| train(&mut plain, rows(2000)));
    let compiled = peak_of(|| step.run(rows(2000)));
    assert!(compiled <= plain, "{compiled} bytes compiled, and {plain} plain");
}

/// The bytes that a served model holds at first and after some runs, over those of its floats.
fn shares_held_by_a_served_model(in_int8: bool) -> [f64; 2] {
    type Model = (Embedding<2048, 256>, [Linear<256, 256>; 4], LinearNoBias<256, 2048>);
    let held = || {
        Cpu::default().release_memory().unwrap();
        live_bytes() as f64
    };
    let before = held();
    let mut model: Model = Cpu::default().build();
    model.2.weight = model.0.weight.clone();
    let floats = held() - before;
    let served =
        compile_inference(model, |model, ids: Tensor<(usize,), i64>| model.try_forward(ids));
    let served = if in_int8 { served.int8() } else { served };
    let at_first = held() - before;
    for n in 0..12 {
        assert!(served.run(Cpu::default().ones_shaped((1 + n % 3,)).unwrap()).is_ok());
    }
    [at_first / floats, (held() - before) / floats]
}

#[test]
fn compiled_steps_take_no_more_memory_than_plain_ones() {
    type Block = Residual<(Gelu, Linear<64, 256>, Gelu, Linear<256, 64>)>;
    on_threads(1, || {
        for (in_int8, most) in [(false, 1.05), (true, 0.3)] {
            let shares = shares_held_by_a_served_model(in_int8);
            assert!(shares.iter().all(|&share| share < most), "{shares:?}");
        }
        is_flat_as_sizes_change();
        is_no_more_than_plain::<[Block; 6]>();
        is_no_more_than_plain::<[Checkpointed<Block>; 6]>();
    });
}
