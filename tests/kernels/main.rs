//! Seeded property tests of the CPU kernels, on each instruction set: against naive loops, and
//! against the composed definitions.

#[path = "../common/mod.rs"]
mod common;
mod edges;
mod functions;
mod fused;
mod halves;
mod lines;
mod loops;
mod platform;
mod special;
mod weights;
mod widths;

use rand::RngExt;
use shapegrad::prelude::*;

type Rank4<E> = Tensor<(usize, usize, usize, usize), E>;

/// The source of one test's sizes and data.
struct Cases(Cpu);

impl Cases {
    fn size(&self, low: usize, high: usize) -> usize {
        self.0.generator().rng().random_range(low..=high)
    }

    fn pick<T: Copy>(&self, options: &[T]) -> T {
        options[self.size(0, options.len() - 1)]
    }

    fn normal<S: Shape>(&self, shape: S) -> Tensor<S> {
        self.0.sample_shaped(shape, Distribution::Normal { mean: 0.0, std: 1.0 }).unwrap()
    }

    fn any_layout(&self, dims: [usize; 4]) -> Rank4<f32> {
        self.any_layout_as(dims)
    }

    /// Contiguous, permuted, a strided part of something larger, or broadcast.
    fn any_layout_as<E: Float>(&self, [a, b, c, d]: [usize; 4]) -> Rank4<E> {
        let normal = |shape: (usize, usize, usize, usize)| self.normal(shape).cast::<E>();
        match self.size(0, 5) {
            0 => normal((a, c, d, b)).permute::<0, 3, 1, 2>(),
            1 => normal((a, b, d, c)).transpose::<2, 3>(),
            2 => normal((a, b, c + 1, 2 * d)).slice::<2>(1..).slice_step::<3>(.., 2),
            3 => normal((a, b, c, d + 3)).slice::<3>(3..),
            4 => self.normal((One, b, One, d)).cast::<E>().broadcast_shaped((a, b, c, d)),
            _ => normal((a, b, c, d)),
        }
        .detach()
    }
}

/// The fused ops that have a kernel for `f64` too.
const FUSED_IN_F64: &[&str] =
    &["Softmax", "CrossEntropy", "RowNorm", "BatchNorm", "GroupNorm", "MaxPool", "Resample"];

/// Runs `body`, which computes in `f64`, on primitives alone. That is the fused kernels' oracle.
fn composed<T>(body: impl FnOnce() -> T) -> T {
    shapegrad::without_kernels(FUSED_IN_F64, body)
}

/// Whether `.ci/memcheck` is running these tests. Valgrind is slow, so they then do less.
fn under_memcheck() -> bool {
    std::env::var_os("SHAPEGRAD_EXACT_MEMORY").is_some()
}

/// The result of `body`, which must have the same bits on 1, 2, 3 and 16 threads.
fn on_any_threads<E: Float>(body: impl Fn() -> Vec<E> + Sync) -> Vec<E> {
    static POOLS: std::sync::LazyLock<[rayon::ThreadPool; 4]> = std::sync::LazyLock::new(|| {
        [1, 2, 3, 16].map(|n| rayon::ThreadPoolBuilder::new().num_threads(n).build().unwrap())
    });
    if cfg!(target_arch = "wasm32") {
        return body();
    }
    if under_memcheck() {
        return POOLS[2].install(&body);
    }
    let results = POOLS.each_ref().map(|pool| pool.install(&body));
    for other in &results[1..] {
        let bits =
            |values: &[E]| values.iter().map(|x| x.to::<f64>().to_bits()).collect::<Vec<_>>();
        assert!(bits(other) == bits(&results[0]), "the number of threads changes the result");
    }
    results[0].clone()
}

/// Declares tests that run `$count` cases on each instruction set.
macro_rules! properties {
    ($(fn $name:ident($cases:ident; $count:literal) $body:block)*) => {$(
        #[test]
        fn $name() {
            let path = concat!(module_path!(), "::", stringify!($name)).trim_start_matches("kernels::");
            crate::common::on_each_instruction_set(path, || {
                for seed in 0..u64::div_ceil($count, if crate::under_memcheck() { 2 } else { 1 }) {
                    println!("seed {seed}");
                    let $cases = crate::Cases(shapegrad::Cpu::seeded(seed));
                    $body
                }
            });
        }
    )*};
}
use properties;
