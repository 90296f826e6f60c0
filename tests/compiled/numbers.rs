//! The state's numbers, where a recording finds them already as the step would leave them.

use crate::common::{assert_fails, sgd};
use crate::{assert_same, descend, normal};
use shapegrad::prelude::*;
use std::cell::Cell;

type Batch = Tensor<(usize,)>;

#[derive(Params)]
struct Run {
    weight: Tensor0D,
    sgd: Sgd,
    schedule: Schedule,
    #[shapegrad(state)]
    rows: usize,
}

fn start() -> Run {
    let weight = Cpu::default().tensor(1.0);
    let sgd = sgd(&weight, 0.1);
    Run { weight, sgd, schedule: Schedule::step_decay(0.1, 5, 0.5), rows: 5 }
}

/// The first short one comes when the others have a plan.
fn batch(n: u64) -> Batch {
    normal(n, (if n % 6 == 4 { 2 } else { 5 },))
}

fn train(run: &mut Run, x: &Batch) -> Result<Tensor0D, Error> {
    descend((run.weight.trace() - x.clone().mean()).square(), &mut run.weight, &mut run.sgd)
}

#[test]
fn a_rate_may_follow_the_size_of_the_batch() {
    assert_same(30, start, batch, |run, x| {
        run.sgd.set_lr(0.01 * x.shape().0 as f64);
        train(run, &x)
    });
}

#[test]
fn a_rate_may_be_set_to_what_its_schedule_gives_at_first() {
    assert_same(
        12,
        start,
        |n| normal(n, (5,)),
        |run, x: Batch| {
            run.schedule.apply(&mut run.sgd);
            let first = train(run, &x)?;
            run.sgd.set_lr(0.1);
            Ok((first, train(run, &x)?))
        },
    );
}

#[test]
fn a_number_that_another_size_changes_is_read_afresh() {
    assert_same(14, start, batch, |run, x| {
        if x.shape().0 == 2 {
            run.sgd.set_lr(0.5);
        }
        Ok(x * run.sgd.lr())
    });
    assert_same(14, start, batch, |run, x| {
        run.rows = run.rows.min(x.shape().0);
        Ok(x * run.rows as f64)
    });
}

#[test]
fn a_number_that_each_size_sets_is_refused() {
    let mut step = compile(start(), |run, x: Batch| {
        run.rows = x.shape().0;
        Ok(x)
    });
    assert_fails(&["changes `rows`"], (0..7).try_for_each(|n| step.run(batch(n)).map(drop)));
}

#[test]
fn a_plan_outlasts_the_counts_and_rates_that_another_moves() -> Result<(), Error> {
    let calls = Cell::new(0);
    let mut step = compile(start(), |run, x: Option<Batch>| {
        calls.set(calls.get() + 1);
        let Some(x) = x else { return Ok(run.weight.detach()) };
        run.schedule.apply(&mut run.sgd);
        train(run, &x)
    });
    (0..30).try_for_each(|n| step.run((n % 2 == 0).then(|| normal(n, (5,)))).map(drop))?;
    assert_eq!(calls.get(), 6);
    Ok(())
}
