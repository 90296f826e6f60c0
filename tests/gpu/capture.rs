//! Captured steps against plain ones.

use crate::common::assert_fails;
use crate::compiled::{ONE_GRAPH, launches};
use crate::device;
use shapegrad::prelude::*;
use std::cell::{Cell, RefCell};

type On<S, E = f32> = Tensor<S, E, Cuda>;
type Net<E> = (
    (Conv2d<2, 4, 3, 1, 1, E, Cuda>, BatchNorm2d<4, E, Cuda>, ReLU, MaxPool2d<2>),
    (Flatten, Dropout<25>, Linear<16, 3, E, Cuda>),
);
type Batch<E> = (On<(usize, Const<2>, Const<4>, Const<4>), E>, On<(usize,), i64>);

fn step<E: Float>(net: &mut Net<E>, adam: &mut Adam, (x, y): Batch<E>) -> Result<On<(), E>, Error> {
    // A constant from the host, in a buffer that the product then overwrites.
    let half = x.device().tensor(0.5f32.to::<E>());
    let loss = cross_entropy(net.forward_mut(x.traced()), y) * (half * 3.0);
    let value = loss.detach();
    let mut gradients = loss.backward();
    gradients.clip_norm(net, 1.0);
    adam.update(net, &gradients)?;
    Ok(value)
}

/// The losses, a clone's weights and the final state of a run with a schedule and disturbances.
fn history<E: Float>(captured: bool) -> Result<(Vec<E>, Vec<E>, Vec<u8>), Error> {
    let dev = device();
    let mut net: Net<E> = dev.build();
    let mut adam = Adam::new(&net, AdamConfig::default());
    let (mut graph, mut schedule) = (dev.capture(step::<E>), Schedule::cosine(0.05, 20, 0.0));
    let (mut losses, mut clone) = (Vec::new(), None);
    for n in 0..16 {
        schedule.apply(&mut adam);
        match n {
            4 => clone = Some(net.1.2.weight.clone()),
            8 => net.1.2.weight.set([0, 0], E::ONE),
            _ => {}
        }
        let rows = if n < 12 { 6 } else { 5 };
        let x = dev.sample_shaped(
            (rows, Const, Const, Const),
            Distribution::Normal { mean: 1.0, std: 2.0 },
        )?;
        let batch = (x, dev.sample_shaped((rows,), Distribution::Uniform { low: 0.0, high: 3.0 })?);
        let (loss, launched) = launches(|| match captured {
            true => graph.run(&mut net, &mut adam, batch),
            false => step(&mut net, &mut adam, batch),
        });
        losses.push(loss?);
        assert_eq!(launched == ONE_GRAPH, captured && n % 4 == 3, "at step {n}");
        assert_eq!(graph.is_recorded(), captured && n % 4 != 0, "at step {n}");
    }
    let losses = losses.iter().map(Tensor::item).collect();
    Ok((losses, clone.expect("made at step 4").to_vec(), (&dev, &net, &adam).save_bytes()?))
}

#[test]
#[ignore = "needs a GPU"]
fn a_captured_run_has_the_bits_of_a_plain_one() -> Result<(), Error> {
    assert_eq!(history::<f32>(true)?, history::<f32>(false)?);
    assert_eq!(history::<bf16>(true)?, history::<bf16>(false)?);
    Ok(())
}

/// A weight, and two tensors that the tests use as they like.
type Toy = (On<Rank1<2>>, On<Rank1<2>>, On<Rank1<2>>);

fn descend(weight: &mut On<Rank1<2>>, sgd: &mut Sgd) -> Result<(), Error> {
    let gradients = weight.trace().sum().backward();
    sgd.update(weight, &gradients)
}

fn toy_run(
    steps: usize,
    body: impl Fn(&mut Toy, &mut Sgd) -> Result<(), Error>,
) -> Result<Toy, Error> {
    let dev = device();
    let mut toy = (dev.zeros(), dev.tensor([1.0, 2.0]), dev.tensor([3.0, 4.0]));
    let mut sgd = Sgd::new(&toy.0, SgdConfig { lr: 1.0, momentum: None, weight_decay: None });
    let mut graph = dev.capture(|toy: &mut Toy, sgd: &mut Sgd, ()| {
        descend(&mut toy.0, sgd)?;
        body(toy, sgd)
    });
    (0..steps).try_for_each(|_| graph.run(&mut toy, &mut sgd, ()))?;
    assert!(graph.is_recorded());
    Ok(toy)
}

