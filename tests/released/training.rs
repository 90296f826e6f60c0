//! Stock layers, losses, optimizers and schedules, from a seed.

use crate::assert_results;
use shapegrad::prelude::*;

type Loss = Tensor<(), f32, Cpu, OwnedTape>;

/// The losses of three steps.
fn losses<M: Params>(
    mut model: M,
    mut optimizer: impl Optimizer,
    mut schedule: Schedule,
    loss: impl Fn(&mut M) -> Loss,
) -> [f64; 3] {
    [(); 3].map(|()| {
        let loss = loss(&mut model);
        let value = loss.item().into();
        let mut gradients = loss.backward();
        gradients.clip_norm(&model, 2.0);
        schedule.apply(&mut optimizer);
        optimizer.update(&mut model, &gradients).unwrap();
        value
    })
}

#[test]
fn a_convolutional_network_with_sgd() {
    type Block = Residual<(Conv2dNoBias<4, 4, 3, 1, 1>, BatchNorm2d<4>, ReLU)>;
    let dev = Cpu::seeded(1);
    let net: (Conv2d<1, 4, 3>, Block, MaxPool2d<2>, Dropout<20>, Flatten, Linear<36, 3>) =
        dev.build();
    let sgd = Sgd::new(
        &net,
        SgdConfig {
            lr: 0.05,
            momentum: Some(Momentum::Nesterov(0.9)),
            weight_decay: Some(WeightDecay::L2(0.01)),
        },
    );
    let images: Tensor4D<4, 1, 8, 8> = dev.sample_normal();
    let found = losses(net, sgd, Schedule::cosine(0.05, 10, 0.0), |net| {
        cross_entropy(net.forward_mut(images.trace()), dev.tensor([0i64, 2, 1, 2]))
    });
    assert_results(&found, &[0.952804, 1.080546, 0.473466]);
}

#[test]
fn a_transformer_with_adamw() {
    let dev = Cpu::seeded(2);
    let mut net: (Embedding<7, 8>, TransformerEncoderLayer<8, 2, 16, Gelu>, Linear<8, 7>) =
        dev.build();
    net.1.self_attn.causal = true;
    net.1.set_dropout(0.0).unwrap();
    let config = AdamWConfig { lr: 0.01, betas: [0.9, 0.95], eps: 1e-4, weight_decay: 0.1 };
    let adam = AdamW::new(&net, config);
    let (ids, next) = (dev.tensor([[1i64, 4, 2, 6, 0]]), dev.tensor([[4i64, 2, 6, 0, -1]]));
    let found = losses(net, adam, Schedule::constant(0.01).warm_up(2), |net| {
        CrossEntropy::new().smoothing(0.1).ignore(-1).mean(net.forward_mut(ids.trace()), &next)
    });
    assert_results(&found, &[2.351084, 2.283727, 2.155420]);
}

#[test]
fn recurrences_with_rmsprop() {
    let dev = Cpu::seeded(3);
    let net: (Lstm<3, 6>, RmsNorm<6>, Gru<6, 3>) = dev.build();
    let config = RmsPropConfig {
        lr: 0.01,
        alpha: 0.9,
        eps: 1e-4,
        momentum: Some(0.5),
        centered: true,
        weight_decay: None,
    };
    let rmsprop = RmsProp::new(&net, config);
    let x: Tensor3D<2, 5, 3> = dev.sample_uniform();
    let found = losses(net, rmsprop, Schedule::exponential(0.01, 0.5), |net| {
        huber_loss(net.forward_mut(x.trace()), x.clone().flip::<1>().cumsum::<2>(), 0.5)
    });
    assert_results(&found, &[0.258203, 0.151022, 0.136059]);
}

#[test]
fn a_second_derivative_with_adam() {
    let dev = Cpu::seeded(4);
    let net: (Linear<1, 8>, Tanh, Linear<8, 1>) = dev.build();
    let config = AdamConfig { lr: 0.02, betas: [0.9, 0.999], eps: 1e-8, weight_decay: None };
    let adam = Adam::new(&net, config);
    let t: Tensor2D<16, 1> = dev.sample_uniform();
    let found = losses(net, adam, Schedule::one_cycle(0.1, 10), |net| {
        let u = net.forward_mut(t.trace());
        let curvature = u.clone().sum().grad(&t).sum().grad(&t);
        mse_loss(curvature + u, t.detach().sin())
    });
    assert_results(&found, &[0.450204, 0.430116, 0.221418]);
}

#[test]
fn shuffled_batches_with_adagrad() -> Result<(), Error> {
    let dev = Cpu::seeded(5);
    let x: Tensor2D<12, 4> = dev.sample_normal();
    let y = x.clone().gt(0.0).cast::<f32>();
    let mut net: (Linear<4, 4>, PReLU, LayerNorm<4>) = dev.build();
    let mut adagrad = Adagrad::new(&net, AdagradConfig { lr: 0.1, eps: 1e-6, weight_decay: None });
    let mut found = Vec::new();
    for batch in Batches::new((x, y), 5)?.shuffled(7) {
        let (x, y) = batch?;
        let loss = bce_with_logits(net.forward_mut(x.traced()), y);
        found.push(loss.item().into());
        adagrad.update(&mut net, &loss.backward())?;
    }
    assert_results(&found, &[0.957775, 0.812820, 0.969908]);
    Ok(())
}
