//! The matrix exponential, by scaling and squaring: `exp(a) = exp(a / 2ˢ)^(2ˢ)`, where the small
//! matrix's exponential is a Padé approximant of degree 13 (Higham, 2005).

use super::matrix::{Matrix, from_fn, scale, store, zeros};
use super::systems::{factor, substitute};
use faer::linalg::matmul::matmul;
use faer::{Accum, Par};

const DEGREE: usize = 13;
/// Up to this 1-norm, the approximant is as exact as an `f64`.
const REACH: f64 = 5.37;

fn product(a: &Matrix, b: &Matrix) -> Matrix {
    let mut y = zeros(a.nrows(), b.ncols());
    matmul(y.as_mut(), Accum::Replace, a.as_ref(), b.as_ref(), 1.0, Par::Seq);
    y
}

pub fn exp(mut a: Matrix, y: &mut [f64]) {
    let n = a.nrows();
    let norm = (0..n).map(|j| a.col(j).norm_l1()).fold(0.0, f64::max);
    if !(a.is_all_finite() && norm.is_finite()) {
        return y.fill(f64::NAN);
    }
    let squarings = libm::frexp(norm / REACH).1.max(0);
    scale(&mut a, libm::ldexp(1.0, -squarings));
    let power = (0..squarings).fold(pade(&a), |power, _| product(&power, &power));
    store(y, n, |i, j| power[(i, j)]);
}

/// `p(-a)⁻¹ p(a)`
fn pade(a: &Matrix) -> Matrix {
    let mut p = [1.0; DEGREE + 1];
    for k in 1..=DEGREE {
        p[k] = p[k - 1] * (DEGREE + 1 - k) as f64 / (k * (2 * DEGREE + 1 - k)) as f64;
    }
    let (n, a2) = (a.nrows(), product(a, a));
    let a4 = product(&a2, &a2);
    let a6 = product(&a2, &a4);
    // `c[0] + c[2] a² + c[4] a⁴ + .. + c[12] a¹²`, with one more product.
    let even_powers = |c: &[f64]| {
        let terms = |c: &[f64], at| c[2] * a2[at] + c[4] * a4[at] + c[6] * a6[at];
        let high = product(&a6, &from_fn(n, n, |i, j| terms(&c[6..], (i, j))));
        from_fn(n, n, |i, j| high[(i, j)] + terms(c, (i, j)) + c[0] * f64::from(i == j))
    };
    let (even, odd) = (even_powers(&p), product(a, &even_powers(&p[1..])));
    let [numerator, mut denominator] =
        [1.0, -1.0].map(|sign| from_fn(n, n, |i, j| even[(i, j)] + sign * odd[(i, j)]));
    let (order, _) = factor(&mut denominator);
    substitute(&denominator, &order, &numerator)
}
