//! Learning rates, against those that PyTorch 2.16's schedulers give from a rate of 0.1.

use crate::{assert_panics, assert_relative};
use shapegrad::prelude::*;

fn sgd() -> Sgd {
    Sgd::new(&(), SgdConfig { lr: 0.1, ..Default::default() })
}

/// Goes through a file before each step.
#[track_caller]
fn check(fresh: Schedule, expected: &[f64]) {
    let (mut sgd, mut saved) = (sgd(), fresh.save_bytes().unwrap());
    let next = |step| {
        let mut schedule = fresh.clone();
        schedule.load_bytes(&saved).unwrap();
        assert_eq!(schedule.steps_done(), step);
        schedule.apply(&mut sgd);
        saved = schedule.save_bytes().unwrap();
        sgd.lr()
    };
    assert_relative(&(0..expected.len()).map(next).collect::<Vec<_>>(), expected, 1e-10);
}

#[test]
#[rustfmt::skip]
fn schedules_agree_with_pytorch_and_resume() {
    check(Schedule::step_decay(0.1, 3, 0.5), &[0.1, 0.1, 0.1, 0.05, 0.05, 0.05, 0.025, 0.025]);
    check(Schedule::exponential(0.1, 0.9), &[0.1, 0.09, 0.081, 0.0729, 0.06561]);
    check(Schedule::linear(0.1, 4, 0.02), &[0.1, 0.08, 0.06, 0.04, 0.02, 0.02, 0.02]);
    check(Schedule::cosine(0.1, 6, 0.01), &[0.1, 0.0939711431703, 0.0775, 0.055, 0.0325, 0.0160288568297, 0.01]);
    // `SequentialLR` of `LinearLR(1 / 4, 1, 3)` and `CosineAnnealingLR(4)`, switching at step 3.
    check(Schedule::cosine(0.1, 4, 0.0).warm_up(3), &[0.025, 0.05, 0.075, 0.1, 0.0853553390593, 0.05, 0.0146446609407, 0.0]);
    check(Schedule::one_cycle(0.1, 3), &[0.0994415435451, 0.0462637102667, 4e-07]);
    check(Schedule::one_cycle(0.1, 12), &[
        0.004, 0.034978965422, 0.0879285159122, 0.0994415435451, 0.0933012969841, 0.081174565395,
        0.0647378997695, 0.0462637102667, 0.0283060998209, 0.0133477530189, 0.00345669874254, 4e-07,
    ]);
}

#[test]
fn a_schedule_keeps_its_last_rate_and_refuses_nonsense() {
    assert_eq!(Schedule::cosine(0.1, 6, 0.01).lr_at(usize::MAX), 0.01);
    assert_eq!(Schedule::one_cycle(25.0, 1).lr_at(9), 1e-4);
    assert_eq!(Schedule::constant(0.1).warm_up(usize::MAX).lr_at(usize::MAX), 0.1);
    assert_panics(&["steps: 0"], || Schedule::cosine(0.1, 0, 0.0));
    assert_panics(&["from NaN"], || Schedule::exponential(f64::NAN, 0.5));
    assert_panics(&["-0.5"], || Schedule::step_decay(0.1, 2, -0.5));
}

#[test]
#[rustfmt::skip]
fn plateaus_agree_with_pytorch_and_resume() {
    let check = |fresh: Plateau, expected: &[f64]| {
        let metrics = [1.0, 0.9, 0.9, 0.89995, 0.95, 0.95, 0.95, 0.95, 0.5, 0.6, 0.6, 0.6, 0.6, 0.6, 0.6];
        let mut saved = (sgd(), fresh.clone()).save_bytes().unwrap();
        let rates = metrics.map(|metric| {
            let mut run = (sgd(), fresh.clone());
            run.load_bytes(&saved).unwrap();
            let before = run.0.lr();
            assert_eq!(run.1.report(&mut run.0, metric), run.0.lr() < before);
            saved = run.save_bytes().unwrap();
            run.0.lr()
        });
        assert_relative(&rates, expected, 1e-10);
    };
    let (mut falling, mut rising) = (Plateau::minimize(), Plateau::maximize());
    (falling.factor, falling.patience, falling.cooldown, falling.min_lr) = (0.5, 1, 1, 0.01);
    check(falling, &[0.1, 0.1, 0.1, 0.05, 0.05, 0.05, 0.025, 0.025, 0.025, 0.025, 0.0125, 0.0125, 0.0125, 0.01, 0.01]);
    rising.patience = 2;
    check(rising, &[0.1, 0.1, 0.1, 0.01, 0.01, 0.01, 1e-3, 1e-3, 1e-3, 1e-4, 1e-4, 1e-4, 1e-5, 1e-5, 1e-5]);
}

#[test]
fn a_plateau_is_seen_whatever_the_sign_of_the_metric() {
    for fresh in [Plateau::minimize(), Plateau::maximize()] {
        for level in [2.0, 0.0, -2.0] {
            // Changes under the threshold, in either direction, are no improvement.
            for drift in [0.0, 1e-5, -1e-5] {
                let (mut plateau, mut sgd) = (fresh.clone(), sgd());
                plateau.patience = 2;
                let cuts = [0.0, 1.0, 2.0, 3.0]
                    .map(|n| plateau.report(&mut sgd, level * (1.0 + n * drift)));
                assert_eq!(cuts, [false, false, false, true], "{fresh:?} at {level}");
            }
        }
    }
    let (mut plateau, mut sgd) = (Plateau::maximize(), sgd());
    (plateau.patience, plateau.threshold) = (0, 1.0);
    let cuts = [-3.0, 1.0, 3.0, 5.0].map(|metric| plateau.report(&mut sgd, metric));
    assert_eq!(cuts, [false, false, false, true]);
}
