//! What checkpointing saves. All tests of a process share the buffer pool, so this has only one.

mod common;

use common::memory::{Counting, live_bytes, peak};
use shapegrad::prelude::*;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

type Block = TransformerEncoderLayer<32, 4, 128>;
type Activations = Tensor<Rank3<8, 64, 32>, f32, Cpu, OwnedTape>;

/// One training step of 16 blocks: the gradients of the input, and of the first and last blocks.
fn step<M: Module<Activations, Output = Activations>>(wrap: fn(Block) -> M) -> Vec<f32> {
    let dev = Cpu::seeded(0);
    let blocks: [Block; 16] = dev.build();
    let (x, target) = (dev.sample_normal(), dev.sample_normal::<Rank3<8, 64, 32>, f32>());
    let gradients = mse_loss(blocks.clone().map(wrap).forward_mut(x.trace()), target).backward();
    assert_eq!(gradients.len(), 16 * 12 + 1);
    let weights = [0, 15].map(|n| gradients.get(&blocks[n].self_attn.out_proj.weight).to_vec());
    [gradients.get(&x).to_vec(), weights.concat()].concat()
}

#[test]
fn checkpointing_each_block_at_least_halves_the_peak() {
    // Bytes are counted by thread. The pool keeps what is freed, so the smaller side goes first.
    let thread = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    let (lean_gradients, lean) = thread.install(|| peak(|| step(Checkpointed)));
    let kept = thread.install(live_bytes).unsigned_abs();
    let (plain_gradients, more) = thread.install(|| peak(|| step(|block| block)));
    let plain = kept + more;
    println!("peak bytes: {lean} with checkpoints, {plain} without");
    assert!(2 * lean <= plain, "{lean} bytes with checkpoints, {plain} without");
    assert!(lean_gradients == plain_gradients && plain_gradients.iter().any(|&x| x != 0.0));
}
