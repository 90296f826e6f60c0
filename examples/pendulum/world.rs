//! A pendulum with a motor too weak to lift it straight up, with the constants of the classic
//! control task.

use shapegrad::prelude::*;
use std::f32::consts::{PI, TAU};

const GRAVITY: f32 = 10.0;
const MOST_TORQUE: f32 = 2.0;
const MOST_SPIN: f32 = 8.0;
const SECONDS_A_STEP: f32 = 0.05;

pub struct Pendulum {
    /// From the top, between -π and π.
    angle: f32,
    spin: f32,
}

impl Pendulum {
    /// At any angle, and turning slowly.
    pub fn new(dev: &Cpu) -> Self {
        let either_way = Distribution::Uniform { low: -1.0, high: 1.0 };
        let [angle, spin] = dev.sample::<Rank1<2>, f32>(either_way).array();
        Self { angle: angle * PI, spin }
    }

    /// What the agent sees.
    pub fn state(&self) -> [f32; 3] {
        [self.angle.cos(), self.angle.sin(), self.spin]
    }

    /// Drives the motor for one step, with an `action` from -1 to 1. The reward is 0 at rest on top.
    pub fn push(&mut self, action: f32) -> f32 {
        let torque = action * MOST_TORQUE;
        let cost = self.angle.powi(2) + 0.1 * self.spin.powi(2) + 0.001 * torque.powi(2);
        let spin_up = 1.5 * GRAVITY * self.angle.sin() + 3.0 * torque;
        self.spin = (self.spin + spin_up * SECONDS_A_STEP).clamp(-MOST_SPIN, MOST_SPIN);
        self.angle = (self.angle + self.spin * SECONDS_A_STEP + PI).rem_euclid(TAU) - PI;
        -cost
    }
}
