//! Solves a differential equation with a network that never sees the solution.
//!
//!     cargo run --release --example pinn
//!
//! A damped spring obeys `u'' + 2δu' + ω²u = 0`, and starts at rest from `u = 1`. The loss is the
//! left side of that equation. It holds second derivatives in time, so its gradient is a third one.

use shapegrad::prelude::*;
use std::f32::consts::TAU;

/// δ and ω.
const DAMPING: f32 = 1.0;
const FREQUENCY: f32 = TAU;

type Network = (Linear<1, 32>, Tanh, Linear<32, 32>, Tanh, Linear<32, 1>);
/// One number for each of `N` moments.
type Column<const N: usize, T = NoneTape> = Tensor2D<N, 1, T>;

/// Finds the motion of a damped spring from its equation, and compares that with the exact one.
#[derive(argh::FromArgs)]
struct Args {
    /// seed of the first weights and of the moments that are drawn (default 0)
    #[argh(option, default = "0")]
    seed: u64,
    /// training steps (default 3000)
    #[argh(option, default = "3000")]
    steps: usize,
}

/// `u(t)` for `t` from 0 to 1. Whatever the network does, `1 + t² · (..)` starts at rest from 1.
fn position<const N: usize, T: Tape>(network: &Network, t: Column<N, T>) -> Column<N, T> {
    let centred = t.clone() * 2.0 - 1.0;
    t.square() * network.forward(centred) * FREQUENCY + 1.0
}

fn exact(t: f32) -> f32 {
    let frequency = (FREQUENCY * FREQUENCY - DAMPING * DAMPING).sqrt();
    let (sin, cos) = (frequency * t).sin_cos();
    (-DAMPING * t).exp() * (cos + DAMPING / frequency * sin)
}

/// One update, from the equation at the moments `t`. It returns the loss.
fn learn(
    (network, adam, schedule): &mut (Network, Adam, Schedule),
    t: Column<64>,
) -> Result<Tensor0D, Error> {
    let u = position(network, t.trace());

    // Each `u` depends on its own `t` alone, so the gradient of the sum holds each slope.
    // `grad` returns a traced tensor, which can be differentiated in turn.
    let velocity = u.clone().sum().grad(&t);
    let acceleration = velocity.clone().sum().grad(&t);

    let residual = (acceleration + velocity * (2.0 * DAMPING)) / (FREQUENCY * FREQUENCY) + u;
    let loss = residual.square().mean();
    let value = loss.detach();
    // `t` is traced too, so `backward` would also work out its gradient, which nothing needs.
    let gradients = loss.backward_for(network);
    schedule.apply(adam);
    adam.update(network, &gradients).map(|()| value)
}

fn main() -> Result<(), Error> {
    let args: Args = argh::from_env();
    let dev = Cpu::seeded(args.seed);
    let network: Network = dev.build();
    let adam = Adam::new(&network, AdamConfig::default());
    let schedule = Schedule::cosine(0.01, args.steps.max(1), 0.0);

    // The step is hundreds of small ops, so it gains much from being compiled.
    let mut step = compile((network, adam, schedule), learn);
    let mut monitor = Monitor::new(args.steps);
    for _ in 0..args.steps {
        monitor.step([("loss", step.run(dev.sample_uniform())?.item())])?;
    }
    let (network, ..) = step.into_state();

    let t: Column<101> = (dev.arange::<101, f32>() / 100.0).reshape();
    let rows: Vec<(f32, f32)> =
        t.to_vec().into_iter().zip(position(&network, t).to_vec()).collect();
    monitor.println("   t  network    exact");
    for &(t, u) in rows.iter().step_by(10) {
        monitor.println(format!("{t:4.1} {u:8.4} {:8.4}", exact(t)));
    }
    let errors = rows.iter().map(|&(t, u)| (u - exact(t)).abs());
    let largest = errors.max_by(f32::total_cmp).unwrap_or(f32::NAN);
    monitor.println(format!("largest error {largest:.5}"));
    monitor.finish()
}
