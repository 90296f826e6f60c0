//! Random tensors, seeds and drawn classes.

use super::*;

const DRAWS: usize = 20_000;
/// Four standard errors of the mean of that many draws with variance 1.
const NOISE: f64 = 0.03;

fn moments<E: Element>(x: Tensor<Rank1<DRAWS>, E>) -> [f64; 2] {
    [x.cast::<f64>().mean().item(), x.cast::<f64>().std(1).item()]
}

#[test]
fn each_distribution_has_its_moments() -> Result<(), Error> {
    let dev = Cpu::seeded(1);
    assert_close(&moments::<f32>(dev.sample_normal()), &[0.0, 1.0], NOISE);
    assert_close(&moments::<f64>(dev.sample_uniform()), &[0.5, 12f64.sqrt().recip()], NOISE / 3.0);
    assert_close(
        &moments::<bool>(dev.sample(Distribution::Bernoulli(0.2))),
        &[0.2, 0.4],
        NOISE / 2.0,
    );
    let waits = dev.sample_from::<_, f32, f64>((Const::<DRAWS>,), rand_distr::Exp1)?;
    assert_close(&moments(waits), &[1.0, 1.0], 1.5 * NOISE);

    assert!(dev.sample_uniform::<Rank1<DRAWS>, bf16>().max().item() < bf16::ONE);
    let dice: Tensor<Rank1<DRAWS>, i8> = dev.sample(Distribution::Uniform { low: -3.0, high: 3.0 });
    assert_eq!([dice.clone().min().item(), dice.max().item()], [-3, 2]);
    assert_fails(&["1.5"], dev.sample_shaped::<_, f32>((2,), Distribution::Bernoulli(1.5)));
    Ok(())
}

#[test]
fn a_seed_names_a_stream_that_clones_share() {
    let draw = |dev: &Cpu| dev.sample_uniform::<Rank1<4>, f32>().array();
    let (dev, twin) = (Cpu::default(), Cpu::seeded(0));
    let stream = [draw(&dev), draw(&dev.clone()), draw(&dev)];
    assert_eq!(stream, [(); 3].map(|()| draw(&twin)));
    for other in [stream[1], draw(&Cpu::seeded(1)), draw(&Cpu::default().fork())] {
        assert_ne!(other, stream[0]);
    }
}

#[test]
fn classes_are_drawn_with_their_chances() {
    let shares =
        |classes: Tensor<Rank1<DRAWS>, i64>| classes.one_hot::<4, f64>().mean_axis::<0>().array();
    let weights = || Cpu::seeded(2).tensor([0.0f32, 1.0, 3.0, 0.0]).broadcast::<Rank2<DRAWS, 4>>();
    let logits = weights().ln();
    for (classes, likeliest) in [
        (weights().sample_weights::<1>(), 0.75),
        (weights().cast::<u8>().transpose::<0, 1>().sample_weights::<0>(), 0.75),
        (logits.sample_logits::<-1>(1.0), 0.75),
        (logits.sample_logits::<-1>(0.5), 0.9),
        (logits.sample_logits::<-1>(1e-300), 1.0),
        (logits.sample_logits::<-1>(0.0), 1.0),
    ] {
        let [first, second, third, last] = shares(classes);
        assert_eq!([first, last], [0.0; 2]);
        assert_close(&[second, third], &[1.0 - likeliest, likeliest], NOISE / 2.0);
    }
    let draw = |x: &Tensor2D<DRAWS, 4>| x.sample_weights::<1>().to_vec();
    assert!(draw(&weights()) == draw(&weights()));
    let reused = weights();
    assert!(draw(&reused) != draw(&reused));
}

#[test]
fn chances_that_make_no_sense_are_refused() {
    let dev = Cpu::default();
    for weights in [[0.0, 0.0], [2.0, -1.0], [-1.0, -2.0], [1.0, f32::NAN], [1.0, f32::INFINITY]] {
        assert_panics(&["weights must be"], || dev.tensor(weights).sample_weights::<0>());
    }
    for logits in [[f32::NEG_INFINITY; 2], [0.0, f32::NAN], [0.0, f32::INFINITY]] {
        assert_panics(&["logit"], || dev.tensor(logits).sample_logits::<0>(1.0));
    }
    assert_panics(&["temperature -1"], || dev.tensor([0.0f32]).sample_logits::<0>(-1.0));
    assert_panics(&["no class"], || dev.tensor([0.0f32; 0]).sample_logits::<0>(1.0));
}
