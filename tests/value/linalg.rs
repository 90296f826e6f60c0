//! The edges of linear algebra. The reference cases have its values.

use crate::common::{assert_close, assert_fails, assert_panics, on_threads};
use crate::{assert_carries, ones};
use shapegrad::linalg::{Triangle, cholesky};
use shapegrad::prelude::*;

type Op = fn(Value) -> Value;

fn matrix<const M: usize, const N: usize>(rows: [[f64; N]; M]) -> Value {
    Value::from_slice(rows.as_flattened(), &[M, N])
}

fn identity(n: usize) -> Value {
    Value::from_slice(&Vec::from_iter((0..n * n).map(|k| f64::from(k % (n + 1) == 0))), &[n, n])
}

fn random(rows: usize, columns: usize) -> Value {
    let normal = Distribution::Normal { mean: 0.0, std: 1.0 };
    Cpu::seeded(1).sample_shaped::<_, f64>((rows, columns), normal).unwrap().into()
}

fn stacked(matrices: &[&Value]) -> Value {
    Value::from_iter(matrices.iter().copied()).stack(0)
}

fn transposed(a: &Value) -> Value {
    a.clone().transpose(-1, -2)
}

#[track_caller]
fn numbers(x: Value) -> Vec<f64> {
    x.cast::<f64>().to_vec().unwrap()
}

fn gradient(a: &Value, op: impl Fn(Value) -> Value) -> Value {
    let loss = op(a.trace()).sum();
    loss.backward().map_or_else(Value::error, |gradients| gradients.get_value(a))
}

const SOLVERS: [(&str, Op); 3] = [
    ("solve", |a| a.clone().solve(a.sum_axis(-1).unsqueeze(-1))),
    ("inv", Value::inv),
    ("lstsq", |a| a.clone().lstsq(a.sum_axis(-1).unsqueeze(-1))),
];

const OTHERS: [(&str, Op); 6] = [
    ("solve_triangular", |a| a.clone().solve_triangular(a, Triangle::Lower)),
    ("cholesky", Value::cholesky),
    ("slogdet", |a| a.slogdet().1),
    ("eigh", |a| a.eigh().1),
    ("qr", |a| a.qr().1),
    ("svd", |a| a.svd().0),
];

#[test]
fn a_singular_matrix_is_named() {
    // Elimination leaves a pivot of about 1e-16 in this one, and not 0.
    let singular = matrix([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0], [7.0, 8.0, 9.0]]);
    let zeros = &singular * 0.0;
    let batch = stacked(&[&identity(3), &identity(3), &singular, &zeros]).reshape(&[2, 2, 3, 3]);
    for (name, op) in SOLVERS {
        assert_carries(&[name, "the matrix is singular"], op(zeros.clone()));
        assert_carries(&[name, "at [1, 0] of the batch is singular"], op(batch.clone()));
    }
    assert_carries(&["solve_triangular", "at [1, 1]", "singular"], OTHERS[0].1(batch.clone()));
    assert_carries(&["cholesky", "at [1, 0]", "not positive definite"], batch.clone().cholesky());
    assert_carries(&["gradient of qr", "at [1, 0]", "singular"], gradient(&batch, |a| a.qr().0));
    let semidefinite = matrix([[2.0, 6.0], [6.0, 18.0]]);
    assert_carries(&["not positive definite"], semidefinite.cholesky());

    let (signs, logs) = batch.clone().slogdet();
    assert_eq!(numbers(signs), [1.0, 1.0, 0.0, 0.0]);
    assert_eq!(numbers(logs), [0.0, 0.0, f64::NEG_INFINITY, f64::NEG_INFINITY]);
    let slopes = numbers(gradient(&batch, |a| a.slogdet().1));
    assert_eq!(slopes[..9], numbers(identity(3)));
    assert!(slopes[18..].iter().all(|x| x.is_nan()));
}

#[test]
fn columns_that_differ_only_by_rounding_are_dependent() {
    let a = matrix([[0.1, 0.3], [0.7, 2.1], [1.3, 3.9]]).cast::<f32>();
    assert_carries(&["lstsq", "rank is not full"], a.lstsq(ones(&[3])));
}

#[test]
fn bad_scaling_is_not_singularity() {
    let a = matrix([[2e-150, 1.0], [1.0, 1e150]]);
    let inverse = numbers(a.clone().inv() / matrix([[1e150, -1.0], [-1.0, 2e-150]]));
    assert_close(&inverse, &[1.0; 4], 1e-14);
    assert_close(
        &numbers(a.clone().cholesky().square().sum_axis(1) / vec![2e-150, 1e150]),
        &[1.0; 2],
        1e-14,
    );
}

