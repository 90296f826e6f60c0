//! The rows for special functions, running products and maxima, quantiles and distributions.

use super::table::{Input, Table, between, index, mask, positive, real};
use crate::erased::{Dyn1, Dyn2, Dyn3, Given};
use shapegrad::distributions::{Bernoulli, Categorical, Normal, TanhNormal};
use shapegrad::prelude::*;

pub fn rows<E: Float>(table: &mut Table<E>) {
    special(table);
    in_order(table);
    distributions(table);
}

fn inside(n: usize) -> Vec<Input> {
    vec![between(-0.9, 0.9, &[2, n])]
}

fn special<E: Float>(table: &mut Table<E>) {
    macro_rules! rows {
        ($($($method:ident)*: $inputs:expr;)*) => {$($(
            table.op(stringify!($method), $inputs, |x| x.get::<Dyn2>(0).$method().into());
        )*)*};
    }
    rows! {
        atan sinh cosh erfc: |n| vec![real(&[2, n])];
        tan asin acos atanh erfinv: inside;
        log2 log10: |n| vec![positive(&[2, n])];
        lgamma digamma: |n| vec![between(0.25, 12.0, &[2, n])];
    }
    let between_poles = |n| vec![between(-2.8, -2.2, &[2, n])];
    table.op("lgamma, negative", between_poles, |x| x.get::<Dyn2>(0).lgamma().into());
    table.op("digamma, negative", between_poles, |x| x.get::<Dyn2>(0).digamma().into());

    let pair = |n| vec![real(&[2, n]), real(&[n])];
    table.op("atan2", pair, |x| x.get::<Dyn2>(0).atan2(x.get::<Dyn1>(1)).into());
    table.op("logaddexp", pair, |x| x.get::<Dyn1>(1).logaddexp(x.get::<Dyn2>(0)).into());
    table.op("lerp by a number", pair, |x| x.get::<Dyn2>(0).lerp(x.get::<Dyn1>(1), 0.3).into());
    let triple = |n| vec![real(&[n]), real(&[2, n]), real(&[2, 1])];
    table.op("lerp", triple, |x| {
        x.get::<Dyn1>(0).lerp(x.get::<Dyn2>(1), x.get::<(usize, One)>(2)).into()
    });
}

fn in_order<E: Float>(table: &mut Table<E>) {
    let factors = |n| vec![between(-1.2, 1.2, &[2, n, 3])];
    table.op("cumprod", factors, |x| x.get::<Dyn3>(0).cumprod::<1>().into());
    let some_zeros = |n| vec![between(-1.2, 1.2, &[5, n]), mask(&[5, n])];
    table.op("cumprod, at zeros", some_zeros, |x| {
        x.get::<Dyn2>(0).mask_fill(x.constant::<Dyn2, bool>(1), 0.0).cumprod::<1>().into()
    });
    let decaying = |n| vec![real(&[2, n, 3]), between(-1.0, 1.0, &[2, n, 3])];
    table.op("linear_scan", decaying, |x| {
        x.get::<Dyn3>(0).linear_scan::<1>(x.get::<Dyn3>(1)).into()
    });
    let one_for_each_line = |n| vec![real(&[5, n]), between(-1.0, 1.0, &[5, 1])];
    table.op("linear_scan_reversed", one_for_each_line, |x| {
        x.get::<Dyn2>(0).linear_scan_reversed::<1>(x.get::<(usize, One)>(1)).into()
    });

    let cube = |n| vec![real(&[2, 3, n])];
    table.op("cummax", cube, |x| x.get::<Dyn3>(0).cummax::<-1>().0.into());
    table.op("cummax 1", cube, |x| x.get::<Dyn3>(0).cummax::<1>().0.into());
    table.op("median_keep", cube, |x| x.get::<Dyn3>(0).median_keep::<1>().into());
    table.op("median", cube, |x| x.get::<Dyn3>(0).median().into()).at_least(1);
    table
        .op("quantile_axis", cube, |x| x.get::<Dyn3>(0).quantile_axis::<-1>(0.3).into())
        .at_least(1);
}

/// Inputs `first` and the next are its mean, and the logarithm of its standard deviation.
fn normal<E: Float>(x: &Given<E>, first: usize) -> Normal<Dyn2, E, crate::Dev, OwnedTape> {
    Normal::from_log_std(x.get::<Dyn2>(first), x.parameter::<Dyn1>(first + 1))
}

/// Input `n` is its logits, and the first class is ruled out.
fn categorical<E: Float>(x: &Given<E>, n: usize) -> Categorical<Dyn2, E, crate::Dev, OwnedTape> {
    Categorical::from_logits(x.get::<Dyn2>(n).pad::<-1, 1, 0>(f64::NEG_INFINITY))
}

fn distributions<E: Float>(table: &mut Table<E>) {
    let one = |n| vec![real(&[2, n]), between(-0.5, 0.5, &[n]), between(-0.9, 0.9, &[n])];
    table.op("Normal, log_prob", one, |x| normal(x, 0).log_prob(x.get::<Dyn1>(2)).into());
    table.op("TanhNormal, log_prob", one, |x| {
        TanhNormal::new(normal(x, 0)).log_prob(x.get::<Dyn1>(2)).into()
    });
    let by_std = |n| vec![real(&[2, n]), positive(&[n])];
    table.op("Normal, entropy", by_std, |x| {
        (Normal::new(x.get::<Dyn2>(0), x.get::<Dyn1>(1)).entropy() * x.get::<Dyn2>(0)).into()
    });
    let two = |n| [0, 1].map(|_| [real(&[2, n]), between(-0.5, 0.5, &[n])]).concat();
    table.op("Normal, kl", two, |x| normal(x, 0).kl(&normal(x, 2)).into());

    let (one, two) = (|n| vec![real(&[n, 3])], |n| vec![real(&[n, 3]); 2]);
    table.op("Categorical, entropy", one, |x| categorical(x, 0).entropy().into());
    table.op("Categorical, kl", two, |x| categorical(x, 0).kl(&categorical(x, 1)).into());
    let labelled = |n| vec![real(&[n, 3]), index(3, &[n])];
    table.op("Categorical, log_prob", labelled, |x| {
        categorical(x, 0).log_prob(x.constant::<Dyn1, i64>(1) + 1).into()
    });

    table.op("Bernoulli, entropy", one, |x| {
        Bernoulli::from_logits(x.get::<Dyn2>(0)).entropy().into()
    });
    table.op("Bernoulli, kl", two, |x| {
        let [p, q] = [0, 1].map(|n| Bernoulli::from_logits(x.get::<Dyn2>(n)));
        p.kl(&q).into()
    });
    table.op("Bernoulli, log_prob", two, |x| {
        Bernoulli::from_logits(x.get::<Dyn2>(0)).log_prob(x.get::<Dyn2>(1)).into()
    });
}
