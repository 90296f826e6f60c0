//! `--ranks`: the samples a second of all the ranks of a job, against those of rank 0 alone.

use crate::workloads::{Runner, Workload};
use shapegrad::compile::StepTensors;
use shapegrad::prelude::*;
use std::time::{Duration, Instant};

/// The two sides take many short turns, so that a drift in the machine's speed falls on both.
const ROUNDS: usize = 41;

pub struct Scaling {
    pub group: ProcessGroup,
    /// Five turns last this long.
    pub seconds: f64,
}

impl Runner<f32, Cpu> for &Scaling {
    fn run<M: Params, O: Optimizer, B: Params + StepTensors>(
        self,
        mut workload: Workload<M, O, B, f32, Cpu>,
    ) -> Result<(), Error> {
        let (group, turn) = (&self.group, Duration::from_secs_f64(self.seconds / 5.0));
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
            let ([mut waiting, mut averaging], start) = ([Duration::ZERO; 2], Instant::now());
            for _ in 0..steps {
                let mut gradients = loss(model, batch.clone()).backward_for(model);
                // The barrier only tells the wait for the slowest rank from the averaging itself.
                let finished = Instant::now();
                group.barrier()?;
                let met = Instant::now();
                group.average_gradients(&mut gradients, model, 1)?;
                (waiting, averaging) = (waiting + (met - finished), averaging + met.elapsed());
                optimizer.update(model, &gradients)?;
            }
            let [together, waiting, averaging] =
                [start.elapsed(), waiting, averaging].map(|time| time.as_secs_f64() / steps as f64);
            let speed_up = group.size() as f64 * alone / together;
            rounds.push([speed_up, alone, together, waiting, averaging]);
        }
        assert!(workload.step()?.item() < first, "the loss did not fall");

        let quartiles = |figure: usize| {
            let mut values: Vec<f64> = rounds.iter().map(|round| round[figure]).collect();
            values.sort_by(f64::total_cmp);
            [1, 2, 3].map(|quarter| values[quarter * ROUNDS / 4])
        };
        let [low, speed_up, high] = quartiles(0);
        let [alone, together, waiting, averaging] = [1, 2, 3, 4].map(|n| quartiles(n)[1] * 1e3);
        if group.rank() == 0 {
            println!(
                "{}: {} ranks make {speed_up:.2} times the samples a second of one (quartiles \
                 {low:.2} and {high:.2}). A step takes {alone:.1} ms alone and {together:.1} ms \
                 together, of which {waiting:.1} are waiting and {averaging:.1} averaging",
                workload.name,
                group.size(),
            );
        }
        Ok(())
    }
}
