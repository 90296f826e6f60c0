//! How much memory attention and its cache take. `-- --nocapture` prints the figures.

mod common;

use common::memory::{Counting, peak};
use shapegrad::prelude::*;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The most megabytes that `work` holds at once. It gets one thread, so that all are counted.
fn megabytes(work: impl FnOnce() + Send) -> f64 {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().expect("a thread starts");
    pool.install(|| peak(work).1) as f64 / 1e6
}

/// Makes inputs, and runs a forward and a backward pass.
fn attend(length: usize) {
    let (dev, normal) = (Cpu::default(), Distribution::Normal { mean: 0.0, std: 1.0 });
    let shape = (Const::<1>, length, Const::<64>);
    let inputs = [(); 3].map(|()| dev.sample_shaped::<_, f32>(shape, normal).unwrap());
    let [query, key, value] = inputs.each_ref().map(|x| x.trace().split_heads::<2>());
    let gradients = causal_attention(query, key, value).square().sum().backward();
    assert!(inputs.iter().all(|x| gradients.get(x).square().sum().item() > 0.0));
}

/// One step of training for the stock block, with its dropout, from making it to updating it.
fn train_block(length: usize) {
    let (dev, normal) = (Cpu::default(), Distribution::Normal { mean: 0.0, std: 1.0 });
    let mut block: TransformerEncoderLayer<64, 2, 256> = dev.build();
    assert!(block.self_attn.dropout.rate > 0.0);
    let mut adam = Adam::new(&block, AdamConfig::default());
    let x = dev.sample_shaped::<_, f32>((Const::<1>, length, Const::<64>), normal).unwrap();
    let gradients = block.forward_mut(x.traced()).square().mean().backward();
    adam.update(&mut block, &gradients).unwrap();
}

/// What 1,000 more tokens add to the peak of a cache that holds 164 MB, and has room for them.
fn cache_growth() -> Result<f64, Error> {
    let token: Tensor<(Const<1>, Const<8>, One, Const<512>)> = Cpu::default().ones();
    let prompt = token.clone().broadcast::<Rank4<1, 8, 5000, 512>>();
    let mut cache = KeyValueCache::default();
    let _ = cache.append(prompt.clone(), prompt)?;
    Ok(megabytes(|| {
        for _ in 0..1000 {
            let _ = cache.append(token.clone(), token.clone()).unwrap();
        }
    }))
}

/// It is one test, whose parts need ever larger buffers, so that no idle one hides an allocation.
#[test]
fn attention_is_linear_in_memory_and_its_cache_appends_in_place() -> Result<(), Error> {
    let [short, long] = [1024, 10_240].map(|length| megabytes(|| attend(length)));
    println!("attention peaks at {short:.1} MB for 1,024 positions, and {long:.1} MB for 10,240");
    // The pool rounds a size up by as much as a quarter. Whole score matrices would take 839 MB.
    assert!(long < 12.5 * short);

    Cpu::default().release_memory()?;
    let block = megabytes(|| train_block(10_240));
    println!("the stock block trains at 10,240 positions in {block:.1} MB");
    assert!(block < 100.0);

    let growth = cache_growth()?;
    println!("1,000 tokens add {growth:.3} MB to the cache's peak");
    assert!(growth < 1.0);
    Ok(())
}
