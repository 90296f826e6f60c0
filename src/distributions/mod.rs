//! Probability distributions whose parameters are tensors, as in `torch.distributions`.
//!
//! A distribution has the shape, the element type, the device and the tape of its parameters, and
//! stands for one independent draw at each position. To get the density of a whole vector, sum
//! `log_prob` along its axis.
//!
//! `sample` gives a constant. `rsample` gives a draw that is a differentiable function of the
//! parameters and of noise. Both take that noise from the device's generator.

mod bernoulli;
mod categorical;
mod normal;
mod tanh_normal;
pub mod value;

pub use bernoulli::Bernoulli;
pub use categorical::Categorical;
pub use normal::Normal;
pub use tanh_normal::TanhNormal;
