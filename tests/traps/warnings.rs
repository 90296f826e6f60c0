//! A slip that the manual allows keeps its result, and gets one warning with the user's line.

use super::*;
use common::{child, sgd};
use shapegrad::warnings::{Policy, set_policy};
use std::{env, thread};

const IN_CHILD: &str = "SHAPEGRAD_TEST_WARNINGS";

/// Runs the current test alone with `SHAPEGRAD_STRICT` set to `strict`, where it calls `program`
/// twice. Gives whether that passed, and its standard error. In that process it gives `None`.
fn stderr_of(strict: Option<&str>, program: impl Fn()) -> Option<(bool, String)> {
    if env::var_os(IN_CHILD).is_some() {
        (0..2).for_each(|_| program());
        return None;
    }
    let mut command = child::only(thread::current().name().unwrap(), None);
    command.env(IN_CHILD, "1").env("RUST_BACKTRACE", "0").env_remove("SHAPEGRAD_STRICT");
    let output = command.envs(strict.map(|value| ("SHAPEGRAD_STRICT", value))).output().unwrap();
    Some((output.status.success(), String::from_utf8(output.stderr).unwrap()))
}

/// Asserts that `slip` passes with one warning that has `words`, and that it panics with the same
/// text when strict. The warning must name the line that is `offset` below this call.
#[track_caller]
fn assert_warns(offset: u32, words: &[&str], slip: impl Fn()) {
    let Some((passed, text)) = stderr_of(None, &slip) else { return };
    let line = std::panic::Location::caller().line() + offset;
    let start = format!("shapegrad warning: {}:{line}:", file!());
    assert!(passed && text.lines().count() == 1 && text.starts_with(&start), "{start}\n{text}");
    assert!(words.iter().all(|word| text.contains(word)), "{text:?} lacks one of {words:?}");

    let (passed, panic) = stderr_of(Some("1"), &slip).unwrap();
    assert!(!passed && panic.contains(&text["shapegrad warning: ".len()..]), "{panic}");
}

#[test]
fn a_term_from_the_untraced_input() {
    assert_warns(2, &["off the tape", "`trace`", "`detach`"], || {
        let t = Cpu::default().tensor(3.0f64);
        let term = t.clone().square();
        assert_eq!((t.trace() * (term + 0.0)).grad(&t).item(), 9.0);
    });
}

#[test]
fn a_term_from_an_input_that_is_traced_later() {
    assert_warns(2, &["asked for at"], || {
        let t = Cpu::default().tensor(3.0f64);
        let early = &t * 1.0;
        assert_eq!((t.trace() * early).backward().get(&t).item(), 3.0);
    });
}

#[test]
fn a_term_from_an_untraced_value() {
    assert_warns(2, &["off the tape"], || {
        let t = Value::from(vec![3.0f64]);
        let term = t.clone().square();
        let gradients = (t.trace() * term).sum().backward().unwrap();
        assert_eq!(gradients.get_value(&t).item::<f64>().unwrap(), 9.0);
    });
}

#[test]
fn an_input_that_a_frozen_layer_used_untraced() {
    assert_warns(4, &["off the tape"], || {
        let dev = Cpu::default();
        let layer: Frozen<(Linear<1, 1>, Tanh)> = dev.build();
        let x = dev.tensor([2.0]);
        let y = layer.forward(x.clone());
        assert_eq!((x.trace() * &y).sum().backward().get(&x).array(), y.array());
    });
}

#[test]
fn a_term_at_the_end_of_a_long_untraced_loop() {
    assert_warns(2, &["off the tape"], || {
        let t = Cpu::default().tensor(3.0f64);
        let mut y = &t * 1.0;
        (0..1000).for_each(|_| y = &y + 1.0);
        assert_eq!((t.trace() * y).grad(&t).item(), 1003.0);
    });
}

#[test]
fn a_term_in_one_of_several_accumulated_passes() {
    assert_warns(3, &["off the tape"], || {
        let t = Cpu::default().tensor(3.0f64);
        let mut total = t.trace().backward();
        total.accumulate((t.trace() * (&t * 1.0)).backward());
        assert_eq!(total.get(&t).item(), 4.0);
    });
}

