//! Times one whole training step (forward, backward, update) of each workload that
//! `benches/peers` defines, and prints `WORKLOAD MEDIAN_MICROSECONDS`.

mod calls;
#[cfg(feature = "cuda")]
mod cuda;
mod gpt;
mod per_sample;
#[cfg(feature = "mpi")]
mod ranks;
mod resnet;
mod science;
mod workloads;

use shapegrad::compile::StepTensors;
use shapegrad::prelude::*;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use workloads::{Runner, Workload, descend};

/// Time one training step of each workload.
#[derive(argh::FromArgs)]
struct Options {
    /// tiny, small, pinn, ode, chain, mlp, cnn, gpt, gpt_wide, resnet, lstm, encoder, mobile, autoencoder or gpt2; mlp_odd, gpt_odd and resnet_odd have awkward sizes; ode_200 and ode_2000 take more steps; policy, resnet18, minilm_1x16 and minilm_8x128 are calls of a trained model; mlp_per_sample and cnn_per_sample take each sample's gradient; tanh_f32 and tanh_f64 are tiny at a batch of 1,024 in each type
    #[argh(positional)]
    workloads: Vec<String>,
    /// how long to time each for
    #[argh(option, default = "2.0")]
    seconds: f64,
    /// the fewest steps to time
    #[argh(option, default = "5")]
    steps: usize,
    /// time the step as `compile` replays it
    #[argh(switch)]
    compiled: bool,
    /// print what it costs to compile the step, and the time of each of its kernels
    #[argh(switch)]
    kernels: bool,
    /// call a trained model in int8
    #[argh(switch)]
    int8: bool,
    /// multiplies the batch size
    #[argh(option, default = "1")]
    batch_factor: usize,
    /// save the weights and the batch to this file, and print the first three losses
    #[argh(option)]
    export: Option<PathBuf>,
    /// cpu, or cuda with the feature of that name
    #[argh(option, default = "String::from(\"cpu\")")]
    device: String,
    /// train in bf16, with f32 master weights
    #[argh(switch)]
    bf16: bool,
    /// on cuda: replay the step as one graph
    #[argh(switch)]
    graph: bool,
    /// on cuda: let f32 products use TF32
    #[argh(switch)]
    tf32: bool,
    /// under mpirun: compare all the ranks with one alone (needs the feature mpi)
    #[argh(switch)]
    ranks: bool,
    /// what `cargo bench` passes
    #[argh(switch, hidden_help, long = "bench")]
    _bench: bool,
}

impl Options {
    /// The median time of a call of `step`, after a few to warm up.
    fn median(&self, mut step: impl FnMut() -> Result<(), Error>) -> Result<Duration, Error> {
        (0..5).try_for_each(|_| step())?;
        let (mut samples, start) = (Vec::new(), Instant::now());
        while samples.len() < self.steps || start.elapsed().as_secs_f64() < self.seconds {
            let before = Instant::now();
            step()?;
            samples.push(before.elapsed());
        }
        samples.sort();
        Ok(samples[samples.len() / 2])
    }

    fn measure<E: Float>(
        &self,
        name: &str,
        mut step: impl FnMut() -> Result<Tensor<(), E>, Error>,
    ) -> Result<(), Error> {
        let first = step()?.item();
        let time = self.median(|| step().map(drop))?;
        report(name, time, [first, step()?.item()].map(E::to))
    }
}

/// Prints a workload's line, if its loss has fallen.
fn report(name: &str, time: Duration, [first, last]: [f64; 2]) -> Result<(), Error> {
    if last < first {
        println!("{name} {:.1}", time.as_secs_f64() * 1e6);
        return Ok(());
    }
    Err(format!("{name}: the loss went from {first} to {last}").into())
}

impl<E: Float> Runner<E, Cpu> for &Options {
    fn run<M: Params, O: Optimizer, B: Params + StepTensors>(
        self,
        mut workload: Workload<M, O, B, E, Cpu>,
    ) -> Result<(), Error> {
        if let Some(path) = &self.export {
            (&workload.model, &workload.batch).save(path)?;
            return (0..3)
                .try_for_each(|_| workload.step().map(|loss| println!("{}", loss.item())));
        }
        if !self.compiled && !self.kernels {
            return self.measure(workload.name, || workload.step());
        }
        let plain = self.kernels.then(|| self.median(|| workload.step().map(drop))).transpose()?;
        let Workload { name, model, optimizer, batch, loss } = workload;
        let mut step = compile((model, optimizer), |(model, optimizer), batch| {
            descend(loss(model, batch), model, optimizer)
        });
        let Some(plain) = plain else { return self.measure(name, || step.run(batch.clone())) };
        let start = Instant::now();
        (0..3).try_for_each(|_| step.run(batch.clone()).map(drop))?;
        let cost = start.elapsed().div_duration_f64(plain);
        step.time_kernels(true);
        self.median(|| step.run(batch.clone()).map(drop))?;
        println!("{step}{name}: the first three runs took as long as {cost:.1} plain steps");
        Ok(())
    }
}

fn main() -> Result<(), Error> {
    let mut options: Options = argh::from_env();
    if options.workloads.is_empty() {
        options.workloads = ["tiny", "mlp", "cnn", "gpt", "resnet"].map(String::from).into();
    }
    if !(0.0..=3600.0).contains(&options.seconds) || options.steps == 0 {
        return Err("--seconds must be from 0 to 3600, and --steps at least 1".into());
    }
    if options.ranks {
        if options.device != "cpu" || options.bf16 || options.export.is_some() {
            return Err("--ranks times the CPU in f32, and exports nothing".into());
        }
        #[cfg(not(feature = "mpi"))]
        return Err("`--ranks` needs `--features mpi`".into());
        #[cfg(feature = "mpi")]
        {
            let scaling = ranks::Scaling { group: ProcessGroup::init()?, seconds: options.seconds };
            let (dev, factor) = (Cpu::default(), options.batch_factor);
            let run = |name: &String| workloads::run(name, &dev, factor, &scaling);
            return options.workloads.iter().try_for_each(run);
        }
    }
    let run = |name: &String| match options.device.as_str() {
        "cpu" if calls::NAMES.contains(&name.as_str()) => match options.bf16 {
            true => Err(format!("--bf16 is for training steps, and {name} is a call").into()),
            false => calls::run(name, &options),
        },
        _ if options.int8 => Err(format!("--int8 is for {:?}, on the CPU", calls::NAMES).into()),
        "cpu" if options.graph || options.tf32 => {
            Err("--graph and --tf32 need --device cuda".into())
        }
        "cpu" if per_sample::NAMES.contains(&name.as_str()) => per_sample::run(name, &options),
        "cpu" if name == "tanh_f32" && !options.bf16 => {
            workloads::tanh_mlp::<f32>("tanh_f32", options.batch_factor, &options)
        }
        "cpu" if name == "tanh_f64" && !options.bf16 => {
            workloads::tanh_mlp::<f64>("tanh_f64", options.batch_factor, &options)
        }
        "cpu" if options.bf16 => {
            workloads::run::<bf16, _>(name, &Cpu::default(), options.batch_factor, &options)
        }
        "cpu" => workloads::run::<f32, _>(name, &Cpu::default(), options.batch_factor, &options),
        #[cfg(feature = "cuda")]
        "cuda" => cuda::run(name, &options),
        other => Err(format!("no device is called {other}; cuda needs `--features cuda`").into()),
    };
    options.workloads.iter().try_for_each(run)
}
