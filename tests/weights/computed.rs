//! LoRA, weight norm and spectral norm.

use crate::common::{assert_close, assert_fails, paths, sgd};
use crate::{Network, data, load_pytorch, pytorch, tied_pair, train, vector};
use shapegrad::prelude::*;

type Traced = Tensor<Rank2<6, 3>, f64, Cpu, OwnedTape>;

const RANK_2: LoraConfig = LoraConfig { rank: 2, alpha: 6.0 };

#[test]
fn lora_trains_and_merges_as_peft_does() -> Result<(), Error> {
    let dev = Cpu::default();
    let mut lora = Lora::new(&dev, dev.build::<Network>(), RANK_2, |_| true)?;
    load_pytorch(&mut lora, "lora.start");
    let mut adam = AdamW::new(&lora, AdamWConfig { lr: 0.05, ..Default::default() });
    assert_close(&train(&mut lora, &mut adam), &pytorch("lora.losses"), 1e-12);
    let merged = lora.merge();
    assert_eq!(paths(&merged), ["0.weight", "0.bias", "2.weight", "2.bias"]);
    assert_close(&vector(&merged), &pytorch("lora.end"), 1e-12);
    Ok(())
}

#[test]
fn lora_starts_as_its_model() -> Result<(), Error> {
    let dev = Cpu::default();
    let layer: Linear<400, 3> = dev.build();
    let lora = Lora::new(&dev, layer.clone(), LoraConfig::default(), |_| true)?;
    let x: Tensor1D<400> = dev.sample_normal();
    assert_eq!(lora.forward(x.clone()).array(), layer.forward(x).array());
    let widest = vector(&lora).into_iter().map(f64::abs).fold(0.0, f64::max);
    assert!((0.049..0.050_001).contains(&widest), "{widest}");
    assert!(layer.weight.is_trainable());

    assert_fails(&["no matrix", "`weight`"], Lora::new(&dev, layer.clone(), RANK_2, |_| false));
    assert_fails(&["rank"], Lora::new(&dev, layer, LoraConfig { rank: 0, ..RANK_2 }, |_| true));
    Ok(())
}

#[test]
fn lora_adapts_single_projections_of_the_attention() -> Result<(), Error> {
    let dev = Cpu::default();
    let layer: GroupedQueryAttention<4, 2, 1, f64> = dev.build();
    let before = layer.in_proj_weight.to_vec();
    let pick = |param: &ParamInfo| ["q_proj.weight", "v_proj.weight"].contains(&&*param.path);
    let mut lora = Lora::new(&dev, layer, RANK_2, pick)?;
    // For the queries, 2 × 4 and 4 × 2; for the values, 2 × 4 and 2 × 2.
    lora.set_vector(dev.sample_normal::<Rank1<28>, f64>() * 0.3)?;
    let x: Tensor<Rank3<1, 3, 4>, f64> = dev.sample_normal();
    gradcheck((&lora, &x), |(lora, x)| lora.forward(x))?;

    let y = lora.forward(x.clone()).to_vec();
    let merged = lora.merge();
    assert_eq!(merged.forward(x).to_vec(), y);
    let after = merged.in_proj_weight.to_vec();
    let changed: Vec<bool> = before.chunks(4).zip(after.chunks(4)).map(|(a, b)| a != b).collect();
    assert_eq!(changed, [true, true, true, true, false, false, true, true]);
    Ok(())
}

#[test]
fn lora_keeps_ties_statistics_and_unfrozen_parts() -> Result<(), Error> {
    let dev = Cpu::default();
    let model = (tied_pair(&dev), dev.build::<BatchNorm1d<2, f64>>());
    let mut lora = Lora::new(&dev, model, RANK_2, |_| true)?;
    lora.unfreeze(|param| param.path == "1.bias")?;
    let x: Tensor<Rank2<4, 2>, f64> = dev.sample_normal();
    let gradients = lora.forward_mut(x.trace()).powi(3).sum().backward_for(&lora);
    assert_eq!(gradients.len(), 3);
    sgd(&lora, 0.1).update(&mut lora, &gradients)?;

    let narrow = lora.cast::<f32>().forward(x.clone().cast::<f32>()).to_vec();
    assert_close(&narrow, &lora.forward(x).to_vec(), 1e-5);
    let (pair, norm) = lora.merge();
    assert_eq!(pair.0.weight.id(), pair.2.weight.id());
    assert_eq!(pair.0.weight.array(), pair.2.weight.array());
    assert_ne!(norm.running_mean.array(), [0.0; 2]);
    Ok(())
}