#[test]
fn an_operand_that_is_untraced_in_one_of_several_accumulated_passes() {
    assert_warns(5, &["untraced in one of the passes", "`detach`"], || {
        let (w, x) = (Cpu::default().tensor(2.0f64).trainable(), Cpu::default().tensor(3.0f64));
        let mut total = (w.trace() * &x).backward();
        total.accumulate((w.trace() * x.trace()).backward());
        assert_eq!(total.get(&w).item(), 6.0);
        assert_eq!(total.get(&x).item(), 2.0);
    });
}

#[test]
fn the_norm_of_a_gradient_that_lacks_a_term() {
    assert_warns(2, &["off the tape"], || {
        let t = Cpu::default().tensor(3.0f64);
        assert_eq!((t.trace() * (&t * 1.0)).backward().norm(&t), 3.0);
    });
}

#[test]
fn an_untraced_step_of_a_key_value_cache() {
    assert_warns(3, &["here off the tape"], || {
        let token: Tensor<Rank4<1, 1, 1, 1>> = Cpu::default().ones();
        let mut cache = KeyValueCache::default();
        drop(cache.append(token.clone(), token.clone()).unwrap());
        let (keys, _) = cache.append(token.trace(), token.trace()).unwrap();
        assert_eq!(keys.sum().grad(&token).to_vec(), [1.0]);
    });
}

#[test]
fn a_use_with_no_line_of_its_own_is_reported_where_the_gradient_is_asked_for() {
    assert_warns(3, &["earlier off the tape"], || {
        let x = Cpu::default().tensor([3.0f64]);
        let batch = Batches::new(&x, 1).unwrap().next().unwrap().unwrap();
        assert_eq!((x.trace().sum() * batch.sum()).grad(&x).array(), [3.0]);
    });
}

#[test]
fn a_term_from_before_a_tensor_became_a_parameter() {
    assert_warns(2, &["off the tape"], || {
        let mut w = Cpu::default().tensor(3.0f64);
        let gradients = (w.trace() * (&w * 1.0)).backward();
        sgd(&w, 1.0).update(&mut w, &gradients).unwrap();
        assert_eq!(w.item(), 0.0);
    });
}

#[test]
fn a_target_from_a_parameter() {
    assert_warns(3, &["mse_loss: the target", "trainable parameter at", "`detach`"], || {
        let w = Cpu::default().tensor(1.0f64).trainable();
        let target = &w * 3.0;
        assert_eq!(mse_loss(w.trace(), target).backward().get(&w).item(), -4.0);
    });
}

#[test]
fn a_target_from_another_model_in_a_loss_of_values() {
    assert_warns(4, &["cross_entropy: the target"], || {
        let (teacher, x) = (Cpu::default().build::<Linear<2, 2>>(), Value::from(vec![1.0f32, 2.0]));
        let target = teacher.forward(x.clone()).softmax(0);
        // The teacher is trainable, so it may have been meant to learn too.
        let gradients = x.trace().cross_entropy(0, target, 1.0).backward().unwrap();
        assert!(gradients.try_get(&teacher.weight).is_none());
    });
}

#[test]
fn a_target_from_a_parameter_in_a_loss_that_joins_the_tape_later() {
    assert_warns(2, &["l1_loss: the target"], || {
        let w = Cpu::default().tensor(1.0f64).trainable();
        let swapped = l1_loss(w.zeros_like(), &w * 3.0);
        assert_eq!((w.trace() + swapped).backward().get(&w).item(), 1.0);
    });
}

#[test]
fn a_target_that_is_the_traced_input() {
    assert_warns(2, &["off the tape"], || {
        let x = Cpu::default().tensor(1.0f64);
        assert_eq!(mse_loss(x.trace() * 3.0, &x).backward().get(&x).item(), 12.0);
    });
}

#[test]
fn assigning_a_traced_value() {
    assert_warns(3, &["assign", "`detach`"], || {
        let w = Cpu::default().tensor(1.0f64).trainable();
        let mut fast = w.clone();
        fast.assign(w.trace() - w.trace().square().grad(&w) * 0.25);
        assert_eq!(fast.trace().square().backward().get(&w).item(), 1.0);
    });
}

