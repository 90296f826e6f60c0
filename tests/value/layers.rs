//! Models that take a value, end in a loss, or hold a value.

use crate::common::{assert_close, paths};
use crate::{assert_carries, floats, list, ones};
use shapegrad::prelude::*;

#[test]
fn an_image_model_takes_any_batch_axes() -> Result<(), Error> {
    let dev = Cpu::default();
    let model: (Conv2d<1, 2, 3>, BatchNorm2d<2>, ReLU, MaxPool2d<2>, Dropout<50>) = dev.build();
    let x: Tensor<Rank4<6, 1, 4, 4>> = dev.sample_normal();
    let expected = model.forward(x.clone()).cast::<f64>().to_vec();

    let grid = model.forward(Value::from(&x).reshape(&[2, 3, 1, 4, 4]));
    assert_eq!(grid.dims(), Some(&[2, 3, 2, 1, 1][..]));
    assert_close(&grid.to_vec::<f32>()?, &expected, 1e-6);
    let singles = model.forward(Value::from(&x).split(0, &[1; 6]).squeeze(0));
    assert_close(&singles.to_vec::<f32>()?, &expected, 1e-6);
    assert_carries(&["[4, 4]"], model.forward(ones(&[4, 4])));
    Ok(())
}

#[test]
fn an_embedding_takes_ids_or_weights() -> Result<(), Error> {
    let model: (Embedding<3, 4>, Rotary, LayerNorm<4>) = Cpu::default().build();
    let by_weights = model.forward(Value::from_slice(&[0.0, 0.0, 1.0, 1.0, 0.0, 0.0], &[2, 3]));
    assert_close(
        &model.forward(Value::from(vec![2u8, 0])).to_vec::<f32>()?,
        &by_weights.to_vec()?,
        1e-6,
    );
    assert_carries(&["3"], model.forward(Value::from(vec![3i64])));
    Ok(())
}

#[test]
fn reductions_and_sampling_end_a_tuple() -> Result<(), Error> {
    let (dev, x) = (Cpu::default(), Value::from_slice(&[1.0, 2.0, 4.0, 8.0], &[2, 2]));
    let returns = (ReLU, DiscountedSum::<0>::new(0.5), SumAxis::<-1>);
    assert_eq!(returns.forward(x.clone()).to_vec::<f64>()?, [9.0, 12.0]);
    assert_eq!((MeanAxis::<0>, SumAll, MeanAll).forward(x.clone()).item::<f64>()?, 7.5);
    let greedy = (Softmax::<-1>::default(), SampleLogits::<-1>::new(&dev, 0.0).unwrap());
    assert_eq!(greedy.forward(x).to_vec::<i64>()?, [1, 1]);

    let layer: SampleLogits = dev.build();
    let draw = || layer.forward(ones(&[64, 2])).to_vec::<i64>();
    assert_ne!(draw()?, draw()?);
    Ok(())
}

#[test]
fn a_loss_layer_averages_over_every_item() -> Result<(), Error> {
    let outputs = list([floats([1.0]), floats([2.0, 3.0, 4.0])]);
    let result = SquaredErrorLoss.forward((outputs.clone(), outputs.zeros_like()));
    assert_eq!((result.loss.item::<f32>()?, result.output.len(), result.target.len()), (7.5, 2, 2));

    let model = (Softmax::<-1>::default(), CrossEntropyLoss::<-1>::from_probabilities());
    let result = model.forward((ones(&[3, 4]), Value::from(vec![0i64, 1, 3])));
    assert_close(&[result.loss.item::<f32>()?], &[4f64.ln()], 1e-6);
    Ok(())
}

#[test]
fn a_model_that_ends_in_a_loss_learns_xor() -> Result<(), Error> {
    let mut model: (Linear<2, 8>, Residual<(Tanh, Linear<8, 8>)>, Linear<8, 2>, CrossEntropyLoss) =
        Cpu::default().build();
    let mut adam = Adam::new(&model, AdamConfig { lr: 0.03, ..Default::default() });
    let x = Value::from_slice(&[false, false, false, true, true, false, true, true], &[4, 2]);
    let labels = Value::from(vec![0i64, 1, 1, 0]);
    for _ in 0..200 {
        let gradients = model.forward_mut((x.trace(), labels.clone())).loss.backward_for(&model)?;
        adam.update(&mut model, &gradients)?;
    }
    assert_eq!(model.forward((x, labels)).output.argmax(-1).to_vec::<i64>()?, [0, 1, 1, 0]);
    Ok(())
}

#[derive(Clone, Params)]
struct Offsets {
    offsets: Value,
}

#[test]
fn a_value_is_a_parameter() -> Result<(), Error> {
    let mut model = Offsets { offsets: list([1.0f32.into(), floats([2.0, 3.0])]).trainable() };
    assert_eq!(paths(&model), ["offsets.0", "offsets.1"]);

    let loss = |model: &Offsets| model.offsets.trace().square().sum().sum_list();
    let gradients = loss(&model).backward()?;
    let mut sgd = Sgd::new(&model, SgdConfig { lr: 0.25, momentum: None, weight_decay: None });
    sgd.update(&mut model, &gradients)?;
    assert_eq!(model.offsets.to_vec::<f32>()?, [0.5, 1.0, 1.5]);

    let typed = |loss: Value| Tensor::<(), f64, Cpu, OwnedTape>::try_from(loss).unwrap();
    gradcheck(&Offsets { offsets: Convert::cast::<f64>(&model.offsets) }, |model| {
        typed(loss(&model))
    })
}
