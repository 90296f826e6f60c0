//! Ops whose derivative the user writes.

use crate::common::{assert_fails, assert_panics};
use crate::{Pair, pair};
use shapegrad::prelude::*;

/// `(a · b, a + b)`, on the host. `slip` spoils one derivative.
fn product_and_sum<T: Tape>(a: Pair<T>, b: &Pair, slip: f64) -> (Pair<T>, Pair<T>) {
    custom_op(
        "product_and_sum",
        (a, b),
        |(a, b)| {
            let ([a0, a1], [b0, b1]) = (a.array(), b.array());
            (pair(a0 * b0, a1 * b1), a + b)
        },
        move |(a, b), _, (d_product, d_sum)| {
            (b * &d_product + &d_sum, a * d_product + d_sum + slip)
        },
    )
}

#[test]
fn gradcheck_tells_a_right_derivative_from_a_wrong_one() -> Result<(), Error> {
    let check = |slip| {
        gradcheck((pair(1.0, 2.0), &(pair(3.0, 4.0),)), |(a, (b,))| {
            let (product, sum) = product_and_sum(a, &b, slip);
            product * sum
        })
    };
    assert_fails(&["input 1.0", "index [0]"], check(0.01));
    check(0.0)
}

#[test]
fn an_unused_output_has_a_gradient_of_zero() {
    let (a, b) = (pair(1.0, 2.0), pair(3.0, 4.0).trainable());
    let gradients = product_and_sum(a.trace(), &b, 0.0).0.sum().backward();
    assert_eq!((gradients.get(&a).array(), gradients.get(&b).array()), (b.array(), a.array()));
    assert_panics(&["off the tape"], || product_and_sum(a, &b, 0.0).0.trace());
}

#[test]
fn a_second_derivative_is_loud_unless_the_backward_is_traced() {
    let x = pair(1.0, 2.0);
    let once =
        |x: Pair<OwnedTape>| custom_op("cube", x, |x| x.powi(3), |x, _, dy| x.square() * 3.0 * dy);
    assert_eq!(once(x.trace()).sum().grad(&x).array(), [3.0, 12.0]);
    assert_panics(&["cube", "custom_op_traced"], || hessian(&x, |x| once(x).sum()));
    assert_panics(&["cube", "custom_op_traced"], || jvp(&x, &x, once));
    assert_panics(&["cube"], || once(x.trace()).sum().grad(&x).sum().backward());

    let exp = |x: Pair<OwnedTape>| custom_op_traced("exp", x, |x| x.exp(), |_, y, dy| y * dy);
    let third = exp(x.trace() * 2.0).sum().grad(&x).sum().grad(&x).sum().grad(&x);
    assert_eq!(third.array(), ((x * 2.0).exp() * 8.0).array());
}

#[test]
fn a_captured_parameter_or_a_misshapen_gradient_is_loud() {
    let weight = pair(3.0, 4.0).trainable();
    let scale = |x| custom_op("scale", x, |x: Pair| x * &weight, |_, _, dy| dy);
    assert_panics(&["scale", "not one of the op's inputs"], || scale(pair(1.0, 2.0).traced()));

    let x = Cpu::default().ones_shaped::<(usize,), f32>((3,)).unwrap();
    let short = custom_op("short", x.trace(), |x| x, |_, _, dy| dy.slice::<0>(..1));
    assert_panics(&["short", "[3]", "[1]"], || short.sum().backward());
}
