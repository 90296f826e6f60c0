//! The numbers that decide a step: an optimizer's own, and those that a group of parameters changes.

use super::WeightDecay;
use crate::error::{Error, Result};
use crate::kernel::{Coefficients, Rule};

#[derive(Clone, Copy, Debug)]
pub(super) struct Settings {
    pub rule: Rule,
    pub lr: f64,
    /// Of the first moment, and of the second.
    pub decays: [f64; 2],
    pub eps: f64,
    pub weight_decay: Option<WeightDecay>,
}

/// The settings that some of an optimizer's parameters have of their own; see
/// [`Adam::add_group`](super::Adam::add_group).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ParamGroup {
    /// The group's learning rate is the optimizer's times this, so one schedule drives every group.
    /// It starts at 1, and is saved and loaded with the optimizer.
    pub lr_scale: f64,
    /// It starts as the optimizer's.
    pub weight_decay: Option<WeightDecay>,
    pub(super) name: String,
}

impl Settings {
    /// These settings, as `group` changes them.
    pub fn within(self, group: Option<&ParamGroup>) -> Self {
        group.map_or(self, |group| Self {
            lr: self.lr * group.lr_scale,
            weight_decay: group.weight_decay,
            ..self
        })
    }

    /// The L2 and the decoupled decay.
    pub fn weight_decays(&self) -> [f64; 2] {
        match self.weight_decay {
            None => [0.0, 0.0],
            Some(WeightDecay::L2(decay)) => [decay, 0.0],
            Some(WeightDecay::Decoupled(decay)) => [0.0, decay],
        }
    }

    pub fn check(&self) -> Result<()> {
        let [first, second] = self.decays;
        let [l2, decoupled] = self.weight_decays();
        let ranges = [
            ("lr", self.lr, f64::INFINITY),
            ("eps", self.eps, f64::INFINITY),
            ("weight_decay", l2 + decoupled, f64::INFINITY),
            ("the momentum or first beta", first, 1.0),
            ("alpha or the second beta", second, 1.0),
        ];
        match ranges.into_iter().find(|(_, value, limit)| !(0.0..*limit).contains(value)) {
            None => Ok(()),
            Some((name, value, limit)) => Err(Error::Argument(format!(
                "{name} is {value}, but must be at least 0 and under {limit}"
            ))),
        }
    }

    /// Settings can be changed and loaded, so each step checks them.
    pub fn check_with(&self, groups: &[ParamGroup]) -> Result<()> {
        self.check()?;
        groups.iter().try_for_each(|group| {
            let checked = self.within(Some(group)).check();
            checked.map_err(|reason| Error::Argument(format!("group `{}`: {reason}", group.name)))
        })
    }

    /// The coefficients for a tensor, from its group and its steps so far. Neighbours mostly have the
    /// same, so the last is kept.
    pub fn next_coefficients(
        self,
        groups: &[ParamGroup],
    ) -> impl FnMut(Option<usize>, u64) -> Coefficients<f64> {
        let mut last = (None, Coefficients::default());
        move |group, step| {
            if last.0 != Some((group, step)) {
                let settings = self.within(group.map(|position| &groups[position]));
                last = (Some((group, step)), settings.coefficients(step + 1));
            }
            last.1
        }
    }

    /// For a tensor's `step`th update, counted from 1.
    fn coefficients(&self, step: u64) -> Coefficients<f64> {
        let [l2, decoupled] = self.weight_decays();
        let [first, second] = self.decays.map(|decay| [decay, 1.0 - decay]);
        let [first_bias, second_bias] = match self.rule {
            Rule::Adam => self.decays.map(|decay| 1.0 - decay.powf(step as f64)),
            _ => [1.0; 2],
        };
        let rate = self.lr / first_bias;
        let keep = 1.0 - self.lr * decoupled;
        Coefficients {
            rate,
            l2,
            keep,
            first,
            second,
            unbias: second_bias.sqrt().recip(),
            epsilon: self.eps,
        }
    }
}
