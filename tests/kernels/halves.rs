//! The half types' casts, products and fused kernels: each result is that of `f32`, rounded once.

use crate::{Cases, Rank4, on_any_threads, properties, under_memcheck};
use shapegrad::prelude::*;

fn widened<S: Shape, E: Float>(x: Tensor<S, E>) -> Vec<f32> {
    x.to_vec().into_iter().map(E::to).collect()
}

/// The most that one rounding changes a number, as a share of it.
fn rounding_error<E: Float>() -> f64 {
    if E::DTYPE == DType::BF16 { 1.0 / 256.0 } else { 1.0 / 2048.0 }
}

#[track_caller]
fn assert_rounded_once<E: Float>(found: &[f32], exact: &[f64], depth: usize) {
    assert_eq!(found.len(), exact.len());
    let in_f32 = 2e-6 * depth as f64;
    for (at, (&found, exact)) in found.iter().zip(exact).enumerate() {
        let is_near =
            (f64::from(found) - exact).abs() <= exact.abs() * rounding_error::<E>() + in_f32;
        assert!(is_near, "{}: element {at} is {found}, not {exact}", E::DTYPE);
    }
}

fn check_product<E: Float>(cases: &Cases, batch: usize, [m, k, n]: [usize; 3]) {
    let a: Rank4<E> = cases.any_layout_as([1, batch, m, k]);
    let b: Rank4<E> = cases.any_layout_as([1, batch, k, n]);
    let found = on_any_threads(|| widened(a.clone().matmul(&b)));
    assert_rounded_once::<E>(&found, &a.cast::<f64>().matmul(b.cast::<f64>()).to_vec(), k);
}

/// A layer with a bias, and then the same weights stored by rows.
fn check_layer<E: Float>(cases: &Cases, [m, k, n]: [usize; 3]) {
    let x = cases.normal((m, k)).cast::<E>().detach();
    let mut layer = Dense::<usize, usize, E>::new(&cases.0, (k, n)).unwrap();
    layer.weight.assign(cases.normal((n, k)).cast::<E>());
    let exact = layer.cast::<f64>().forward(x.cast::<f64>()).to_vec();
    assert_rounded_once::<E>(&on_any_threads(|| widened(layer.forward(x.clone()))), &exact, k);

    let by_rows = cases.normal((k, n)).cast::<E>().detach();
    let exact = x.cast::<f64>().matmul(by_rows.cast::<f64>()).to_vec();
    assert_rounded_once::<E>(&on_any_threads(|| widened(x.clone().matmul(&by_rows))), &exact, k);
}

/// Each of the type's numbers widens exactly, and each tie and its neighbours round as `half` does.
fn check_casts<E: Float>(cases: &Cases, from_bits: fn(u16) -> E, rounded: fn(f32) -> E) {
    let bits = |x: f32| if x.is_nan() { u32::MAX } else { x.to_bits() };
    let all: Vec<E> = (0..=u16::MAX).map(from_bits).collect();
    let exact: Vec<f32> = all.iter().map(|&x| x.to()).collect();
    let found = cases.0.tensor_from_vec(all, (exact.len(),)).unwrap().cast::<f32>().to_vec();
    assert!(found.into_iter().map(bits).eq(exact.iter().copied().map(bits)));

    let mut values = vec![f32::from_bits(0x7f80_0001), f32::from_bits(u32::MAX), 65520.0];
    for pair in exact.windows(2) {
        let tie = (f64::from(pair[0]).midpoint(f64::from(pair[1]))) as f32;
        values.extend([pair[0], tie.next_down(), tie, tie.next_up()]);
    }
    values.extend([f32::MAX, f32::from_bits(0x7f7f_8000), 1e-45]);
    let x = cases.0.tensor_from_vec(values.clone(), (values.len(),)).unwrap();
    for step in [1, 3] {
        let found = widened(x.clone().slice_step::<0>(.., step).cast::<E>());
        for (&value, found) in values.iter().step_by(step).zip(found) {
            assert_eq!(bits(found), bits(rounded(value).to()), "{value:e} as {}", E::DTYPE);
        }
    }
}

