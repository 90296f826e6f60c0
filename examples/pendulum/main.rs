//! Learns to swing a pendulum up and hold it there, by soft actor-critic.
//!
//!     cargo run --release --example pendulum
//!
//! A step of learning has three networks, two optimizers, random draws and a trailing average. All of
//! it is one compiled step.

mod agent;
mod world;

use agent::{Agent, BATCH};
use rand::RngExt;
use shapegrad::prelude::*;
use world::Pendulum;

const STEPS_AN_EPISODE: usize = 200;
const TRIALS: usize = 100;

/// Learn to swing up a pendulum. Doing nothing earns about -1200 an episode, and doing well -150.
#[derive(argh::FromArgs)]
struct Args {
    /// the seed of the weights, the starting states and the actions (default 0)
    #[argh(option, default = "0")]
    seed: u64,
    /// how many episodes to learn from (default 50)
    #[argh(option, default = "50")]
    episodes: usize,
    /// print the time of each kernel of the compiled step
    #[argh(switch)]
    kernels: bool,
}

fn main() -> Result<(), Error> {
    let args: Args = argh::from_env();
    let dev = Cpu::seeded(args.seed);
    let mut step = compile(Agent::new(&dev), Agent::learn);
    step.time_kernels(args.kernels);
    let (mut memory, mut rng) = (Vec::<[f32; 8]>::new(), dev.generator().rng());

    let mut monitor = Monitor::new(args.episodes);
    for episode in 0..args.episodes {
        let (mut world, mut total) = (Pendulum::new(&dev), 0.0);
        for _ in 0..STEPS_AN_EPISODE {
            let state @ [a, b, c] = world.state();
            let action = step.state().explore(dev.tensor([state]));
            let (reward, [x, y, z]) = (world.push(action), world.state());
            memory.push([a, b, c, action, reward, x, y, z]);
            total += reward;

            let batch = [(); BATCH].map(|()| memory[rng.random_range(..memory.len())]);
            let _loss = step.run(dev.tensor(batch))?;
        }
        monitor.step([("reward", total)])?;
        if episode % 5 == 0 {
            monitor.println(format!("episode {episode}: reward {total:.0}"));
        }
    }
    if args.kernels {
        monitor.println(step.to_string());
    }

    let trial = |_| {
        let mut world = Pendulum::new(&dev);
        let act = |_| world.push(step.state().exploit(dev.tensor([world.state()])));
        (0..STEPS_AN_EPISODE).map(act).sum::<f32>()
    };
    let mean = (0..TRIALS).map(trial).sum::<f32>() / TRIALS as f32;
    monitor.println(format!("mean reward {mean:.0} over {TRIALS} new episodes"));
    monitor.finish()
}
