//! What a replay must carry on besides the weights.

use crate::common::{assert_fails, sgd};
use crate::{assert_same, descend, normal};
use shapegrad::prelude::*;

type Net<E = f32> = (Linear<3, 8, E>, Tanh, Linear<8, 1, E>);

fn rows<E: Float>(n: u64) -> Tensor<(usize, Const<3>), E> {
    normal(n, (4 + n as usize % 2, Const))
}

/// It uses its rate, its count and a random draw, as only a callback can.
struct Langevin;

impl UpdateRule for Langevin {
    const STATE: &[&str] = &["average"];

    fn update<E: Float, D: Device>(&self, step: UpdateStep<E, D>) -> Tensor<(usize,), E, D> {
        step.state[0] = step.state[0].clone() * 0.9 + &step.gradient;
        let noise = step.gradient.sample_normal_like() / (step.count as f64 + 100.0);
        step.weight - step.state[0].clone() * step.lr + noise
    }
}

fn custom_rule<E: Float>() {
    let start = || {
        let dev = Cpu::seeded(2);
        let net: Net<E> = dev.build();
        let mut optimizer = CustomOptimizer::new(&dev, &net, Langevin, 0.1);
        let group = optimizer.add_group("biases", |param| param.path.ends_with("bias")).unwrap();
        (group.lr_scale, group.weight_decay) = (0.5, Some(WeightDecay::Decoupled(0.1)));
        (dev, net, optimizer, Schedule::step_decay(0.1, 9, 0.5))
    };
    assert_same(20, start, rows::<E>, |(dev, net, optimizer, schedule), x| {
        schedule.apply(optimizer);
        let loss = descend(net.forward_mut(x.traced()).square().mean(), net, optimizer)?;
        Ok((loss, dev.sample_normal::<Rank1<2>, f32>()))
    });
}

#[test]
fn a_custom_rule_gets_each_rate_count_and_draw() {
    custom_rule::<f32>();
    custom_rule::<bf16>();
}

#[test]
fn half_weights_that_the_step_clips_reach_their_masters() {
    let start = || {
        let net: Net<bf16> = Cpu::seeded(2).build();
        let rms = RmsProp::new(&net, RmsPropConfig { centered: true, ..Default::default() });
        let average = WeightAverage::uniform(&net);
        (net, rms, average)
    };
    assert_same(20, start, rows::<bf16>, |(net, rms, average), x| {
        let loss = descend(net.forward_mut(x.traced()).mean(), net, rms)?;
        net.0.weight.assign(net.0.weight.detach().clamp(-0.3, 0.3));
        average.update(net).map(|()| loss)
    });
}

#[test]
fn ties_hold_and_tensors_may_trade_places() {
    let start = || {
        let weight = normal::<_, f32>(1, (5,));
        let pair = [weight.tied(), weight];
        let sgd = sgd(&pair, 0.1);
        (pair, sgd, [2, 3].map(|seed| normal::<_, f32>(seed, (5,))))
    };
    assert_same(
        8,
        start,
        |n| normal(n, (5,)),
        |(pair, sgd, [a, b]), x: Tensor<(usize,)>| {
            let before = pair[1].detach();
            _ = descend((pair[0].trace() * &pair[1] * &x * &*a).sum(), pair, sgd)?;
            let (old_a, old_b) = (a.detach(), b.detach());
            a.assign(old_b);
            b.assign(old_a + &x);
            Ok((before, pair[0].detach(), x))
        },
    );
}

#[test]
fn an_optimizer_may_live_inside_the_step_and_rates_may_be_set() {
    let start = || {
        let net: Net = Cpu::seeded(2).build();
        let adam = Adam::new(&net, AdamConfig::default());
        (net, adam)
    };
    assert_same(12, start, rows::<f32>, |(net, adam), x| {
        let mut copy = net.deep_copy();
        let mut inner = Adam::new(&copy, AdamConfig::default());
        let first = descend(copy.forward(x.trace()).mean(), &mut copy, &mut inner)?;
        for lr in [0.1, 0.01] {
            adam.set_lr(lr);
            let target = copy.forward(x.clone()).detach();
            let _ = descend(mse_loss(net.forward(x.trace()), target), net, adam)?;
        }
        Ok(first)
    });
}

#[test]
fn a_draw_uses_the_generator_that_the_plain_step_would() -> Result<(), Error> {
    let draw = |dev: &mut Cpu, x: Tensor1D<2>| {
        Ok((x.sample_normal_like(), dev.sample_normal::<Rank1<2>, f32>()))
    };
    let (mut plain, mut step) = (Cpu::seeded(1), compile(Cpu::seeded(1), draw));
    for n in 0..8 {
        // While the step is recorded, its input has the state's own stream.
        let input = |dev: &Cpu| if n < 4 { dev.zeros() } else { Cpu::seeded(n).zeros() };
        let (x, y) = (input(step.state()), input(&plain));
        let (seen, right) = (step.run(x)?, draw(&mut plain, y)?);
        assert_eq!(seen.save_bytes()?, right.save_bytes()?);
        assert_eq!(seen.0.sample_normal_like().array(), right.0.sample_normal_like().array());
    }
    Ok(())
}

