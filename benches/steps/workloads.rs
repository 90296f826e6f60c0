//! The workloads, written as a user would write them, for any float type and device.

use crate::science::{Field, Spring, chain, ode, pinn};
use crate::{gpt::Gpt, resnet::ResNet};
use shapegrad::compile::StepTensors;
use shapegrad::prelude::*;

pub type Loss<M, B, E, D> = fn(&mut M, B) -> Tensor<(), E, D, OwnedTape>;

pub struct Workload<M, O, B, E, D> {
    pub name: &'static str,
    pub model: M,
    pub optimizer: O,
    /// The inputs and their targets.
    pub batch: B,
    pub loss: Loss<M, B, E, D>,
}

impl<M: Params, O: Optimizer, B: Clone, E: Float, D: Device> Workload<M, O, B, E, D> {
    /// Trains on the batch once, and returns the loss from before the update.
    pub fn step(&mut self) -> Result<Tensor<(), E, D>, Error> {
        descend(
            (self.loss)(&mut self.model, self.batch.clone()),
            &mut self.model,
            &mut self.optimizer,
        )
    }
}

pub fn descend<E: Float, D: Device>(
    loss: Tensor<(), E, D, OwnedTape>,
    model: &mut impl Params,
    optimizer: &mut impl Optimizer,
) -> Result<Tensor<(), E, D>, Error> {
    let value = loss.detach();
    let gradients = loss.backward_for(model);
    optimizer.update(model, &gradients).map(|()| value)
}

/// What to do with a workload, whatever its types.
pub trait Runner<E, D> {
    fn run<M: Params, O: Optimizer, B: Params + StepTensors>(
        self,
        workload: Workload<M, O, B, E, D>,
    ) -> Result<(), Error>;
}

type Tiny<E, D> = (Linear<4, 64, E, D>, Tanh, Linear<64, 64, E, D>, Tanh, Linear<64, 2, E, D>);

/// As small as `Tiny`, with nothing else in common.
type Small<E, D> = (
    (Linear<11, 48, E, D>, LayerNorm<48, E, D>, Gelu, Dropout<10>),
    (Linear<48, 24, E, D>, Silu, Linear<24, 5, E, D>),
);

type Mlp<const A: usize, const B: usize, E, D> =
    (Linear<784, A, E, D>, ReLU, Linear<A, B, E, D>, ReLU, Linear<B, 10, E, D>);

type Cnn<E, D> = (
    (Conv2d<1, 32, 3, 1, 1, E, D>, ReLU, MaxPool2d<2>),
    (Conv2d<32, 64, 3, 1, 1, E, D>, ReLU, MaxPool2d<2>),
    (Flatten, Linear<3136, 128, E, D>, ReLU, Linear<128, 10, E, D>),
);

type Recurrent<E, D> = (Embedding<128, 128, E, D>, Lstm<128, 256, E, D>, Linear<256, 128, E, D>);

/// With PyTorch's default dropout, which also acts on the attention weights.
type Encoder<E, D> = (
    Embedding<256, 128, E, D>,
    [TransformerEncoderLayer<128, 4, 512, ReLU, E, D>; 2],
    Linear<128, 256, E, D>,
);

type Separable<const I: usize, const O: usize, const S: usize, E, D> = (
    (GroupedConv2d<I, I, I, 3, S, 1, E, D>, BatchNorm2d<I, E, D>, ReLU),
    (Conv2d<I, O, 1, 1, 0, E, D>, BatchNorm2d<O, E, D>, ReLU),
);

type Mobile<E, D> = (
    (Conv2d<3, 32, 3, 1, 1, E, D>, BatchNorm2d<32, E, D>, ReLU),
    (Separable<32, 64, 1, E, D>, Separable<64, 128, 2, E, D>),
    (Separable<128, 128, 1, E, D>, Separable<128, 256, 2, E, D>),
    (GlobalAvgPool, Linear<256, 10, E, D>),
);

