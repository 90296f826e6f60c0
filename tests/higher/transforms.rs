//! `grad` and its kin.

use crate::common::{assert_close, assert_panics};
use crate::pair;
use shapegrad::prelude::*;

#[test]
fn containers_keep_their_structure() {
    let (a, b) = (pair(1.0, 2.0), pair(3.0, 4.0));
    let inputs =
        ([&a, &b], vec![b.clone()], Some(&a), None::<&crate::Pair>, 2.0f64, "x".to_string());
    let (array, list, some, none, (), ()) = grad(inputs, |([a, b], list, some, _, factor, _)| {
        (a * b + &list[0] * factor + some.unwrap()).sum()
    });
    assert_eq!(array.map(|gradient| gradient.array()), [[3.0, 4.0], [1.0, 2.0]]);
    assert_eq!((list[0].array(), some.unwrap().array()), ([2.0; 2], [1.0; 2]));
    assert!(none.is_none());
}

#[test]
fn a_captured_copy_of_an_argument_is_a_constant() {
    let x = pair(1.0, 2.0);
    assert_eq!(grad(&x, |argument| (argument * &x).sum()).array(), [1.0, 2.0]);
}

#[test]
fn each_model_gets_its_own_gradients_and_can_train() -> Result<(), Error> {
    let dev = Cpu::default();
    let (mut first, second): ((Linear<2, 2>, BatchNorm1d<2>), Linear<2, 1>) = dev.build();
    let x = dev.tensor([[1.0, 2.0], [3.0, 5.0]]);
    let ((loss, hidden), (d_first, d_second)) =
        value_and_grad_aux((&mut first, &second), |(a, b)| {
            let hidden = a.forward_mut(x.trace());
            (b.forward(hidden.clone()).square().sum(), hidden.detach())
        });
    assert_eq!(loss.item(), second.forward(hidden).square().sum().item());
    assert_eq!((d_first.len(), d_second.len(), first.1.num_batches_tracked.item()), (4, 2, 1));
    Sgd::new(&first, SgdConfig::default()).update(&mut first, &d_first)
}

#[test]
fn transforms_nest() {
    let x = pair(1.0, 2.0);
    let third = grad(&x, |x| grad(x, |x| grad(x, |x| x.powi(4).sum()).sum()).sum());
    assert_eq!(third.array(), [24.0, 48.0]);

    // The inner derivative is for its own argument only: d/dx (x · d/dy (x · y)) is 2x.
    let mixed = grad(&x, |x| (grad(&x, |y| (y * &x).sum()) * x).sum());
    assert_eq!(mixed.array(), [2.0, 4.0]);
}

#[test]
fn an_untraced_result_that_needs_a_gradient_is_loud() {
    let (x, weight) = (pair(1.0, 2.0), pair(3.0, 4.0).trainable());
    assert_panics(&["off the tape"], || grad(&x, |x| (x * &weight).sum()).trace());
    assert_panics(&["off the tape"], || grad(&x, |y| (grad(&x, |x| (x * &y).sum()) * y).sum()));
    assert_eq!(grad(&x, |x| x.square().sum()).trace().array(), [2.0, 4.0]);
}

#[test]
fn a_gradient_penalty_reaches_the_parameters() {
    let (x, weight) = (pair(1.0, 2.0), pair(3.0, 4.0).trainable());
    let slope = grad(x.trace(), |x| (x * &weight).sum());
    assert_eq!(slope.square().sum().backward().get(&weight).array(), [6.0, 8.0]);
}

