//! What a replay could not repeat is an error, and never a result that is fixed in silence.

use crate::common::{assert_fails, sgd};
use crate::descend;
use shapegrad::prelude::*;
use std::cell::{Cell, RefCell};

#[derive(Params)]
struct Run {
    weight: Tensor0D,
    sgd: Sgd,
    schedule: Schedule,
    scaler: LossScaler,
    #[shapegrad(state)]
    steps: usize,
    #[shapegrad(skip)]
    hidden: Tensor0D,
}

#[track_caller]
fn assert_refused(words: &[&str], step: impl Fn(&mut Run, Tensor0D) -> Result<Tensor0D, Error>) {
    let dev = Cpu::default();
    let weight = dev.tensor(1.0);
    let (sgd, schedule) = (sgd(&weight, 0.1), Schedule::step_decay(0.1, 100, 0.5));
    let run =
        Run { weight, sgd, schedule, scaler: LossScaler::default(), steps: 0, hidden: dev.zeros() };
    let mut step = compile(run, step);
    let outcome = (0..3).try_for_each(|_| step.run(dev.tensor(2.0)).map(drop));
    assert_fails(&[&["cannot be compiled"], words].concat(), outcome);
}

#[test]
fn a_read_names_the_method_and_the_line() {
    let line = format!("{}:{}", file!(), line!() + 1);
    assert_refused(&["`item`", &line], |_, x| Ok(&x * x.item()));
    assert_refused(&["`to_vec`"], |_, x| Ok(&x * x.to_vec()[0]));
    assert_refused(&["`array`"], |_, x| Ok(&x * x.array()));
    assert_refused(&["printing"], |_, x| Ok(&x * x.to_string().len() as f64));
    let on_the_host = |x: Tensor0D| x.device().tensor(x.item().exp());
    assert_refused(&["`item`"], |_, x| Ok(custom_op("exp", x, on_the_host, |_, y, dy| y * dy)));
}

#[test]
fn a_difference_names_the_op_and_the_line() {
    let calls = Cell::new(0.0);
    let line = format!("{}:{}", file!(), line!() + 1);
    assert_refused(&["`mul`", &line], |_, x| Ok(x * calls.replace(calls.get() + 1.0)));
    assert_refused(&["`add`", "in the state"], |run, x| {
        run.hidden = x + &run.hidden;
        Ok(run.hidden.clone())
    });
    assert_refused(&["changes `steps`"], |run, x| {
        run.steps += 1;
        Ok(x)
    });
}

#[test]
fn a_rate_that_moves_cannot_be_read() {
    assert_refused(&["reads `lr`"], |run, x| {
        run.schedule.apply(&mut run.sgd);
        Ok(x * run.sgd.lr())
    });
    assert_refused(&["reads `steps_done`"], |run, x| {
        run.schedule.apply(&mut run.sgd);
        Ok(x * (run.schedule.steps_done() / 100) as f64)
    });
}

#[test]
fn what_lies_outside_the_state_is_refused() {
    let outside = RefCell::new(None);
    assert_refused(&["outside the state"], |run, x| {
        let mut outside = outside.borrow_mut();
        let sgd = outside.get_or_insert_with(|| sgd(&run.weight, 0.1));
        descend(run.weight.trace() * x, &mut run.weight, sgd)
    });
    assert_refused(&["schedule"], |run, x| {
        run.schedule.apply(&mut sgd(&run.weight, 0.1));
        Ok(x)
    });
    assert_refused(&["another thread"], |_, x| {
        Ok(std::thread::scope(|scope| scope.spawn(|| x.exp()).join().unwrap()))
    });
    assert_refused(&["on the host"], |_, x| Ok(x.device().fork().sample_normal()));
}

#[test]
fn a_loss_scaler_is_refused_by_name() {
    assert_refused(&["`LossScaler`"], |run, x| {
        let gradients = run.scaler.backward(run.weight.trace() * &x, &run.weight);
        run.scaler.update(&mut run.sgd, &mut run.weight, &gradients).map(|_| x)
    });
}
