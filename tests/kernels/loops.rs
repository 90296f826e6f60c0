//! The primitives against naive loops.

use crate::common::assert_close;
use crate::{Cases, Rank4, on_any_threads, properties, under_memcheck};
use shapegrad::prelude::*;

type Matrix = Tensor<(usize, usize)>;

/// The products of the row-major `[.., m, k]` and `[.., k, n]`.
fn naive_product(left: &[f32], right: &[f32], [m, k, n]: [usize; 3]) -> Vec<f64> {
    let mut expected = vec![0.0; left.len() / k * n];
    for (row, sums) in expected.chunks_mut(n).enumerate() {
        for deep in 0..k {
            let terms = &right[(row / m * k + deep) * n..][..n];
            for (sum, &term) in sums.iter_mut().zip(terms) {
                *sum += f64::from(left[row * k + deep]) * f64::from(term);
            }
        }
    }
    expected
}

/// Compares a product of `work` multiply-adds in each type with `expected`.
fn check_both_types(
    work: usize,
    in_f32: impl Fn() -> Vec<f32> + Sync,
    in_f64: impl Fn() -> Vec<f64> + Sync,
    expected: impl FnOnce() -> Vec<f64>,
) {
    let (singles, doubles) = (on_any_threads(in_f32), on_any_threads(in_f64));
    if under_memcheck() && work > 1 << 16 {
        // There, memory that no kernel has written is NaN. The naive loops would take minutes.
        return assert!(!singles.iter().any(|x| x.is_nan()) && !doubles.iter().any(|x| x.is_nan()));
    }
    let expected = expected();
    assert_close(&singles, &expected, 1e-5);
    assert_close(&doubles, &expected, 1e-12);
}

fn check_product(cases: &Cases, batch: [usize; 2], [m, k, n]: [usize; 3]) {
    // One seed gives each type the same numbers and layouts.
    fn operands<E: Float>(seed: usize, dims: [[usize; 4]; 2]) -> [Rank4<E>; 2] {
        let cases = Cases(Cpu::seeded(seed as u64));
        dims.map(|dims| cases.any_layout_as(dims))
    }
    let seed = cases.size(0, 1 << 30);
    let dims = [[batch[0], batch[1], m, k], [batch[0], batch[1], k, n]];
    let ([a, b], [wide_a, wide_b]) = (operands::<f32>(seed, dims), operands::<f64>(seed, dims));
    check_both_types(
        m * k * n,
        || a.clone().matmul(&b).to_vec(),
        || wide_a.clone().matmul(&wide_b).to_vec(),
        || naive_product(&a.to_vec(), &b.to_vec(), [m, k, n]),
    );
}

fn check_layer(layer: &Dense<usize, usize>, x: &Matrix) {
    let (m, k, bias) = (x.dims()[0], x.dims()[1], layer.bias.to_vec());
    let (wide_layer, wide_x) = (layer.cast::<f64>(), x.cast::<f64>());
    let expected = || {
        let weight = layer.weight.detach().transpose::<0, 1>().to_vec();
        let sums = naive_product(&x.to_vec(), &weight, [m, k, bias.len()]);
        sums.iter().zip(bias.iter().cycle()).map(|(sum, &bias)| sum + f64::from(bias)).collect()
    };
    check_both_types(
        m * k * bias.len(),
        || layer.forward(x.clone()).to_vec(),
        || wide_layer.forward(wide_x.clone()).to_vec(),
        expected,
    );
}