type Autoencoder<E, D> = (
    (Conv2d<3, 32, 3, 1, 1, E, D>, GroupNorm<8, 32, E, D>, Silu, AvgPool2d<2>),
    (Conv2d<32, 64, 4, 2, 1, E, D>, GroupNorm<8, 64, E, D>, Silu),
    (ConvTranspose2d<64, 32, 4, 2, 1, 0, E, D>, GroupNorm<8, 32, E, D>, Silu),
    (Upsample<2>, Conv2d<32, 3, 3, 1, 1, E, D>),
);

fn sgd(model: &dyn Params) -> Sgd {
    Sgd::new(
        model,
        SgdConfig { lr: 0.01, momentum: Some(Momentum::Classic(0.9)), weight_decay: None },
    )
}

fn plain_sgd(model: &dyn Params) -> Sgd {
    Sgd::new(model, SgdConfig { lr: 0.01, momentum: None, weight_decay: None })
}

fn rmsprop(model: &dyn Params) -> RmsProp {
    RmsProp::new(model, RmsPropConfig { lr: 1e-3, ..Default::default() })
}

fn adam(model: &dyn Params) -> Adam {
    Adam::new(model, AdamConfig::default())
}

fn adamw(model: &dyn Params) -> AdamW {
    AdamW::new(model, AdamWConfig::default())
}

fn normal<S: Shape, E: Float, D: Device>(dev: &D, shape: S) -> Result<Tensor<S, E, D>, Error> {
    dev.sample_shaped(shape, Distribution::Normal { mean: 0.0, std: 1.0 })
}

fn labels<S: Shape, D: Device>(
    dev: &D,
    shape: S,
    classes: usize,
) -> Result<Tensor<S, i64, D>, Error> {
    dev.sample_shaped(shape, Distribution::Uniform { low: 0.0, high: classes as f64 })
}

/// `tiny` at a batch of 1,024. It stands apart from the table so that it alone is compiled for `f64`.
pub fn tanh_mlp<E: Float>(
    name: &'static str,
    factor: usize,
    runner: impl Runner<E, Cpu>,
) -> Result<(), Error> {
    let (dev, rows) = (Cpu::default(), 1024 * factor);
    let model = dev.build::<Tiny<E, Cpu>>();
    let x = normal::<_, E, Cpu>(&dev, (rows, Const::<4>))?;
    let y = normal::<_, E, Cpu>(&dev, (rows, Const::<2>))?;
    runner.run(Workload {
        name,
        optimizer: adam(&model),
        model,
        batch: (x, y),
        loss: |model, (x, y)| mse_loss(model.forward_mut(x.traced()), y),
    })
}

