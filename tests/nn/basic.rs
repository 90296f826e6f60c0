//! Dropout, frozen parts, branches and softmax.

use super::*;

#[test]
fn dropout_drops_its_rate_in_training_only() -> Result<(), Error> {
    let dev = Cpu::seeded(3);
    let mut dropout: Dropout<25> = dev.build();
    let x: Tensor<Rank1<4000>> = dev.ones();
    assert_eq!(dropout.forward(x.trace()).to_vec(), x.to_vec());

    let y = dropout.forward_mut(x.trace());
    let kept = y.to_vec();
    assert!((900..1100).contains(&kept.iter().filter(|&&y| y == 0.0).count()));
    assert!(kept.iter().all(|&y| y == 0.0 || y == 4.0 / 3.0));
    assert_eq!(y.sum().backward().get(&x).to_vec(), kept);
    assert_ne!(dropout.forward_mut(x.clone()).to_vec(), kept);

    dropout.rate = 1.0;
    assert_eq!(dropout.forward_mut(x.clone()).sum().item(), 0.0);
    dropout.rate = 1.5;
    assert_fails(&["1.5", "0 to 1"], dropout.try_forward(x));
    assert_fails(&["NaN"], Dropout::<0>::new(&dev, f64::NAN));
    Ok(())
}

#[test]
fn a_frozen_part_evaluates_and_does_not_learn() -> Result<(), Error> {
    let dev = Cpu::default();
    let mut model: (Frozen<(Linear<3, 16>, Dropout<50>)>, Residual<Linear<16, 16>>) = dev.build();
    assert_eq!(paths(&model), ["0.0.weight", "0.0.bias", "1.weight", "1.bias"]);
    let x = dev.tensor([1.0, 2.0, 3.0]);
    assert_eq!(model.forward_mut(x.clone()).array(), model.forward(x.clone()).array());

    let before = model.clone();
    let mut sgd = Sgd::new(&model, SgdConfig { lr: 1.0, momentum: None, weight_decay: None });
    let gradients = model.forward_mut(x.trace()).sum().backward();
    assert_ne!(gradients.get(&x).array(), [0.0; 3]);
    sgd.update(&mut model, &gradients)?;
    let first = |frozen: &(Linear<3, 16>, Dropout)| frozen.0.weight.array();
    assert_eq!(first(&model.0), first(&before.0));
    assert_ne!(model.1.0.weight.array(), before.1.0.weight.array());
    assert!(model.0.thaw().0.weight.is_trainable());
    Ok(())
}

#[test]
fn branches_are_added_and_never_broadcast() -> Result<(), Error> {
    let dev = Cpu::default();
    let x = dev.tensor([-1.0f32, 2.0]);
    let both = (Branches((ReLU, (), LeakyReLU::new(0.5))), Summed(((), ReLU, ())));
    let y = both.forward(x.trace());
    assert_eq!(y.array(), [-0.5, 6.0]);
    assert_eq!(y.sum().backward().get(&x).array(), [0.5, 3.0]);

    let projected: ProjectedResidual<Linear<2, 3>, LinearNoBias<2, 3>> = dev.build();
    assert_eq!(paths(&projected), ["body.weight", "body.bias", "skip.weight"]);
    let expected = projected.body.forward(x.clone()) + projected.skip.forward(x.clone());
    assert_eq!(projected.forward(x.clone()).array(), expected.array());

    let narrowing = Residual(Dense::<usize, usize>::new(&dev, (2, 1))?);
    assert_fails(&["[2]", "[1]"], narrowing.try_forward(x));
    Ok(())
}

#[test]
fn a_temperature_divides_the_logits() {
    let x = Cpu::default().tensor([[0.0f64, 2.0 * 3f64.ln()]]);
    close(&Softmax::<-1>::new(2.0).forward(x.clone()).to_vec(), &[0.25, 0.75]);
    close(&LogSoftmax::<0>::new(2.0).forward(x.clone()).to_vec(), &[0.0, 0.0]);
    assert_fails(&["temperature", "not 0"], Softmax::<1>::new(0.0).try_forward(x));
}
