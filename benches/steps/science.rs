//! The losses that `benches/peers/jax_steps.py` defines: many small ops, or a long pointwise chain.

use shapegrad::prelude::*;

type Rows<const N: usize, E, D, T = NoneTape> = Tensor<(usize, Const<N>), E, D, T>;
type Loss<E, D> = Tensor<(), E, D, OwnedTape>;

pub type Spring<E, D> =
    (Linear<1, 32, E, D>, Tanh, Linear<32, 32, E, D>, Tanh, Linear<32, 1, E, D>);
pub type Field<E, D> = (Linear<2, 32, E, D>, Tanh, Linear<32, 2, E, D>);

/// The residual of a damped spring's equation, which holds second derivatives.
#[allow(clippy::approx_constant)] // 6.28 is the peer's number
pub fn pinn<E: Float, D: Device>(net: &mut Spring<E, D>, t: Rows<1, E, D>) -> Loss<E, D> {
    let position = t.trace().square() * net.forward(t.trace() * 2.0 - 1.0) * 6.28 + 1.0;
    let velocity = position.clone().sum().grad(&t);
    let acceleration = velocity.clone().sum().grad(&t);
    ((acceleration + velocity * 2.0) / 39.5 + position).square().mean()
}

/// `STEPS` Runge-Kutta steps along a learned field, over one unit of time.
pub fn ode<const STEPS: usize, E: Float, D: Device>(
    field: &mut Field<E, D>,
    (x, y): (Rows<2, E, D>, Rows<2, E, D>),
) -> Loss<E, D> {
    let h = 1.0 / STEPS as f64;
    let advance = |x: Rows<2, E, D, OwnedTape>, _| {
        let k1 = field.forward(x.clone());
        let k2 = field.forward(x.clone() + k1.clone() * (h / 2.0));
        let k3 = field.forward(x.clone() + k2.clone() * (h / 2.0));
        let k4 = field.forward(x.clone() + k3.clone() * h);
        x + (k1 + k2 * 2.0 + k3 * 2.0 + k4) * (h / 6.0)
    };
    mse_loss((0..STEPS).fold(x.traced(), advance), y)
}

/// A hand-written log-likelihood: pointwise ops on a million parameters, and one mean.
pub fn chain<E: Float, D: Device>(x: &mut Rows<1024, E, D>, y: Rows<1024, E, D>) -> Loss<E, D> {
    let z = (x.trace() - y) * (x.trace() * -0.5).exp();
    let squashed = (-x.trace().tanh().square() + 1.000001).ln();
    (z.square() * 0.5 + x.trace() * 0.5 + squashed).mean()
}
