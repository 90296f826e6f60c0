//! The kernels that go along an axis, and the fused losses, against naive loops.

use crate::common::assert_close;
use crate::{Cases, on_any_threads, properties};
use shapegrad::prelude::*;

/// The positions, in a row-major matrix, of each line along `axis`.
fn lines([rows, columns]: [usize; 2], axis: usize) -> Vec<Vec<usize>> {
    match axis {
        0 => (0..columns).map(|n| (n..rows * columns).step_by(columns).collect()).collect(),
        _ => (0..rows).map(|n| (n * columns..(n + 1) * columns).collect()).collect(),
    }
}

fn matrix(cases: &Cases, [rows, columns]: [usize; 2]) -> Value {
    Value::from(cases.any_layout([1, 1, rows, columns]).select::<0>(0).select::<0>(0).detach())
}

fn singles(x: Value) -> Vec<f32> {
    x.to_vec().unwrap()
}

fn doubles(x: &Value) -> Vec<f64> {
    x.to_vec().unwrap()
}

properties! {
    fn scans_are_running_sums_in_f64(cases; 12) {
        let dims = cases.pick(&[[3, 5], [37, 531], [300, 17]]);
        let (x, axis) = (matrix(&cases, dims), cases.size(0, 1));
        let values = doubles(&x);
        let scan = |decay: f64, reverse: bool| {
            let mut totals = vec![0.0; values.len()];
            for mut line in lines(dims, axis) {
                if reverse {
                    line.reverse();
                }
                let mut total = 0.0;
                for n in line {
                    total = values[n] + decay * total;
                    totals[n] = total as f32;
                }
            }
            totals
        };
        assert_eq!(on_any_threads(|| singles(x.clone().cumsum(axis as isize))), scan(1.0, false));
        for decay in [0.9, 1.0] {
            assert_eq!(singles(x.clone().discounted_sum(axis as isize, decay)), scan(decay, true));
        }
    }

    fn searches_agree_with_a_stable_sort(cases; 16) {
        let (rows, len) = cases.pick(&[(9, 15), (5, 100), (2, 2500)]);
        let mut values = (cases.normal((rows * len,)) * 3.0).round().to_vec();
        for _ in 0..cases.pick(&[0, 0, 3, 200]) {
            values[cases.size(0, rows * len - 1)] = cases.pick(&[f32::NAN, f32::INFINITY, f32::NEG_INFINITY]);
        }
        let x = Value::from_slice(&values, &[rows, len]).cast_to(cases.pick(&[DType::F32, DType::F64, DType::F16]));
        let count = cases.size(1, len.min(40));
        let (mut top, mut largest, mut smallest) = (Vec::new(), Vec::new(), Vec::new());
        for line in values.chunks(len) {
            let order = |a: f32, b: f32| a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan()));
            let mut down = Vec::from_iter(0..len);
            down.sort_by(|&a, &b| order(line[b], line[a]));
            top.extend(down[..count].iter().map(|&n| n as i64));
            largest.push(down[0] as i64);
            let least = if line[down[0]].is_nan() { Some(down[0]) } else { (0..len).min_by(|&a, &b| order(line[a], line[b])) };
            smallest.extend(least.map(|n| n as i64));
        }
        assert_eq!(x.clone().topk(1, count).1.to_vec::<i64>().unwrap(), top);
        assert_eq!(x.clone().argmax(1).to_vec::<i64>().unwrap(), largest);
        assert_eq!(x.argmin(1).to_vec::<i64>().unwrap(), smallest);
    }

    fn gathers_and_scatters_on_either_axis(cases; 8) {
        let (dims, axis) = (cases.pick(&[[3, 5], [130, 300], [30, 1100], [1100, 31]]), cases.size(0, 1));
        let picks = Vec::from_iter((0..dims[0] * dims[1]).map(|_| cases.size(0, dims[axis] - 1) as i64));
        let (x, source, index) = (matrix(&cases, dims), matrix(&cases, dims), Value::from_slice(&picks, &dims));
        let (values, terms) = (doubles(&x), doubles(&source));
        let (mut gathered, mut totals) = (values.clone(), values.clone());
        for line in lines(dims, axis) {
            for &n in &line {
                gathered[n] = values[line[picks[n] as usize]];
                totals[line[picks[n] as usize]] += terms[n];
            }
        }
        assert_eq!(doubles(&x.clone().gather(axis as isize, &index)), gathered);
        assert_close(&on_any_threads(|| singles(x.clone().scatter_add(axis as isize, &index, &source))), &totals, 1e-6);
        for bad in [-1, dims[axis] as i64, i64::MIN, i64::MAX] {
            let index = Value::from_slice(&[&picks[1..], &[bad]].concat(), &dims);
            let error = x.clone().scatter_add(axis as isize, index, &source).to_vec::<f32>().unwrap_err();
            assert!(error.to_string().contains(&format!("index {bad} is out of range")), "{error}");
        }
    }

    fn extremes_down_columns_and_of_segments(cases; 4) {
        let [rows, columns] = cases.pick(&[[7, 3], [260, 261], [40, 1100]]);
        let mut values = cases.normal((rows * columns,)).to_vec();
        values[cases.size(0, rows * columns - 1)] = f32::NAN;
        let ids = Vec::from_iter((0..rows).map(|n| if n < 5 { n } else { cases.size(0, 4) } as i64));
        let larger = |a: f32, b: f32| if b > a || b.is_nan() { b } else { a };
        let (mut peaks, mut of_segments) = (vec![f32::MIN; columns], vec![f32::MIN; 5 * columns]);
        for (n, &x) in values.iter().enumerate() {
            let (column, place) = (n % columns, ids[n / columns] as usize * columns + n % columns);
            (peaks[column], of_segments[place]) = (larger(peaks[column], x), larger(of_segments[place], x));
        }
        let x = Value::from_slice(&values, &[rows, columns]);
        let assert_same = |found: Vec<f32>, expected: &[f32]| assert_eq!(format!("{found:?}"), format!("{expected:?}"));
        assert_same(on_any_threads(|| singles(x.clone().max_axis(0))), &peaks);
        assert_same(singles(-(-&x).min_axis(0)), &peaks);
        assert_same(on_any_threads(|| singles(x.clone().segment_max(ids.clone(), 5))), &of_segments);
    }

    fn softmax_down_columns(cases; 6) {
        let (dims, log) = (cases.pick(&[[1, 16], [5, 531], [70, 300], [256, 17]]), cases.pick(&[false, true]));
        let (x, dy) = (cases.normal((dims[0], dims[1])), cases.normal((dims[0], dims[1])));
        let (values, slopes) = (x.cast::<f64>().to_vec(), dy.cast::<f64>().to_vec());
        let (mut y, mut dx) = (values.clone(), values.clone());
        for line in lines(dims, 0) {
            let total: f64 = line.iter().map(|&n| values[n].exp()).sum();
            let chance = |n: usize| values[n].exp() / total;
            let pull: f64 = line.iter().map(|&n| slopes[n] * if log { 1.0 } else { chance(n) }).sum();
            for &n in &line {
                y[n] = if log { chance(n).ln() } else { chance(n) };
                dx[n] = if log { slopes[n] - chance(n) * pull } else { (slopes[n] - pull) * chance(n) };
            }
        }
        let softmax = || if log { x.trace().log_softmax::<0>() } else { x.trace().softmax::<0>() };
        assert_close(&on_any_threads(|| softmax().to_vec()), &y, 1e-5);
        assert_close(&(softmax() * &dy).sum().backward().get(&x).to_vec(), &dx, 1e-5);
    }

    fn a_large_loss_is_the_sum_of_its_terms(cases; 1) {
        let x = cases.normal((67, 1001));
        let y = cases.normal((1001, 67)).sigmoid().transpose::<0, 1>().detach();
        let formulas: [(ElementLoss, fn(f64, f64) -> [f64; 2]); 3] = [
            (ElementLoss::Squared, |x, y| [(x - y).powi(2), 2.0 * (x - y)]),
            (ElementLoss::Huber(0.5), |x, y| match (x - y).abs() {
                near @ ..0.5 => [near * near / 2.0, x - y],
                far => [0.5 * (far - 0.25), 0.5f64.copysign(x - y)],
            }),
            (ElementLoss::BceWithLogits, |x, y| [x.exp().ln_1p() - x * y, 1.0 / (1.0 + (-x).exp()) - y]),
        ];
        for (loss, formula) in formulas {
            let pairs = x.to_vec().into_iter().zip(y.to_vec());
            let (terms, slopes): (Vec<_>, Vec<_>) = pairs.map(|(x, y)| formula(x.into(), y.into()).into()).unzip();
            let total = on_any_threads(|| loss.sum(&x, &y).to_vec());
            assert_close(&total, &[terms.iter().sum()], 1e-6);
            assert_eq!(total, loss.each(&x, &y).sum().to_vec());
            assert_close(&loss.sum(x.trace(), &y).backward().get(&x).to_vec(), &slopes, 1e-6);
        }
    }

    fn powers_are_within_a_unit_in_the_last_place(cases; 1) {
        let odd = [0.0, 1.0, 0.5, 2.0, 3.0, 10.0, 1e-42, 1.0 + f32::EPSILON, 16_777_215.0, 1e9, f32::MAX, f32::INFINITY, f32::NAN];
        let odd = Vec::from_iter(odd.into_iter().flat_map(|x| [x, -x]));
        let mut pairs = Vec::from_iter(odd.iter().flat_map(|&x| odd.iter().map(move |&y| (x, y))));
        for (n, draw) in cases.normal((20_000,)).to_vec().into_iter().enumerate() {
            // The results cover the whole range too.
            let x = f32::from_bits(n as u32 * 106_951 + 1);
            pairs.push((x, draw * 40.0 / x.ln()));
        }
        let (bases, exponents): (Vec<f32>, Vec<f32>) = pairs.iter().copied().unzip();
        for ((x, y), found) in pairs.into_iter().zip(singles(Value::from(bases).pow(exponents))) {
            let exact = f64::from(x).powf(y.into()) as f32;
            let is_near = exact != 0.0 && exact.is_finite() && found.to_bits().abs_diff(exact.to_bits()) <= 1;
            let is_same = found.to_bits() == exact.to_bits() || found.is_nan() && exact.is_nan();
            assert!(is_same || is_near && x.fract() != 0.0 || is_near && y.fract() != 0.0, "{x:e} ^ {y:e} is {found:e}, not {exact:e}");
        }
    }
}
