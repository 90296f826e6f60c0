//! A checkpoint of format version 1, which every later shapegrad must go on from.
//!
//! The fixture is `Run::new(1)` after five steps. Never write it again: if this test fails, so
//! will users' checkpoints.

use super::*;

type Data = (Tensor<Rank2<12, 2>>, Tensor<Rank2<12, 1>>);

#[derive(Params)]
struct Run {
    device: Cpu,
    model: (Linear<2, 4>, BatchNorm1d<4>, Tanh, Dropout<25>, Linear<4, 1>),
    optimizer: Adam,
    schedule: Schedule,
    batches: Batches<Data>,
}

impl Run {
    fn new(seed: u64) -> Result<Self, Error> {
        let device = Cpu::seeded(seed);
        let model = device.build();
        let x = (device.arange::<24, f32>().reshape::<Rank2<12, 2>>() / 6.0).sin();
        let y = (device.arange::<12, f32>().reshape::<Rank2<12, 1>>() / 3.0).cos();
        Ok(Self {
            optimizer: Adam::new(&model, AdamConfig::default()),
            schedule: Schedule::cosine(0.1, 20, 0.0).warm_up(2),
            batches: Batches::new((x, y), 4)?.shuffled(seed),
            device,
            model,
        })
    }

    /// The loss of each step.
    fn train(&mut self, steps: usize) -> Result<Vec<f32>, Error> {
        let mut losses = Vec::new();
        while losses.len() < steps {
            let Some((x, y)) = self.batches.next().transpose()? else { continue };
            let loss = mse_loss(self.model.forward_mut(x.traced()), &y);
            losses.push(loss.item());
            self.schedule.apply(&mut self.optimizer);
            self.optimizer.update(&mut self.model, &loss.backward())?;
        }
        Ok(losses)
    }
}

#[test]
fn a_checkpoint_of_version_1_resumes() -> Outcome {
    let mut run = Run::new(2)?;
    run.load(fixture("version1.safetensors"))?;
    assert_eq!((run.batches.epoch(), run.batches.steps_done()), (1, 5));
    assert_eq!(run.model.1.num_batches_tracked.item(), 5);

    // What the run that wrote the file went on to give.
    assert_close(&run.train(4)?, &[0.7009447, 0.10510808, 0.46352124, 0.29928395], 1e-4);
    Ok(())
}
