//! Trains one network in several processes, each on its own share of every batch.
//!
//!     cargo build --release --features mpi --example data_parallel
//!     mpirun -np 2 target/release/examples/data_parallel
//!
//! The networks and the data are in `examples/common/`. Without `mpirun` it is a job of one rank.

#[path = "common/mod.rs"]
mod common;

use common::{accuracy, device::Hardware, digits, fashion};
use shapegrad::prelude::*;
use std::path::PathBuf;

/// Trains the digits network, or the Fashion-MNIST one, on the ranks that mpirun or srun starts.
#[derive(argh::FromArgs)]
struct Args {
    /// the folder of Fashion-MNIST's four IDX files; without it, the digits are used
    #[argh(positional)]
    folder: Option<PathBuf>,
    /// passes over the training set (default 20 for the digits, and 3 for Fashion-MNIST)
    #[argh(option)]
    epochs: Option<usize>,
    /// samples that each rank takes in a step (default 32)
    #[argh(option, default = "32")]
    batch: usize,
    /// seed of the first weights and of the order of the batches (default 0)
    #[argh(option, default = "0")]
    seed: u64,
    /// save the run in this file after each epoch, and go on from it if it exists
    #[argh(option)]
    checkpoint: Option<PathBuf>,
    /// cpu (the default), or cuda for one GPU a rank
    #[argh(option, default = "Hardware::Cpu")]
    device: Hardware,
}

/// All that changes in training. None of it depends on the number of ranks. A network with dropout
/// would add the device's `Generator`.
#[derive(Params)]
struct Run<M, T: Dataset> {
    model: M,
    adam: Adam,
    batches: Batches<T>,
}

type Samples<S, D> = (Tensor<S, f32, D>, Tensor<(usize,), i64, D>);
type Inputs<S, D, T> = Tensor<With<S, 0, usize>, f32, D, T>;
type Scores<D, T> = Tensor<(usize, Const<10>), f32, D, T>;

fn main() -> Result<(), Error> {
    let args: Args = argh::from_env();
    let group = ProcessGroup::init()?;
    match args.device {
        Hardware::Cpu => choose(&group, &Cpu::seeded(args.seed), &args),
        #[cfg(feature = "cuda")]
        Hardware::Cuda => choose(&group, &Cuda::seeded(group.local_rank(), args.seed)?, &args),
    }
}

fn choose<D: Device>(group: &ProcessGroup, dev: &D, args: &Args) -> Result<(), Error> {
    let Some(folder) = &args.folder else {
        let model: digits::Mlp<f32, D> = dev.build();
        return train(group, model, digits::load(dev)?, (args.epochs.unwrap_or(20), 1e-2), args);
    };
    let model: fashion::Cnn<D> = dev.build();
    train(group, model, fashion::load(dev, folder)?, (args.epochs.unwrap_or(3), 1e-3), args)
}

fn train<M, S: HasAxis<0>, D: Device>(
    group: &ProcessGroup,
    model: M,
    (train_set, test_set): (Samples<S, D>, Samples<S, D>),
    (epochs, lr): (usize, f64),
    args: &Args,
) -> Result<(), Error>
where
    M: Module<Inputs<S, D, OwnedTape>, Output = Scores<D, OwnedTape>>,
    M: Module<Inputs<S, D, NoneTape>, Output = Scores<D, NoneTape>>,
{
    let dev = test_set.0.device().clone();

    // All ranks shuffle alike, and each takes its own part of that one order.
    let batches = Batches::new(train_set, args.batch)?.shuffled(args.seed);
    let batches = batches.shard(group.rank(), group.size())?;
    let adam = Adam::new(&model, AdamConfig { lr, ..Default::default() });
    let mut run = Run { model, adam, batches };

    // Only rank 0 touches the file. It hands what it has, loaded or fresh, to all the others.
    let leads = group.rank() == 0;
    let checkpoint = args.checkpoint.as_ref().filter(|_| leads);
    match checkpoint {
        Some(path) if path.exists() => run.load(path)?,
        Some(path) => run.save(path)?,
        None => {}
    }
    group.synchronize(&dev, &mut run)?;

    let steps = epochs.saturating_mul(run.batches.steps_per_epoch());
    let mut monitor = Monitor::resumed(steps, run.batches.steps_done()).quiet(!leads);
    if leads && run.batches.epoch() > 0 {
        monitor.println(format!("resumed after epoch {}", run.batches.epoch()));
    }
    while run.batches.epoch() < epochs {
        let (mut total, mut seen) = (0.0, 0);
        for batch in &mut run.batches {
            let (inputs, labels) = batch?;
            let loss = cross_entropy(run.model.forward_mut(inputs.traced()), &labels);
            let samples = labels.dims()[0];
            (total, seen) = (total + loss.item() * samples as f32, seen + samples);
            monitor.step([("loss", loss.item())])?;

            // With the same gradients, all ranks make the same update, and so stay the same.
            let mut gradients = loss.backward();
            group.average_gradients(&mut gradients, &run.model, samples)?;
            run.adam.update(&mut run.model, &gradients)?;
        }

        // Every rank takes part in a collective, even if only one uses the result.
        let loss = group.average(total / seen as f32, seen)?;
        if leads {
            monitor.println(format!("epoch {:>2}: mean loss {loss:.4}", run.batches.epoch()));
        }
        checkpoint.iter().try_for_each(|path| run.save(path))?;
    }

    if leads {
        let score = accuracy(&test_set, |inputs| run.model.forward(inputs))?;
        monitor.println(format!("test accuracy {score:.4}"));
    }
    monitor.finish()
}
