//! Trains a small network to read handwritten digits. Start here.
//!
//!     cargo run --release --example digits
//!
//! The network and the data are in `examples/common/digits.rs`.

#[path = "../common/mod.rs"]
mod common;

use common::{accuracy, digits};
use shapegrad::prelude::*;
use std::path::PathBuf;

/// Trains a 64-128-10 network on 8×8 handwritten digits, and tests it on one image in five.
#[derive(argh::FromArgs)]
struct Args {
    /// seed of the first weights and of the order of the batches (default 0)
    #[argh(option, default = "0")]
    seed: u64,
    /// passes over the training set (default 20)
    #[argh(option, default = "20")]
    epochs: usize,
    /// float type of the network: f32 (the default), bf16 or f16
    #[argh(option, default = "String::from(\"f32\")")]
    precision: String,
    /// write the loss of each step, and the accuracy of each epoch, to this CSV file
    #[argh(option)]
    metrics: Option<PathBuf>,
    /// draw the same in this SVG file
    #[argh(option)]
    plot: Option<PathBuf>,
}

fn main() -> Result<(), Error> {
    let args: Args = argh::from_env();
    match args.precision.as_str() {
        "f32" => train::<f32>(&args),
        "bf16" => train::<bf16>(&args),
        "f16" => train::<f16>(&args),
        other => Err(format!("the precision is f32, bf16 or f16, and not `{other}`").into()),
    }
}

fn train<E: Float>(args: &Args) -> Result<(), Error> {
    // A device makes tensors, and owns the stream of random numbers.
    let dev = Cpu::seeded(args.seed);
    let (train_set, test_set) = digits::load::<E, _>(&dev)?;
    let mut batches = Batches::new(train_set, 32)?.shuffled(args.seed);

    // The type says all that is needed to build the network.
    let mut model: digits::Mlp<E> = dev.build();

    // For a half type, the optimizer keeps master weights in f32, so that small steps add up.
    let momentum = Some(Momentum::Classic(0.9));
    let mut sgd = Sgd::new(&model, SgdConfig { lr: 0.1, momentum, weight_decay: None });
    let steps = args.epochs.saturating_mul(batches.steps_per_epoch());
    let mut schedule = Schedule::cosine(0.1, steps.max(1), 0.0);

    // f16 would round small gradients to zero, so its loss is scaled up for the backward pass.
    let mut scaler = (E::DTYPE == DType::F16).then(LossScaler::default);

    let mut monitor = Monitor::new(steps);
    if let Some(path) = &args.metrics {
        monitor = monitor.metrics_file(path)?;
    }
    if let Some(path) = &args.plot {
        monitor = monitor.plot_file(path)?;
    }

    for epoch in 1..=args.epochs {
        for batch in &mut batches {
            let (pixels, labels) = batch?;

            // `traced` starts a tape. Each op records itself on it, for `backward` to unwind.
            let loss = cross_entropy(model.forward_mut(pixels.traced()), &labels);
            monitor.step([("loss", loss.item().to::<f64>())])?;

            schedule.apply(&mut sgd);
            match &mut scaler {
                None => sgd.update(&mut model, &loss.backward())?,
                Some(scaler) => {
                    let gradients = scaler.backward(loss, &model);
                    scaler.update(&mut sgd, &mut model, &gradients)?;
                }
            }
        }

        // Nothing is traced here, so nothing is recorded.
        let score = accuracy(&test_set, |pixels| model.forward(pixels))?;
        monitor.record([("test accuracy", score)])?;
        monitor.println(format!("epoch {epoch:>2}: {score:.4} of the test set is right"));
    }

    let score = accuracy(&test_set, |pixels| model.forward(pixels))?;
    monitor.println(format!("test accuracy {score:.4}"));
    monitor.finish()
}
