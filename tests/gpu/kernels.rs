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

/// One line in several bands, lines side by side, many short lines, and lines of one step.
const SCANNED: [(usize, usize, usize); 5] =
    [(1, 9001, 1), (2, 300, 37), (3, 2100, 2), (70, 5, 3), (2, 1, 2)];

#[test]
#[ignore = "needs a GPU"]
fn scans_of_long_and_of_many_lines() {
    for dims in SCANNED {
        alike!(0.0, ["Scan", "LinearScan", "RunningArgMax"], |dev| {
            let x = below::<_, i64, _>(dev, dims, 1000);
            let (peaks, positions) = (x.clone().cast::<f32>() - 0.5).sqrt().cummax::<1>();
            [
                read(x.clone().cumsum::<1>()),
                read(x.clone().cast::<f32>().transpose::<0, 1>().cumsum::<0>()),
                read(x.clone().cast::<u8>().cumsum::<1>()),
                read((x.clone() * 2 + 1).cumprod::<1>() % 1000),
                read(x.clone().cummax::<1>().1),
                read(x.flip::<1>()),
                read(peaks),
                read(positions),
            ]
        });
        alike!(1e-12, |dev| {
            let [x, noise] = [(); 2].map(|()| normal::<_, f64, _>(dev, dims));
            let decay = noise * 0.01 + 0.999;
            [
                with_gradients(x.trace().cumsum::<1>(), &[&x]),
                with_gradients(x.trace().discounted_sum::<1>(0.999), &[&x]),
                with_gradients(x.trace().linear_scan::<1>(decay.trace()), &[&x, &decay]),
                with_gradients(decay.trace().cumprod::<1>(), &[&decay]),
            ]
            .concat()
        });
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_scan_survives_stretches_whose_products_leave_the_range() {
    alike!(0.0, |dev| {
        let line = |first: f64, rest: f64| {
            let mut values = vec![rest; 5000];
            values[0] = first;
            dev.tensor_from_vec(values, (5000,)).unwrap()
        };
        [
            read(line(0.0, 3.0).cumprod::<0>()),
            read(line(f64::INFINITY, 0.5).cumprod::<0>()),
            read(line(0.5f64.powi(1000), 2.0).cumprod::<0>().slice::<0>(..2000).ln().round()),
            read(line(0.0, 0.0).linear_scan::<0>(line(3.0, 3.0))),
            read(line(f64::INFINITY, 1.0).linear_scan::<0>(line(0.5, 0.5))),
        ]
    });
}

#[test]
#[ignore = "needs a GPU"]
fn long_sorts_are_stable_with_nan_last() {
    alike!(0.0, |dev| {
        let x: Tensor<_, f32, _> = below::<_, i32, _>(dev, (4300, 3), 50).cast();
        let x = (x - 1.0).sqrt().floor();
        [
            read(x.clone().sort::<0>().1),
            read(x.clone().sort_descending::<0>().1),
            read(x.clone().sort::<1>().1),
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

/// Each kernel that moves 16 bytes at once, on a matrix that starts `offset` elements into its buffer.
fn spans<E: Float, D: Device>(
    dev: &D,
    dims @ (rows, len): (usize, usize),
    offset: usize,
) -> Result<Vec<Vec<f64>>, Error> {
    let buffer = normal::<_, E, D>(dev, (offset + rows * len,));
    let x = || buffer.trace().slice::<0>(offset..).reshape_shaped(dims);
    let [weight, bias] = [(); 2].map(|()| normal::<_, E, D>(dev, (len,)).trainable());
    let mut layer = RowNorm::<usize, true, E, D>::new(dev, len)?;
    let mut batch = BatchNorm::<usize, 1, E, D>::new(dev, len)?;
    (layer.weight, batch.weight, batch.bias) = (weight.clone(), weight.clone(), bias.clone());
    let labels = below::<_, i64, D>(dev, (rows,), len);
    let results = [
        with_gradients(x().softmax::<1>(), &[&buffer]),
        with_gradients(x().log_softmax::<1>(), &[&buffer]),
        with_gradients(cross_entropy(x(), labels), &[&buffer]),
        with_gradients(layer.forward(x()), &[&buffer, &weight]),
        with_gradients(batch.forward_mut(x()), &[&buffer, &weight, &bias]),
    ];
    Ok(results.concat())
}

#[test]
#[ignore = "needs a GPU"]
fn rows_that_are_whole_ragged_or_misaligned() {
    for (dims, offset) in [((9, 64), 0), ((9, 64), 3), ((70, 37), 0), ((5, 600), 4), ((40, 3), 1)] {
        alike!(1e-13, |dev| spans::<f64, _>(dev, dims, offset).unwrap());
        alike!(1e-5, |dev| spans::<f32, _>(dev, dims, offset).unwrap());
        alike!(
            1e-2,
            ["Softmax", "CrossEntropyGradient", "RowNormGradient", "BatchNormGradient"],
            |dev| spans::<bf16, _>(dev, dims, offset).unwrap()
        );
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_batch_norm_of_more_bands_than_a_block_adds_up() {
    alike!(1e-12, ["BatchNorm", "BatchNormGradient"], |dev| {
        let x = normal::<_, f64, _>(dev, (132_000, Const::<9>)) + 3.0;
        let mut norm = dev.build::<BatchNorm1d<9, f64, _>>();
        with_gradients(norm.forward_mut(x.trace()), &[&x])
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

/// Adds dropout to options, which only a layer that is training can do.
#[derive(Params)]
struct Dropping {
    dropout: Dropout<30>,
}

impl<'a> Module<AttentionOptions<'a>> for Dropping {
    type Output = AttentionOptions<'a>;

    fn try_forward(&self, options: Self::Output) -> Result<Self::Output, Error> {
        Ok(options.dropout(&self.dropout))
    }
}

/// Attention of `[2, 4, 70, depth]` queries on 2 groups of 90 keys, with the gradient of its bias.
fn attend_with<S: Shape, B: Float, D: Device>(
    bias: Tensor<S, B, D>,
    depth: usize,
    options: AttentionOptions<'_>,
) -> Vec<Vec<f64>> {
    let dev = bias.device();
    let [q, k, v] = [(4, 70), (2, 90), (2, 90)].map(|(heads, rows)| {
        normal::<(usize, usize, usize, usize), f16, D>(dev, (2, heads, rows, depth))
    });
    assert_runs(&["Attention", "AttentionGradient"], || {
        let y = attention_with(q.trace(), k.trace(), v.trace(), options.bias(&bias.trace()));
        let value = y.detach();
        let gradients = (y * normal::<_, f16, D>(dev, value.shape())).sum().backward();
        let inputs = [q, k, v].map(|x| read(gradients.get(&x)));
        [read(value), read(gradients.get(&bias))].into_iter().chain(inputs).collect()
    })
}

#[test]
#[ignore = "needs a GPU"]
fn attention_with_a_bias_and_dropout() {
    alike!(3e-3, |dev| {
        let (mut layer, plain) = (Dropping { dropout: dev.build() }, AttentionOptions::default);
        let padding = dev.sample::<Rank2<2, 90>, bool>(Distribution::Bernoulli(0.3));
        let for_each_head = || normal::<_, f32, _>(dev, (4, 70, 90));
        // Most keys are hidden, and some queries see none.
        let hiding = (normal::<_, f32, _>(dev, (70, 90)) - 2.0).relu().ln();
        let mut dropping = || layer.forward_mut(plain());
        [
            attend_with(normal::<_, f16, _>(dev, (2, 4, 70, 90)), 16, plain()),
            attend_with(normal::<_, f16, _>(dev, (2, One, One, 90)), 16, plain().causal()),
            attend_with(normal::<_, f16, _>(dev, (90, 70)).transpose::<0, 1>(), 16, plain()),
            attend_with(hiding, 16, dropping()),
            attend_with(for_each_head(), 16, dropping().causal().padding(&padding)),
            // At this depth the keys' gradient and the values' take a pass each.
            attend_with(for_each_head(), 112, dropping().causal()),
        ]
        .concat()
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_stock_block_drops_attention_weights_in_the_kernel() {
    alike!(3e-3, ["Attention", "AttentionGradient"], |dev| {
        let mut layer: MultiHeadAttention<32, 2, f16, _> = dev.build();
        layer.dropout.rate = 0.3;
        let x = normal::<_, f16, _>(dev, (2, 80, Const::<32>));
        with_gradients(layer.forward_mut(x.trace()), &[&x])
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_half_type_update_keeps_masters_and_follows_an_edit() {
    alike!(0.0, ["MixedUpdate"], |dev| {
        let mut weights: Vec<_> =
            (0..30).map(|n| normal::<_, bf16, _>(dev, (n, 5, 3, 2)).trainable()).collect();
        // Each step is too small to move a weight of 1, and each product is exact.
        let config = SgdConfig { lr: 0.5f64.powi(10), momentum: None, weight_decay: None };
        let mut sgd = Sgd::new(&weights, config);
        for step in 0..8 {
            if step == 4 {
                let edited = weights[7].detach().relu();
                weights[7].assign(&edited);
            }
            // The gradients lie as those of a convolution's weights do.
            let loss = weights.iter().map(|w| {
                let slopes = normal::<_, bf16, _>(dev, (w.shape().0, 3, 2, 5));
                (slopes.transpose::<1, 3>().transpose::<2, 3>() * w.trace()).sum()
            });
            let gradients = loss.reduce(|a, b| a + b).unwrap().backward();
            sgd.update(&mut weights, &gradients).unwrap();
        }
        weights.into_iter().map(read).collect::<Vec<_>>()
    });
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
