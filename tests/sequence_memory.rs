//! How much memory attention and its cache take. `-- --nocapture` prints the figures.
#![allow(unsafe_code)] // an allocator that counts

use shapegrad::prelude::*;
use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes on to the system's allocator, unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(LIVE.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// The most megabytes that the whole process has held so far, on all its threads.
fn peak() -> f64 {
    PEAK.load(Relaxed) as f64 / 1e6
}

/// The peak after a forward and a backward pass, inputs and gradients included.
fn attention_peak(length: usize) -> f64 {
    let (dev, normal) = (Cpu::default(), Distribution::Normal { mean: 0.0, std: 1.0 });
    let shape = (Const::<1>, length, Const::<64>);
    let inputs = [(); 3].map(|()| dev.sample_shaped::<_, f32>(shape, normal).unwrap());
    let [query, key, value] = inputs.each_ref().map(|x| x.trace().split_heads::<2>());
    let gradients = causal_attention(query, key, value).square().sum().backward();
    assert!(inputs.iter().all(|x| gradients.get(x).square().sum().item() > 0.0));
    peak()
}

/// What 1,000 more tokens add to the peak of a cache that holds 164 MB, and has room for them.
fn cache_growth() -> Result<f64, Error> {
    let token: Tensor<(Const<1>, Const<8>, One, Const<512>)> = Cpu::default().ones();
    let prompt = token.clone().broadcast::<Rank4<1, 8, 5000, 512>>();
    let mut cache = KeyValueCache::default();
    let _ = cache.append(prompt.clone(), prompt)?;
    let before = peak();
    for _ in 0..1000 {
        let _ = cache.append(token.clone(), token.clone())?;
    }
    Ok(peak() - before)
}

/// It is one test because the peak is the process's. Each part needs more than the one before.
#[test]
fn attention_is_linear_in_memory_and_its_cache_appends_in_place() -> Result<(), Error> {
    let [short, long] = [1024, 10_240].map(attention_peak);
    println!("attention peaks at {short:.1} MB for 1,024 positions, and {long:.1} MB for 10,240");
    // The pool rounds a size up by as much as a quarter. Whole score matrices would take 839 MB.
    assert!(long < 12.5 * short);

    let growth = cache_growth()?;
    println!("1,000 tokens add {growth:.3} MB to the cache's peak");
    assert!(growth < 1.0);
    Ok(())
}
