//! Whole models, and what their plans look like.

use crate::{assert_same, descend, normal};
use shapegrad::prelude::*;

fn labels<S: Shape>(seed: u64, shape: S, classes: usize) -> Tensor<S, i64> {
    let any = Distribution::Uniform { low: 0.0, high: classes as f64 };
    Cpu::seeded(seed).sample_shaped(shape, any).unwrap()
}

fn with_adam<M: Params + Build<Cpu>>() -> (M, AdamW) {
    let model: M = Cpu::seeded(1).build();
    let adam = AdamW::new(&model, AdamWConfig::default());
    (model, adam)
}

type Images<E> = (
    (Conv2d<3, 16, 3, 1, 1, E>, BatchNorm2d<16, E>, ReLU),
    (Residual<(Conv2d<16, 16, 3, 1, 1, E>, BatchNorm2d<16, E>)>, ReLU, MaxPool2d<2>),
    (Conv2d<16, 32, 3, 1, 1, E>, ReLU, GroupNorm<4, 32, E>, Silu, AvgPool2d<2>),
    (Flatten, Dropout<20>, Linear<512, 5, E>),
);

fn images<E: Float>() {
    let batch = |n| (normal::<_, E>(n, Rank4::<12, 3, 16, 16>::default()), labels(n, (Const,), 5));
    assert_same(6, with_adam::<Images<E>>, batch, |(model, adam), (x, y)| {
        descend(cross_entropy(model.forward_mut(x.traced()), y), model, adam)
    });
}

#[test]
fn a_convolutional_network_has_the_same_bits() {
    images::<f32>();
    images::<f16>();
}

#[test]
fn sequence_models_have_the_same_bits() {
    type Model = (
        Embedding<50, 64>,
        (Lstm<64, 64>, Gru<64, 64>),
        Checkpointed<TransformerEncoderLayer<64, 4, 256, Gelu>>,
        Linear<64, 50>,
    );
    // Three lengths take turns.
    let batch = |n| [n, n + 1].map(|seed| labels(seed, (8, [9, 40, 1][n as usize % 3]), 50));
    assert_same(15, with_adam::<Model>, batch, |(model, adam), [x, y]| {
        descend(cross_entropy(model.forward_mut(x.traced()), y), model, adam)
    });
}

#[test]
fn activations_and_updates_ride_on_products() {
    type Model = (Linear<96, 200>, Gelu, Residual<Linear<200, 200>>, Tanh, Linear<200, 3>);
    let batch = |n| (normal(n, Rank2::<600, 96>::default()), normal(n, Rank2::default()));
    let kernels = assert_same(
        5,
        with_adam::<Model>,
        batch,
        |(model, adam), (x, y): (_, Tensor2D<600, 3>)| {
            descend(mse_loss(model.forward_mut(x.traced()), y), model, adam)
        },
    );
    // The portable product is a library's, which has no epilogue.
    if Cpu::instruction_set() != "portable" {
        for fused in [
            "matmul + gelu →",
            "matmul + add + tanh →",
            "matmul + tanh_gradient",
            "matmul + update",
        ] {
            assert!(
                kernels.iter().any(|kernel| kernel.starts_with(fused)),
                "{fused}: {kernels:#?}"
            );
        }
    }
}

#[test]
fn a_pointwise_loss_its_gradient_and_its_update_are_one_pass() {
    let start = || {
        let x = normal::<_, f32>(1, (40_007,));
        let sgd = Sgd::new(&x, SgdConfig::default());
        (x, sgd)
    };
    let kernels = assert_same(
        5,
        start,
        |n| normal(n, (40_007,)),
        |(x, sgd), y: Tensor<(usize,)>| {
            let z = (x.trace() - y) * (x.trace() * -0.5).exp();
            descend((z.square() + x.trace().tanh()).mean(), x, sgd)
        },
    );
    let [pass, _mean] = &kernels[..] else { panic!("{kernels:#?}") };
    assert!(pass.contains("sum") && pass.contains("update"), "{pass}");
}

#[test]
fn dead_repeated_and_constant_ops_do_not_run() {
    let kernels = assert_same(
        4,
        || (),
        |n| normal(n, Rank1::default()),
        |_, x: Tensor1D<8>| {
            let _unused = x.clone().erf();
            let constant = x.device().arange::<8, f32>().sqrt().cumsum::<0>();
            Ok(x.clone().sin() + x.sin() * constant)
        },
    );
    assert_eq!(kernels, ["sin + mul + add → f32[8]"]);
}

#[test]
fn each_kernel_has_the_users_line_and_can_be_timed() -> Result<(), Error> {
    let layer: Linear<4, 4> = Cpu::default().build();
    let line = line!() + 1;
    let mut step = compile(layer, |layer, x: Tensor2D<2, 4>| Ok(layer.forward(x).softmax::<1>()));
    assert!(step.to_string().contains("no plan"));
    (0..4).try_for_each(|_| step.run(Cpu::default().ones()).map(drop))?;
    assert!(step.kernels().iter().all(|kernel| kernel.time.is_none()));
    step.time_kernels(true);
    let _ = step.run(Cpu::default().ones())?;
    assert_eq!(step.to_string().lines().count(), 2);
    for kernel in step.kernels() {
        assert_eq!(kernel.line.map(|line| (line.file(), line.line())), Some((file!(), line)));
        assert!(kernel.time.is_some() && kernel.to_string().contains("µs"));
    }
    Ok(())
}
