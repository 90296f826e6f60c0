//! What the reference cases cannot show of distributions: draws, tapes and refusals.

use super::*;
use shapegrad::distributions::{Bernoulli, Categorical, Normal, TanhNormal, value};

const DRAWS: usize = 20_000;
/// Four standard errors of the mean of that many draws with variance 1.
const NOISE: f64 = 0.03;

type Line<T = NoneTape> = Tensor<(usize,), f64, Cpu, T>;

fn repeated(dev: &Cpu, value: f64) -> Line {
    dev.full_shaped((DRAWS,), value).unwrap()
}

fn line(dev: &Cpu, values: &[f64]) -> Line {
    dev.tensor_from_slice(values, (values.len(),)).unwrap()
}

#[test]
fn draws_have_the_stated_distribution() {
    let dev = Cpu::seeded(1);
    let normal = Normal::new(repeated(&dev, 3.0), 0.5);
    let x = normal.sample();
    assert_close(&[x.clone().mean().item() - 3.0, x.std(1).item()], &[0.0, 0.5], NOISE / 2.0);

    // The entropy of this one, by quadrature, is 0.520.
    let squashed = TanhNormal::new(Normal::new(repeated(&dev, 0.5), 1.0));
    let estimates = [squashed.entropy(), -squashed.log_prob(squashed.sample())];
    assert_close(&estimates.map(|each| each.mean().item()), &[0.520; 2], NOISE);

    let coin = Bernoulli::from_logits(repeated(&dev, 0.25f64.ln()));
    let heads = [coin.sample(), coin.rsample(0.5).round()];
    assert_close(&heads.map(|each| each.mean().item()), &[0.2; 2], NOISE / 2.0);

    let logits = repeated(&dev, 0.0).unsqueeze::<1>() + line(&dev, &[0.7, 0.0, 0.3]).ln();
    let die = Categorical::from_logits(logits);
    for classes in [die.sample(), die.rsample(0.5).argmax::<1>()] {
        let shares = classes.one_hot::<3, f64>().mean_axis::<0>().array();
        assert_close(&shares, &[0.7, 0.0, 0.3], NOISE / 2.0);
        assert_eq!(shares[1], 0.0);
    }
    let certain = Bernoulli::from_logits(line(&dev, &[f64::NEG_INFINITY, f64::INFINITY]));
    assert_eq!([certain.sample().to_vec(), certain.rsample(1.0).to_vec()], [[0.0, 1.0]; 2]);
}

/// Every reparameterised draw, in one line.
fn draws<T: Tape>(first: Line<T>, second: Line<T>) -> Line<T> {
    let normal = Normal::from_log_std(&first, &second);
    let squashed = TanhNormal::new(normal.clone());
    let (action, log_prob) = squashed.rsample_with_log_prob();
    let of_normals = [normal.rsample(), squashed.rsample(), action, log_prob, squashed.entropy()];
    let relaxed =
        [Categorical::from_logits(first).rsample(0.7), Bernoulli::from_logits(second).rsample(0.7)];
    of_normals.into_iter().chain(relaxed).collect::<Vec<_>>().concat::<0>()
}

#[test]
fn reparameterised_draws_have_gradients_and_agree_through_value() -> Result<(), Error> {
    let inputs = |dev: &Cpu| (line(dev, &[0.5, -1.0, 2.0]), line(dev, &[-0.5, 0.0, 0.25]));
    gradcheck(inputs(&Cpu::seeded(0)), |(first, second)| draws(first, second))?;

    let ((first, second), dev) = (inputs(&Cpu::seeded(0)), Cpu::seeded(0));
    let normal = value::Normal::from_log_std(&first, &second);
    let squashed = value::TanhNormal::new(normal.clone());
    let (action, log_prob) = squashed.rsample_with_log_prob(&dev);
    let all = Value::from(vec![
        normal.rsample(&dev),
        squashed.rsample(&dev),
        action,
        log_prob,
        squashed.entropy(&dev),
        value::Categorical::from_logits(&first).rsample(0.7, &dev),
        value::Bernoulli::from_logits(&second).rsample(0.7, &dev),
    ]);
    assert_eq!(all.concat(0).to_vec::<f64>()?, draws(first, second).to_vec());
    Ok(())
}

