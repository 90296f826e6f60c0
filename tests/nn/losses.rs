//! The losses: their forms, targets and errors.

use super::*;

#[test]
fn cross_entropy_is_one_loss_in_all_its_forms() {
    let dev = Cpu::default();
    let logits: Tensor<Rank3<1, 2, 3>, f64> = dev.sample_normal();
    let (labels, chances) =
        (dev.tensor([[2u8, 0]]), dev.tensor([[[0.0f64, 0.0, 1.0], [1.0, 0.0, 0.0]]]));
    let tuned =
        |loss: CrossEntropy| loss.smoothing(0.2).temperature(2.0).class_weights(&[1.0, 2.0, 4.0]);
    let expected = tuned(CrossEntropy::new()).each(logits.clone(), &labels).to_vec();
    let forms = [
        (CrossEntropy::new(), logits.clone()),
        (CrossEntropy::from_log_probabilities(), logits.clone().log_softmax::<-1>()),
        (CrossEntropy::from_probabilities(), logits.clone().softmax::<-1>()),
    ];
    for (loss, scores) in forms {
        close(
            &loss.each(scores.clone(), &chances).to_vec(),
            &loss.each(scores.clone(), &labels).to_vec(),
        );
        close(&tuned(loss).each(scores, &chances).to_vec(), &expected);
    }
}

#[test]
fn a_ruled_out_class_may_have_a_logit_of_minus_infinity() {
    let dev = Cpu::default();
    let logits = dev.tensor([[0.0, f32::NEG_INFINITY, 0.0]]);
    let label = dev.tensor([0i64]);
    assert_close(&cross_entropy(logits.clone(), &label).to_vec(), &[std::f64::consts::LN_2], 1e-6);
    let by_label = cross_entropy(logits.trace(), label);
    let by_chance = cross_entropy(logits.trace(), dev.tensor([[1.0f32, 0.0, 0.0]]));
    for loss in [by_label, by_chance] {
        assert!((loss.item() - 2f32.ln()).abs() < 1e-6);
        let gradient = loss.backward().get(&logits);
        assert!((gradient - dev.tensor([[-0.5, 0.0, 0.5]])).abs().max().item() < 1e-6);
    }
}

#[test]
fn a_half_type_loss_is_summed_in_f32() {
    let dev = Cpu::default();
    let x = dev.full::<Rank1<4096>, _>(f16::from_f32(8.0));
    assert_eq!(mse_loss(x, dev.zeros::<Rank1<4096>, f16>()).item(), f16::from_f32(64.0));
}

#[test]
fn an_untraced_target_is_a_constant_and_a_traced_one_is_not() {
    let dev = Cpu::default();
    let (teacher, x) = (dev.build::<Linear<2, 2>>(), dev.tensor([1.0, 2.0]));
    let gradients = mse_loss(x.trace(), teacher.detached().forward(x.clone())).backward();
    assert!(gradients.try_get(&teacher.weight).is_none());
    let y = dev.tensor([2.0, 0.0]);
    assert_eq!(mse_loss(x, y.trace()).backward().get(&y).array(), [1.0, -2.0]);
}

#[test]
fn bad_targets_and_settings_are_named() -> Result<(), Error> {
    let dev = Cpu::default();
    let x = dev.zeros_shaped::<_, f32>((2, 3))?;
    let (column, labels) = (dev.zeros_shaped::<_, f32>((2, 1))?, dev.tensor([0i64, 1]));
    assert_panics(&["mse_loss", "[2, 3]", "[2, 1]"], || mse_loss(x.clone(), &column));
    assert_panics(&["[2, 3]", "[1]"], || cross_entropy(x.clone(), dev.tensor([0i64])));
    assert_panics(&["7", "3"], || cross_entropy(x.clone(), dev.tensor([0i64, 7])));
    assert_panics(&["-1", "3"], || nll_loss(x.clone(), dev.tensor([0i64, -1])));
    assert_panics(&["delta", "-2"], || huber_loss(x.clone(), &x, -2.0));
    let with = |loss: CrossEntropy| loss.mean(x.clone(), &labels);
    assert_panics(&["smoothing", "1.5"], || with(CrossEntropy::new().smoothing(1.5)));
    assert_panics(&["1 weights for 3 classes"], || with(CrossEntropy::new().class_weights(&[1.0])));
    Ok(())
}
