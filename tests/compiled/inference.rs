//! `compile_inference` on models and inputs that are not the usual ones.

use crate::normal;
use shapegrad::prelude::*;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

type Rows = Tensor<(usize, Const<64>)>;

fn rows(count: usize) -> Rows {
    normal(count as u64, (count, Const))
}

#[track_caller]
fn assert_near<S: Shape, E: Float>(seen: Tensor<S, E>, right: Tensor<S, E>, tolerance: f32) {
    let [seen, right] = [seen, right].map(|x| x.cast::<f32>());
    let error = ((seen - &right).norm() / right.norm()).item();
    assert!(error < tolerance, "off by {error}");
}

/// Runs `function` often enough to replay it, in floats and then in int8.
#[track_caller]
fn assert_serves<M: Params + Clone, X: Shape, I: Element, S: Shape, E: Float>(
    model: M,
    x: Tensor<X, I>,
    function: impl Fn(&M, Tensor<X, I>) -> Result<Tensor<S, E>, Error>,
) {
    let right = function(&model, x.clone()).unwrap();
    let served = compile_inference(model.clone(), &function);
    (0..5).for_each(|_| assert_near(served.run(x.clone()).unwrap(), right.clone(), 2e-5));
    assert!(!served.kernels().is_empty(), "{served}");
    let served = served.int8();
    let first = served.run(x.clone()).unwrap();
    assert_near(first.clone(), right.clone(), 0.03);
    (0..4).for_each(|_| assert_near(served.run(x.clone()).unwrap(), first.clone(), 1e-6));
    assert_near(function(&model, x).unwrap(), right, 1e-30);
}

#[test]
fn a_weight_may_be_used_in_any_way() {
    let layer: Linear<64, 64> = Cpu::seeded(0).build();
    // Turned round, sliced, added, and returned as it is.
    assert_serves(layer.clone(), rows(3), |layer, x| Ok(layer.forward(x).matmul(&layer.weight)));
    assert_serves(layer.clone(), rows(3), |layer, x| {
        Ok(x.matmul(layer.weight.clone().narrow::<0, 40>(7).transpose::<0, 1>()))
    });
    assert_serves(layer.clone(), rows(3), |layer, x| {
        Ok(layer.forward(x) + layer.weight.clone().slice::<0>(5..8))
    });
    let served = compile_inference(layer.clone(), |layer, x: Rows| {
        Ok((layer.forward(x), layer.weight.clone()))
    });
    let (_, weight) = (0..4).map(|_| served.run(rows(2)).unwrap()).last().unwrap();
    drop(served);
    assert_eq!((weight * 2.0).to_vec(), (layer.weight.clone() * 2.0).to_vec());
}

#[test]
fn a_table_may_be_tied_to_the_last_layer() {
    let dev = Cpu::seeded(1);
    let mut model: (Embedding<150, 64>, Tanh, LinearNoBias<64, 150>) = dev.build();
    model.2.weight = model.0.weight.clone();
    assert_serves(model, dev.tensor([149i64, 0, 64, 64]), |model, ids| model.try_forward(ids));
}

#[test]
fn images_and_recurrences_are_served() {
    type Block = (Conv2d<96, 96, 3, 1, 1>, BatchNorm2d<96>, ReLU);
    type Head = (Conv2d<96, 70, 3, 2, 1>, Conv2d<70, 20, 1>, ConvTranspose2d<20, 4, 3, 2, 1>);
    let dev = Cpu::seeded(2);
    let model: (Conv2d<3, 96, 5, 1, 2>, Residual<Block>, Head) = dev.build();
    for size in [6, 14, 37] {
        let x = normal(0, (1usize, Const::<3>, size, size + 1));
        assert_serves(model.clone(), x, |model, x| model.try_forward(x));
    }
    let x: Tensor3D<2, 9, 64> = dev.sample_normal();
    assert_serves(dev.build::<Lstm<64, 32>>(), x, |lstm, x| lstm.try_forward(x));
}

