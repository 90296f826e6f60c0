//! What checkpointing saves. The allocator counts the whole process, so this has only one test.

use shapegrad::prelude::*;
use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[allow(unsafe_code)]
// SAFETY: every request goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(LIVE.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: the caller's promise is the one that `System` asks for.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

type Block = TransformerEncoderLayer<32, 4, 128>;
type Activations = Tensor<Rank3<8, 64, 32>, f32, Cpu, OwnedTape>;

/// One training step of 16 blocks: the most bytes that the process has held so far, and the
/// gradients of the input and of the first and last blocks.
fn step<M: Module<Activations, Output = Activations>>(wrap: fn(Block) -> M) -> (usize, Vec<f32>) {
    let dev = Cpu::seeded(0);
    let blocks: [Block; 16] = dev.build();
    let (x, target) = (dev.sample_normal(), dev.sample_normal::<Rank3<8, 64, 32>, f32>());
    let gradients = mse_loss(blocks.clone().map(wrap).forward_mut(x.trace()), target).backward();
    assert_eq!(gradients.len(), 16 * 12 + 1);
    let weights = [0, 15].map(|n| gradients.get(&blocks[n].self_attn.out_proj.weight).to_vec());
    (PEAK.load(Relaxed), [gradients.get(&x).to_vec(), weights.concat()].concat())
}

#[test]
fn checkpointing_each_block_at_least_halves_the_peak() {
    // The buffer pool keeps what is freed, so the smaller side goes first.
    let (lean, lean_gradients) = step(Checkpointed);
    let (plain, plain_gradients) = step(|block| block);
    println!("peak bytes: {lean} with checkpoints, {plain} without");
    assert!(2 * lean <= plain, "{lean} bytes with checkpoints, {plain} without");
    assert!(lean_gradients == plain_gradients && plain_gradients.iter().any(|&x| x != 0.0));
}
