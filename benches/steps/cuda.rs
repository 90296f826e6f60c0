//! The workloads on a GPU. After each one's time it prints `memory BYTES`, the peak so far.

use crate::workloads::{self, Runner, Workload};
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
        // The batch stays where it is, as it does for PyTorch's graph.
        let plain = |model: &mut M, optimizer: &mut O, ()| {
            let loss = loss(model, batch.clone());
            let value = loss.detach();
            let gradients = loss.backward_for(model);
            optimizer.update(model, &gradients).map(|()| value)
        };
        let mut captured = self.dev.capture(plain);
        let mut step = || match self.options.graph {
            true => captured.run(&mut model, &mut optimizer, ()),
            false => plain(&mut model, &mut optimizer, ()),
        };
        let first = step()?.item();
        let time = self.options.median(|| {
            (0..GROUP).try_for_each(|_| step().map(drop))?;
            self.dev.synchronize()
        })?;
        let last = step()?.item();
        assert_eq!(captured.is_recorded(), self.options.graph);
        report(name, time / GROUP, [first, last].map(E::to))
    }
}
