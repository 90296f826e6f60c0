//! A gradient that would be lost is a panic or an error that says why.

use super::*;
use common::sgd;

#[test]
fn a_value_from_off_the_tape_cannot_join_it() {
    let dev = Cpu::default();
    let (layer, x) = (dev.build::<Linear<2, 2>>(), dev.tensor([1.0f32, 2.0]));
    let (y, cure) = (layer.forward(x.clone()).relu(), &["`trace`", "`detach`"]);
    assert_panics(cure, || y.trace());
    assert_panics(cure, || x.trace() * &y);
    assert_panics(cure, || x.trace().matmul(&y));
    assert_panics(cure, || x.trace().concat::<0>(&y));
    assert_panics(cure, || x.gt(1.0).choose(&y, x.trace()));
    assert_panics(cure, || y.clone().index_select::<0>(dev.tensor([0]).traced()));
    assert_eq!(slope(&x, |x| x * y.detach()), y.to_vec());
}

#[test]
fn a_missing_gradient_says_why() {
    let dev = Cpu::default();
    let [x, data, unused] = [1.0f32, 2.0, 3.0].map(|value| dev.tensor(value));
    let (gradients, unused) = ((x.trace() * &data).backward(), unused.trainable());
    assert_panics(&["no gradient", "`trace`"], || gradients.get(&data));
    assert_panics(&["no gradient", "does not depend"], || gradients.get(&unused));
    assert!(gradients.try_get(&data).is_none());
    assert_eq!(gradients.try_get(&x).map(|slope| slope.item()), Some(2.0));
}

#[test]
fn a_split_tape_must_come_back() {
    let x = Cpu::default().tensor(3.0f32);
    let (square, tape) = x.trace().square().split_tape();
    assert_panics(&["`put_tape`"], || (x.trace() * &square).backward());

    let (cube, own) = (x.trace() * &square).split_tape();
    assert_eq!(cube.put_tape(own.merge(tape)).backward().get(&x).item(), 27.0);
}

#[test]
fn a_stale_clone_cannot_share_a_tape_with_its_parameter() -> Result<(), Error> {
    let dev = Cpu::default();
    let (mut online, x) = (dev.build::<Linear<2, 1>>(), dev.tensor([1.0f32, 2.0]));
    let (stale, copy) = (online.clone(), online.deep_copy());
    let gradients = online.forward(x.trace()).sum().backward();
    sgd(&online, 1.0).update(&mut online, &gradients)?;

    let gap = |target: &Linear<2, 1>| (online.forward(x.trace()) - target.forward(x.trace())).sum();
    assert_panics(&["`deep_copy`"], || gap(&stale).backward());
    assert_eq!(gap(&copy).backward().get(&online.weight).array(), [[1.0, 2.0]]);
    Ok(())
}

#[test]
fn a_repeated_clone_is_refused_with_both_paths() {
    let dev = Cpu::default();
    let mut model = vec![dev.build::<Linear<2, 2>>(); 2];
    let gradients = model.forward(dev.tensor([1.0, 2.0]).traced()).sum().backward();
    assert_fails(
        &["`0.weight`", "`1.weight`", "`tied`"],
        sgd(&model, 1.0).update(&mut model, &gradients),
    );
}

#[test]
fn a_parameter_with_no_gradient_stops_the_whole_step() -> Result<(), Error> {
    let dev = Cpu::default();
    let mut model: (Linear<2, 1>, Linear<2, 1>) = dev.build();
    let weights =
        |model: &(Linear<2, 1>, Linear<2, 1>)| (model.0.weight.array(), model.1.weight.array());
    let before = weights(&model);
    let gradients = model.0.forward(dev.tensor([1.0, 2.0]).traced()).sum().backward();
    assert_fails(&["`1.weight`"], sgd(&model, 1.0).update(&mut model, &gradients));
    assert_eq!(weights(&model), before);

    sgd(&model, 1.0).allow_missing_gradients().update(&mut model, &gradients)?;
    assert!(weights(&model).0 != before.0 && weights(&model).1 == before.1);
    Ok(())
}

