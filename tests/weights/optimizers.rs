//! L-BFGS and Muon.

use crate::common::{assert_close, assert_fails, paths};
use crate::{Network, data, load_pytorch, pytorch, train, vector};
use shapegrad::prelude::*;

type Loss = Tensor<(), f64, Cpu, OwnedTape>;

fn start() -> Network {
    let mut model: Network = Cpu::default().build();
    load_pytorch(&mut model, "start");
    model
}

fn network_loss(model: &mut Network) -> Loss {
    let (x, y) = data();
    mse_loss(model.forward(x.traced()), y)
}

/// The loss at each point that `steps` steps try.
fn tried<M: Params>(
    model: &mut M,
    config: LbfgsConfig,
    steps: usize,
    loss: impl Fn(&mut M) -> Loss,
) -> Vec<f64> {
    let (mut lbfgs, mut losses) = (Lbfgs::new(model, config).unwrap(), Vec::new());
    for _ in 0..steps {
        let noted = |model: &mut M| {
            let loss = loss(model);
            losses.push(loss.item());
            loss
        };
        assert_eq!(lbfgs.step(model, noted).unwrap(), loss(model).item());
    }
    losses
}

fn short_history() -> LbfgsConfig {
    LbfgsConfig { max_iter: 6, history_size: 4, ..Default::default() }
}

#[test]
fn lbfgs_tries_the_points_that_pytorch_does() {
    let mut model = start();
    let losses = tried(&mut model, short_history(), 3, network_loss);
    assert_close(&losses, &pytorch("lbfgs.wolfe.losses"), 1e-10);
    assert_close(&vector(&model), &pytorch("lbfgs.wolfe.end"), 1e-10);

    let mut model = start();
    let fixed = LbfgsConfig { lr: 0.3, line_search: false, ..short_history() };
    let mut losses = tried(&mut model, fixed, 3, network_loss);
    // PyTorch does not work out the loss where a step ends.
    losses = losses.chunks(7).flat_map(|step| &step[..6]).copied().collect();
    assert_close(&losses, &pytorch("lbfgs.fixed.losses"), 1e-10);
    assert_close(&vector(&model), &pytorch("lbfgs.fixed.end"), 1e-10);

    let rosenbrock = |point: &mut Tensor<Rank1<2>, f64>| {
        let [a, b] = [0, 1].map(|n| point.trace().select::<0>(n));
        (a.clone() - 1.0).square() + (b - a.square()).square() * 100.0
    };
    for (name, lr) in [("long", 30.0), ("short", 0.01)] {
        let mut point = Cpu::default().tensor([-1.2, 1.0]);
        let config = LbfgsConfig { lr, max_iter: 10, max_eval: Some(100), ..Default::default() };
        let logs = |losses: Vec<f64>| Vec::from_iter(losses.into_iter().map(f64::ln));
        let losses = logs(tried(&mut point, config, 1, rosenbrock));
        assert_close(&losses, &logs(pytorch(&format!("lbfgs.{name}.losses"))), 1e-9);
        assert_close(&point.to_vec(), &pytorch(&format!("lbfgs.{name}.end")), 1e-9);
    }
}

#[test]
fn lbfgs_resumes_with_the_same_bits() -> Result<(), Error> {
    let fresh = || {
        let model = start();
        let config = LbfgsConfig { max_iter: 3, ..short_history() };
        (Lbfgs::new(&model, config).unwrap(), model)
    };
    let (mut lbfgs, mut model) = fresh();
    for _ in 0..4 {
        let mut resumed = fresh();
        resumed.load_bytes(&(&lbfgs, &model).save_bytes()?)?;
        resumed.0.step(&mut resumed.1, network_loss)?;
        lbfgs.step(&mut model, network_loss)?;
        assert_eq!(resumed.save_bytes()?, (&lbfgs, &model).save_bytes()?);
    }
    Ok(())
}

