//! Learning rates that are a function of the step.

use super::Optimizer;
use super::recording::announce_schedule;
use crate::graph::{Counter, hooks};
use std::f64::consts::PI;

/// How the rate moves after the warm-up.
#[derive(Clone, Copy, Debug)]
enum Course {
    Steps { every: usize, factor: f64 },
    Linear { steps: usize, end: f64 },
    Cosine { steps: usize, end: f64 },
    OneCycle { steps: usize },
}

/// A learning rate for each step, as PyTorch's scheduler of the same kind gives it. One that has an
/// end keeps its last rate from there on.
///
/// Its one piece of state is the step, which is saved and loaded as any
/// [`Params`](crate::module::Params) is.
///
/// ```
/// # use shapegrad::prelude::*;
/// # let model: Linear<2, 2> = Cpu::default().build();
/// let mut adam = Adam::new(&model, AdamConfig::default());
/// let mut schedule = Schedule::cosine(0.1, 900, 0.0).warm_up(99);
/// schedule.apply(&mut adam); // before each update
/// assert_eq!(adam.lr(), 0.001);
/// assert_eq!([schedule.lr_at(99), schedule.lr_at(999)], [0.1, 0.0]);
/// ```
///
/// # Panics
/// Each constructor does if a rate or a factor is negative or not finite, or a length is 0.
#[derive(Clone, Debug)]
#[must_use = "a schedule does nothing until it is applied"]
pub struct Schedule {
    lr: f64,
    warm_up: usize,
    course: Course,
    step: usize,
}

crate::__params!([] [Schedule] [] AsConstant { state step "step" });

/// Half a cosine from `from` to `to`, as `progress` goes from 0 to 1.
fn anneal(from: f64, to: f64, progress: f64) -> f64 {
    to + (from - to) * (1.0 + (PI * progress.min(1.0)).cos()) / 2.0
}

impl Schedule {
    #[track_caller]
    fn new(lr: f64, course: Course) -> Self {
        let (length, other) = match course {
            Course::Steps { every, factor } => (every, factor),
            Course::Linear { steps, end } | Course::Cosine { steps, end } => (steps, end),
            Course::OneCycle { steps } => (steps, lr),
        };
        assert!(
            length > 0 && [lr, other].iter().all(|value| (0.0..f64::INFINITY).contains(value)),
            "a schedule's rates and factors must be finite and at least 0, and its length at \
             least 1, but it is {course:?} from {lr}"
        );
        Self { lr, warm_up: 0, course, step: 0 }
    }

    /// Always `lr`. It is of use after a [`warm_up`](Self::warm_up).
    #[track_caller]
    pub fn constant(lr: f64) -> Self {
        Self::exponential(lr, 1.0)
    }

    /// `lr`, multiplied by `factor` after each `every` steps: `StepLR`.
    #[track_caller]
    pub fn step_decay(lr: f64, every: usize, factor: f64) -> Self {
        Self::new(lr, Course::Steps { every, factor })
    }

    /// `lr`, multiplied by `factor` after each step: `ExponentialLR`.
    #[track_caller]
    pub fn exponential(lr: f64, factor: f64) -> Self {
        Self::step_decay(lr, 1, factor)
    }

    /// A straight line from `lr` to `end` over `steps` steps: `LinearLR`.
    #[track_caller]
    pub fn linear(lr: f64, steps: usize, end: f64) -> Self {
        Self::new(lr, Course::Linear { steps, end })
    }

    /// Half a cosine from `lr` to `end` over `steps` steps: `CosineAnnealingLR`.
    #[track_caller]
    pub fn cosine(lr: f64, steps: usize, end: f64) -> Self {
        Self::new(lr, Course::Cosine { steps, end })
    }

    /// Up from `peak / 25` to `peak` over 30% of `steps`, and down to `peak / 250,000`, each along
    /// half a cosine: `OneCycleLR` with `cycle_momentum=False`.
    #[track_caller]
    pub fn one_cycle(peak: f64, steps: usize) -> Self {
        Self::new(peak, Course::OneCycle { steps })
    }

    /// Puts `steps` more steps first, which climb in a straight line to the schedule's first rate.
    /// Step `n` has `(n + 1) / (steps + 1)` of it, so none is wasted on a rate of 0.
    pub fn warm_up(self, steps: usize) -> Self {
        Self { warm_up: steps, ..self }
    }

    /// The rate of `step`, counted from 0.
    pub fn lr_at(&self, step: usize) -> f64 {
        let Some(step) = step.checked_sub(self.warm_up) else {
            return self.lr_at(self.warm_up) * (step + 1) as f64 / (self.warm_up as f64 + 1.0);
        };
        let (lr, time) = (self.lr, step as f64);
        match self.course {
            Course::Steps { every, factor } => lr * factor.powf((step / every) as f64),
            Course::Linear { steps, end } => {
                end + (lr - end) * (1.0 - time / steps as f64).max(0.0)
            }
            Course::Cosine { steps, end } => anneal(lr, end, time / steps as f64),
            Course::OneCycle { steps } => {
                let (top, last, first_lr) =
                    (0.3 * steps as f64 - 1.0, (steps - 1) as f64, lr / 25.0);
                match time < top {
                    true => anneal(first_lr, lr, time / top),
                    false => anneal(lr, first_lr / 1e4, (time - top) / (last - top)),
                }
            }
        }
    }

    /// Gives `optimizer` the rate of the current step, and moves on to the next. Call it before
    /// each update, or before each epoch for a schedule that counts epochs.
    pub fn apply(&mut self, optimizer: &mut dyn Optimizer) {
        if hooks::is_recording() {
            let schedule = self.clone();
            announce_schedule(move |step| schedule.lr_at(step), self.counter(), optimizer);
        }
        hooks::ignoring_assignments(|| optimizer.set_lr(self.lr_at(self.step)));
        self.step = self.step.saturating_add(1);
    }

    /// How often it has been applied.
    pub fn steps_done(&self) -> usize {
        hooks::reveal("steps_done", self.counter());
        self.step
    }

    fn counter(&self) -> Counter {
        Counter::at(&self.step, self.step as i64)
    }
}
