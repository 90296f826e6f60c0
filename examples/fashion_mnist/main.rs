//! Trains a convolutional network to name clothes, in a run that can be killed and resumed.
//!
//!     cargo run --release --example fashion_mnist -- /usr/share/datasets/fashion-mnist
//!
//! The network and the loading of the data are in `examples/common/fashion.rs`.

#[path = "../common/mod.rs"]
mod common;

use common::{accuracy, device::Hardware, fashion};
use shapegrad::prelude::*;
use std::path::PathBuf;

/// Trains a convolutional network on Fashion-MNIST.
#[derive(argh::FromArgs)]
struct Args {
    /// the folder of the four IDX files, gzipped or not
    #[argh(positional)]
    folder: PathBuf,
    /// passes over the training set, those in the checkpoint included (default 3)
    #[argh(option, default = "3")]
    epochs: usize,
    /// seed of the first weights and of the order of the batches (default 0)
    #[argh(option, default = "0")]
    seed: u64,
    /// save the run in this file every 100 steps, and go on from it if it exists
    #[argh(option)]
    checkpoint: Option<PathBuf>,
    /// cpu (the default) or cuda
    #[argh(option, default = "Hardware::Cpu")]
    device: Hardware,
}

const STEPS_PER_CHECKPOINT: usize = 100;

/// All that changes in training. `Params` lets it be saved as one file, so a resumed run ends with
/// the same bits as an unbroken one. A network with dropout would add the device's `Generator`.
#[derive(Params)]
struct Run<D: Device> {
    model: fashion::Cnn<D>,
    adam: Adam,
    batches: Batches<fashion::Samples<D>>,
}

fn main() -> Result<(), Error> {
    let args: Args = argh::from_env();
    match args.device {
        Hardware::Cpu => train(&Cpu::seeded(args.seed), &args),
        #[cfg(feature = "cuda")]
        Hardware::Cuda => train(&Cuda::seeded(0, args.seed)?, &args),
    }
}

fn train<D: Device>(dev: &D, args: &Args) -> Result<(), Error> {
    let (train_set, test_set) = fashion::load(dev, &args.folder)?;
    let model: fashion::Cnn<D> = dev.build();
    let adam = Adam::new(&model, AdamConfig::default());
    let mut run = Run { model, adam, batches: Batches::new(train_set, 64)?.shuffled(args.seed) };

    // A save is atomic, so a kill at any moment leaves a whole file.
    let save = |run: &Run<D>| args.checkpoint.iter().try_for_each(|path| run.save(path));
    match &args.checkpoint {
        Some(path) if path.exists() => run.load(path)?,
        // Saving now finds a path that cannot be written, before any work is at stake.
        _ => save(&run)?,
    }

    let steps = args.epochs.saturating_mul(run.batches.steps_per_epoch());
    let mut monitor = Monitor::resumed(steps, run.batches.steps_done());
    if run.batches.steps_done() > 0 {
        monitor.println(format!("resumed after step {}", run.batches.steps_done()));
    }
    while run.batches.epoch() < args.epochs {
        while let Some(batch) = run.batches.next() {
            let (images, labels) = batch?;
            let loss = cross_entropy(run.model.forward_mut(images.traced()), &labels);
            monitor.step([("loss", loss.item())])?;
            run.adam.update(&mut run.model, &loss.backward())?;

            if run.batches.steps_done().is_multiple_of(STEPS_PER_CHECKPOINT) {
                save(&run)?;
            }
        }
        save(&run)?;

        let score = accuracy(&test_set, |images| run.model.forward(images))?;
        monitor
            .println(format!("epoch {}: {score:.4} of the test set is right", run.batches.epoch()));
    }

    let score = accuracy(&test_set, |images| run.model.forward(images))?;
    monitor.println(format!("test accuracy {score:.4}"));
    monitor.finish()
}