properties! {
    fn small_products(cases; 300) {
        check_product(&cases, [1, cases.pick(&[1, 1, 3])], [cases.size(1, 20), cases.size(1, 40), cases.size(1, 70)]);
    }

    fn batches_of_tiny_products(cases; 40) {
        check_product(&cases, [cases.size(1, 3), cases.pick(&[2, 7, 500])], [cases.size(1, 4), cases.size(1, 4), cases.size(1, 9)]);
    }

    fn products_that_cross_block_edges(cases; 40) {
        let sizes = [[3, 150, 301], [7, 257, 530], [2, 97, 1100]].map(|options| cases.pick(&options));
        check_product(&cases, [1, 1], if sizes == [301, 530, 1100] { [301, 257, 1100] } else { sizes });
    }

    fn linear_layers_of_many_shapes(cases; 24) {
        let [m, k, n] = [[21, 131, 400], [70, 257, 300], [33, 100, 333]].map(|options| cases.pick(&options));
        let matrix = |rows, columns| cases.any_layout([1, 1, rows, columns]).select::<0>(0).select::<0>(0);
        let (x, mut layer) = (matrix(m, k), Dense::<usize, usize>::new(&cases.0, (k, n)).unwrap());
        layer.weight.assign(matrix(n, k));
        check_layer(&layer, &x);
    }

    fn linear_layers_on_a_few_rows(cases; 30) {
        let (m, (k, n)) = (cases.size(1, 26), cases.pick(&[(45, 10), (200, 131), (257, 300), (1100, 67)]));
        let (x, layer) = (cases.normal((m, k)), Dense::<usize, usize>::new(&cases.0, (k, n)).unwrap());
        check_layer(&layer, &x);
    }

    fn a_few_rows_times_a_very_large_matrix(cases; 3) {
        // What counts is the memory that it spans, so a few columns of it will do.
        let (m, k, n) = (cases.size(1, 16), cases.size(513, 530), cases.size(64, 400));
        let padded = cases.normal((k, n)).pad_shaped::<1>(4096 - n, 0, 0.0);
        let (b, wide_b) = (padded.clone().slice::<1>(4096 - n..).detach(), padded.cast::<f64>().slice::<1>(4096 - n..).detach());
        let a = cases.any_layout([1, 1, m, k]).select::<0>(0).select::<0>(0);
        let expected = || naive_product(&a.to_vec(), &b.to_vec(), [m, k, n]);
        check_both_types(m * k * n, || a.clone().matmul(&b).to_vec(), || a.cast::<f64>().matmul(&wide_b).to_vec(), expected);
    }

    fn normal_draws_are_those_of_f64(cases; 4) {
        let (seed, normal) = (cases.size(0, 1000) as u64, Distribution::Normal { mean: 1.0, std: 2.0 });
        let expected = Cpu::seeded(seed).sample_shaped::<_, f64>((100_003,), normal).unwrap().to_vec();
        let found: Vec<f32> = on_any_threads(|| Cpu::seeded(seed).sample_shaped((100_003,), normal).unwrap().to_vec());
        assert_close(&found, &expected, 1e-6);
    }

    fn the_first_few_in_order_are_those_of_a_stable_sort(cases; 20) {
        let odd = [f32::NAN, -f32::NAN, -0.0, 0.0, f32::INFINITY, f32::NEG_INFINITY, -1.5, 2.0];
        let values: Vec<f32> = (0..cases.size(1, 90)).map(|_| cases.pick(&odd)).collect();
        let (len, count) = (values.len(), cases.size(0, values.len()));
        let order = |a: f32, b: f32| a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan()));
        let [mut up, mut down] = [(); 2].map(|()| Vec::from_iter(0..len as i64));
        up.sort_by(|&a, &b| order(values[a as usize], values[b as usize]));
        down.sort_by(|&a, &b| order(values[b as usize], values[a as usize]));
        let x = cases.0.tensor_from_vec(values, (len,)).unwrap();
        assert_eq!(x.clone().sort::<0>().1.to_vec(), up);
        assert_eq!(x.topk_shaped::<0>(count).1.to_vec(), down[..count]);
    }

    fn pointwise_ops_on_any_layouts(cases; 60) {
        let dims = [cases.size(1, 3), cases.size(1, 20), cases.size(1, 40), cases.size(1, 70)];
        let (a, b) = (cases.any_layout(dims), cases.any_layout(dims));
        let row = cases.normal((dims[3],));
        let (left, right, last) = (a.to_vec(), b.to_vec(), row.to_vec());
        let expected: Vec<f32> = (0..left.len()).map(|n| (left[n] * right[n]).max(0.0) - last[n % dims[3]] + 2.0).collect();
        assert_eq!(on_any_threads(|| ((&a * &b).relu() - &row + 2.0).to_vec()), expected);
        assert_eq!(a.to_vec(), left, "a shared operand was overwritten");
        let rounded: Vec<f16> = left.iter().map(|&x| f16::from_f32(x)).collect();
        assert_eq!(a.cast::<f16>().to_vec(), rounded);
    }

    fn copies_keep_the_logical_order(cases; 60) {
        let dims = [cases.size(1, 3), cases.size(1, 40), cases.size(1, 30), cases.size(1, 70)];
        let x = cases.any_layout(dims);
        let values = on_any_threads(|| x.to_vec());
        for _ in 0..200 {
            let index = dims.map(|size| cases.size(0, size - 1));
            assert_eq!(values[index.iter().zip(dims).fold(0, |n, (at, size)| n * size + at)], x.get(index));
        }
    }

    fn pointwise_ops_on_half_types_and_integers(cases; 20) {
        let dims = [1, cases.size(1, 3), cases.size(1, 20), cases.size(1, 70)];
        let (a, b) = (cases.any_layout(dims).cast::<f16>(), cases.any_layout(dims).cast::<f16>());
        let pairs = || a.to_vec().into_iter().zip(b.to_vec());
        assert_eq!((&a * &b).to_vec(), Vec::from_iter(pairs().map(|(a, b)| a * b)));
        assert_eq!(a.clone().lt(&b).to_vec(), Vec::from_iter(pairs().map(|(a, b)| a < b)));
        let sums = pairs().map(|(a, b)| a.to::<i16>() + b.to::<i16>());
        assert_eq!((a.cast::<i16>() + b.cast::<i16>()).to_vec(), Vec::from_iter(sums));
    }

    fn optimizer_steps_are_those_of_f64(cases; 12) {
        let len = cases.pick(&[0, 0, 1 << 14]) + cases.size(1, 40);
        let (start, target) = (cases.normal((len,)), cases.normal((len,)));
        macro_rules! steps {
            ($Optimizer:ty, $E:ty) => {{
                let mut weight = start.cast::<$E>().detach().trainable();
                let mut optimizer = <$Optimizer>::new(&weight, Default::default());
                for _ in 0..3 {
                    let loss = (weight.trace() * target.cast::<$E>().detach()).sum();
                    optimizer.update(&mut weight, &loss.backward()).unwrap();
                }
                weight.to_vec()
            }};
        }
        assert_close(&on_any_threads(|| steps!(Sgd, f32)), &steps!(Sgd, f64), 1e-6);
        assert_close(&on_any_threads(|| steps!(Adam, f32)), &steps!(Adam, f64), 1e-6);
        assert_close(&on_any_threads(|| steps!(RmsProp, f32)), &steps!(RmsProp, f64), 1e-6);
    }

    fn narrow_types_reduce_scan_and_sort_as_their_widened_copies_do(cases; 16) {
        let dims = [cases.size(1, 2), cases.pick(&[1, 3, 131]), cases.size(1, 2), cases.pick(&[1, 33, 257])];
        let dims = cases.pick(&[dims, dims, dims, [1, 2, 1, 4200]]);
        let x = (cases.any_layout(dims) * 40.0).detach();
        macro_rules! check {
            ($Narrow:ty, $Wide:ty, $Running:ty) => {{
                let narrow = x.cast::<$Narrow>().slice::<3>(dims[3] / 200..).detach();
                let wide = narrow.cast::<$Wide>().detach();
                check!(narrow, wide, $Narrow, sum() sum_axis::<1>() sum_axis::<3>() max() max_axis::<1>() min_axis::<3>());
                check!(narrow, wide, i64, argmax::<1>() argmax::<3>() argmin::<3>());
                assert_eq!(narrow.clone().sort::<3>().1.to_vec(), wide.sort::<3>().1.to_vec());
                let totals = narrow.cast::<$Running>().cumsum::<3>().cast::<$Narrow>();
                assert_eq!(narrow.cumsum::<3>().to_vec(), totals.to_vec());
            }};
            ($narrow:ident, $wide:ident, $E:ty, $($op:ident $(::<$axis:literal>)? ())*) => {$(
                let expected = $wide.clone().$op$(::<$axis>)?().cast::<$E>().to_vec();
                assert_eq!($narrow.clone().$op$(::<$axis>)?().to_vec(), expected, stringify!($op));
            )*};
        }
        check!(bf16, f32, f64);
        check!(i8, i64, i64);
    }

    fn the_top_few_of_a_long_line_are_the_head_of_its_sort(cases; 2) {
        let x = (cases.normal((cases.size(33_000, 40_000),)) * 2.0).cast::<i8>();
        let count = cases.size(1, 300);
        assert_eq!(x.clone().topk_shaped::<0>(count).1.to_vec(), x.sort_descending::<0>().1.to_vec()[..count]);
    }

    fn the_gradient_of_a_lookup_sums_each_rows_hits(cases; 12) {
        let (rows, columns, hits) = (cases.size(1, 9), cases.pick(&[1, 5]), cases.pick(&[7, 1500, 4000]));
        // Most hits are on the last row, so its sum is long and the others' are short.
        let index = Vec::from_iter((0..hits).map(|_| cases.size(0, 4 * rows).min(rows - 1) as i64));
        let (table, dy) = (cases.normal((2, rows, columns)), cases.normal((2, hits, columns)));
        let mut expected = vec![0.0; 2 * rows * columns];
        for (n, term) in dy.to_vec().into_iter().enumerate() {
            let row = n / columns / hits * rows + index[n / columns % hits] as usize;
            expected[row * columns + n % columns] += f64::from(term);
        }
        let index = cases.0.tensor_from_vec(index, (hits,)).unwrap();
        let gradients = (table.trace().index_select::<1>(index) * dy).sum().backward();
        assert_close(&gradients.get(&table).to_vec(), &expected, 1e-5);
    }

    fn reductions_on_any_layouts(cases; 40) {
        let dims = [cases.size(1, 3), cases.pick(&[1, 5, 131]), cases.size(1, 4), cases.pick(&[1, 33, 300])];
        let x = cases.any_layout(dims);
        let values = x.cast::<f64>().to_vec();
        let fold = |axis: usize, combine: fn(f64, f64) -> f64| -> Vec<f64> {
            let (len, inner) = (dims[axis], dims[axis + 1..].iter().product::<usize>());
            let line = |n: usize| values[n / inner * len * inner + n % inner..].iter().step_by(inner).take(len);
            (0..values.len() / len).map(|n| line(n).copied().reduce(combine).unwrap()).collect()
        };
        assert_close(&on_any_threads(|| x.clone().sum_axis::<1>().to_vec()), &fold(1, |a, b| a + b), 1e-5);
        assert_close(&on_any_threads(|| x.clone().sum_axis::<3>().to_vec()), &fold(3, |a, b| a + b), 1e-5);
        assert_close(&x.clone().max_axis::<1>().to_vec(), &fold(1, f64::max), 0.0);
        assert_close(&x.clone().min_axis::<3>().to_vec(), &fold(3, f64::min), 0.0);
        let squares = values.iter().map(|x| x * x).sum();
        assert_close(&on_any_threads(|| x.clone().square().sum().to_vec()), &[squares], 1e-5);
    }
}