#[test]
fn draws_advance_in_a_compiled_step_and_differ_across_a_vmap() -> Result<(), Error> {
    let [plain, replayed] = [0, 0].map(|seed| line(&Cpu::seeded(seed), &[0.5, -1.0]));
    let mut step = compile((), |(), x: Line| Ok(draws(x.clone(), x)));
    for _ in 0..5 {
        let expected = draws(plain.clone(), plain.clone());
        assert_eq!(step.run(replayed.clone())?.to_vec(), expected.to_vec());
    }

    let same = plain.unsqueeze::<0>().broadcast_shaped((2, 2));
    let rows = vmap(same, |x: Line| draws(x.clone(), x)).unstack::<0>();
    assert!(rows[0].ne(&rows[1]).all().item());
    Ok(())
}

#[test]
fn a_squashed_draw_that_rounds_to_one_has_its_density() {
    let dev = Cpu::seeded(0);
    let squashed = TanhNormal::new(Normal::new(line(&dev, &[0.5, 40.0, -40.0]), 1e-3));
    let (action, log_prob) = squashed.rsample_with_log_prob();
    assert_eq!(action.to_vec()[1..], [1.0, -1.0]);
    assert_close(&[log_prob.get([0])], &[squashed.log_prob(&action).get([0])], 1e-9);
    // Far out, the slope of `tanh` is 4 exp(−2|x|).
    let peak = -(1e-3 * std::f64::consts::TAU.sqrt()).ln() + 80.0 - 4f64.ln();
    assert!(log_prob.to_vec()[1..].iter().all(|found| (peak - 8.0..peak + 0.01).contains(found)));

    let found = squashed.log_prob(line(&dev, &[1.0, -1.0, 1.5])).to_vec();
    assert!(found[0].is_finite() && found[1].is_finite() && found[2] == f64::NEG_INFINITY);
}

#[test]
fn an_untraced_parameter_gets_its_gradient_from_a_traced_value() {
    let dev = Cpu::default();
    let [mean, log_std] = [1.0, 0.0].map(|value| line(&dev, &[value]).trainable());
    let normal = Normal::from_log_std(&mean, &log_std);
    let gradients = normal.log_prob(line(&dev, &[3.0]).traced()).sum().backward();
    assert_eq!([gradients.get(&mean).to_vec(), gradients.get(&log_std).to_vec()], [[2.0], [3.0]]);

    let posterior = Normal::new(line(&dev, &[3.0]).traced(), 1.0);
    assert_eq!(posterior.kl(&normal).sum().backward().get(&mean).to_vec(), [-2.0]);
    // A draw is a constant, and a reparameterised one that left the tape is refused.
    let _ = posterior.log_prob(normal.sample());
    assert_panics(&["log_prob", "the value"], || posterior.log_prob(normal.rsample()));
}

#[test]
fn bad_parameters_are_refused() {
    let dev = Cpu::default();
    let (one, two) = (line(&dev, &[1.0]), line(&dev, &[1.0, f64::NAN]));
    assert_panics(&["Normal", "standard deviation"], || Normal::new(&one, 0.0));
    assert_panics(&["Normal", "standard deviation"], || Normal::new(&two, &two));
    assert_panics(&["Normal", "[2]", "[1]"], || Normal::new(&two, &one));
    assert_panics(&["log_prob", "[1]", "[2]"], || Normal::new(&one, 1.0).log_prob(&two));
    assert_panics(&["Bernoulli", "NaN"], || Bernoulli::from_logits(&two).sample());
    assert_panics(&["rsample", "temperature"], || Categorical::from_logits(&one).rsample(0.0));
    assert_panics(&["1", "out of range"], || {
        Categorical::from_logits(&one).log_prob(dev.tensor(1))
    });

    let [few, many] = [&one, &two].map(value::Categorical::from_logits);
    assert_fails(&["kl", "[1]", "[2]"], few.kl(&many).into_result());
    assert_fails(
        &["axis of classes"],
        value::Categorical::from_logits(1.0).entropy().into_result(),
    );
}