#[test]
fn inputs_that_were_one_tensor_when_recorded_need_not_stay_so() -> Result<(), Error> {
    let dev = Cpu::default();
    let mut step =
        compile(
            (),
            |_, [a, b]: [Tensor<(usize,)>; 2]| Ok(vec![a.clone() - &b, a, b].concat::<0>()),
        );
    let both = dev.tensor_from_vec(vec![1.0, 2.0], (2,))?;
    for _ in 0..4 {
        let halves = [both.clone().slice::<0>(..1), both.clone().slice::<0>(1..)];
        assert_eq!(step.run(halves)?.to_vec(), [-1.0, 1.0, 2.0]);
    }
    let apart = [dev.tensor_from_vec(vec![7.0], (1,))?, dev.tensor_from_vec(vec![3.0], (1,))?];
    assert_eq!(step.run(apart)?.to_vec(), [4.0, 7.0, 3.0]);
    Ok(())
}

#[test]
fn a_clone_of_the_state_keeps_its_values() -> Result<(), Error> {
    let weight = Cpu::default().tensor(0.0f32);
    let optimizer = sgd(&weight, 1.0);
    let mut step = compile((weight, optimizer), |(weight, sgd), ()| {
        descend(weight.trace() * 1.0, weight, sgd)
    });
    let mut clones = Vec::new();
    for n in 0..8 {
        clones.extend((n % 3 != 1).then(|| step.state().0.clone()));
        let _ = step.run(())?;
    }
    assert_eq!(clones.iter().map(Tensor::item).collect::<Vec<_>>(), [0.0, -2.0, -3.0, -5.0, -6.0]);
    Ok(())
}

#[test]
fn bad_data_is_an_error_that_changes_nothing() -> Result<(), Error> {
    let dev = Cpu::default();
    let model: (Embedding<4, 3>, Linear<3, 4>) = dev.build();
    let adam = Adam::new(&model, AdamConfig::default());
    let mut step =
        compile((model, adam), |(model, adam), [x, y, divisor]: [Tensor<Rank1<2>, i64>; 3]| {
            descend(cross_entropy(model.forward_mut(x.traced()), y / divisor), model, adam)
        });
    let batch = |rows: [[i64; 2]; 3]| rows.map(|row| dev.tensor(row));
    (0..4).try_for_each(|_| step.run(batch([[0, 1], [2, 3], [1, 1]])).map(drop))?;
    let before = step.state().save_bytes()?;
    assert_fails(&["index 4", "out of range"], step.run(batch([[0, 4], [2, 3], [1, 1]])));
    assert_fails(&["index 9", "out of range"], step.run(batch([[0, 1], [9, 3], [1, 1]])));
    assert_fails(&["division by zero"], step.run(batch([[0, 1], [2, 3], [1, 0]])));
    assert!(step.state().save_bytes()? == before);
    let _ = step.run(batch([[0, 1], [2, 3], [1, 1]]))?;
    assert!(step.state().save_bytes()? != before);
    Ok(())
}

#[test]
fn classes_can_be_drawn() {
    let logits = |n| normal::<_, f32>(n, (50, 4));
    assert_same(6, || (), logits, |_, x| Ok(x.sample_logits::<1>(0.7)));
}

#[test]
fn detect_anomaly_sees_the_ops_of_a_step_that_has_a_plan() -> Result<(), Error> {
    let mut step = compile((), |_, x: Tensor0D| Ok(x.sqrt()));
    (0..4).try_for_each(|_| step.run(Cpu::default().tensor(1.0)).map(drop))?;
    assert_fails(
        &["`sqrt` produced NaN"],
        detect_anomaly(|| step.run(Cpu::default().tensor(-1.0))),
    );
    Ok(())
}

#[test]
fn a_carried_tensor_draws_from_the_device_of_the_input_that_it_came_from() {
    let last = |compiles: bool| {
        let dev = Cpu::seeded(3);
        let step = |h: &mut Tensor1D<5>, x: Tensor1D<5>| {
            *h = x + h.sample_normal_like() + &*h;
            Ok(h.clone())
        };
        let (mut plain, mut compiled) = (dev.zeros(), compile(dev.zeros(), step));
        let run = |_| match compiles {
            true => compiled.run(dev.sample_normal()).unwrap().array(),
            false => step(&mut plain, dev.sample_normal()).unwrap().array(),
        };
        let outputs: Vec<_> = (0..8).map(run).collect();
        assert_eq!(compiled.kernels().is_empty(), !compiles);
        outputs
    };
    assert_eq!(last(true), last(false));
}
