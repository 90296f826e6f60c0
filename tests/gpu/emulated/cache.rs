//! The allocator under whole training steps.

use super::{assert_survives, command, for_each_case};
use crate::device;
use crate::memory::draws;
use shapegrad::prelude::*;

/// The emulator's other tests have exact blocks.
#[test]
#[ignore = "needs g++"]
fn graphs_run_in_split_segments() {
    let test = "compiled::a_replay_is_one_graph_with_the_bits_of_a_plain_step";
    assert_survives(&mut command(test, ""), &[]);
}

/// GPT-2's sizes, with two of its layers.
type Gpt = (
    Embedding<50304, 768, bf16, Cuda>,
    [TransformerEncoderLayer<768, 12, 3072, Gelu, bf16, Cuda>; 2],
    Linear<768, 50304, bf16, Cuda>,
);

/// No kernel runs, and the GPU is so large that a want of memory never trims the cache.
#[test]
#[ignore = "needs g++"]
fn ragged_lengths_keep_the_cache_near_the_need() {
    let cases = ["shuffled", "rising"]
        .map(|order| (format!("dry=1 mebibytes=4000000 lengths={order}"), &[][..]));
    for_each_case(&cases, |case| {
        let is_rising = case == 1;
        let dev = device();
        let mut model: Gpt = dev.build();
        let mut adam = AdamW::new(&model, AdamWConfig::default());
        let mut lengths = draws(300, 64.0, 1025.0);
        if is_rising {
            lengths.sort();
        }
        let mut losses = Vec::new();
        let mut segments = Vec::new();
        for length in lengths {
            let ids = dev.zeros_shaped::<_, i64>((8usize, length)).unwrap();
            let loss = cross_entropy(model.forward_mut(ids.clone().traced()), ids);
            losses.push(loss.detach());
            adam.update(&mut model, &loss.backward()).unwrap();
            segments.push(dev.memory_use().segments);
        }
        let usage = dev.memory_use();
        let ratio = usage.peak_reserved as f64 / usage.peak_live as f64;
        let late = segments[299] - segments[199];
        println!("{ratio:.2} times the need, {late} segments in the last 100 steps, {usage:?}");
        assert!(ratio <= 1.5);
        // Giving every segment back after each step would keep to that too, but slowly.
        assert!(late <= if is_rising { 100 } else { 10 });
    });
}