#[test]
fn weight_norm_is_pytorchs() {
    let dev = Cpu::default();
    let mut model: (WeightNorm<Linear<3, 5, f64>>, Tanh, Linear<5, 2, f64>) = dev.build();
    load_pytorch(&mut model, "weight_norm.start");
    let mut optimizer = sgd(&model, 0.2);
    assert_close(&train(&mut model, &mut optimizer), &pytorch("weight_norm.losses"), 1e-12);
    let merged = (model.0.merge(), model.1, model.2);
    assert_close(&merged.forward(data().0).to_vec(), &pytorch("weight_norm.output"), 1e-12);

    let plain = WeightNorm::new(merged.clone()).unwrap().merge();
    assert_close(&vector(&plain), &vector(&merged), 1e-15);
    let frozen = WeightNorm::new(Frozen::new(merged)).unwrap();
    assert_eq!(vector(&frozen), [0.0; 0]);
    assert_fails(&["two axes"], WeightNorm::new(dev.build::<LayerNorm<2>>()));
}

#[test]
fn spectral_norm_is_pytorchs() {
    let mut model: (SpectralNorm<Linear<3, 5, f64>>, Tanh, Linear<5, 2, f64>) =
        Cpu::default().build();
    load_pytorch(&mut model, "spectral_norm.start");
    let mut optimizer = sgd(&model, 0.2);
    assert_close(&train(&mut model, &mut optimizer), &pytorch("spectral_norm.losses"), 1e-12);
    assert_close(&model.forward(data().0).to_vec(), &pytorch("spectral_norm.output"), 1e-12);
    let merged = (model.0.merge(), model.1, model.2);
    assert_close(&merged.forward(data().0).to_vec(), &pytorch("spectral_norm.output"), 1e-12);
}

#[test]
fn computed_weights_have_the_same_bits_in_a_compiled_step() -> Result<(), Error> {
    let dev = Cpu::default();
    let lora = Lora::new(&dev, dev.build::<Linear<3, 4>>(), RANK_2, |_| true)?;
    let rest: (SpectralNorm<Linear<4, 4>>, Tanh, WeightNorm<Linear<4, 2>>) = dev.build();
    let start = || {
        let model = (lora.clone(), rest.clone()).deep_copy();
        let optimizer = sgd(&model, 0.1);
        (model, optimizer)
    };
    type Model = (Lora<Linear<3, 4>>, (SpectralNorm<Linear<4, 4>>, Tanh, WeightNorm<Linear<4, 2>>));
    let step = |(model, optimizer): &mut (Model, Sgd), x: Tensor2D<5, 3>| {
        let gradients = model.forward_mut(x.traced()).square().mean().backward();
        optimizer.update(model, &gradients)
    };
    let (mut plain, mut compiled) = (start(), compile(start(), step));
    for _ in 0..5 {
        let x: Tensor2D<5, 3> = dev.sample_normal();
        step(&mut plain, x.clone())?;
        compiled.run(x)?;
    }
    assert_eq!(compiled.state().save_bytes()?, plain.save_bytes()?);
    Ok(())
}

/// The gradient of `model` after two calls in one pass, with a penalty that takes another backward pass.
fn penalized<M>(mut model: M) -> Vec<f64>
where
    M: Module<Traced, Output = Traced>,
{
    // An estimate that is still far off, so that each step of the iteration shows.
    let rough = |param: &ParamInfo, x| match &*param.path {
        "weight_u" => vec![0.6f64, 0.0, 0.8].into(),
        _ => x,
    };
    model.map_tensors(rough).unwrap();
    let x = data().0;
    let score = model.training(|model| model.forward(model.forward(x.trace()))).square().sum();
    let gradients = (score.grad(&x).square().sum() + score).backward();
    gradients.to_vector::<f64, _>(&model, x.device()).unwrap().to_vec()
}

#[test]
fn a_checkpoint_finds_the_same_singular_value_again() {
    let layer: SpectralNorm<Linear<3, 3, f64>> = Cpu::default().build();
    assert_close(&penalized(Checkpointed(layer.deep_copy())), &penalized(layer), 1e-12);
}

#[test]
fn gradients_reach_adapters_through_a_checkpoint_and_vmap() -> Result<(), Error> {
    let (dev, x) = (Cpu::default(), data().0);
    let base: Checkpointed<Linear<3, 3, f64>> = dev.build();
    let mut lora = Lora::new(&dev, base, RANK_2, |_| true)?;
    Init::XavierNormal { gain: 1.0 }.fill(&dev, &mut lora)?;
    gradcheck(&lora, |lora| vmap(x.trace(), |x| lora.forward(x)))?;
    gradcheck(&lora, |lora| lora.with_model(|model| vmap(x.trace(), |x| model.forward(x))).unwrap())
}
