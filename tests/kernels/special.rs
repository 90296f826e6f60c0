//! The special functions over their whole range, and the running ops against plain loops.

use crate::functions::{Line, arguments};
use crate::{on_any_threads, properties};
use shapegrad::prelude::*;

fn each(x: &Line<f64>, function: fn(f64) -> f64) -> Line<f64> {
    let values: Vec<_> = x.to_vec().into_iter().map(function).collect();
    x.device().tensor_from_vec(values, x.shape()).unwrap()
}

/// Asserts that each error is under `share` of the exact result, or of `floor` if that is more.
#[track_caller]
fn agree(name: &str, x: &Line<f64>, found: Line<f64>, exact: Line<f64>, share: f64, floor: f64) {
    for ((x, found), exact) in x.to_vec().into_iter().zip(found.to_vec()).zip(exact.to_vec()) {
        let same = found == exact || (found.is_nan() && exact.is_nan());
        let is_close = (found - exact).abs() < share * exact.abs().max(floor);
        assert!(same || is_close, "{name}({x:e}) is {found:e}, not {exact:e}");
    }
}

/// Every seventh of [`arguments`], and the numbers at and beside the poles and the ends of ranges.
fn some_arguments(dev: &Cpu) -> Line<f32> {
    let marks = [0.0f32, 0.5, 1.0, 1.461_632_1, 2.0, 3.0, 8.0, 89.4, f32::MAX, f32::INFINITY];
    let edges = marks.into_iter().flat_map(|x| [x.next_down(), x, x.next_up()]);
    let spread = arguments(dev).to_vec().into_iter().step_by(7);
    let values: Vec<f32> = spread.chain(edges.flat_map(|x| [x, -x])).collect();
    dev.tensor_from_slice(&values, (values.len(),)).unwrap()
}

