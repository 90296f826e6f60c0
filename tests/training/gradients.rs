//! Clipping, accumulation and loss scaling.

use crate::{assert_fails, assert_panics, assert_relative};
use shapegrad::prelude::*;

#[test]
fn clipping_takes_one_model_and_a_tie_once() {
    let dev = Cpu::default();
    let (a, b) = (dev.tensor([3.0f32, 0.0]).trainable(), dev.tensor(0.0f64).trainable());
    let (other, model) = (dev.tensor(0.0f32).trainable(), (a.clone(), a.tied(), b.clone()));
    let mut gradients = Gradients::default();
    gradients.set(&a, dev.tensor([3.0, -4.0]));
    gradients.set(&b, dev.tensor(12.0));
    gradients.set(&other, dev.tensor(100.0));
    assert_eq!(gradients.norm(&model), 13.0);

    gradients.clip_norm(&model, 14.0);
    gradients.clip_norm(&model, f64::INFINITY);
    assert_eq!(gradients.get(&a).array(), [3.0, -4.0]);
    let mut by_value = gradients.clone();
    gradients.clip_norm(&model, 6.5);
    assert_relative(&gradients.get(&a).array(), &[1.5, -2.0], 1e-6);
    assert_relative(&[gradients.get(&b).item()], &[12.0 * 6.5 / 13.000001], 1e-12);
    by_value.clip_value(&model, 3.5);
    assert_eq!((by_value.get(&a).array(), by_value.get(&b).item()), ([3.0, -3.5], 3.5));
    assert_eq!([gradients.get(&other).item(), by_value.get(&other).item()], [100.0; 2]);

    assert_eq!(gradients.norm(&()), 0.0);
    assert_panics(&["the limit is -1"], || gradients.clip_norm(&model, -1.0));
    assert_panics(&["the limit is NaN"], || gradients.clip_value(&model, f64::NAN));
}

#[test]
fn gradients_that_share_a_buffer_or_repeat_an_element_are_each_changed_once() {
    let dev = Cpu::default();
    let model = [(); 2].map(|()| dev.zeros::<Rank1<8>, f32>().trainable());
    let mut gradients = (model[0].trace() + &model[1]).sum().backward();
    assert_eq!(gradients.norm(&model), 4.0);
    gradients.scale(3.0);
    assert_eq!(model.each_ref().map(|x| gradients.get(x).array()), [[3.0; 8]; 2]);
}

#[test]
fn accumulated_halves_of_a_batch_give_its_gradient() {
    let dev = Cpu::seeded(1);
    let model: Linear<3, 2, f64> = dev.build();
    let x: Tensor<Rank2<4, 3>, f64> = dev.sample_normal();
    let of = |rows: &[usize]| {
        model.forward(x.batch(rows, rows.len()).unwrap().traced()).square().mean().backward()
    };
    let mut total = Gradients::default();
    total.accumulate(of(&[0, 1]));
    total.accumulate(of(&[2, 3]));
    total.scale(0.5);
    let whole = of(&[0, 1, 2, 3]).get(&model.weight).to_vec();
    assert_relative(&total.get(&model.weight).to_vec(), &whole, 1e-12);
}

#[test]
fn half_gradients_accumulate_and_clip_in_f32() {
    let weight = Cpu::default().tensor(bf16::ONE).trainable();
    let mut total = Gradients::default();
    // In bf16, 256 + 1 is 256.
    (0..512).for_each(|_| total.accumulate(weight.trace().sum().backward()));
    assert_eq!(total.get(&weight).item().to_f32(), 512.0);

    let weight = Cpu::default().tensor(f16::ONE).trainable();
    assert_eq!((weight.trace() * 1024.0).backward().norm(&weight), 1024.0);
}

#[test]
fn loss_scaling_saves_a_gradient_that_f16_would_lose() -> Result<(), Error> {
    let mut weight = Cpu::default().tensor(f16::ZERO);
    let mut sgd = Sgd::new(&weight, SgdConfig { lr: 2f64.powi(20), ..Default::default() });
    let loss = |weight: &Tensor<(), f16>| weight.trace() * 2f64.powi(-14) * 2f64.powi(-14);
    assert_eq!(loss(&weight).backward().norm(&weight), 0.0);
    let mut scaler = LossScaler::new(4096.0, 100);
    let gradients = scaler.backward(loss(&weight), &weight);
    assert!(scaler.update(&mut sgd, &mut weight, &gradients)?);
    assert_eq!(weight.item().to_f64(), -(2f64.powi(-8)));
    Ok(())
}

