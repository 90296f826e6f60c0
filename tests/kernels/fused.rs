//! The fused kernels against the composed definitions, at sizes that cross their blocks.

use crate::common::{assert_close, assert_runs};
use crate::{FUSED_IN_F64, composed, on_any_threads, properties, under_memcheck};
use shapegrad::prelude::*;

/// Compares `$body`, and the gradient of each input, with its composed definition in `f64`. `$E` is
/// the type. Each of `$kernels` must run in `f32`, and in `f64` if they have that type.
macro_rules! compare {
    ($kernels:expr, [$($input:ident),*], $E:ident => $body:expr) => {{
        macro_rules! run {
            ($Type:ty) => {{
                #[allow(dead_code)]
                type $E = $Type;
                $(let $input = $input.cast::<$Type>().detach();)*
                let y = { $(let $input = $input.trace();)* $body };
                let wave = (0..y.num_elements()).map(|n| ((n % 17).pow(2) % 17) as $Type / 8.0 - 1.0).collect();
                let (values, wave) = (y.to_vec(), y.device().tensor_from_vec(wave, y.shape()).unwrap());
                let gradients = (y * wave).sum().backward();
                vec![values, $(gradients.get(&$input).to_vec()),*]
            }};
        }
        check($kernels, &|| run!(f32), &|| run!(f64));
    }};
}

type Run<'a, E> = &'a (dyn Fn() -> Vec<Vec<E>> + Sync);

fn check(kernels: &[&str], in_f32: Run<'_, f32>, in_f64: Run<'_, f64>) {
    // Under valgrind the definitions would take most of the time.
    let expected = (!under_memcheck()).then(|| composed(in_f64));
    check_type(kernels, in_f32, expected.as_deref(), 5e-5);
    if kernels.iter().any(|kernel| FUSED_IN_F64.contains(kernel)) {
        check_type(kernels, in_f64, expected.as_deref(), 1e-12);
    }
}

fn check_type<E: Float>(
    kernels: &[&str],
    run: Run<'_, E>,
    expected: Option<&[Vec<f64>]>,
    tolerance: f64,
) {
    let mut found = &on_any_threads(|| assert_runs(kernels, || run().concat()))[..];
    // Under valgrind, memory that no kernel has written is NaN.
    assert!(!found.iter().any(|x| x.to::<f64>().is_nan()));
    for expected in expected.unwrap_or_default() {
        assert_close(found.split_off(..expected.len()).unwrap(), expected, tolerance);
    }
}

const CONV: &[&str] = &["Conv", "ConvInputGradient", "ConvWeightGradient"];
const ATTENTION: &[&str] = &["Attention", "AttentionGradient"];
const RESAMPLE: &[&str] = &["Resample"];
const ROW_NORM: &[&str] = &["RowNorm", "RowNormGradient"];
const SOFTMAX: &[&str] = &["Softmax", "SoftmaxGradient"];

