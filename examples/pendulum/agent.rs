//! Soft actor-critic (Haarnoja and others, 2018): an actor that seeks reward and stays random, and
//! two critics that learn what its actions are worth.

use shapegrad::distributions::{Normal, TanhNormal};
use shapegrad::prelude::*;

pub const BATCH: usize = 96;
const DISCOUNT: f32 = 0.98;
/// The actor is kept this random: minus the number of its actions.
const ENTROPY: f32 = -1.0;

type Network<const I: usize, const O: usize> =
    (Linear<I, 64>, ReLU, Linear<64, 64>, ReLU, Linear<64, O>);
/// From a state to the mean of its action and the logarithm of that one's spread, before `tanh`.
type Actor = Network<3, 2>;
/// From a state and an action to the reward that will follow. The lower guess of the two is used.
type Critics = [Network<4, 1>; 2];
type Rows<const N: usize, T = NoneTape> = Tensor2D<BATCH, N, T>;

/// Steps that were taken: each row has a state, the action, the reward and the next state.
pub type Experience = Rows<8>;

/// All that a step of learning changes.
#[derive(Params)]
pub struct Agent {
    actor: Actor,
    critics: Critics,
    /// The critics as they were a while ago, which gives them a target that holds still.
    old_critics: WeightAverage<Critics>,
    /// The logarithm of what randomness is worth, against reward.
    temperature: Tensor0D,
    actor_adam: Adam,
    critics_adam: Adam,
}

/// The distribution of the action in each state.
fn policy<const N: usize, T: Tape>(
    actor: &Actor,
    states: Tensor2D<N, 3, T>,
) -> TanhNormal<Rank2<N, 1>, f32, Cpu, T> {
    let output = actor.forward(states);
    let (mean, log_spread) = (output.clone().narrow::<1, 1>(0), output.narrow::<1, 1>(1));
    TanhNormal::new(Normal::from_log_std(mean, log_spread.clamp(-5.0, 2.0)))
}

fn worth<T: Tape>(critics: &Critics, states: Rows<3, T>, actions: Rows<1, T>) -> Rows<1, T> {
    let both: Rows<4, T> = states.concat::<1>(actions).reshape();
    critics[0].forward(both.clone()).minimum(critics[1].forward(both))
}

impl Agent {
    pub fn new(dev: &Cpu) -> Self {
        let (actor, critics): (Actor, Critics) = dev.build();
        let temperature = dev.tensor(-1.0);
        let config = AdamConfig { lr: 2e-3, ..Default::default() };
        Self {
            actor_adam: Adam::new(&(&actor, &temperature), config),
            critics_adam: Adam::new(&critics, config),
            old_critics: WeightAverage::exponential(&critics, 0.99),
            actor,
            critics,
            temperature,
        }
    }

    /// An action drawn at random, to explore.
    pub fn explore(&self, state: Tensor2D<1, 3>) -> f32 {
        policy(&self.actor, state).sample().array()[0][0]
    }

    /// The likeliest action.
    pub fn exploit(&self, state: Tensor2D<1, 3>) -> f32 {
        self.actor.forward(state).array()[0][0].tanh()
    }

    /// One update of each part. It returns the critics' loss.
    pub fn learn(&mut self, seen: Experience) -> Result<Tensor0D, Error> {
        let Self { actor, critics, old_critics, temperature, actor_adam, critics_adam } = self;
        let (states, next_states) =
            (seen.clone().narrow::<1, 3>(0), seen.clone().narrow::<1, 3>(5));
        let (taken, rewards) = (seen.clone().narrow::<1, 4>(0), seen.narrow::<1, 1>(4));
        let price = temperature.detach().exp();

        let (actions, log_density) = policy(actor, next_states.clone()).rsample_with_log_prob();
        let later = worth(old_critics.model(), next_states, actions) - log_density * &price;
        let target = (later * DISCOUNT + rewards).detach();
        let error = |critic: &Network<4, 1>| mse_loss(critic.forward(taken.trace()), &target);
        let loss = error(&critics[0]) + error(&critics[1]);
        let value = loss.detach();
        let gradients = loss.backward_for(critics);
        critics_adam.update(critics, &gradients)?;
        old_critics.update(critics)?;

        let (actions, log_density) = policy(actor, states.trace()).rsample_with_log_prob();
        let excess = -log_density.detach().mean() - ENTROPY;
        let regret = log_density * price - worth(critics, states.traced(), actions);
        let mut parts = (actor, temperature);
        let gradients = (regret.mean() + parts.1.trace() * excess).backward_for(&parts);
        actor_adam.update(&mut parts, &gradients)?;
        Ok(value)
    }
}
