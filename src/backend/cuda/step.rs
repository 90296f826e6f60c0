//! Random draws and optimizer updates: the kernels whose arguments differ from step to step.

use super::gpu::Gpu;
use super::launch::{Argument, THREADS, Words};
use super::recording::Live;
use super::source::{COEFFICIENTS, MEMBERS, Module, PIECE};
use crate::array::Array;
use crate::element::{DType, Distribution, random::Key};
use crate::error::Result;
use crate::kernel::{MAX_STATE, Rule, Update};
use crate::shape::{Dims, Layout};

/// The kernels' `Key`.
impl Argument for Key {
    fn pack(&self, words: &mut Words<'_>) {
        words.push(&[&self.0, &Live::Key(*self)]);
    }
}

/// A probability as `Key::trial` takes it.
pub fn bar(probability: f64) -> u64 {
    (probability * (1u64 << 53) as f64).ceil() as u64
}

pub fn random(gpu: &Gpu, dims: Dims, dtype: DType, from: Distribution, key: Key) -> Result<Array> {
    let output = gpu.try_empty(Layout::contiguous(dims), dtype)?;
    let (name, parameters) = match from {
        Distribution::Uniform { low, high } => {
            (c"uniform", [low, high, from.ceiling(dtype)].map(f64::to_bits))
        }
        Distribution::Normal { mean, std } => (c"normal", [mean, std, 0.0].map(f64::to_bits)),
        Distribution::Bernoulli(probability) => (c"bernoulli", [bar(probability), 0, 0]),
    };
    let kernel = (Module::Random(dtype), name);
    gpu.launch_each(kernel, dims.count(), &[&output, &key, &parameters]);
    Ok(output)
}

/// The words in the kernel's `Member`.
const MEMBER_WORDS: usize = 8 + MAX_STATE + COEFFICIENTS;
const _: () = assert!(8 * (1 + MEMBERS * MEMBER_WORDS) <= 4096, "a kernel's arguments are limited");

struct Batch<'a, 'b>(&'a [Update<'b>]);

fn blocks(update: &Update<'_>) -> usize {
    update.weight.count().div_ceil(PIECE)
}

impl Argument for Batch<'_, '_> {
    fn pack(&self, words: &mut Words<'_>) {
        let (end, mut first_block) = (words.list.len() + MEMBERS * MEMBER_WORDS, 0);
        for update in self.0 {
            words.push(&[&first_block, &update.weight.count(), &*update.weight, update.gradient]);
            update.state.iter().for_each(|state| state.as_deref().cloned().pack(words));
            let gradient = update.gradient.layout();
            let channels_and_pixels = match gradient.is_contiguous() {
                true => [1, 1],
                false => [gradient.dims[1], gradient.dims[2..].iter().product()],
            };
            words.push(&[&update.rounded.as_deref().cloned(), &channels_and_pixels]);
            let coefficients = Live::Coefficients(update.coefficients);
            coefficients.pack(words);
            coefficients.append_to(&mut words.list);
            first_block += blocks(update);
        }
        words.list.resize(end, 0);
    }
}

pub fn update(gpu: &Gpu, rule: Rule, updates: &[Update<'_>]) {
    let runs = updates.chunk_by(|a, b| a.gradient.dtype() == b.gradient.dtype());
    for batch in runs.flat_map(|run| run.chunks(MEMBERS)) {
        let kernel = (Module::Update(batch[0].gradient.dtype(), rule), c"update");
        // Empty tensors are launched too, so that a graph lists the coefficients of every update.
        let blocks = batch.iter().map(blocks).sum::<usize>().max(1);
        gpu.launch(kernel, [blocks, THREADS], &[&batch.len(), &Batch(batch)]);
    }
}
