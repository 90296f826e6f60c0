//! The behaviour of the norms and the sequence layers that no single reference case shows.

mod attention;
mod norms;
mod recurrent;

use shapegrad::prelude::*;

#[track_caller]
fn assert_close(found: &[f64], expected: &[f64]) {
    assert_eq!(found.len(), expected.len());
    let close = found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-10);
    assert!(close, "{found:?} is not {expected:?}");
}

#[track_caller]
fn assert_error<T>(result: Result<T, Error>, expected: &str) {
    let message = result.err().expect("it is an error").to_string();
    assert!(message.contains(expected), "`{message}` lacks `{expected}`");
}

fn paths(model: &impl Params) -> String {
    model.params().iter().map(|param| &*param.path).collect::<Vec<_>>().join(" ")
}

/// `[batch, length, C]`, with one type for every batch and length.
type Steps<const C: usize, T = NoneTape> = Tensor<(usize, usize, Const<C>), f64, Cpu, T>;

fn steps<const C: usize>(dev: &Cpu, batch: usize, length: usize) -> Steps<C> {
    dev.sample_shaped((batch, length, Const), Distribution::Normal { mean: 0.0, std: 1.0 }).unwrap()
}
