//! A model's vector, and the gradients that pass through `with_weights`.

use crate::common::{assert_close, assert_fails, assert_panics, sgd};
use crate::{Pair, tied_pair, vector};
use shapegrad::prelude::*;

type Vector<T = NoneTape> = Tensor<(usize,), f64, Cpu, T>;

fn loss(model: &Pair) -> Tensor<(), f64, Cpu, OwnedTape> {
    model.forward(Cpu::default().tensor([0.5, -1.5]).traced()).square().sum()
}

#[test]
fn second_order_maml_passes_gradcheck() -> Result<(), Error> {
    type Task = (Tensor<Rank3<2, 3, 4>, f64>, Tensor<Rank3<2, 3, 1>, f64>);
    let dev = Cpu::default();
    let model: (MultiHeadAttention<4, 2, f64>, LayerNorm<4, f64>, Gelu, Linear<4, 1, f64>) =
        dev.build();
    let [support, query]: [Task; 2] = [(); 2].map(|()| (dev.sample_normal(), dev.sample_normal()));
    let loss = |weights: &Vector<OwnedTape>, (x, y): &Task| {
        model.with_weights(weights, |model| mse_loss(model.forward(x.trace()), y)).unwrap()
    };
    gradcheck(&model.to_vector(&dev)?, |mut weights| {
        for _ in 0..2 {
            weights = &weights - loss(&weights, &support).grad(&weights) * 0.1;
        }
        loss(&weights, &query)
    })
}

#[test]
fn the_gradient_of_the_vector_is_the_models() -> Result<(), Error> {
    let dev = Cpu::default();
    let mut model = tied_pair(&dev);
    model.freeze(|param| param.path == "0.bias")?;
    let right = loss(&model).backward().to_vector::<f64, _>(&model, &dev)?.to_vec();
    let weights: Vector = model.to_vector(&dev)?;
    assert_eq!(weights.dims(), [6]);

    let once = model.with_weights(weights.trace(), loss)?.backward();
    assert_eq!((once.len(), once.get(&weights).to_vec()), (1, right.clone()));

    let traced = weights.trace();
    let twice = model.with_weights(&traced, loss)? + model.with_weights(&traced, loss)?;
    assert_close(&(twice.backward().get(&weights) / 2.0).to_vec(), &right, 1e-15);

    let parameter = weights.detach().trainable();
    assert_eq!(model.with_weights(&parameter, loss)?.backward().get(&parameter).to_vec(), right);

    let inside = |copy: &Pair| loss(copy).backward_for(copy).to_vector::<f64, _>(copy, &dev);
    assert_eq!(model.with_weights(weights.trace(), inside)??.to_vec(), right);

    let lean = |copy: &Pair| {
        checkpoint(copy, dev.tensor([0.5, -1.5]).traced(), |copy, x| copy.forward(x)).square().sum()
    };
    let gradient = model.with_weights(weights.trace(), lean)?.backward().get(&weights);
    assert_close(&gradient.to_vec(), &right, 1e-15);
    gradcheck(&weights, |weights| model.with_weights(&weights, lean).unwrap().grad(&weights))
}

#[test]
fn a_gradient_that_would_be_lost_gets_a_word() -> Result<(), Error> {
    let dev = Cpu::default();
    let model = tied_pair(&dev);
    let weights: Vector = model.to_vector(&dev)?;
    let x = dev.tensor([1.0, 2.0]);

    let untraced = model.with_weights(weights.trace(), |copy| copy.forward(x.clone()))?;
    assert_eq!(untraced.array(), model.forward(x.clone()).array());
    assert_panics(&["off the tape"], || untraced.trace());

    let half_traced = model.with_weights(&weights, loss)? + weights.trace().sum();
    assert_panics(&["lacks that part"], || half_traced.backward().get(&weights));

    let penalized = loss(&model) + weights.clone().square().sum();
    assert_panics(&["lacks that part"], || penalized.backward().get(&model.0.bias));
    let _ = (loss(&model) + weights.detach().square().sum()).backward().get(&model.0.bias);

    let inner = model.with_weights(weights.trace(), |copy| copy.to_vector::<f64, _>(&dev))??;
    assert_panics(&["off the tape"], || inner.trace());

    // As a loss's target, a stand-in gets its gradient as a parameter does.
    gradcheck(&weights, |weights| {
        model.with_weights(weights, |copy| mse_loss(x.trace(), &copy.0.bias)).unwrap()
    })
}

#[test]
fn the_copy_trains_when_the_model_does() -> Result<(), Error> {
    let dev = Cpu::default();
    let mut model: (Linear<3, 2>, BatchNorm1d<2>) = dev.build();
    let (mut plain, x) = (model.deep_copy(), dev.sample_normal::<Rank2<4, 3>, f32>());
    let weights: Tensor<(usize,)> = model.to_vector(&dev)?;
    let y = model.training(|model| model.with_weights(&weights, |copy| copy.forward(x.clone())))?;
    assert_eq!(y.array(), plain.forward_mut(x).array());
    assert_eq!(model.save_bytes()?, plain.save_bytes()?);
    Ok(())
}

#[test]
fn a_vector_goes_in_and_out_in_any_float_type() -> Result<(), Error> {
    let dev = Cpu::default();
    let mut model = (tied_pair(&dev), dev.build::<LinearNoBias<2, 1, bf16>>());
    let (mut optimizer, ids) = (sgd(&model, 0.5), model.params());
    model.set_vector(dev.arange::<10, f32>())?;
    assert_eq!(model.0.2.weight.array(), [[0.0, 1.0], [2.0, 3.0]]);
    assert_eq!(model.params(), ids);

    let gradients = Gradients::from_vector(&model, dev.arange::<10, f32>())?;
    optimizer.update(&mut model, &gradients)?;
    let halves = Vec::from_iter((0..10).map(|n| f64::from(n) / 2.0));
    assert_eq!(vector(&model), halves);

    assert_fails(&["9 elements", "have 10"], model.set_vector(dev.arange::<9, f32>()));
    assert_fails(&["`0.0.weight`"], Gradients::default().to_vector::<f32, _>(&model, &dev));
    assert_eq!(vector(&model), halves);
    assert_eq!(vector(&Tanh), [0.0; 0]);

    let mut clones = [model.1.clone(), model.1];
    clones[1].weight.assign(dev.zeros::<Rank2<1, 2>, bf16>());
    assert_fails(&["`0.weight`", "twice"], clones.to_vector::<f32, _>(&dev));
    Ok(())
}

#[test]
fn vectors_are_made_of_ops_that_can_be_recorded() -> Result<(), Error> {
    let dev = Cpu::default();
    let step = |model: &mut Pair, shift: Vector| {
        let slope: Vector = loss(model).backward().to_vector(model, &dev)?;
        let weights = model.to_vector::<f64, _>(&dev)? - slope * 0.1 + shift;
        let gradient = model.with_weights(weights.trace(), loss)?.backward().get(&weights);
        model.set_vector(weights)?;
        Ok(gradient)
    };
    let mut plain = tied_pair(&dev);
    let mut compiled = compile(plain.deep_copy(), step);
    for n in 0..5 {
        let shift = dev.full_shaped((8,), f64::from(n) / 8.0)?;
        assert_eq!(compiled.run(shift.clone())?.to_vec(), step(&mut plain, shift)?.to_vec());
    }
    assert_eq!(compiled.state().save_bytes()?, plain.save_bytes()?);
    Ok(())
}
