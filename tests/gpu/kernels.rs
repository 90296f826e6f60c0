//! The GPU against the CPU, at sizes that take several blocks and passes, and on special values.

use crate::common::{assert_close, assert_runs};
use shapegrad::prelude::*;

/// Evaluates `$body` on both devices with one seed, and compares the lists of results. The GPU must
/// not decline any of `$kernels`.
macro_rules! alike {
    ($tolerance:expr, $([$($kernels:literal),*],)? |$dev:ident| $body:expr) => {{
        let found = assert_runs(&[$($($kernels),*)?], || {
            let $dev = &crate::device();
            $body
        });
        let expected = {
            let $dev = &Cpu::default();
            $body
        };
        for (n, (found, expected)) in found.iter().zip(&expected).enumerate() {
            println!("result {n} at line {}", line!());
            assert_close(found, expected, $tolerance);
        }
    }};
}

fn read<S: Shape, E: Element, D: Device, T: Tape>(x: Tensor<S, E, D, T>) -> Vec<f64> {
    x.to_vec().into_iter().map(E::to).collect()
}

fn normal<S: Shape, E: Float, D: Device>(dev: &D, shape: S) -> Tensor<S, E, D> {
    dev.sample_shaped(shape, Distribution::Normal { mean: 0.0, std: 1.0 }).unwrap()
}

fn below<S: Shape, E: Element, D: Device>(dev: &D, shape: S, high: usize) -> Tensor<S, E, D> {
    dev.sample_shaped(shape, Distribution::Uniform { low: 0.0, high: high as f64 }).unwrap()
}

/// The output, and the gradients of `inputs` for a random gradient of it.
fn with_gradients<S: Shape, R: Shape, E: Float, D: Device>(
    y: Tensor<R, E, D, OwnedTape>,
    inputs: &[&Tensor<S, E, D>],
) -> Vec<Vec<f64>> {
    let (value, flat) = (y.detach(), (y.num_elements(),));
    let gradients =
        (y.reshape_shaped(flat) * normal::<_, E, D>(value.device(), flat)).sum().backward();
    [read(value)].into_iter().chain(inputs.iter().map(|x| read(gradients.get(*x)))).collect()
}

#[test]
#[ignore = "needs a GPU"]
fn one_seed_draws_the_same_numbers() {
    alike!(0.0, |dev| [
        read(below::<_, f32, _>(dev, (1000,), 1)),
        read(below::<_, bf16, _>(dev, (1000,), 1)),
        read(below::<_, i32, _>(dev, (1000,), 64)),
        read(dev.sample::<Rank1<1000>, bool>(Distribution::Bernoulli(0.3))),
        read(dev.sample::<Rank1<1000>, bf16>(Distribution::Uniform { low: 10.0, high: 11.0 })),
    ]);
    alike!(1e-14, |dev| [read(normal::<_, f64, _>(dev, (1000,)))]);
}

#[test]
#[ignore = "needs a GPU"]
fn releasing_memory_leaves_live_tensors() {
    alike!(0.0, |dev| {
        let live = below::<_, f32, _>(dev, (1000,), 1);
        drop(live.clone() + 1.0);
        dev.release_memory().unwrap();
        [read(live * 2.0)]
    });
}

#[test]
#[ignore = "needs a GPU"]
fn casts_and_integers_keep_their_rules() {
    let floats = [f32::NAN, f32::INFINITY, -3e38, 3e9, 300.7, -0.9, -129.5, 65520.0, 1e-7, 0.0];
    let (left, right) = ([7, -7, 7, -7, i64::MIN, i64::MAX, 300, 0], [2, 2, -2, -2, -1, 2, 7, 5]);
    alike!(0.0, |dev| {
        let (x, a, b) = (|| dev.tensor(floats), || dev.tensor(left), dev.tensor(right));
        [
            read(x().cast::<i64>()),
            read(x().cast::<i32>()),
            read(x().cast::<i8>()),
            read(x().cast::<u8>()),
            read(x().cast::<bool>()),
            read(x().cast::<f16>()),
            read(x().cast::<bf16>()),
            read(a().cast::<u8>()),
            read(a() / &b),
            read(a() % &b),
            read(a() * &b),
        ]
    });
}

#[test]
#[ignore = "needs a GPU"]
fn long_reductions() {
    alike!(0.0, |dev| {
        let x: Tensor<_, f32, _> = below::<_, i32, _>(dev, (3, 1100, 37), 100).cast();
        [
            read(x.clone().sum()),
            read(x.clone().sum_axis::<0>()),
            read(x.clone().sum_axis::<1>()),
            read(x.clone().transpose::<0, 2>().max_axis::<1>()),
            read((-x.clone() - 1.0).max_axis::<1>()),
            read(x.clone().argmax::<1>()),
            read(x.slice::<1>(5..9).cumsum::<2>()),
            read(dev.ones::<Rank1<40_000>, f16>().sum()),
        ]
    });
}

#[test]
#[ignore = "needs a GPU"]
fn long_sorts_are_stable_with_nan_last() {
    alike!(0.0, |dev| {
        let x: Tensor<_, f32, _> = below::<_, i32, _>(dev, (1300, 2), 50).cast();
        let x = (x - 1.0).sqrt().floor();
        [
            read(x.clone().sort::<0>().1),
            read(x.clone().sort_descending::<0>().1),
            read(x.clone().argmin::<0>()),
            read(x.max_axis::<1>()),
        ]
    });
}