#[test]
#[ignore = "needs a GPU"]
fn tensors_that_trade_places_carry_over() -> Result<(), Error> {
    let (weight, a, b) = toy_run(5, |(_, a, b), _| {
        let (old_a, old_b) = (a.detach(), b.detach());
        a.assign(&old_b);
        b.assign(&old_a);
        Ok(())
    })?;
    assert_eq!([weight, a, b].map(|x| x.array()), [[-5.0, -5.0], [3.0, 4.0], [1.0, 2.0]]);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_tied_weight_is_replayed_in_place() -> Result<(), Error> {
    let dev = device();
    let weight = dev.zeros::<Rank1<2>, f32>().trainable();
    let mut pair = [weight.tied(), weight];
    let mut sgd = Sgd::new(&pair, SgdConfig { lr: 1.0, momentum: None, weight_decay: None });
    let mut graph = dev.capture(|pair: &mut [On<Rank1<2>>; 2], sgd: &mut Sgd, ()| {
        let gradients = (pair[0].trace() + &pair[1]).sum().backward();
        sgd.update(pair, &gradients)
    });
    (0..4).try_for_each(|_| graph.run(&mut pair, &mut sgd, ()))?;
    assert!(graph.is_recorded());
    assert_eq!(pair.map(|x| x.array()), [[-8.0; 2]; 2]);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn what_cannot_be_captured_is_an_error() -> Result<(), Error> {
    let refused = |words, body: &dyn Fn(&mut Toy, &mut Sgd) -> Result<(), Error>| {
        assert_fails(&["cannot be captured", words], toy_run(3, body));
    };
    refused("reads a value", &|toy, _| {
        toy.1.to_vec();
        Ok(())
    });
    refused("learning rate", &|_, sgd| {
        sgd.set_lr(sgd.lr() / 2.0);
        Ok(())
    });
    refused("on the host", &|toy, _| {
        toy.1.device().fork();
        Ok(())
    });
    let other = RefCell::new(None);
    refused("outside the state", &|toy, _| {
        let mut other = other.borrow_mut();
        let sgd = other.get_or_insert_with(|| Sgd::new(&toy.1, SgdConfig::default()));
        descend(&mut toy.1, sgd)
    });

    let dev = device();
    let mut state = (dev.zeros(), Schedule::constant(1.0));
    let mut sgd = Sgd::new(&state.0, SgdConfig { lr: 1.0, momentum: None, weight_decay: None });
    let mut graph = dev.capture(|(weight, schedule): &mut (_, Schedule), sgd: &mut Sgd, ()| {
        schedule.apply(sgd);
        descend(weight, sgd)
    });
    assert_fails(&["cannot be captured", "changes `1."], graph.run(&mut state, &mut sgd, ()));
    assert_eq!(state.0.array(), [-1.0; 2]);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_step_may_update_twice_and_wait() -> Result<(), Error> {
    let (weight, ..) = toy_run(5, |toy, sgd| {
        toy.1.device().synchronize()?;
        descend(&mut toy.0, sgd)
    })?;
    assert_eq!(weight.array(), [-10.0; 2]);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn the_stream_survives_a_step_that_fails_while_it_is_recorded() {
    let calls = Cell::new(0);
    let result = toy_run(2, |_, _| match calls.replace(1) {
        0 => Ok(()),
        _ => Err("the second call".into()),
    });
    assert_fails(&["the second call"], result);
    assert_eq!(device().ones::<Rank1<3>, f32>().sum().item(), 3.0);
}

#[test]
#[ignore = "needs a GPU"]
fn a_tensor_on_the_cpu_is_as_recorded_until_it_changes_or_the_step_is_reset() -> Result<(), Error> {
    let (dev, factor) = (device(), Cell::new(1.0));
    let mut model: (On<()>, Tensor0D) = (dev.zeros(), Cpu::default().tensor(1.0));
    let mut sgd = Sgd::new(&model.0, SgdConfig { lr: 1.0, momentum: None, weight_decay: None });
    let mut graph = dev.capture(|(weight, slope): &mut (On<()>, Tensor0D), sgd: &mut Sgd, ()| {
        let gradients = (weight.trace() * (slope.item() * factor.get())).backward();
        sgd.update(weight, &gradients)
    });
    for n in 0..12 {
        match n {
            4 => model.1.set([], 10.0),
            7 => factor.set(10.0),
            8 => graph.reset(),
            _ => {}
        }
        graph.run(&mut model, &mut sgd, ())?;
        assert_eq!(graph.is_recorded(), n % 4 != 0, "at step {n}");
    }
    assert_eq!(model.0.item(), -444.0);
    Ok(())
}
