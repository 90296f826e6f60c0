//! Learns to balance a pole by policy gradient: play some episodes, then make each action more
//! likely in proportion to how much better than usual things went after it.

mod world;

use shapegrad::distributions::Categorical;
use shapegrad::prelude::*;
use world::CartPole;

/// Learn to balance a pole on a cart by policy gradient.
#[derive(argh::FromArgs)]
struct Args {
    /// the seed of the weights, the starting states and the actions (default 0)
    #[argh(option, default = "0")]
    seed: u64,
    /// how many times to update the policy (default 100)
    #[argh(option, default = "100")]
    updates: usize,
}

/// From a state to the logits of pushing left and right.
type Policy = (Linear<4, 32>, Tanh, Linear<32, 2>);

const EPISODES: usize = 16;
const MOST_STEPS: usize = 500;
const DISCOUNT: f64 = 0.99;

/// The steps of several episodes, end to end.
#[derive(Default)]
struct Experience {
    states: Vec<[f32; 4]>,
    actions: Vec<i64>,
    /// The discounted reward that followed each action, one tensor for each episode.
    returns: Vec<Tensor<(usize,)>>,
}

impl Experience {
    /// Plays without a tape, drawing each action from the policy.
    fn gather(dev: &Cpu, policy: &Policy) -> Result<Self, Error> {
        // The policy holds still meanwhile, so it is a constant of the step, which needs no state.
        let mut act = compile((), |(), state: Tensor1D<4>| {
            Ok(Categorical::from_logits(policy.forward(state)).sample())
        });
        let mut seen = Self::default();
        for _ in 0..EPISODES {
            let (mut world, mut steps) = (CartPole::new(dev), 0);
            while world.is_up() && steps < MOST_STEPS {
                let action = act.run(dev.tensor(world.state))?.item();
                seen.states.push(world.state);
                seen.actions.push(action);
                world.push(action == 1);
                steps += 1;
            }
            // Each step earns 1. An episode that was only cut short would have gone on earning, so
            // its last step stands for all the rest.
            let mut rewards = vec![1.0; steps];
            if world.is_up() {
                rewards[steps - 1] /= 1.0 - DISCOUNT as f32;
            }
            let rewards = dev.tensor_from_vec(rewards, (steps,))?;
            seen.returns.push(rewards.discounted_sum::<0>(DISCOUNT));
        }
        Ok(seen)
    }

    fn mean_length(&self) -> f64 {
        self.actions.len() as f64 / EPISODES as f64
    }
}

fn main() -> Result<(), Error> {
    let args: Args = argh::from_env();
    let dev = Cpu::seeded(args.seed);
    let mut policy: Policy = dev.build();
    let mut adam = Adam::new(&policy, AdamConfig { lr: 1e-2, ..Default::default() });

    let mut monitor = Monitor::new(args.updates);
    for update in 0..args.updates {
        let seen = Experience::gather(&dev, &policy)?;
        monitor.step([("length", seen.mean_length())])?;
        if update % 10 == 0 {
            monitor.println(format!("update {update}: mean length {:.1}", seen.mean_length()));
        }

        // The number of steps is known only now, so that axis is a `usize`.
        let steps = seen.actions.len();
        let states = dev.tensor_from_slice(seen.states.as_flattened(), (steps, Const::<4>))?;
        let actions = dev.tensor_from_vec(seen.actions, (steps,))?;
        let returns = seen.returns.concat::<0>();
        let advantages = &returns - returns.clone().mean();

        let choices = Categorical::from_logits(policy.forward_mut(states.traced()));
        let loss = -(choices.log_prob(actions) * advantages).mean();
        adam.update(&mut policy, &loss.backward())?;
    }

    let length = Experience::gather(&dev, &policy)?.mean_length();
    monitor.println(format!("mean length {length:.1} of {MOST_STEPS}"));
    monitor.finish()
}
