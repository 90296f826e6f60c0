//! The macros that stand in for the derives.

use crate::common::paths;
use crate::{Pair, pair};
use shapegrad::prelude::*;
use std::fmt::Debug;

/// Neither `Clone` nor `Default`.
struct Opaque;
non_differentiable!(Opaque);

#[derive(Clone)]
struct Borrowed<'a, T, const N: usize>(&'a [T; N]);
non_differentiable!(impl<'a, T: Into<Vec<Vec<u8>>>, const N: usize,> Borrowed<'a, T, N> where T: Debug,);

#[derive(Clone)]
struct Callback<F>(F);
non_differentiable!(<F: Fn(f64) -> Option<f64>> Callback<F>);

#[derive(Clone, Default)]
struct Scale<const N: usize>;
non_trainable_module!(impl<const N: usize> Scale<N> where [u8; N]: Sized);

impl<const N: usize, X: std::ops::Mul<f64>> Module<X> for Scale<N> {
    type Output = X::Output;

    fn try_forward(&self, x: X) -> Result<X::Output, Error> {
        Ok(x * N as f64)
    }
}

#[derive(Params)]
struct Derived<M> {
    #[shapegrad(flatten)]
    body: M,
    #[shapegrad(rename = "alpha")]
    gate: Pair,
    #[shapegrad(buffer)]
    mean: Pair,
    #[shapegrad(state)]
    steps: u64,
    opaque: Opaque,
}

struct Declared<M> {
    body: M,
    gate: Pair,
    mean: Pair,
    steps: u64,
    opaque: Opaque,
}
trainable_module! {
    impl<M> Declared<M> where M: Params { body: flatten, gate as "alpha", mean: buffer, steps: state, opaque }
}

struct Wrapper<M>(M, Pair);
trainable_module!(impl<M> Wrapper<M> { 0, 1, } where M: Params);

struct Plain {
    weight: Pair,
}
trainable_module!(Plain { weight });

#[test]
fn the_macro_does_what_the_derive_does() {
    let body: Linear<2, 2, f64> = Cpu::default().build();
    let (gate, mean) = (pair(1.0, 2.0).trainable(), pair(0.0, 0.0));
    let declared = Declared {
        body: body.clone(),
        gate: gate.clone(),
        mean: mean.clone(),
        steps: 0,
        opaque: Opaque,
    };
    assert_eq!(declared.params(), Derived { body, gate, mean, steps: 0, opaque: Opaque }.params());

    let model = Wrapper(Plain { weight: pair(3.0, 4.0).trainable() }, pair(1.0, 1.0).trainable());
    assert_eq!(paths(&model), ["0.weight", "1"]);
    let gradients = grad(&model, |model| (model.1.trace() * &model.0.weight).sum());
    assert_eq!(gradients.get(&model.1).array(), [3.0, 4.0]);
}

#[test]
fn declared_constants_pass_through_transforms() {
    let (rows, callback) = (Borrowed(&[vec![vec![1u8]]]), Callback(|x| Some(x + 1.0)));
    let inputs = (pair(1.0, 1.0), &rows, &callback, &mut Opaque);
    let (dx, (), (), ()) =
        grad(inputs, |(x, rows, callback, _)| x.sum() * callback.0(rows.0.len() as f64).unwrap());
    assert_eq!(dx.array(), [2.0; 2]);
}

#[test]
fn a_module_without_parameters_is_built_and_converted() {
    let model: (Scale<3>, Scale<2>) = Cpu::default().build();
    assert_eq!(model.num_params(), 0);
    assert_eq!(model.cast::<f16>().forward(pair(1.0, 2.0)).array(), [6.0, 12.0]);
}