properties! {
    fn singles_are_within_their_bounds(cases; 1) {
        let x = some_arguments(&cases.0);
        macro_rules! bounds {
            ($x:expr, $share:literal, $floor:literal: $($function:ident)*) => {$(
                let (found, exact) = ($x.$function(), $x.cast::<f64>().$function().cast::<f32>());
                agree(stringify!($function), &$x.cast(), found.cast(), exact.cast(), $share, $floor);
            )*};
        }
        bounds!(x.clone(), 4e-7, 1e-31: asin acos atan atanh log2 log10);
        bounds!(x.clone(), 7e-7, 1e-31: sinh cosh erfc erfinv);
        bounds!(x.clone().clamp(-100.0, 100.0), 7e-7, 1e-31: tan);
        bounds!(x.clone().abs(), 7e-7, 1e-31: lgamma digamma);
        // Among the negative numbers they cross 0 as a difference of larger terms.
        bounds!(x.clone(), 4e-6, 1.0: lgamma digamma);
    }

    fn doubles_agree_with_libm(cases; 1) {
        let singles = some_arguments(&cases.0).cast::<f64>();
        let far = [1e-300, 1.0 - f64::EPSILON / 2.0, 1.0 - 1e-12, 26.0, 710.4, 711.0, 1e300];
        let far = cases.0.tensor_from_slice(&far, (far.len(),)).unwrap();
        let x = vec![singles.clone(), singles / 1.1, -&far, far].concat::<0>();
        macro_rules! against {
            ($($function:ident $exact:path;)*) => {$(
                agree(stringify!($function), &x, x.clone().$function(), each(&x, $exact), 2e-15, 1e-290);
            )*};
        }
        against! {
            tan libm::tan; asin libm::asin; acos libm::acos; atan libm::atan; atanh libm::atanh;
            sinh libm::sinh; cosh libm::cosh; log2 libm::log2; log10 libm::log10; erfc libm::erfc;
        }
        let positive = x.clone().abs();
        agree("lgamma", &positive, positive.clone().lgamma(), each(&positive, libm::lgamma), 2e-15, 0.0);
        agree("lgamma", &x, x.clone().lgamma(), each(&x, libm::lgamma), 1e-14, 1.0);

        // Near 1, only `erfc` shows an error, which it magnifies 70 times.
        let inside = positive.minimum(1.0);
        let inverse = inside.clone().erfinv();
        agree("erfinv", &inside, each(&inverse, libm::erf), inside.clone(), 2e-15, 1e-290);
        agree("erfinv", &inside, each(&inverse, libm::erfc), 1.0 - &inside, 1e-13, 0.0);
    }

    fn logarithms_of_powers_are_exact(cases; 1) {
        let powers = |base: f64, exponents: std::ops::RangeInclusive<i32>| {
            let power = |n: i32| if base == 2.0 { libm::scalbn(1.0, n) } else { format!("1e{n}").parse().unwrap() };
            let x: Vec<f64> = exponents.clone().map(power).collect();
            (cases.0.tensor_from_slice(&x, (x.len(),)).unwrap(), exponents.map(f64::from).collect::<Vec<_>>())
        };
        let (x, exponents) = powers(2.0, -1074..=1023);
        assert_eq!(x.log2().to_vec(), exponents);
        let (x, exponents) = powers(2.0, -149..=127);
        assert_eq!(x.cast::<f32>().log2().cast::<f64>().to_vec(), exponents);
        let (x, exponents) = powers(10.0, -307..=308);
        assert_eq!(x.log10().to_vec(), exponents);
        let (x, exponents) = powers(10.0, -37..=38);
        assert_eq!(x.cast::<f32>().log10().cast::<f64>().to_vec(), exponents);
    }

    fn atan2_knows_the_signs_of_zeros_and_infinities(cases; 1) {
        let sizes = [0.0, 1e-30, 1.0, 3.0, 1e30, f32::INFINITY, f32::NAN];
        let values = [sizes, sizes.map(|x| -x)].concat();
        let x = cases.0.tensor_from_slice(&values, (values.len(),)).unwrap();
        let singles = x.clone().unsqueeze::<1>().atan2(&x).cast::<f64>();
        let doubles = x.cast::<f64>().unsqueeze::<1>().atan2(x.cast::<f64>());
        for (angles, share) in [(singles, 3e-7), (doubles, 1e-15)] {
            let pairs = values.iter().flat_map(|&y| values.iter().map(move |&x| (f64::from(y), f64::from(x))));
            for ((y, x), found) in pairs.zip(angles.to_vec()) {
                let exact = y.atan2(x);
                let is_close = (found - exact).abs() <= share * exact.abs().max(1e-37);
                let agrees = is_close && found.is_sign_negative() == exact.is_sign_negative();
                assert!(agrees || (found.is_nan() && exact.is_nan()), "atan2({y}, {x}) is {found}");
            }
        }
    }

    fn running_ops_match_loops(cases; 12) {
        let dims = [cases.size(1, 9), cases.pick(&[1, 7, 8, 9, 70]), cases.size(1, 2), cases.pick(&[1, 3, 300])];
        let (x, decay) = (cases.any_layout(dims), cases.any_layout(dims) * 0.5);
        let (values, decays, width) = (x.to_vec(), decay.to_vec(), dims[2] * dims[3]);
        // `step(last, n)` gives the result at the row-major position `n`.
        let looped = |reverse: bool, start: f32, step: &dyn Fn(f32, usize) -> f32| {
            let mut y = vec![0.0; values.len()];
            for line in 0..dims[0] * width {
                let mut last = start;
                for t in (0..dims[1]).map(|t| if reverse { dims[1] - 1 - t } else { t }) {
                    let n = (line / width * dims[1] + t) * width + line % width;
                    last = step(last, n);
                    y[n] = last;
                }
            }
            y
        };
        let affine = |last: f32, n: usize| decays[n] * last + values[n];
        assert_eq!(on_any_threads(|| x.clone().linear_scan::<1>(&decay).to_vec()), looped(false, 0.0, &affine));
        assert_eq!(x.clone().linear_scan_reversed::<1>(&decay).to_vec(), looped(true, 0.0, &affine));
        assert_eq!(x.clone().cumprod::<1>().to_vec(), looped(false, 1.0, &|last, n| last * values[n]));
        assert_eq!(x.cummax::<1>().0.to_vec(), looped(false, f32::MIN, &|last, n| last.max(values[n])));
    }
}

#[test]
fn the_derivatives_of_digamma_are_the_polygamma_functions() {
    /// `ζ(2)` to `ζ(6)`.
    const ZETA: [f64; 5] = [
        1.644_934_066_848_226_4,
        1.202_056_903_159_594_2,
        1.082_323_233_711_138_1,
        1.036_927_755_143_37,
        1.017_343_061_984_449_2,
    ];
    let x = Cpu::default().tensor_from_slice(&[1.0, 3.0, -0.5], (3,)).unwrap();
    let (mut slope, mut factor) = (x.trace().digamma(), -1.0);
    for (order, zeta) in (1..).zip(ZETA) {
        (slope, factor) = (slope.sum().grad(&x), factor * -f64::from(order));
        // ψ⁽ⁿ⁾(x) = (−1)ⁿ⁺¹ n! Σ (x + k)⁻ⁿ⁻¹
        let two = 2f64.powi(order + 1);
        let sums = [zeta, zeta - 1.0 - two.recip(), (two - 1.0) * zeta + (-2f64).powi(order + 1)];
        let exact = x.device().tensor_from_slice(&sums, (3,)).unwrap() * factor;
        agree(&format!("polygamma {order}"), &x, slope.detach(), exact, 1e-12, 0.0);
    }
}
