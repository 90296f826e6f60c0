//! The host's part of an update and of a schedule, in the form that a compiled step repeats.

use super::Optimizer;
use super::member::Member;
use super::settings::{ParamGroup, Settings};
use crate::graph::{Counter, hooks};
use crate::kernel::Coefficients;
use crate::module::{Params, Paths, Slot, entries};

/// What a user's rule is told of a tensor's update: the rate, the two decays, and the count.
pub(super) fn rule_numbers(coefficients: Coefficients<f64>, step: u64) -> [f64; 4] {
    [coefficients.rate, coefficients.l2, coefficients.keep, (step + 1) as f64]
}

/// Says that `members` are about to be updated, in this order.
pub(super) fn announce_update<'a>(
    settings: &Settings,
    groups: &[ParamGroup],
    members: impl Iterator<Item = &'a Member>,
    has_own_rule: bool,
) {
    let rates = [&settings.lr].into_iter().chain(groups.iter().map(|group| &group.lr_scale));
    let mut read: Vec<Counter> = rates.map(|rate| Counter::at(rate, *rate)).collect();
    // A replay keeps the decays, so two recordings must be seen to agree on them.
    let decays = groups.iter().flat_map(|group| settings.within(Some(group)).weight_decays());
    read.extend(decays.map(|decay| Counter::at(&decay, decay)));
    let step = |member: &Member| (Counter::at(&member.step, member.step as i64), member.group);
    let (steps, member_groups): (Vec<_>, Vec<_>) = members.map(step).unzip();
    let (settings, groups, first_step) = (*settings, groups.to_vec(), read.len());
    hooks::advance(&read, &steps, move |numbers, dynamic| {
        let (rates, steps) = numbers.split_at_mut(first_step);
        let settings = Settings { lr: rates[0].to(), ..settings };
        let mut groups = groups.clone();
        groups.iter_mut().zip(&rates[1..]).for_each(|(group, scale)| group.lr_scale = scale.to());
        settings.check_with(&groups)?;
        let mut coefficients = settings.next_coefficients(&groups);
        for (number, &group) in steps.iter_mut().zip(&member_groups) {
            let step = number.to::<i64>() as u64;
            match has_own_rule {
                true => dynamic.numbers.extend(rule_numbers(coefficients(group, step), step)),
                false => dynamic.coefficients.push(coefficients(group, step)),
            }
            *number = ((step + 1) as i64).into();
        }
        Ok(())
    });
}

fn numbers(value: &dyn Params) -> Vec<Counter> {
    let numbers = entries(value, Paths::Unnamed).into_iter().filter_map(|entry| match entry.slot {
        Slot::State(state) => Some(Counter::at(state, state.number()?)),
        Slot::Tensor(_) => None,
    });
    numbers.collect()
}

/// Says that a schedule, whose count is `step`, is about to set the rate of `optimizer` by `lr_at`.
///
/// An optimizer may wrap others, so the numbers that hold its rate are found by trying one out.
pub(super) fn announce_schedule(
    lr_at: impl Fn(usize) -> f64 + Send + Sync + 'static,
    step: Counter,
    optimizer: &mut dyn Optimizer,
) {
    const TRIAL: f64 = 0.012_345_678_901_234_5;
    let before = numbers(optimizer);
    hooks::ignoring_assignments(|| optimizer.set_lr(TRIAL));
    let after = numbers(optimizer);
    let changes = before.iter().zip(&after).filter(|(old, new)| !old.value.is_same(new.value));
    let is_a_rate = |(&old, new): (&Counter, &Counter)| {
        (new.value.is_same(TRIAL.into()) && hooks::is_in_state(old)).then_some(old)
    };
    let rates = changes.map(is_a_rate).collect::<Option<Vec<_>>>().filter(|all| !all.is_empty());
    let Some(rates) = rates else {
        return hooks::refuse(
            "applies a schedule to an optimizer that is not part of the state, or whose `set_lr` \
             does more than keep the rate",
        );
    };
    hooks::advance(&[], &[&[step], &rates[..]].concat(), move |numbers, _| {
        let step = numbers[0].to::<i64>() as usize;
        numbers.fill(lr_at(step).into());
        numbers[0] = (step.saturating_add(1) as i64).into();
        Ok(())
    });
}