/// The values and the input's gradient of each kernel that goes by rows.
fn by_rows<E: Float>(
    cases: &Cases,
    x: Tensor<(usize, usize), E>,
    dy: Tensor<(usize, usize), E>,
) -> [Vec<f32>; 7] {
    let (rows, len) = x.shape();
    let norm = RowNorm::<usize, true, E>::new(&cases.0, len).unwrap();
    let labels = cases
        .0
        .tensor_from_vec((0..rows).map(|row| (row * 7 % len) as i64).collect(), (rows,))
        .unwrap();
    let gradient = |loss: Tensor<(), E, Cpu, OwnedTape>| widened(loss.backward().get(&x));
    [
        on_any_threads(|| widened(x.clone().softmax::<1>())),
        on_any_threads(|| widened(x.clone().log_softmax::<1>())),
        on_any_threads(|| widened(norm.forward(x.clone()))),
        gradient((norm.forward(x.trace()) * dy.clone()).sum()),
        widened(cross_entropy(x.clone(), labels.clone())),
        gradient(cross_entropy(x.trace(), labels)),
        gradient((x.trace().softmax::<1>() * dy).sum()),
    ]
}

properties! {
    fn casts_round_to_the_nearest_and_keep_subnormal_numbers(cases; 1) {
        check_casts(&cases, bf16::from_bits, bf16::from_f32);
        check_casts(&cases, f16::from_bits, f16::from_f32);
    }

    fn small_products(cases; 100) {
        let (batch, sizes) = (cases.pick(&[1, 1, 3]), [cases.size(1, 30), cases.size(1, 70), cases.size(1, 140)]);
        check_product::<bf16>(&cases, batch, sizes);
        check_product::<f16>(&cases, batch, sizes);
    }

    fn products_that_cross_block_edges(cases; 4) {
        let large = [[150, 257, 70], [150, 531, 33], [30, 33, 1100], [1160, 515, 3]];
        for sizes in if under_memcheck() { vec![cases.pick(&large)] } else { large.to_vec() } {
            check_product::<bf16>(&cases, 1, sizes);
            check_product::<f16>(&cases, 1, sizes);
        }
    }

    fn layers_on_a_few_rows(cases; 16) {
        let (k, n) = cases.pick(&[(200, 131), (257, 300), (2101, 67)]);
        let sizes = [cases.size(1, 26), k, if under_memcheck() { 67 } else { n }];
        check_layer::<bf16>(&cases, sizes);
        check_layer::<f16>(&cases, sizes);
    }

    fn a_product_keeps_its_nans_and_infinities_apart(cases; 20) {
        let [m, k, n] = [cases.pick(&[1, 5, 30]), cases.size(1, 70), cases.size(2, 90)];
        // The padding of an odd sum must not meet the infinity, nor a neighbour's NaN this column.
        let mut weights = vec![bf16::ONE; k * n];
        (weights[k - 1], weights[k]) = (bf16::INFINITY, bf16::NAN);
        let by_columns = cases.0.tensor_from_vec(weights, (n, k)).unwrap().transpose::<0, 1>();
        let by_rows = cases.0.tensor_from_vec(by_columns.to_vec(), (k, n)).unwrap();
        for weights in [by_columns, by_rows] {
            let y = widened(cases.0.full_shaped((m, k), bf16::ONE).unwrap().matmul(weights));
            for row in y.chunks(n) {
                assert!(row[0] == f32::INFINITY && row[1].is_nan() && row[2..].iter().all(|&x| x == k as f32));
            }
        }
    }

    fn kernels_that_go_by_rows_are_those_of_f32(cases; 6) {
        // The mean over a power of two rows divides exactly.
        let shape = (cases.pick(&[1, 4, 64]), cases.pick(&[5, 37, 300]));
        let [x, dy] = [(); 2].map(|()| cases.normal(shape).cast::<bf16>().detach());
        let [rounded @ .., softmax_gradient] = by_rows(&cases, x.clone(), dy.clone());
        let [wide @ .., wide_softmax_gradient] = by_rows(&cases, x.cast::<f32>().detach(), dy.cast::<f32>().detach());
        for (n, (found, wide)) in rounded.into_iter().zip(wide).enumerate() {
            let expected = Vec::from_iter(wide.into_iter().map(|x| bf16::from_f32(x).to_f32()));
            assert!(found == expected, "result {n} for {shape:?}");
        }
        // This one starts from a softmax that has been rounded.
        let wide = Vec::from_iter(wide_softmax_gradient.into_iter().map(f64::from));
        crate::common::assert_close(&softmax_gradient, &wide, 1e-2);
    }
}
