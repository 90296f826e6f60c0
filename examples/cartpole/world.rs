//! A pole hinged on a cart, with the constants of the classic control task.

use shapegrad::prelude::*;

const GRAVITY: f32 = 9.8;
const POLE_MASS: f32 = 0.1;
const TOTAL_MASS: f32 = 1.1;
const HALF_LENGTH: f32 = 0.5;
const FORCE: f32 = 10.0;
const SECONDS_A_STEP: f32 = 0.02;
const TRACK_END: f32 = 2.4;
const FALLEN_ANGLE: f32 = 12f32.to_radians();

pub struct CartPole {
    /// The cart's position and speed, and the pole's angle and spin.
    pub state: [f32; 4],
}

impl CartPole {
    /// Nearly upright, nearly still, and near the middle.
    pub fn new(dev: &Cpu) -> Self {
        let nudge = Distribution::Uniform { low: -0.05, high: 0.05 };
        Self { state: dev.sample::<Rank1<4>, f32>(nudge).array() }
    }

    pub fn is_up(&self) -> bool {
        let [position, _, angle, _] = self.state;
        position.abs() < TRACK_END && angle.abs() < FALLEN_ANGLE
    }

    /// Pushes the cart for one step.
    pub fn push(&mut self, rightward: bool) {
        let [_, speed, angle, spin] = self.state;
        let (sin, cos) = angle.sin_cos();
        let force = if rightward { FORCE } else { -FORCE };
        let thrust = (force + POLE_MASS * HALF_LENGTH * spin * spin * sin) / TOTAL_MASS;
        let inertia = HALF_LENGTH * (4.0 / 3.0 - POLE_MASS * cos * cos / TOTAL_MASS);
        let spin_up = (GRAVITY * sin - cos * thrust) / inertia;
        let speed_up = thrust - POLE_MASS * HALF_LENGTH * spin_up * cos / TOTAL_MASS;
        for (value, rate) in self.state.iter_mut().zip([speed, speed_up, spin, spin_up]) {
            *value += SECONDS_A_STEP * rate;
        }
    }
}
