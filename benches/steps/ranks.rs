//! `--ranks`: the samples a second of all the ranks of a job, against those of rank 0 alone.

use crate::workloads::{Runner, Workload};
use shapegrad::prelude::*;
use std::time::{Duration, Instant};

/// The two sides take turns, so that a drift in the machine's speed falls on both.
const ROUNDS: usize = 5;

pub struct Scaling {
    pub group: ProcessGroup,
    /// How long each turn lasts.
    pub seconds: f64,
}

impl Runner<f32, Cpu> for &Scaling {
    fn run<M: Params, O: Optimizer, B: Params + Clone>(
        self,
        mut workload: Workload<M, O, B, f32, Cpu>,
    ) -> Result<(), Error> {
        let (group, turn) = (&self.group, Duration::from_secs_f64(self.seconds));
        let first = workload.step()?.item();
        let mut rounds = Vec::new();
        for _ in 0..ROUNDS {
            // The others sleep, since waiting inside MPI would keep their cores busy.
            group.barrier()?;
            let (mut steps, start) = (0, Instant::now());
            while start.elapsed() < turn || steps == 0 {
                match group.rank() {
                    0 => drop(workload.step()?),
                    _ => std::thread::sleep(turn),
                }
                steps += 1;
            }
            let alone = start.elapsed().as_secs_f64() / steps as f64;

            let Workload { model, optimizer, batch, loss, .. } = &mut workload;
            let dev = Cpu::default();
            group.synchronize(&dev, &mut (&mut *model, &mut *optimizer))?;
            let steps = group.broadcast(&dev.tensor(steps), 0)?.item();
            let (mut averaging, start) = (Duration::ZERO, Instant::now());
            for _ in 0..steps {
                let mut gradients = loss(model, batch.clone()).backward_for(model);
                let before = Instant::now();
                group.average_gradients(&mut gradients, model, 1)?;
                averaging += before.elapsed();
                optimizer.update(model, &gradients)?;
            }
            let [together, averaging] =
                [start.elapsed(), averaging].map(|time| time.as_secs_f64() / steps as f64);
            rounds.push([group.size() as f64 * alone / together, alone, together, averaging]);
        }
        assert!(workload.step()?.item() < first, "the loss did not fall");

        rounds.sort_by(|a, b| a[0].total_cmp(&b[0]));
        let [speed_up, times @ ..] = rounds[ROUNDS / 2];
        let [alone, together, averaging] = times.map(|seconds| seconds * 1e3);
        if group.rank() == 0 {
            println!(
                "{}: {} ranks make {speed_up:.2} times the samples a second of one. A step takes \
                 {alone:.1} ms alone and {together:.1} ms together, with {averaging:.1} ms of \
                 averaging and waiting",
                workload.name,
                group.size(),
            );
        }
        Ok(())
    }
}