#[test]
fn a_matrix_that_is_not_finite_is_named() {
    for bad in [f64::NAN, f64::INFINITY] {
        let batch = stacked(&[&identity(2), &matrix([[1.0, 0.0], [bad, 1.0]])]);
        for (name, op) in SOLVERS.into_iter().chain(OTHERS) {
            assert_carries(&[name, "at [1]", "a NaN or an infinity"], op(batch.clone()));
        }
        let unread = batch.clone().solve_triangular(vec![1.0, 2.0], Triangle::Upper);
        assert_eq!(numbers(unread), [1.0, 2.0, 1.0, 2.0]);
        let exponentials = numbers(batch.matrix_exp());
        assert!(exponentials.iter().enumerate().all(|(n, x)| x.is_nan() == (n >= 4)));
        let x = numbers(identity(2).solve(matrix([[bad, 1.0], [1.0, 2.0]])));
        assert!(!x[0].is_finite() && [x[1], x[3]] == [1.0, 2.0]);
    }
}

#[test]
fn extreme_magnitudes_scale_the_results() {
    let a = matrix([[3.0, 1.0, 0.5], [1.0, 2.0, -1.0], [0.5, -1.0, 4.0]]);
    let ops: [(Op, f64); 6] = [
        (|a| a.eigh().0, 1.0),
        (|a| a.svd().1, 1.0),
        (|a| a.qr().1, 1.0),
        (|a| a.svd().2, 0.0),
        (Value::cholesky, 0.5),
        (Value::inv, -1.0),
    ];
    for factor in [1e-300, 1e300] {
        for (op, power) in ops {
            let scaled = op(&a * factor) / f64::powf(factor, power);
            assert_close(&numbers(scaled), &numbers(op(a.clone())), 1e-13);
        }
        let log = (&a * factor).slogdet().1 - 3.0 * f64::ln(factor);
        assert_close(&numbers(log), &numbers(a.clone().slogdet().1), 1e-12);
    }
    assert_carries(&["inv", "overflow"], matrix([[1e308, 1e308], [-1e308, 1e308]]).inv());
    assert_eq!(numbers((&a * -1e300).matrix_exp()), [0.0; 9]);
    assert!(numbers((&a * 1e3).matrix_exp()).iter().all(|x| !x.is_finite()));
    // The size of the gradient that flows in costs no digits.
    let large = gradient(&a, |a| a.matrix_exp() * 1e200) / 1e200;
    assert_close(&numbers(large), &numbers(gradient(&a, Value::matrix_exp)), 1e-13);
}

/// The eigenvalues are 1, 1 and 3, but for rounding.
fn repeated() -> Value {
    let q = random(3, 3).qr().0;
    (&q * vec![1.0, 1.0, 3.0]).matmul(transposed(&q))
}

#[test]
fn repeated_values_have_a_gradient() {
    for a in [repeated(), identity(3), identity(3) * 0.0] {
        let twice = numbers(&a * 2.0);
        assert_close(&numbers(gradient(&a, |a| a.eigh().0.square())), &twice, 1e-13);
        assert_close(&numbers(gradient(&a, |a| a.svd().1.square())), &twice, 1e-13);
    }
}

#[test]
fn the_vectors_of_repeated_values_have_none() {
    let through_eigh: Op = |a| {
        let (values, vectors) = a.eigh();
        (&vectors * values.ln()).matmul(transposed(&vectors))
    };
    let through_svd: Op = |a| {
        let (u, s, vh) = a.svd();
        (u * s).matmul(vh)
    };
    let is_nan = |x: Value| numbers(x).iter().any(|x| x.is_nan());
    for a in [repeated(), repeated().cast::<f32>(), identity(3)] {
        assert!(is_nan(gradient(&a, through_eigh)) && is_nan(gradient(&a, through_svd)));
        // A second derivative of the values goes through the vectors.
        let traced = a.trace();
        assert!(is_nan(traced.clone().eigh().0.square().sum().grad(&traced).sum().grad(&traced)));
    }
    let dependent = matrix([[1.0, 2.0], [2.0, 4.0], [3.0, 6.0]]);
    assert!(is_nan(gradient(&dependent, through_svd)));
    assert!(is_nan(gradient(&transposed(&dependent), through_svd)));
}