#[test]
fn the_scale_backs_off_grows_and_resumes() -> Result<(), Error> {
    let mut weight = Cpu::default().tensor(f16::ZERO);
    let mut sgd = Sgd::new(&weight, SgdConfig { lr: 1.0, ..Default::default() });
    let (mut scaler, mut history) = (LossScaler::new(65536.0, 2), Vec::new());
    for _ in 0..5 {
        let gradients = scaler.backward(weight.trace() * 2.0, &weight);
        history.push((scaler.update(&mut sgd, &mut weight, &gradients)?, scaler.scale() / 1024.0));
        let saved = scaler.save_bytes()?;
        scaler = LossScaler::new(1.0, 2);
        scaler.load_bytes(&saved)?;
    }
    assert_eq!(history, [(false, 32.0), (false, 16.0), (true, 16.0), (true, 32.0), (false, 16.0)]);
    assert_eq!(weight.item().to_f32(), -4.0);

    let diverged = scaler.backward(weight.trace().sqrt(), &weight);
    let outcome =
        (0..100).try_for_each(|_| scaler.update(&mut sgd, &mut weight, &diverged).map(drop));
    assert_fails(&["at every loss scale"], outcome);
    assert_eq!(weight.item().to_f32(), -4.0);
    Ok(())
}

#[test]
fn the_norm_of_a_huge_or_tiny_gradient_is_right_and_clipping_keeps_its_direction() {
    fn check<E: Float>(unit: f64) {
        let dev = Cpu::default();
        let weight = dev.ones::<Rank1<2>, E>().trainable();
        let mut gradients = Gradients::default();
        gradients.set(&weight, dev.tensor([3.0 * unit, 4.0 * unit]).cast::<E>());
        assert_relative(&[gradients.norm(&weight)], &[5.0 * unit], 1e-6);
        gradients.clip_norm(&weight, 1.0);
        let unit = unit.min(0.2);
        let clipped = gradients.get(&weight).cast::<f64>().array();
        assert_relative(&clipped, &[3.0 * unit, 4.0 * unit], 1e-6);
    }
    [1e19, 1e36, 1e-30].into_iter().for_each(check::<f32>);
    [1e19, 1e200, 1e305].into_iter().for_each(check::<f64>);
}

#[test]
fn the_loss_scale_is_not_capped_by_a_half_loss() {
    type Layer = LinearNoBias<1, 1, f16>;
    type Loss = Tensor<(), f16, Cpu, OwnedTape>;
    let dev = Cpu::default();
    // The gradient of the weight and the scale, after some steps that change no weight.
    let run = |mut scaler: LossScaler, x: f32, steps: usize, blend: fn(Loss, Loss) -> Loss| {
        let mut layer: Layer = dev.build();
        layer.weight.assign(dev.tensor([[0.5f32]]).cast::<f16>());
        let mut optimizer = Sgd::new(&layer, SgdConfig { lr: 0.0, ..Default::default() });
        let x = dev.tensor([x]).cast::<f16>();
        let mut slope = 0.0;
        for _ in 0..steps {
            let [a, b] = [(); 2].map(|()| mse_loss(layer.forward(x.trace()), x.zeros_like()));
            let gradients = scaler.backward(blend(a, b), &layer);
            slope = gradients.norm(&layer);
            assert!(scaler.update(&mut optimizer, &mut layer, &gradients).unwrap());
        }
        (slope, scaler.scale())
    };
    // The scaled gradients behind the loss stay under 2¹⁵.
    assert_eq!(run(LossScaler::default(), 0.125, 1, |a, _| a), (0.125 * 0.125, 65536.0));
    let growing = |blend| run(LossScaler::new(1024.0, 1), 1.0 / 1024.0, 10, blend);
    let unit = 0.5f64.powi(20);
    assert_eq!(growing(|a, _| a), (unit, 1048576.0));
    assert_eq!(growing(|a, b| &a * 20.0 + b * 0.5 - a), (19.5 * unit, 1048576.0));
}
