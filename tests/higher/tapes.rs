//! `loss.grad`, and the corners of the tape in which a gradient could go wrong.

use crate::common::{assert_close, assert_panics};
use crate::pair;
use shapegrad::prelude::*;

#[test]
fn derivatives_go_to_any_order() {
    let x = pair(0.3, -1.0);
    let mut derivative = x.trace().sin();
    for order in 1..=6 {
        derivative = derivative.sum().grad(&x);
        let expected =
            x.array().map(|x| (x + f64::from(order) * std::f64::consts::FRAC_PI_2).sin());
        assert_close(&derivative.array(), &expected, 1e-12);
    }
}

#[test]
fn derivatives_past_the_degree_are_zero() {
    let x = pair(1.0, 2.0);
    let slope = (x.trace() * 3.0).sum().grad(&x);
    let curvature = slope.sum().grad(&x);
    assert_eq!(curvature.sum().grad(&x).array(), [0.0; 2]);
}

#[test]
fn a_gradient_passes_through_another_tensor_that_is_asked_for() {
    let x = pair(1.0, 2.0);
    let hidden = x.trace() * 3.0;
    let (d_hidden, d_x) = hidden.clone().square().sum().grad((&hidden, &x));
    assert_eq!((d_hidden.array(), d_x.array()), ([6.0, 12.0], [18.0, 36.0]));
}

#[test]
fn a_tensor_that_was_not_recorded_has_no_gradient() {
    let (x, w) = (pair(1.0, 2.0), pair(3.0, 4.0));
    assert_panics(&["trace"], || (x.trace() * &w).sum().grad(&w));
    assert_panics(&["trace"], || (x.trace() * w.clone().square()).sum().grad(&w));
    assert_panics(&["before it was traced"], || (x.trace() * &w + w.trace()).sum().grad(&w));
}

#[test]
fn a_constant_is_remembered_through_a_composed_op() {
    let (x, w) = (pair(1.0, 2.0), pair(3.0, 4.0));
    let early = x.trace().matmul(&w);
    let gradients = (early + w.trace().sum()).backward();
    assert_panics(&["before it was traced"], || gradients.get(&w));
    // A complete gradient from another pass does not hide that, whichever comes first.
    let complete = w.trace().sum().backward();
    for (mut total, other) in [(gradients.clone(), complete.clone()), (complete, gradients.clone())]
    {
        total.accumulate(other);
        assert_panics(&["before it was traced"], || total.get(&w));
    }
}

#[test]
fn an_untraced_handle_of_a_traced_id_gets_gradients_too() {
    let x = pair(1.0, 2.0);
    assert_eq!((x.trace() * &x).sum().backward().get(&x).array(), [2.0, 4.0]);
    assert_eq!((x.trace() * x.detach()).sum().backward().get(&x).array(), [1.0, 2.0]);
}

#[test]
fn a_recorded_gradient_keeps_a_returned_tape() {
    let (x, w) = (pair(1.0, 2.0), pair(3.0, 4.0));
    let (split, tape) = (w.trace() * 1.0).split_tape();
    let (loss, own) = (x.trace() * split).square().sum().split_tape();
    let slope = loss.put_tape(own.merge(tape)).grad(&x);
    assert_eq!(slope.sum().backward().get(&w).array(), [12.0, 32.0]);
}

#[test]
fn a_write_cuts_a_split_value_from_its_history() {
    let x = pair(1.0, 2.0);
    let (mut value, tape) = x.trace().square().split_tape();
    value.set([0], 7.0);
    assert_panics(&["off the tape"], || value.put_tape(tape));
}
