//! The cases for special functions, running products and maxima, quantiles and distributions.

use super::Call;
use crate::erased::{Any, Dyn1, Dyn2};
use shapegrad::distributions::{self, value};
use shapegrad::prelude::*;

/// The result of `call`, if its op is one of these.
pub fn apply<E: Float>(call: &Call<E>) -> Option<Any> {
    let (line, matrix) = (|n| call.get::<Dyn1>(n), |n| call.get::<Dyn2>(n));
    macro_rules! by_name {
        ($($(#[$doc:meta])* $method:ident;)*) => {
            match call.op {
                $(stringify!($method) => return Some(line(0).$method().into()),)*
                _ => {}
            }
        };
    }
    shapegrad::with_special_functions!(by_name);
    let normal = |n| distributions::Normal::new(matrix(n), line(n + 1));
    let squashed = |n| distributions::TanhNormal::new(normal(n));
    let categorical = |n| distributions::Categorical::from_logits(matrix(n));
    let bernoulli = |n| distributions::Bernoulli::from_logits(line(n));
    Some(match call.op {
        "atan2" => line(0).atan2(line(1)).into(),
        "logaddexp" => line(0).logaddexp(line(1)).into(),
        "lerp" => matrix(0).lerp(matrix(1), line(2)).into(),
        "median" if call.args["axis"].is_null() => matrix(0).median().into(),
        "quantile" if call.args["axis"].is_null() => matrix(0).quantile(call.number("q")).into(),
        "normal.log_prob" => normal(0).log_prob(matrix(2)).into(),
        "normal.entropy" => normal(0).entropy().into(),
        "normal.kl" => normal(0).kl(&normal(2)).into(),
        "tanh_normal.log_prob" => squashed(0).log_prob(matrix(2)).into(),
        "tanh_normal.kl" => squashed(0).kl(&squashed(2)).into(),
        "categorical.log_prob" => categorical(0).log_prob(call.constant::<Dyn1, i64>(1)).into(),
        "categorical.entropy" => categorical(0).entropy().into(),
        "categorical.kl" => categorical(0).kl(&categorical(1)).into(),
        "bernoulli.log_prob" => bernoulli(0).log_prob(line(1)).into(),
        "bernoulli.entropy" => bernoulli(0).entropy().into(),
        "bernoulli.kl" => bernoulli(0).kl(&bernoulli(1)).into(),
        _ if call.args["axis"] == 0 => down(call)?,
        _ => across(call)?,
    })
}

macro_rules! along {
    ($($name:ident $axis:literal)*) => {$(
        fn $name<E: Float>(call: &Call<E>) -> Option<Any> {
            const I: isize = $axis;
            let (x, integers) = (|| call.get::<Dyn2>(0), || call.constant::<Dyn2, i64>(0));
            let is_whole = || call.dtype(0) == DType::I64;
            Some(match call.op {
                "cumprod" if is_whole() => integers().cumprod::<I>().into(),
                "cumprod" => x().cumprod::<I>().into(),
                "cummax" if is_whole() => integers().cummax::<I>().0.into(),
                "cummax" => x().cummax::<I>().0.into(),
                "cummax_indices" => x().cummax::<I>().1.into(),
                "linear_scan" if call.flag("reverse") => x().linear_scan_reversed::<I>(call.get::<Dyn2>(1)).into(),
                "linear_scan" => x().linear_scan::<I>(call.get::<Dyn2>(1)).into(),
                "median" if is_whole() => integers().median_axis::<I>().into(),
                "median" => x().median_axis::<I>().into(),
                "quantile" => x().quantile_axis::<I>(call.number("q")).into(),
                _ => return None,
            })
        }
    )*};
}
along!(down 0 across 1);

/// The same through `Value`.
pub fn values<E: Float>(call: &Call<E>, inputs: &[Value]) -> Option<Value> {
    let (x, axis) = (inputs.first()?.clone(), || call.integer("axis"));
    macro_rules! by_name {
        ($($(#[$doc:meta])* $method:ident;)*) => {
            match call.op {
                $(stringify!($method) => return Some(x.$method()),)*
                _ => {}
            }
        };
    }
    shapegrad::with_special_functions!(by_name);
    let normal = |n: usize| value::Normal::new(&inputs[n], &inputs[n + 1]);
    let squashed = |n| value::TanhNormal::new(normal(n));
    let categorical = |n: usize| value::Categorical::from_logits(&inputs[n]);
    let bernoulli = |n: usize| value::Bernoulli::from_logits(&inputs[n]);
    Some(match call.op {
        "atan2" => x.atan2(&inputs[1]),
        "logaddexp" => x.logaddexp(&inputs[1]),
        "lerp" => x.lerp(&inputs[1], &inputs[2]),
        "cumprod" => x.cumprod(axis()),
        "cummax" => x.cummax(axis()).0,
        "cummax_indices" => x.cummax(axis()).1,
        "linear_scan" if call.flag("reverse") => x.linear_scan_reversed(axis(), &inputs[1]),
        "linear_scan" => x.linear_scan(axis(), &inputs[1]),
        "median" if call.args["axis"].is_null() => x.median(),
        "median" => x.median_axis(axis()),
        "quantile" if call.args["axis"].is_null() => x.quantile(call.number("q")),
        "quantile" => x.quantile_axis(axis(), call.number("q")),
        "normal.log_prob" => normal(0).log_prob(&inputs[2]),
        "normal.entropy" => normal(0).entropy(),
        "normal.kl" => normal(0).kl(&normal(2)),
        "tanh_normal.log_prob" => squashed(0).log_prob(&inputs[2]),
        "tanh_normal.kl" => squashed(0).kl(&squashed(2)),
        "categorical.log_prob" => categorical(0).log_prob(&inputs[1]),
        "categorical.entropy" => categorical(0).entropy(),
        "categorical.kl" => categorical(0).kl(&categorical(1)),
        "bernoulli.log_prob" => bernoulli(0).log_prob(&inputs[1]),
        "bernoulli.entropy" => bernoulli(0).entropy(),
        "bernoulli.kl" => bernoulli(0).kl(&bernoulli(1)),
        _ => return None,
    })
}