#[test]
fn every_float_type_goes_to_int8() {
    fn check<E: Float>() {
        let model: (Embedding<9, 64, E>, Linear<64, 30, E>) = Cpu::seeded(3).build();
        let ids = Cpu::default().tensor([8i64, 2]);
        assert_serves(model, ids, |model, ids| model.try_forward(ids));
    }
    check::<f64>();
    check::<f16>();
    check::<bf16>();
}

#[test]
fn a_size_that_returns_is_replayed() -> Result<(), Error> {
    let calls = AtomicUsize::new(0);
    let served = compile_inference(Cpu::default().build::<Linear<64, 8>>(), |layer, x: Rows| {
        calls.fetch_add(1, Relaxed);
        Ok(layer.try_forward(x)?.relu())
    });
    (0..40).try_for_each(|n| served.run(rows(1 + n % 2)).map(drop))?;
    assert_eq!((calls.load(Relaxed), served.kernels().len()), (6, 1));
    Ok(())
}

#[test]
fn a_function_that_cannot_be_replayed_is_still_served() -> Result<(), Error> {
    let served = compile_inference((), |(), x: Tensor0D| Ok(if x.item() > 0.0 { x } else { -x }));
    for x in [1.0f32, 2.0, 3.0, -4.0, 5.0, -6.0] {
        assert_eq!(served.run(Cpu::default().tensor(x))?.item(), x.abs());
    }
    assert!(served.to_string().contains("reads a value with `item`"), "{served}");
    Ok(())
}

#[test]
fn bad_input_is_an_error_in_every_run() {
    type Ids = Tensor<(usize,), i64>;
    let table: Embedding<10, 64> = Cpu::default().build();
    let served = compile_inference(table, |table, (ids, x): (Ids, Rows)| {
        assert!(ids.shape().0 < 9, "too many words");
        Ok(table.forward(ids) + x)
    })
    .int8();
    let run = |ids: &[i64], count| {
        served.run((Cpu::default().tensor_from_slice(ids, (ids.len(),))?, rows(count)))
    };
    for _ in 0..5 {
        assert!(matches!(run(&[1, 10], 2), Err(Error::Index(_))));
        assert!(matches!(run(&[1, -1], 2), Err(Error::Index(_))));
        assert!(matches!(run(&[1, 2], 3), Err(Error::Shape(_))));
        assert!(run(&[0; 9], 9).unwrap_err().to_string().contains("too many words"));
        assert_eq!(run(&[], 0).unwrap().shape().0, 0);
        assert_eq!(run(&[1, 9], 2).unwrap().shape().0, 2);
    }
}

#[test]
#[should_panic(expected = "pass a clone")]
fn a_borrowed_model_is_refused() {
    let layer: Linear<64, 8> = Cpu::default().build();
    compile_inference(&layer, |layer, x: Rows| layer.try_forward(x));
}

#[test]
fn a_cache_passes_from_run_to_run() -> Result<(), Error> {
    type Tokens = Tensor<(Const<1>, usize, Const<64>)>;
    fn step(
        layer: &Linear<64, 64>,
        (x, mut cache): (Tokens, KeyValueCache),
    ) -> Result<(Tensor<(usize,)>, KeyValueCache), Error> {
        let length = x.shape().1;
        let x = layer.try_forward(x)?.reshape_shaped((Const::<1>, Const::<1>, length, Const::<64>));
        let (keys, values) = cache.append(x.clone(), x.clone())?;
        Ok((causal_attention(x, keys, values).reshape_shaped((length * 64,)), cache))
    }
    let layer: Linear<64, 64> = Cpu::seeded(4).build();
    let served = compile_inference(layer.clone(), step).int8();
    for _ in 0..4 {
        let (mut cache, mut plain) = Default::default();
        for (n, length) in [5, 1, 1, 1, 1, 1].into_iter().enumerate() {
            let x: Tokens = normal(n as u64, (Const, length, Const));
            let (seen, right);
            (seen, cache) = served.run((x.clone(), cache))?;
            (right, plain) = step(&layer, (x, plain))?;
            assert_near(seen, right, 0.03);
        }
        assert_eq!(cache.len(), 10);
    }
    Ok(())
}
