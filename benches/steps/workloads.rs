//! The workloads, written as a user would write them, for any float type and device.

use crate::{gpt::Gpt, resnet::ResNet};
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
        let loss = (self.loss)(&mut self.model, self.batch.clone());
        let value = loss.detach();
        let gradients = loss.backward_for(&self.model);
        self.optimizer.update(&mut self.model, &gradients)?;
        Ok(value)
    }
}

/// What to do with a workload, whatever its types.
pub trait Runner<E, D> {
    fn run<M: Params, O: Optimizer, B: Params + Clone>(
        self,
        workload: Workload<M, O, B, E, D>,
    ) -> Result<(), Error>;
}

type Tiny<E, D> = (Linear<4, 64, E, D>, Tanh, Linear<64, 64, E, D>, Tanh, Linear<64, 2, E, D>);

type Mlp<const A: usize, const B: usize, E, D> =
    (Linear<784, A, E, D>, ReLU, Linear<A, B, E, D>, ReLU, Linear<B, 10, E, D>);

type Cnn<E, D> = (
    (Conv2d<1, 32, 3, 1, 1, E, D>, ReLU, MaxPool2d<2>),
    (Conv2d<32, 64, 3, 1, 1, E, D>, ReLU, MaxPool2d<2>),
    (Flatten, Linear<3136, 128, E, D>, ReLU, Linear<128, 10, E, D>),
);

fn sgd(model: &dyn Params) -> Sgd {
    Sgd::new(
        model,
        SgdConfig { lr: 0.01, momentum: Some(Momentum::Classic(0.9)), weight_decay: None },
    )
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

    // Each row is a name, PyTorch's parameter count, a model, an optimizer, a loss and a batch.
    macro_rules! table {
        ($($name:literal, $count:literal, $model:expr, $optimizer:ident, $loss:ident, $x:expr, $y:expr;)*) => {
            match name {
                $($name => {
                    let model = $model;
                    assert_eq!(model.num_params(), $count, "{name} differs from PyTorch's");
                    runner.run(Workload {
                        name: $name,
                        optimizer: $optimizer(&model),
                        model,
                        batch: ($x?, $y?),
                        loss: |model, (x, y)| $loss(model.forward_mut(x.traced()), y),
                    })
                })*
                _ => Err(format!("no workload is called {name}; there are {:?}", [$($name),*]).into()),
            }
        };
    }
    table! {
        "tiny", 4610, dev.build::<Tiny<E, D>>(), adam, mse_loss,
            normal::<_, E, D>(dev, (32 * factor, Const::<4>)), normal::<_, E, D>(dev, (32 * factor, Const::<2>));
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
        "gpt2", 163_159_680, Gpt::<50304, 768, 12, E, D>::new(dev, 1024, 12)?, adamw, cross_entropy,
            text(1024, 50304), text(1024, 50304);
    }
}
