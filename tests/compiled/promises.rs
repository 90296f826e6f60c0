//! The promises of `compile`, as a user meets them.

use shapegrad::prelude::*;
use std::cell::Cell;

type Net = (Linear<6, 24>, BatchNorm1d<24>, Gelu, Dropout<10>, Linear<24, 3>);
type Batch = (Tensor<(usize, Const<6>)>, Tensor<(usize,), i64>);

#[derive(Params)]
struct Run {
    device: Cpu,
    net: Net,
    adam: AdamW,
    schedule: Schedule,
}

fn start() -> Run {
    let device = Cpu::seeded(4);
    let net: Net = device.build();
    let adam = AdamW::new(&net, AdamWConfig::default());
    Run { device, net, adam, schedule: Schedule::cosine(0.02, 90, 0.0).warm_up(10) }
}

fn train(run: &mut Run, (x, y): Batch) -> Result<Tensor0D, Error> {
    let loss = cross_entropy(run.net.forward_mut(x.traced()), y);
    let value = loss.detach();
    let mut gradients = loss.backward();
    gradients.clip_norm(&run.net, 0.4);
    run.schedule.apply(&mut run.adam);
    run.adam.update(&mut run.net, &gradients)?;
    Ok(value)
}

/// Every tenth batch is short.
fn batch(n: u64) -> Batch {
    let rows = if n % 10 == 9 { 5 } else { 16 };
    let normal = Distribution::Normal { mean: 0.0, std: 1.0 };
    let x: Tensor<(usize, Const<6>)> = Cpu::seeded(n).sample_shaped((rows, Const), normal).unwrap();
    (x.clone(), x.narrow::<1, 3>(0).argmax::<1>())
}

#[test]
fn compiling_changes_no_bit_and_stops_calling_the_step() -> Result<(), Error> {
    let (mut plain, calls) = (start(), Cell::new(0));
    let mut step = compile(start(), |run, batch| {
        calls.set(calls.get() + 1);
        train(run, batch)
    });
    for n in 0..100 {
        assert_eq!(step.run(batch(n))?.item(), train(&mut plain, batch(n))?.item());
    }
    assert!(calls.get() <= 6, "{} calls for two sizes of batch", calls.get());
    assert_eq!(step.into_state().save_bytes()?, plain.save_bytes()?);
    Ok(())
}

#[test]
fn a_change_to_the_state_is_never_missed() -> Result<(), Error> {
    let (mut plain, mut step) = (start(), compile(start(), train));
    for n in 0..40 {
        if n == 15 {
            (plain.net.3.rate, step.state_mut().net.3.rate) = (0.5, 0.5);
        }
        if n == 30 {
            let saved = step.state().save_bytes()?;
            step = compile(start(), train);
            step.state_mut().net.3.rate = 0.5;
            step.state_mut().load_bytes(&saved)?;
        }
        assert_eq!(step.run(batch(n))?.item(), train(&mut plain, batch(n))?.item());
    }
    Ok(())
}

type Player = (Linear<2, 16>, Tanh, Linear<16, 2>);
type Players = (Player, Adam, Player, Sgd, WeightAverage<Player>);

/// Two optimizers, a second derivative, random draws and a trailing copy, in one step.
fn duel(state: &mut Players, real: Tensor2D<8, 2>) -> Result<(Tensor0D, Tensor0D), Error> {
    let (maker, maker_adam, critic, critic_sgd, average) = state;
    let fake = maker.forward_mut(real.sample_normal_like().traced());
    let score = critic.forward_mut(real.trace()).mean();
    let penalty = score.grad(&real).square().sum();
    let loss = critic.forward_mut(fake.detach().traced()).mean() - score + penalty;
    let first = loss.detach();
    let gradients = loss.backward_for(critic);
    critic_sgd.update(critic, &gradients)?;

    let loss = -critic.forward_mut(fake).mean();
    let second = loss.detach();
    let gradients = loss.backward_for(maker);
    maker_adam.update(maker, &gradients)?;
    average.update(maker)?;
    Ok((first, second))
}

#[test]
fn a_step_may_hold_several_models_and_optimizers() -> Result<(), Error> {
    let begin = || {
        let dev = Cpu::seeded(9);
        let (maker, critic): (Player, Player) = dev.build();
        let adam = Adam::new(&maker, AdamConfig::default());
        let sgd = Sgd::new(&critic, SgdConfig::default());
        let average = WeightAverage::exponential(&maker, 0.9);
        (dev, (maker, adam, critic, sgd, average))
    };
    let ((dev, mut plain), (twin, state)) = (begin(), begin());
    let mut step = compile(state, duel);
    for _ in 0..20 {
        let (seen, right) =
            (step.run(twin.sample_normal())?, duel(&mut plain, dev.sample_normal())?);
        assert_eq!((seen.0.item(), seen.1.item()), (right.0.item(), right.1.item()));
    }
    assert_eq!(step.state().save_bytes()?, plain.save_bytes()?);
    Ok(())
}

#[test]
fn a_step_that_reads_a_value_is_refused() {
    let mut step = compile((), |_, x: Tensor0D| Ok(if x.item() > 0.0 { x } else { -x }));
    let error = (0..3).find_map(|_| step.run(Cpu::default().tensor(1.0)).err()).expect("an error");
    assert!(error.to_string().contains("item"), "{error}");
}
