//! The error bounds that the docs give for the vectorised functions.

use crate::properties;
use shapegrad::prelude::*;

type Line<E> = Tensor<(usize,), E>;

/// Floats of every magnitude and both signs, and a fine grid where the functions bend.
fn arguments(dev: &Cpu) -> Line<f32> {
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
    exact: Line<f64>,
    allowed: impl Fn(f32) -> f64,
) {
    for ((x, found), exact) in x.to_vec().into_iter().zip(found.to_vec()).zip(exact.to_vec()) {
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

properties! {
    fn error_bounds_hold(cases; 1) {
        let x = arguments(&cases.0);
        macro_rules! bounds {
            ($($function:ident $allowed:expr;)*) => {$(
                check(stringify!($function), &x, x.clone().$function(), x.cast::<f64>().$function(), $allowed);
            )*};
        }
        bounds! {
            exp ulps(2.0);
            exp_m1 ulps(3.0);
            ln ulps(2.0);
            ln_1p ulps(3.0);
            tanh ulps(4.0);
            sigmoid ulps(4.0);
            sin |_| 2e-7;
            cos |_| 2e-7;
            erf |_| 5e-7;
        }
    }
}