#[test]
#[ignore = "needs a GPU"]
fn an_embedding_with_repeated_ids() {
    alike!(1e-6, |dev| {
        let (table, ids) =
            (normal::<_, f32, _>(dev, (20, 12)), below::<_, i64, _>(dev, (7, 100), 20));
        with_gradients(table.trace().index_select::<0>(ids), &[&table])
    });
}

#[test]
#[ignore = "needs a GPU"]
fn long_rows_and_columns() {
    alike!(
        2e-5,
        [
            "Softmax",
            "SoftmaxGradient",
            "RowNorm",
            "RowNormGradient",
            "CrossEntropy",
            "CrossEntropyGradient"
        ],
        |dev| {
            let x = normal::<_, f32, _>(dev, (3, Const::<1500>)) + 5.0;
            let norm = dev.build::<LayerNorm<1500, f32, _>>();
            let labels = below::<_, i64, _>(dev, (3,), 1500);
            [
                with_gradients(x.trace().log_softmax::<1>(), &[&x]),
                with_gradients(norm.forward(x.trace()), &[&x]),
                with_gradients(cross_entropy(x.trace(), labels), &[&x]),
            ]
            .concat()
        }
    );
    alike!(1e-4, ["BatchNorm", "BatchNormGradient"], |dev| {
        let x = normal::<_, f32, _>(dev, (6, Const::<35>, 15, 15)) + 100.0;
        let mut norm = dev.build::<BatchNorm2d<35, f32, _>>();
        let mut results = with_gradients(norm.forward_mut(x.trace()), &[&x]);
        results.push(read(norm.running_var));
        results
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_convolution_and_a_pool() {
    alike!(
        2e-5,
        ["Conv", "ConvInputGradient", "ConvWeightGradient", "MaxPool", "MaxPoolGradient"],
        |dev| {
            let [x, weight] =
                [(2, 3, 20, 17), (5, 3, 3, 3)].map(|dims| normal::<_, f32, _>(dev, dims));
            let y = x.trace().conv(weight.trace(), None, Window::new(3).square(), 1);
            with_gradients(y.max_pool(Window::new(3).stride(2).square()), &[&x, &weight])
        }
    );
}

fn attend<E: Float, D: Device>(dev: &D) -> Vec<Vec<f64>> {
    let mut results = Vec::new();
    // Whole tiles, ragged ones, one query on a cache, and queries that see no key.
    for (queries, keys, depth, causal) in [
        (128, 128, 16, true),
        (70, 150, 48, true),
        (130, 65, 16, false),
        (1, 70, 16, true),
        (90, 20, 16, true),
    ] {
        let [q, k, v] = [(4, queries), (2, keys), (2, keys)].map(|(heads, rows)| {
            normal::<(usize, usize, usize, usize), E, D>(dev, (2, heads, rows, depth))
        });
        results.extend(assert_runs(&["Attention", "AttentionGradient"], || {
            let y = match causal {
                true => causal_attention(q.trace(), k.trace(), v.trace()),
                false => attention(q.trace(), k.trace(), v.trace()),
            };
            with_gradients(y, &[&q, &k, &v])
        }));
    }
    // Heads that are views of one projection, with masks.
    let layer: MultiHeadAttention<32, 2, E, D> = dev.build();
    let x = normal::<_, E, D>(dev, (2, 80, Const::<32>));
    let padding = dev.sample::<Rank2<2, 80>, bool>(Distribution::Bernoulli(0.3));
    let allowed = dev.sample::<Rank2<80, 80>, bool>(Distribution::Bernoulli(0.05));
    let options = AttentionOptions::default().padding(&padding).allowed(&allowed);
    results.extend(assert_runs(&["Attention", "AttentionGradient"], || {
        with_gradients(layer.forward((x.trace(), options)), &[&x])
    }));
    results
}

#[test]
#[ignore = "needs a GPU"]
fn attention_on_the_tensor_cores() {
    alike!(3e-3, |dev| attend::<f16, _>(dev));
    alike!(2e-2, |dev| attend::<bf16, _>(dev));
}

#[test]
#[ignore = "needs a GPU"]
fn an_update_of_more_tensors_than_one_launch_takes() {
    alike!(1e-6, |dev| {
        let mut weights: Vec<_> = (0..60).map(|n| normal::<_, f32, _>(dev, (n * 41,))).collect();
        let mut adam = AdamW::new(&weights, AdamWConfig::default());
        for _ in 0..2 {
            let loss = weights.iter().map(|w| w.trace().square().sum()).reduce(|a, b| a + b);
            adam.update(&mut weights, &loss.unwrap().backward()).unwrap();
        }
        weights.into_iter().map(read).collect::<Vec<_>>()
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_norm_of_constant_data_is_zero() -> Result<(), Error> {
    let dev = &crate::device();
    for (len, value) in [(12, 1.7f32), (768, 54321.9), (100, 1000000.3), (2500, -7e30), (9, 3e38)] {
        let x = dev.full_shaped((2usize, 4usize, len), value)?;
        let layer = RowNorm::<usize, true, f32, Cuda>::new(dev, len)?;
        // Group norm has no kernel here, so it is the composed definition.
        let group = GroupedNorm::<usize, usize, f32, Cuda>::new(dev, (2, 4))?;
        let mut batch = BatchNorm::<usize, 1, f32, Cuda>::new(dev, 4)?;
        let zeros = vec![0.0; 8 * len];
        assert_close(&read(layer.forward(x.clone())), &zeros, 0.0);
        assert_close(&read(group.forward(x.clone())), &zeros, 0.0);
        assert_close(&read(batch.forward_mut(x.traced())), &zeros, 0.0);
    }
    Ok(())
}