properties! {
    fn convolutions(cases; 60) {
        let (groups, inputs, outputs) = cases.pick(&[(1, 1, 33), (1, 3, 16), (1, 24, 7), (1, 64, 70), (2, 5, 18), (19, 1, 1), (3, 1, 2)]);
        let sides = [(); 2].map(|()| [cases.size(1, 4), cases.pick(&[1, 1, 2, 3]), cases.size(0, 3), cases.pick(&[1, 1, 2])]);
        let [height, width] = sides.map(|[kernel, _, _, dilation]| dilation * kernel + cases.size(0, 18));
        let [down, across] = sides.map(|[k, s, p, d]| Window::new(k).stride(s).padding(p).dilation(d));
        let x = cases.any_layout([cases.size(1, 3), groups * inputs, height, width]);
        let (weight, bias) = (cases.any_layout([groups * outputs, inputs, sides[0][0], sides[1][0]]), cases.normal((groups * outputs,)));
        compare!(CONV, [x, weight, bias], E => x.conv(weight, Some(&bias), (down, across), groups));
    }

    fn plain_three_by_three_convolutions(cases; 24) {
        let [inputs, outputs] = [(); 2].map(|()| cases.pick(&[16, 17, 24, 32, 40, 64]));
        let x = cases.any_layout([cases.size(3, 12), inputs, cases.size(7, 17), cases.size(7, 17)]);
        let (weight, bias) = (cases.any_layout([outputs, inputs, 3, 3]), cases.normal((outputs,)));
        let window = Window::new(3).padding(cases.pick(&[1, 1, 0, 2])).square();
        compare!(CONV, [x, weight, bias], E => x.conv(weight, Some(&bias), window, 1));
    }

    fn pointwise_convolutions(cases; 12) {
        let [inputs, outputs] = [(); 2].map(|()| cases.pick(&[1, 7, 32, 300]));
        let x = cases.any_layout([cases.size(2, 4), inputs, cases.size(1, 9), cases.size(1, 9)]).slice::<0>(1..).detach();
        let (weight, bias) = (cases.any_layout([outputs, inputs, 1, 1]), cases.normal((outputs,)));
        compare!(CONV, [x, weight, bias], E => x.conv(weight, Some(&bias), Window::new(1).square(), 1));
    }

    fn max_pools(cases; 40) {
        let kernel = cases.size(1, 3);
        let window = Window::new(kernel).stride(cases.size(1, 3)).padding(cases.size(0, kernel / 2));
        let x = cases.any_layout([cases.size(1, 5), cases.size(1, 40), cases.size(3, 16), cases.size(3, 16)]);
        compare!(&["MaxPool", "MaxPoolGradient"], [x], E => x.max_pool(window.square()));
    }

    fn average_pools_and_upsampling(cases; 30) {
        let kernel = cases.size(1, 3);
        let window = Window::new(kernel).stride(cases.size(1, 3)).padding(cases.size(0, kernel / 2));
        let x = cases.any_layout([cases.size(1, 5), cases.size(1, 40), cases.size(3, 16), cases.size(3, 16)]);
        let size = (x.dims()[2] * kernel, x.dims()[3] * cases.size(1, 3));
        compare!(RESAMPLE, [x], E => x.avg_pool(window.square()));
        let any = (cases.size(1, 20), cases.size(1, 20));
        compare!(RESAMPLE, [x], E => x.upsample(size, Nearest));
        compare!(RESAMPLE, [x], E => x.upsample(any, Bilinear));
        compare!(RESAMPLE, [x], E => x.adaptive_avg_pool(any));
        compare!(RESAMPLE, [x], E => x.clone().avg_pool(window.square()).upsample(size, Nearest).square().sum().grad(&x));
    }

    fn recurrences(cases; 24) {
        let (batch, length, inputs, hidden) = (cases.pick(&[1, 5, 19]), cases.size(1, 9), cases.size(1, 9), cases.pick(&[3, 16, 70]));
        let (x, first, second) = (cases.normal((batch, length, inputs)), cases.normal((batch, hidden)), cases.normal((batch, hidden)));
        let (padded, reverse) = (cases.pick(&[false, true]), cases.pick(&[false, true]));
        let lengths: Vec<usize> = (0..batch).map(|_| if padded { cases.size(0, length) } else { length }).collect();
        // The backend declines a few rows, which do not repay packing the weight.
        let kernels: &[&str] = if batch * length > 4 { &["Recurrence", "RecurrenceGradient"] } else { &[] };
        // Compares the outputs plus the last state, and then a gradient of those.
        macro_rules! check {
            ($Cell:ty, [$($part:ident),*], $state:expr, $last:pat => $sum:expr) => {
                let mut layer = Recurrent::<$Cell, usize, usize>::new(&cases.0, (inputs, hidden)).unwrap();
                layer.reverse = reverse;
                let (weight, bias) = (layer.weight_hh.detach(), layer.bias_hh.detach());
                for second_order in [false, true] {
                    compare!(kernels, [x, weight, bias, $($part),*], E => {
                        let mut layer = layer.cast::<E>();
                        (layer.weight_hh, layer.bias_hh) = (weight.split_tape().0.trainable(), bias.split_tape().0.trainable());
                        let (y, $last) = layer.forward((x.clone(), Some($state), &lengths));
                        let y = y + $sum.unsqueeze::<1>();
                        if second_order { y.square().sum().grad(&x) } else { y }
                    });
                }
            };
        }
        check!(LstmCell, [first, second], (first, second), (hidden, cell) => hidden + cell * 0.5);
        check!(GruCell, [first], first, hidden => hidden);
    }

    fn attention_on_parts_of_one_projection(cases; 8) {
        let (groups, shared, depth) = (cases.size(1, 2), cases.size(1, 2), cases.pick(&[3, 16]));
        let x = cases.normal((2, cases.pick(&[5, 77]), groups * (shared + 2), depth));
        compare!(ATTENTION, [x], E => {
            let parts = x.split::<2>(&[groups * shared, groups, groups]);
            let [q, k, v] = [0, 1, 2].map(|n| parts[n].clone().transpose::<1, 2>());
            causal_attention(q, k, v)
        });
    }

    fn attention_with_and_without_masks(cases; 40) {
        let (batch, groups, shared) = (cases.size(1, 2), cases.size(1, 2), cases.size(1, 2));
        let (queries, keys, depth) = (cases.pick(&[1, 4, 31, 77, 270]), cases.pick(&[1, 9, 77, 270, 520]), cases.pick(&[3, 16, 50]));
        let q = cases.any_layout([batch, groups * shared, queries, depth]) * 0.5;
        let (k, v) = (cases.any_layout([batch, groups, keys, depth]), cases.any_layout([batch, groups, keys, cases.size(1, 40)]));
        let allowed = cases.0.sample_shaped::<_, bool>((queries, keys), Distribution::Bernoulli(0.3)).unwrap();
        let (real, kind) = (allowed.clone().select::<0>(0), cases.size(0, 3));
        compare!(ATTENTION, [q, k, v], E => match kind {
            0 => attention(q, k, v),
            1 => causal_attention(q, k, v),
            2 => masked_attention(q, k, v, &real),
            _ => masked_attention(q, k, v, &allowed),
        });
    }

    fn attention_with_a_bias_a_scale_and_dropout(cases; 48) {
        let (batch, groups, shared) = (cases.pick(&[1, 2, 19]), cases.size(1, 2), cases.size(1, 2));
        let lengths: &[usize] = if batch > 2 { &[1, 9, 33] } else { &[1, 4, 31, 77, 140] };
        let (queries, keys, depth) = (cases.pick(lengths), cases.pick(lengths), cases.pick(&[3, 16]));
        let keys = if batch * groups == 1 { keys * 4 } else { keys };
        let scores = [batch, groups * shared, queries, keys];
        let q = cases.any_layout([batch, groups * shared, queries, depth]) * 0.5;
        let [k, v] = [depth, cases.size(1, 20)].map(|depth| cases.any_layout([batch, groups, keys, depth]));
        let stretched = cases.size(0, 7);
        let bias = cases.any_layout(std::array::from_fn(|axis| if stretched >> axis & 1 == 1 { 1 } else { scores[axis] }));
        let hidden = bias.clone().lt(cases.pick(&[-1.0, 1.0]));
        let bias = cases.pick(&[&bias, &bias.clone().mask_fill(&hidden, f32::NEG_INFINITY)]).clone();
        let (scale, rate, causal) = (cases.pick(&[0.3, 1.0, 0.0, -0.5]), cases.pick(&[0.0, 0.3]), cases.pick(&[false, true]));
        compare!(ATTENTION, [q, k, v, bias], E => {
            let mut dropout = Dropout::<0>::new(&Cpu::seeded(1), rate).unwrap();
            let options = dropout.training(|dropout| AttentionOptions::default().dropout(dropout)).scale(scale);
            let options = if causal { options.causal() } else { options };
            macro_rules! typed {
                ($B:ty, $H:ty, $L:ty) => { options.bias(&bias.realize::<($B, $H, $L, usize)>().unwrap()) };
            }
            attention_with(q, k, v, match stretched {
                0 => typed!(usize, usize, usize),
                1 => typed!(One, usize, usize),
                2 => typed!(usize, One, usize),
                3 => typed!(One, One, usize),
                4 => typed!(usize, usize, One),
                5 => typed!(One, usize, One),
                6 => typed!(usize, One, One),
                _ => typed!(One, One, One),
            })
        });
    }

    fn norms(cases; 30) {
        let dims = [cases.size(2, 5), cases.size(1, 40), cases.size(2, 20), cases.pick(&[7, 16, 33, 1100])];
        let x = cases.normal((dims[0], dims[1].min(4000 / dims[3]), dims[2], dims[3])) + 5.0;
        let (weight, bias) = (cases.normal((dims[3],)), cases.normal((dims[3],)));
        compare!(ROW_NORM, [x, weight, bias], E => {
            let mut norm = RowNorm::<usize, true, E>::new(&cases.0, dims[3]).unwrap();
            (norm.weight, norm.bias) = (weight.split_tape().0.trainable(), bias.split_tape().0.trainable());
            norm.forward(x)
        });
        compare!(ROW_NORM, [x], E => RowNorm::<usize, false, E, Cpu, NoBias>::new(&cases.0, dims[3]).unwrap().forward(x));
        let (weight, bias) = (cases.normal((x.dims()[1],)), cases.normal((x.dims()[1],)));
        compare!(&["BatchNorm", "BatchNormGradient"], [x, weight, bias], E => {
            let mut norm = BatchNorm::<usize, 1, E>::new(&cases.0, x.dims()[1]).unwrap();
            (norm.weight, norm.bias) = (weight.split_tape().0.trainable(), bias.split_tape().0.trainable());
            norm.forward_mut(x)
        });
    }

    fn group_norms(cases; 24) {
        let (groups, members) = (cases.size(1, 6), cases.pick(&[1, 3, 8, 50]));
        let dims = (cases.size(1, 3), cases.size(4, 30), cases.size(4, 30), groups * members);
        let x = (cases.normal(dims) + cases.normal((dims.3,)) + 5.0).permute::<0, 3, 1, 2>();
        let (weight, bias) = (cases.normal((dims.3,)), cases.normal((dims.3,)));
        for second_order in [false, true] {
            compare!(&["GroupNorm", "GroupNormGradient"], [x, weight, bias], E => {
                let mut norm = GroupedNorm::<usize, usize, E>::new(&cases.0, (groups, dims.3)).unwrap();
                (norm.weight, norm.bias) = (weight.split_tape().0.trainable(), bias.split_tape().0.trainable());
                let y = norm.forward(x.clone());
                if second_order { y.sin().sum().grad(&x) } else { y }
            });
        }
    }

    fn softmax_and_cross_entropy(cases; 30) {
        let dims = [1, cases.size(1, 3), cases.size(1, 40), cases.pick(&[1, 10, 16, 47, 1100])];
        let x = cases.any_layout(dims);
        let classes = Distribution::Uniform { low: 0.0, high: dims[3] as f64 };
        let labels = cases.0.sample_shaped::<_, i64>((1, dims[1], dims[2]), classes).unwrap();
        compare!(SOFTMAX, [x], E => x.softmax::<-1>());
        compare!(SOFTMAX, [x], E => x.log_softmax::<2>());
        compare!(&["CrossEntropy", "CrossEntropyGradient"], [x], E => cross_entropy(x, &labels));
    }

    fn f64_keeps_the_smallest_probabilities(cases; 1) {
        let (logits, label) = (cases.0.tensor([[0.0f64, -100.0, -700.0]]), cases.0.tensor([0i64]));
        let gradient = cross_entropy(logits.trace(), &label).backward().get(&logits);
        for found in [gradient.to_vec(), logits.softmax::<1>().to_vec()] {
            assert_close(&[found[1] / (-100f64).exp(), found[2] / (-700f64).exp()], &[1.0; 2], 1e-15);
        }
    }
}
