//! The workloads on a GPU. After each one's time it prints `memory BYTES`, the peak so far.

use crate::workloads::{self, Runner, Workload, descend};
use crate::{Options, report};
use shapegrad::compile::StepTensors;
use shapegrad::prelude::*;

/// The steps between two waits for the GPU, as in `torch_steps.py`.
const GROUP: u32 = 10;

pub fn run(name: &str, options: &Options) -> Result<(), Error> {
    if options.export.is_some() {
        return Err("--export needs --device cpu".into());
    }
    let dev = &Cuda::new(0)?;
    dev.allow_tf32(options.tf32);
    let timer = Timer { dev, options };
    match options.bf16 {
        true => workloads::run::<bf16, _>(name, dev, options.batch_factor, timer),
        false => workloads::run::<f32, _>(name, dev, options.batch_factor, timer),
    }?;
    println!("memory {}", dev.peak_memory());
    Ok(())
}

struct Timer<'a> {
    dev: &'a Cuda,
    options: &'a Options,
}

impl<E: Float> Runner<E, Cuda> for Timer<'_> {
    fn run<M: Params, O: Optimizer, B: Params + StepTensors>(
        self,
        workload: Workload<M, O, B, E, Cuda>,
    ) -> Result<(), Error> {
        let Workload { name, mut model, mut optimizer, batch, loss } = workload;
        if self.options.compiled || self.options.kernels {
            let mut step = compile((model, optimizer), |(model, optimizer), batch| {
                descend(loss(model, batch), model, optimizer)
            });
            step.time_kernels(self.options.kernels);
            self.measure(name, || step.run(batch.clone()))?;
            if self.options.kernels {
                print!("{step}");
            }
            return Ok(());
        }
        // The batch stays where it is, as it does for PyTorch's graph.
        let plain = |model: &mut M, optimizer: &mut O, ()| {
            descend(loss(model, batch.clone()), model, optimizer)
        };
        let mut captured = self.dev.capture(plain);
        self.measure(name, || match self.options.graph {
            true => captured.run(&mut model, &mut optimizer, ()),
            false => plain(&mut model, &mut optimizer, ()),
        })?;
        assert_eq!(captured.is_recorded(), self.options.graph);
        Ok(())
    }
}

impl Timer<'_> {
    fn measure<E: Float>(
        &self,
        name: &str,
        mut step: impl FnMut() -> Result<Tensor<(), E, Cuda>, Error>,
    ) -> Result<(), Error> {
        let first = step()?.item();
        let time = self.options.median(|| {
            (0..GROUP).try_for_each(|_| step().map(drop))?;
            self.dev.synchronize()
        })?;
        let last = step()?.item();
        report(name, time / GROUP, [first, last].map(E::to))
    }
}
