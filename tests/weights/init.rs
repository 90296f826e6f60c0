//! The schemes of `Init`.

use crate::common::{assert_close, assert_fails};
use crate::{tied_pair, vector};
use shapegrad::prelude::*;

/// The least value, the greatest, the mean and the standard deviation of 48,000 draws, for a weight
/// with a fan-in of 240 and a fan-out of 1,200.
fn statistics(init: Init) -> [f64; 4] {
    let dev = Cpu::default();
    let mut weight: Tensor<Rank4<200, 40, 2, 3>, f64> = dev.zeros();
    init.fill(&dev, &mut weight).unwrap();
    let mean = weight.clone().mean().item();
    let std = (weight.clone() - mean).square().mean().item().sqrt();
    [weight.clone().min().item(), weight.max().item(), mean, std]
}

#[test]
fn xavier_and_kaiming_have_their_spreads() {
    let gain = 1.5;
    for (init, is_uniform, fan) in [
        (Init::XavierUniform { gain }, true, 720f64),
        (Init::XavierNormal { gain }, false, 720.0),
        (Init::KaimingUniform { gain, fan: Fan::In }, true, 240.0),
        (Init::KaimingNormal { gain, fan: Fan::Out }, false, 1200.0),
    ] {
        let [_, most, mean, std] = statistics(init).map(|x| x / gain * fan.sqrt());
        assert_close(&[mean, std], &[0.0, 1.0], 0.015);
        assert_eq!(most <= 3f64.sqrt(), is_uniform, "{init:?}");
    }
}

#[test]
fn a_truncated_normal_has_its_moments_wherever_it_is_cut() {
    for [a, b] in [[-2.0, 2.0], [-0.5, 1.0], [0.0, 9.0], [3.0, 3.4], [-40.0, -6.0]] {
        let (low, high) = (1.0 + 0.5 * a, 1.0 + 0.5 * b);
        let [least, most, mean, std] =
            statistics(Init::TruncatedNormal { mean: 1.0, std: 0.5, low, high });
        assert!(low < least && most < high);

        let points = (0..20_000).map(|n| a + (b - a) * (f64::from(n) + 0.5) / 20_000.0);
        let moment = |k| points.clone().map(|z: f64| z.powi(k) * (-z * z / 2.0).exp()).sum::<f64>();
        let centre = moment(1) / moment(0);
        let spread = (moment(2) / moment(0) - centre * centre).sqrt();
        let found = [((mean - 1.0) / 0.5 - centre) / spread, std / 0.5 / spread];
        assert_close(&found, &[0.0, 1.0], 0.02);
    }
}

#[test]
fn orthogonal_weights_are_so_along_their_shorter_side() -> Result<(), Error> {
    let dev = Cpu::default();
    let mut model: (Tensor<Rank3<3, 5, 4>, f64>, Tensor<Rank2<19, 3>, f64>) = dev.build();
    Init::Orthogonal { gain: 2.0 }.fill(&dev, &mut model)?;
    let wide = Value::from(model.0.detach()).reshape(&[3, 20]);
    let tall = Value::from(model.1.detach());
    for gram in
        [wide.clone().matmul(wide.transpose(0, 1)), tall.clone().transpose(0, 1).matmul(tall)]
    {
        assert_close(&gram.to_vec::<f64>()?, &[4.0, 0.0, 0.0, 0.0, 4.0, 0.0, 0.0, 0.0, 4.0], 1e-14);
    }
    Ok(())
}

#[test]
fn a_model_keeps_its_ties_and_what_is_not_picked() -> Result<(), Error> {
    let dev = Cpu::default();
    let mut model = tied_pair(&dev);
    let (ids, biases) = (model.params(), [model.0.bias.array(), model.2.bias.array()]);
    Init::XavierNormal { gain: 0.0 }.fill(&dev, &mut model)?;
    assert_eq!([model.0.bias.array(), model.2.bias.array()], biases);
    assert_eq!(model.2.weight.to_vec(), [0.0; 4]);
    Init::Constant(1.0).fill_where(&dev, &mut model, |param| param.path == "2.weight")?;
    assert_eq!((model.0.weight.to_vec(), model.params()), (vec![1.0; 4], ids));

    model.freeze(|param| param.path == "0.bias")?;
    Init::Constant(2.0).fill(&dev, &mut model)?;
    assert_eq!(model.0.bias.array(), biases[0]);

    assert_fails(&["two axes"], Init::Orthogonal { gain: 1.0 }.fill(&dev, &mut model.2.bias));
    assert_fails(&["gain"], Init::Orthogonal { gain: f64::NAN }.fill(&dev, &mut model));
    let backwards = Init::TruncatedNormal { mean: 0.0, std: 1.0, low: 1.0, high: -1.0 };
    assert_fails(&["low < high"], backwards.fill(&dev, &mut model));
    assert_eq!(vector(&model), [2.0; 6]);
    Ok(())
}
