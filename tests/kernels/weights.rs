//! Products with weights that `compile_inference` has packed, in floats and in int8.

use crate::{on_any_threads, properties};
use shapegrad::prelude::*;

type Matrix = Tensor<(usize, usize)>;

/// `x × weightᵀ + bias`, which must be the same in the first run and in a replay.
fn served(weight: &Matrix, bias: &Tensor<(usize,)>, x: &Matrix, in_int8: bool) -> Vec<f32> {
    let (n, k) = weight.shape();
    let mut layer: Dense<usize, usize> = Dense::new(&Cpu::default(), (k, n)).unwrap();
    (layer.weight, layer.bias) = (weight.clone(), bias.clone());
    let served = compile_inference(layer, |layer, x: Matrix| Ok(-layer.try_forward(x)?));
    let served = if in_int8 { served.int8() } else { served };
    let run = || (-served.run(x.clone()).unwrap()).to_vec();
    let (first, [.., replayed]) = (on_any_threads(run), [(); 4].map(|()| run()));
    assert!(first.iter().zip(&replayed).all(|(a, b)| a.to_bits() == b.to_bits()));
    first
}

fn exact(weight: &Matrix, bias: &Tensor<(usize,)>, x: &Matrix) -> Vec<f64> {
    let [weight, x] = [weight, x].map(|x| x.clone().cast::<f64>());
    (x.matmul(weight.transpose::<0, 1>()) + bias.clone().cast::<f64>()).to_vec()
}

/// The root of the mean squared difference.
fn error(seen: &[f32], right: &[f64]) -> f64 {
    let squares = seen.iter().zip(right).map(|(&seen, right)| (f64::from(seen) - right).powi(2));
    (squares.sum::<f64>() / right.len() as f64).sqrt()
}

properties! {
    fn packed_products_are_right(cases; 14) {
        let m = cases.pick(&[1, 2, 5, 7, 16, 49, 200]);
        let (k, n) = (cases.pick(&[3, 32, 67, 530]), cases.pick(&[1, 17, 64, 150]));
        let (weight, bias) = (cases.normal((n, k)), cases.normal((n,)));
        let x = if cases.size(0, 2) == 0 { cases.normal((k, m)).transpose::<0, 1>() } else { cases.normal((m, k)) };
        let (right, size) = (exact(&weight, &bias, &x), (k as f64).sqrt());
        assert!(error(&served(&weight, &bias, &x, false), &right) < 1e-6 * size);
        assert!(error(&served(&weight, &bias, &x, true), &right) < 0.025 * size);
    }

    fn the_largest_bytes_do_not_saturate(cases; 1) {
        let weight = (cases.normal((70, One)).sign() * cases.0.ones_shaped::<_, f32>((70, 4096)).unwrap()).detach();
        let x = cases.normal((7, One)) * cases.0.ones_shaped::<_, f32>((7, 4096)).unwrap();
        let bias = cases.normal((70,));
        assert!(error(&served(&weight, &bias, &x, true), &exact(&weight, &bias, &x)) < 1e-5 * 4096.0);
    }

    fn rows_and_outputs_have_their_own_scales(cases; 2) {
        let scales = |count: usize| (cases.normal((count, One)) * 8.0).exp();
        let (by_output, by_row) = (scales(40), scales(9));
        let (weight, x, bias) = (cases.normal((40, 100)), cases.normal((9, 100)), cases.normal((40,)) * 0.0);
        let seen = served(&(weight.clone() * &by_output), &bias, &(x.clone() * &by_row), true);
        let seen = cases.0.tensor_from_vec(seen, (9, 40)).unwrap() / by_row / by_output.transpose::<0, 1>();
        assert!(error(&seen.to_vec(), &exact(&weight, &bias, &x)) < 0.2);
    }

    fn an_outlier_does_not_drown_its_row(cases; 2) {
        // No output depends on the first input, which is huge in most rows.
        let mut values = cases.normal((13, 200)).to_vec();
        values.iter_mut().step_by(200).enumerate().for_each(|(row, x)| *x *= if row % 3 > 0 { 300.0 } else { 1.0 });
        let x = cases.0.tensor_from_vec(values, (13, 200)).unwrap();
        let mut values = cases.normal((70, 200)).to_vec();
        values.iter_mut().step_by(200).for_each(|weight| *weight = 0.0);
        let (weight, bias) = (cases.0.tensor_from_vec(values, (70, 200)).unwrap(), cases.normal((70,)));
        assert!(error(&served(&weight, &bias, &x, true), &exact(&weight, &bias, &x)) < 0.015 * 200f64.sqrt());
    }

    fn what_is_not_finite_stays_in_its_row_or_output(cases; 1) {
        let with = |rows: usize, bad: [f32; 2]| {
            let mut values = cases.normal((rows, 40)).to_vec();
            (values[5], values[79]) = bad.into();
            values[80..120].fill(0.0);
            cases.0.tensor_from_vec(values, (rows, 40)).unwrap()
        };
        let (bad, bias) = ([f32::NAN, f32::NEG_INFINITY], cases.normal((5,)));
        let y = served(&with(5, bad), &bias, &with(4, bad), true);
        for (n, y) in y.iter().enumerate() {
            assert_eq!(y.is_nan(), n / 5 < 2 || n % 5 < 2, "{n}");
        }
        assert_eq!(y[12..15], bias.to_vec()[2..]);
    }
}