#[test]
fn lbfgs_backs_away_from_nan_or_changes_nothing() -> Result<(), Error> {
    // The minimum is at 1, and the first point that is tried is below 0.
    let loss = |x: &mut Tensor0D| x.trace() - x.trace().ln();
    let config = LbfgsConfig { lr: 20.0, max_eval: Some(200), ..Default::default() };
    let mut x = Cpu::default().tensor(3.0f32);
    let mut fixed = Lbfgs::new(&x, LbfgsConfig { line_search: false, ..config })?;
    let before = (&x, &fixed).save_bytes()?;
    assert_fails(&["the loss is NaN"], fixed.step(&mut x, loss));
    assert_eq!((&x, &fixed).save_bytes()?, before);

    Lbfgs::new(&x, config)?.step(&mut x, loss)?;
    assert!((x.item() - 1.0).abs() < 1e-2, "{x}");

    let mut model = start();
    let mut lbfgs = Lbfgs::new(&model, config)?;
    assert_fails(&["`0.weight`"], lbfgs.step(&mut model, |model| model.0.bias.trace().sum()));
    model.freeze(|param| param.path == "2.bias")?;
    assert_fails(&["32 trainable", "has 30"], lbfgs.step(&mut model, network_loss));
    assert_fails(&["history_size"], Lbfgs::new(&x, LbfgsConfig { history_size: 0, ..config }));
    Ok(())
}

#[test]
fn muon_takes_pytorchs_steps() -> Result<(), Error> {
    let plain = MuonConfig { lr: 0.02, ..Default::default() };
    let matched = MuonConfig { nesterov: false, scaling: MuonScaling::MatchAdamW, ..plain };
    for (name, config) in [("plain", plain), ("matched", matched)] {
        let mut model = start();
        let mut muon = Muon::new(&model, config, |_| true)?;
        let losses = train(&mut model, &mut muon);
        // PyTorch's own steps have the rounding of bf16, on weights that move by about 0.05.
        for (precision, tolerance) in [("exact", 1e-12), ("rounded", 3e-3)] {
            assert_close(&losses, &pytorch(&format!("muon.{name}.{precision}.losses")), tolerance);
            let end = pytorch(&format!("muon.{name}.{precision}.end"));
            assert_close(&vector(&model), &end, tolerance);
        }
    }
    assert_fails(&["no trainable matrix"], Muon::new(&start(), plain, |p| p.path == "0.bias"));
    assert_fails(
        &["momentum"],
        Muon::new(&start(), MuonConfig { momentum: 1.0, ..plain }, |_| true),
    );
    Ok(())
}

#[test]
fn muon_has_the_same_bits_compiled_and_resumed() -> Result<(), Error> {
    type Run = ((Conv2dNoBias<2, 3, 2>, ReLU, GlobalAvgPool, Linear<3, 2>), Muon, Schedule);
    let fresh = || -> Run {
        let model = Cpu::default().build();
        let muon = Muon::new(&model, MuonConfig::default(), |param| param.path == "0.weight");
        (model, muon.unwrap(), Schedule::cosine(0.1, 10, 0.0))
    };
    let step = |(model, muon, schedule): &mut Run, x: Tensor4D<4, 2, 3, 3>| {
        schedule.apply(muon);
        let gradients = model.forward_mut(x.traced()).square().mean().backward();
        muon.update(model, &gradients)
    };
    let (dev, mut plain, mut compiled) = (Cpu::seeded(1), fresh(), compile(fresh(), step));
    assert_eq!(paths(&plain.1)[..2], ["state.0.weight.exp_avg", "state.3.weight.exp_avg"]);
    for _ in 0..6 {
        let (x, mut resumed) = (dev.sample_normal(), fresh());
        resumed.load_bytes(&plain.save_bytes()?)?;
        step(&mut plain, x.clone())?;
        step(&mut resumed, x.clone())?;
        compiled.run(x)?;
        assert_eq!(resumed.save_bytes()?, plain.save_bytes()?);
        assert_eq!(compiled.state().save_bytes()?, plain.save_bytes()?);
    }
    assert_ne!(vector(&plain.0), vector(&fresh().0));
    Ok(())
}