#[test]
fn unused_vectors_may_be_as_close_as_f32_allows() {
    let first_component: Op = |a| a.eigh().1.slice(1, 2..3);
    let distinct = repeated() + matrix([[1e-6, 0.0, 0.0], [0.0; 3], [0.0; 3]]);
    let found = gradient(&distinct.clone().cast::<f32>(), first_component);
    assert_close(&numbers(found), &numbers(gradient(&distinct, first_component)), 1e-5);
}

#[test]
fn rounding_does_not_choose_a_sign() {
    for nudge in [-1e-9, 0.0, 1e-9] {
        let vectors = matrix([[2.0 + nudge, 1.0], [1.0, 2.0]]).eigh().1 * 2f64.sqrt();
        assert_close(&numbers(vectors), &[1.0, 1.0, -1.0, 1.0], 1e-8);
    }
}

/// Past the sizes at which the routines work in blocks, and with every rank.
#[test]
fn factors_multiply_back() {
    let assert_same = |a: Value, b: &Value| assert_close(&numbers(a), &numbers(b.clone()), 1e-12);
    let low_rank = random(40, 3).matmul(random(3, 30));
    let late_start = matrix([[0.0, 1.0, 2.0], [0.0, 2.0, 4.0], [0.0, 3.0, 7.0]]);
    for a in [random(150, 140), transposed(&low_rank), low_rank, late_start, identity(4) * 0.0] {
        let ((q, r), (u, s, vh)) = (a.clone().qr(), a.clone().svd());
        for columns in [&q, &u, &transposed(&vh)] {
            assert_same(transposed(columns).matmul(columns), &identity(s.dims().unwrap()[0]));
        }
        assert_same(q.matmul(r), &a);
        assert_same((u * s).matmul(vh), &a);
        let gram = transposed(&a).matmul(&a);
        let (values, vectors) = gram.clone().eigh();
        assert_same((&vectors * values).matmul(transposed(&vectors)), &gram);
        let definite = &gram + identity(gram.dims().unwrap()[0]) * 10.0;
        let l = definite.clone().cholesky();
        assert_same(l.clone().matmul(transposed(&l)), &definite);
        assert_same(definite.clone().matmul(definite.solve(&gram)), &gram);
    }
}

#[test]
fn run_time_sizes_are_checked() {
    for (name, op) in SOLVERS.into_iter().chain(OTHERS) {
        if !["lstsq", "qr", "svd"].contains(&name) {
            assert_carries(&[name, "square", "[2, 3]"], op(ones(&[2, 3])));
        }
    }
    assert_carries(&["svd", "needs a matrix", "[3]"], ones(&[3]).svd().1);
    assert_carries(&["lstsq", "3 rows", "[2]"], ones(&[3, 2]).lstsq(ones(&[2])));
    assert_carries(&["solve", "[2, 1, 1]", "[3, 1, 1]"], ones(&[2, 1, 1]).solve(ones(&[3, 1, 1])));
    let a = Cpu::default().ones_shaped::<_, f32>((2usize, Const::<3>)).unwrap();
    assert_fails(&["cholesky", "square", "[2, 3]"], cholesky(a));
}

#[test]
fn the_bits_and_the_first_fault_do_not_depend_on_the_threads() {
    let batch = random(80 * 24, 24).reshape(&[80, 24, 24]);
    let results = || numbers(gradient(&batch, |a| a.inv().qr().0));
    assert!(on_threads(1, results) == on_threads(3, results));
    let faulty = Value::from_iter([identity(24).broadcast(&[40, 24, 24]), batch.clone()]).concat(0);
    assert_carries(&["at [40]"], on_threads(3, || faulty.cholesky()));
}

#[test]
fn a_replay_and_a_later_sample_report_their_faults() -> Result<(), Error> {
    let dev = Cpu::default();
    let (good, bad) = ([[4.0, 0.0], [0.0, 9.0]], [[1.0, 2.0], [2.0, 1.0]]);
    let mut step = compile((), |(), a: Tensor<Rank2<2, 2>>| cholesky(a));
    for _ in 0..2 {
        for _ in 0..4 {
            assert_eq!(step.run(dev.tensor(good))?.array(), [[2.0, 0.0], [0.0, 3.0]]);
        }
        assert_fails(&["cholesky", "not positive definite"], step.run(dev.tensor(bad)));
    }
    let batch = dev.tensor([good, good, bad]);
    assert_panics(&["cholesky", "at [2]"], || vmap(batch, |a| cholesky(a).unwrap()));
    Ok(())
}