#[test]
fn constants_never_panic() {
    let dev = Cpu::default();
    let (layer, x) = (dev.build::<Linear<2, 2>>(), dev.tensor([1.0f32, 2.0]));
    let y = layer.forward(x.clone());
    let constants: [Tensor1D<2>; 8] = [
        y.detach(),
        y.ones_like(),
        y.gt(0.0).cast(),
        y.cast::<i32>().cast(),
        y.clone().argmax::<0>().one_hot(),
        y.sample_logits::<0>(1.0).one_hot(),
        layer.detached().forward(x.detach()),
        Frozen::new(layer.clone()).forward(x.detach()),
    ];
    for constant in constants {
        assert_eq!(slope(&x, |x| x * &constant), constant.to_vec());
    }
    let gradients = mse_loss(x.trace(), y.detach()).backward();
    assert_eq!(gradients.get(&x).array(), (&x - y).array());
    assert!(gradients.try_get(&layer.weight).is_none());
}

#[test]
fn a_refusal_names_the_op_the_operand_the_line_and_the_cure() {
    let dev = Cpu::default();
    let (layer, x) = (dev.build::<(Linear<2, 2>, Tanh)>(), dev.tensor([1.0f32, 2.0]));
    let (y, line) = (layer.forward(x.clone()), line!());
    let y = y.relu() + 1.0;
    let place = format!("from a trainable parameter at {}:{line}:", file!());
    let words = |start| [start, place.as_str(), "`trace`", "`trace_as`", "`detach`"];

    assert_panics(&words("mul: operand 2, of shape [2]"), || x.trace() * &y);
    assert_panics(&words("sub: operand 1"), || &y - x.trace());
    assert_panics(&words("matmul: operand 1"), || y.clone().matmul(x.trace()));
    assert_panics(&words("concat: operand 2"), || x.trace().concat::<0>(&y));
    assert_panics(&words("choose: operand 1"), || x.gt(1.0).choose(&y, x.trace()));
    assert_panics(&words("trace: the tensor"), || y.trace());
    assert_panics(&words("grad: input 2"), || grad((x.trace(), &y), |(x, y)| (x * y).sum()));
    let (x, y) = (Value::from(x.trace()), Value::from(&y));
    assert_fails(&words("div: operand 2"), (&x / &y).into_result());
    assert_fails(&words("stack: operand 2"), Value::from(vec![x, y]).stack(0).into_result());
}

#[test]
fn a_refusal_names_the_line_that_split_the_tape() {
    let x = Cpu::default().tensor(3.0f32);
    let ((square, tape), line) = (x.trace().square().split_tape(), line!());
    let place = format!("`split_tape` took off the tape at {}:{line}:", file!());
    assert_panics(&[&place, "`put_tape`", "`detach`"], || square.sin().put_tape(tape));
}

#[test]
fn a_traced_value_that_comes_from_constants_has_a_gradient() -> Result<(), Error> {
    let pixels = Value::from(vec![1u8, 2]).traced().cast::<f32>().trace();
    assert_eq!(pixels.clone().square().sum().grad(&pixels).to_vec::<f32>()?, [2.0, 4.0]);

    let dev = Cpu::default();
    let table: Frozen<Embedding<5, 2>> = dev.build();
    let rows = table.forward(dev.tensor([1i64, 3]).traced());
    assert_eq!((&rows * 3.0).sum().grad(&rows).array(), [[3.0; 2]; 2]);

    // Split from its tape it is data, which needs no tape to come back.
    let data = rows.split_tape().0;
    let scale = dev.tensor(1.0f32);
    let loss = (scale.trace() * (&data * 1.0)).sum();
    assert_eq!(loss.backward().get(&scale).item(), data.sum().item());
    Ok(())
}