#[test]
fn computing_with_a_leaf_that_was_split_from_its_tape() {
    assert_warns(3, &["off the tape"], || {
        let x = Cpu::default().tensor(3.0f64);
        let (value, tape) = x.trace().split_tape();
        assert_eq!(value.square().put_tape(tape).grad(&x).item(), 0.0);
    });
}

#[test]
fn an_untraced_transform_of_an_input() {
    assert_warns(2, &["off the tape"], || {
        let x = Cpu::default().tensor(3.0f64);
        let slope = grad(&x, |x| x.square());
        assert_eq!((x.trace() * slope).grad(&x).item(), 6.0);
    });
}

#[test]
fn a_checkpoint_that_captures_an_intermediate() {
    assert_warns(4, &["off the tape"], || {
        let dev = Cpu::default();
        let t = dev.tensor(3.0f64).traced() * 1.0;
        let captured = t.clone();
        let y = checkpoint(&(), dev.tensor(2.0f64).traced(), move |_, a| a * &captured);
        assert_eq!(y.backward().try_get(&t).map(|slope| slope.item()), None);
    });
}

#[test]
fn a_checkpoint_that_captures_a_tensor_that_is_traced_later() {
    assert_warns(3, &["off the tape"], || {
        let (a, t) = (Cpu::default().tensor(2.0f64), Cpu::default().tensor(3.0f64));
        let captured = t.clone();
        let y = checkpoint(&(), a.trace(), move |_, a| a * &captured);
        assert_eq!((y + t.trace()).backward().get(&t).item(), 1.0);
    });
}

#[test]
fn a_custom_op_that_captures_an_input() {
    assert_warns(2, &["off the tape"], || {
        let (a, t) = (Cpu::default().tensor(2.0f64), Cpu::default().tensor(3.0f64));
        let y = custom_op("scale", a.trace(), |a| a * &t, |_, _, dy| dy * 3.0);
        assert_eq!((y + t.trace()).backward().get(&t).item(), 1.0);
    });
}

#[test]
fn a_program_may_choose_quiet_over_the_variable() {
    let quiet = stderr_of(Some("1"), || {
        set_policy(Policy::Quiet);
        let t = Cpu::default().tensor(3.0f64);
        assert_eq!((t.trace() * (&t * 1.0)).grad(&t).item(), 3.0);
    });
    assert!(quiet.is_none_or(|(passed, text)| passed && text.is_empty()));
}

#[test]
fn a_strict_warning_in_a_value_is_an_error_value() {
    let strict = stderr_of(Some("1"), || {
        let t = Value::from(vec![3.0f64]);
        assert_fails(&["off the tape"], (t.trace() * (&t * 1.0)).sum().grad(&t).into_result());
        assert!((t.trace() * (&t * 1.0)).sum().grad(&t).into_result().is_err());
    });
    assert!(strict.is_none_or(|(passed, _)| passed));
}

#[test]
fn common_untraced_work_gets_no_warning() {
    let outcome = stderr_of(Some("1"), || {
        let dev = Cpu::default();
        let (mut layer, mut x) = (dev.build::<Linear<2, 2>>(), dev.tensor([1.0f32, 2.0]));

        // Evaluation; and a target from the input, whose own gradient nobody asks for.
        assert!(mse_loss(&x, layer.forward(x.clone())).item() > 0.0);
        let gradients = mse_loss(layer.forward(x.trace()), x.clone().sin()).backward();
        sgd(&layer, 0.1).update(&mut layer, &gradients).unwrap();

        // A step by hand, and a constant that comes from the values before it.
        layer.bias.assign(&layer.bias * 0.5);
        let anchor = &x * 1.0;
        x.assign(&x + 1.0);
        assert_eq!((x.trace() * anchor).sum().backward().get(&x).array(), [1.0, 2.0]);

        // A metric beside the loss, and a sibling that shares only an ancestor.
        let (left, right) = (&x * 2.0, &x * 3.0);
        let _metric = left.clone().mean();
        assert_eq!((left.trace() * &right).sum().backward().get(&left).array(), right.array());
    });
    assert!(outcome.as_ref().is_none_or(|(passed, _)| *passed), "{outcome:?}");
}