#[test]
fn vjp_and_jvp_take_several_inputs_and_outputs() {
    let (a, b) = (pair(1.0, 2.0), pair(3.0, 4.0));
    let f = |(a, b): (crate::Pair<OwnedTape>, crate::Pair<OwnedTape>)| (&a * b, a.square().sum());

    let ((product, _), pullback) = vjp((&a, &b), f);
    assert_eq!(product.array(), [3.0, 8.0]);
    for scale in [1.0, 2.0] {
        let (da, db) = pullback.pull(&(pair(scale, 0.0), Cpu::default().tensor(scale)));
        assert_eq!((da.array(), db.array()), ([5.0 * scale, 4.0 * scale], [scale, 0.0]));
    }

    let (_, (d_product, d_total)) = jvp((&a, &b), &(pair(1.0, 0.0), pair(0.0, 1.0)), f);
    assert_eq!((d_product.array(), d_total.item()), ([3.0, 2.0], 2.0));
    assert_eq!(jvp(&a, &b, |a| a.floor()).1.array(), [0.0; 2]);
}

#[test]
fn jvp_takes_a_direction_in_a_model() {
    let layer: Linear<2, 1, f64> = Cpu::default().build();
    let f = |layer: &Linear<2, 1, f64>| layer.forward(pair(1.0, 2.0).traced()).sum();
    assert_eq!(jvp(&layer, &grad(&layer, f), f).1.item(), 1.0 + 4.0 + 1.0);
    assert_panics(&["tangent lacks"], || jvp(&layer, &Gradients::default(), f));
    assert_panics(&["off the tape"], || vjp(&layer, |layer| layer.forward(pair(1.0, 2.0))));
}

#[test]
fn vectors_of_the_wrong_size_are_refused() {
    let ones = |n| Cpu::default().ones_shaped::<(usize,), f32>((n,)).unwrap();
    assert_panics(&["tangent", "[3]", "[1]"], || jvp(ones(3), &ones(1), |x| x.exp()));
    assert_panics(&["cotangent", "[3]", "[1]"], || vjp(ones(3), |x| x.exp()).1.pull(&ones(1)));
}

#[test]
fn a_jacobian_has_the_output_axes_first() {
    let dev = Cpu::default();
    let (layer, x): (Linear<2, 3, f64>, _) = (dev.build(), pair(1.0, 2.0));
    let (d_layer, d_x) = jacobian((&layer, &x), |(layer, x)| layer.forward(x));
    assert_eq!(d_x.array(), layer.weight.array());
    assert_eq!(d_layer[1].get(&layer.weight).array(), [[0.0; 2], [1.0, 2.0], [0.0; 2]]);
    assert_eq!(jacobian(&x, |x| x.slice::<0>(0..0)).dims(), [0, 2]);
}

#[test]
fn a_hessian_has_a_block_for_each_pair_of_inputs() {
    let (a, b) = (pair(1.0, 2.0), Cpu::default().tensor(3.0f64));
    let ((aa, ab), (ba, bb)) = hessian((&a, &b), |(a, b)| (a.square() * b).sum());
    assert_eq!(aa.array(), [[6.0, 0.0], [0.0, 6.0]]);
    assert_eq!((ab.array(), ba.array(), bb.item()), ([2.0, 4.0], [2.0, 4.0], 0.0));

    // That of `ln Σ eˣ` is `diag(p) − p pᵀ`, here through the fused cross-entropy.
    let label = Cpu::default().tensor(0i64);
    let curvature = hessian(pair(0.0, 3f64.ln()), |x| cross_entropy(x, label));
    assert_close(&curvature.to_vec(), &[0.1875, -0.1875, -0.1875, 0.1875], 1e-12);
}

#[test]
fn jvp_takes_a_half_tangent_that_was_widened() {
    let dev = Cpu::default();
    let (layer, x): (Linear<64, 8, bf16>, Tensor<Rank2<32, 64>, bf16>) = (dev.build(), dev.ones());
    let f = |layer: &Linear<64, 8, bf16>| layer.forward(x.trace()).sum();
    let mut tangent = grad(&layer, f);
    tangent.scale(0.5);
    // Each of the 8 × 65 parameters has a slope of 32, and moves by 16.
    assert_eq!(jvp(&layer, &tangent, f).1.item().to::<f64>(), 8.0 * 65.0 * 32.0 * 16.0);
}
