//! The error bounds that the docs give for the vectorised functions.

use crate::properties;
use shapegrad::prelude::*;
use std::f64::consts::FRAC_PI_2;

pub type Line<E> = Tensor<(usize,), E>;

/// Floats of every magnitude and both signs, and a fine grid where the functions bend.
pub fn arguments(dev: &Cpu) -> Line<f32> {
    let spread = (0..=u32::MAX).step_by(20_011).map(f32::from_bits);
    let grid = (-100_000..100_000).map(|n| n as f32 * 1.0001e-4);
    let edges = [0.0, -0.0, -1.0, 88.72, 88.73, f32::MAX, f32::INFINITY, f32::NEG_INFINITY];
    let values: Vec<f32> = spread.chain(grid).chain(edges).collect();
    dev.tensor_from_slice(&values, (values.len(),)).unwrap()
}

/// `allowed` gives the largest error for an exact result.
fn check(
    name: &str,
    x: &Line<f32>,
    found: Line<f32>,
    function: fn(f64) -> f64,
    allowed: impl Fn(f32) -> f64,
) {
    for (x, found) in x.to_vec().into_iter().zip(found.to_vec()) {
        let exact = function(x.into());
        let rounded = exact as f32;
        let same = found == rounded || (found.is_nan() && exact.is_nan());
        assert!(
            same || (f64::from(found) - exact).abs() <= allowed(rounded),
            "{name}({x:e}) is {found:e}, not {exact:e}"
        );
    }
}

/// A result under `2e-38` may be flushed to zero.
fn ulps(count: f64) -> impl Fn(f32) -> f64 {
    move |exact| match exact.abs() {
        tiny if tiny < 2e-38 => 2e-38,
        huge if huge.is_infinite() => 0.0,
        size => {
            count
                * f64::from(size.min(1e38).next_up() - size.min(1e38))
                * f64::from(size / size.min(1e38))
        }
    }
}

/// Doubles of every magnitude and both signs, grids where the functions bend, overflow and underflow,
/// and the neighbours of the sine's and the cosine's zeros.
fn wide_arguments(dev: &Cpu) -> Line<f64> {
    let spread = (0..60_000).map(|n| f64::from_bits(u64::MAX / 60_001 * n));
    let grid = |step: f64| (-20_000..20_000).map(move |n| f64::from(n) * step);
    let grids = [5.0001e-5, 3.5001e-4, 0.0381, FRAC_PI_2, FRAC_PI_2 * 40_000_001.0].map(grid);
    let edges =
        [0.0, 5e-324, 1.0, 1f64.next_up(), 1f64.next_down(), 709.78, 709.79, 745.13, 745.14];
    let edges = edges.into_iter().chain([f64::MAX, f64::INFINITY, f64::NAN]).flat_map(|x| [x, -x]);
    let values: Vec<f64> = spread.chain(grids.into_iter().flatten()).chain(edges).collect();
    dev.tensor_from_slice(&values, (values.len(),)).unwrap()
}

/// Each result is at most `steps` doubles from the scalar function's, and has its sign.
fn check_wide(name: &str, x: &Line<f64>, found: Line<f64>, function: fn(f64) -> f64, steps: u64) {
    for (x, found) in x.to_vec().into_iter().zip(found.to_vec()) {
        let expected = function(x);
        let close = found.to_bits().abs_diff(expected.to_bits()) <= steps;
        let same_kind = found.is_finite() == expected.is_finite();
        assert!(
            (close && same_kind) || (found.is_nan() && expected.is_nan()),
            "{name}({x:e}) is {found:e}, not {expected:e}"
        );
    }
}

properties! {
    fn error_bounds_hold(cases; 1) {
        let (x, wide) = (arguments(&cases.0), wide_arguments(&cases.0));
        macro_rules! bounds {
            ($($function:ident: $scalar:expr, $allowed:expr, $steps:expr;)*) => {$(
                check(stringify!($function), &x, x.clone().$function(), $scalar, $allowed);
                check_wide(stringify!($function), &wide, wide.clone().$function(), $scalar, $steps);
            )*};
        }
        bounds! {
            exp: libm::exp, ulps(2.0), 2;
            exp_m1: libm::expm1, ulps(3.0), 3;
            ln: libm::log, ulps(2.0), 2;
            ln_1p: libm::log1p, ulps(3.0), 3;
            tanh: libm::tanh, ulps(4.0), 4;
            sigmoid: |x| 1.0 / (1.0 + libm::exp(-x)), ulps(4.0), 4;
            sin: libm::sin, |_| 2e-7, 2;
            cos: libm::cos, |_| 2e-7, 2;
            erf: libm::erf, |_| 5e-7, 3;
        }
    }

    fn f64_functions_do_not_depend_on_the_position(cases; 1) {
        let x = cases.normal((19usize,)).cast::<f64>();
        let whole = x.clone().gelu().to_vec();
        for start in 1..19 {
            assert_eq!(x.clone().slice::<0>(start..).gelu().to_vec(), whole[start..]);
        }
    }
}