/// Builds the workload called `name`, with `factor` times its batch, and hands it to `runner`.
pub fn run<E: Float, D: Device>(
    name: &str,
    dev: &D,
    factor: usize,
    runner: impl Runner<E, D>,
) -> Result<(), Error> {
    let images = |batch: usize| {
        normal::<_, E, D>(dev, (batch * factor, Const::<3>, Const::<32>, Const::<32>))
    };
    let rows = |batch: usize| normal::<_, E, D>(dev, (batch * factor, Const::<784>));
    let classes = |batch: usize| labels(dev, (batch * factor,), 10);
    let text = |context: usize, vocabulary: usize| labels(dev, (8 * factor, context), vocabulary);

    let points = || normal::<_, E, D>(dev, (16 * factor, Const::<2>));
    let square = || normal::<_, E, D>(dev, (1024 * factor, Const::<1024>));

    // Each row is a name, the peer's parameter count, a model, an optimizer, a loss and a batch.
    // The loss is of the model's output and a target, unless it is in brackets.
    macro_rules! table {
        (@loss [$loss:expr]) => { $loss };
        (@loss $loss:ident) => { |model, (x, y)| $loss(model.forward_mut(x.traced()), y) };
        ($($name:literal, $count:expr, $model:expr, $optimizer:ident, $loss:tt, $($part:expr),+;)*) => {
            match name {
                $($name => {
                    let model = $model;
                    assert_eq!(model.num_params(), $count, "{name} differs from the peer's");
                    runner.run(Workload {
                        name: $name,
                        optimizer: $optimizer(&model),
                        model,
                        batch: ($($part?),+),
                        loss: table!(@loss $loss),
                    })
                })*
                _ => Err(format!("no workload is called {name}; there are {:?}", [$($name),*]).into()),
            }
        };
    }
    table! {
        "tiny", 4610, dev.build::<Tiny<E, D>>(), adam, mse_loss,
            normal::<_, E, D>(dev, (32 * factor, Const::<4>)), normal::<_, E, D>(dev, (32 * factor, Const::<2>));
        "small", 1973, dev.build::<Small<E, D>>(), rmsprop, cross_entropy,
            normal::<_, E, D>(dev, (20 * factor, Const::<11>)), labels(dev, (20 * factor,), 5);
        "pinn", 1153, dev.build::<Spring<E, D>>(), adam, [pinn],
            dev.sample_shaped((64 * factor, Const), Distribution::Uniform { low: 0.0, high: 1.0 });
        "ode", 162, dev.build::<Field<E, D>>(), adam, [ode::<20, E, D>], points(), points();
        "ode_200", 162, dev.build::<Field<E, D>>(), adam, [ode::<200, E, D>], points(), points();
        "ode_2000", 162, dev.build::<Field<E, D>>(), adam, [ode::<2000, E, D>], points(), points();
        "chain", factor << 20, square()?.trainable(), plain_sgd, [chain], square();
        "mlp", 535_818, dev.build::<Mlp<512, 256, E, D>>(), sgd, cross_entropy, rows(128), classes(128);
        "mlp_odd", 199_210, dev.build::<Mlp<200, 200, E, D>>(), sgd, cross_entropy, rows(100), classes(100);
        "cnn", 421_642, dev.build::<Cnn<E, D>>(), adam, cross_entropy,
            normal::<_, E, D>(dev, (64 * factor, Const::<1>, Const::<28>, Const::<28>)), classes(64);
        "resnet", 272_474, dev.build::<ResNet<16, 32, 64, E, D>>(), sgd, cross_entropy, images(32), classes(32);
        "resnet_odd", 611_074, dev.build::<ResNet<24, 48, 96, E, D>>(), sgd, cross_entropy, images(25), classes(25);
        "gpt", 875_520, Gpt::<256, 128, 4, E, D>::new(dev, 128, 4)?, adamw, cross_entropy,
            text(128, 256), text(128, 256);
        "gpt_odd", 2_048_856, Gpt::<256, 200, 4, E, D>::new(dev, 77, 4)?, adamw, cross_entropy,
            text(77, 256), text(77, 256);
        "gpt_wide", 6_633_728, Gpt::<256, 512, 8, E, D>::new(dev, 128, 2)?, adamw, cross_entropy,
            text(128, 256), text(128, 256);
        "lstm", 444_544, dev.build::<Recurrent<E, D>>(), adam, cross_entropy,
            labels(dev, (32 * factor, 64), 128), labels(dev, (32 * factor, 64), 128);
        "encoder", 462_336, dev.build::<Encoder<E, D>>(), adamw, cross_entropy, text(128, 256), text(128, 256);
        "mobile", 68_874, dev.build::<Mobile<E, D>>(), sgd, cross_entropy, images(32), classes(32);
        "autoencoder", 67_651, dev.build::<Autoencoder<E, D>>(), adam, mse_loss, images(32), images(32);
        "gpt2", 163_159_680, Gpt::<50304, 768, 12, E, D>::new(dev, 1024, 12)?, adamw, cross_entropy,
            text(1024, 50304), text(1024, 50304);
    }
}
