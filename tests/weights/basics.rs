//! The first uses of a model as data: its tensors by name, and as one vector.

use shapegrad::prelude::*;

#[derive(Clone, Params, Build)]
struct Adapted {
    base: Linear<4, 4>,
    down: LinearNoBias<4, 2>,
    up: LinearNoBias<2, 4>,
}

impl<T: Tape> Module<Tensor1D<4, T>> for Adapted {
    type Output = Tensor1D<4, T>;

    fn try_forward(&self, x: Self::Output) -> Result<Self::Output, Error> {
        Ok(self.base.try_forward(x.clone())? + (&self.down, &self.up).try_forward(x)?)
    }
}

#[test]
fn parts_are_frozen_and_saved_by_name() -> Result<(), Error> {
    let dev = Cpu::default();
    let mut model: Vec<Adapted> = vec![dev.build(), dev.build()];
    model.freeze(|param| param.path.contains(".base."))?;
    let before = model.deep_copy();

    let mut adam = AdamW::new(&model, AdamWConfig::default());
    let gradients = model.forward_mut(dev.ones::<Rank1<4>, f32>().traced()).sum().backward();
    assert_eq!(gradients.len(), 4);
    adam.update(&mut model, &gradients)?;
    assert_eq!(model[1].base.weight.array(), before[1].base.weight.array());
    assert_ne!(model[1].up.weight.array(), before[1].up.weight.array());

    let adapters = Safetensors::new().only(|param| param.kind == Kind::Trainable);
    let (saved, mut other) = (adapters.save_bytes(&model)?, before);
    assert!(saved.len() < model.save_bytes()?.len());
    adapters.load_bytes(&mut other, &saved)?;
    assert_eq!(other.save_bytes()?, model.save_bytes()?);

    model.unfreeze(|param| param.path.starts_with("1."))?;
    assert_eq!(model.params().iter().filter(|param| param.kind == Kind::Frozen).count(), 2);
    assert!(model.freeze(|param| param.path.contains("misspelt")).is_err());
    Ok(())
}

#[test]
fn any_models_tensors_can_be_read_and_rewritten() -> Result<(), Error> {
    let mut model: (Linear<3, 2>, Tanh, Linear<2, 1>) = Cpu::default().build();
    let (first, ids) = (model.0.weight.array(), model.params());
    model.map_tensors(|param, value| if param.dims.len() == 1 { value * 0.0 } else { value })?;
    assert_eq!((model.0.weight.array(), model.0.bias.array()), (first, [0.0; 2]));
    assert_eq!(model.params(), ids);

    let (param, value) = model.tensors().pop().unwrap();
    assert_eq!((&*param.path, value.to_vec::<f32>()?), ("2.bias", vec![0.0]));

    // A result of another shape is an error, and nothing changes.
    let sevens = |param: &ParamInfo, value| match param.dims.len() {
        1 => Value::from(vec![7.0f32; 2]),
        _ => value,
    };
    assert!(model.map_tensors(sevens).is_err());
    assert_eq!(model.0.bias.array(), [0.0; 2]);
    Ok(())
}

/// One step of MAML on `(2w)²`, from `w = 1`. The inner step gives `w / 2`, so the loss is `w²`.
#[test]
fn a_model_runs_on_weights_that_are_themselves_computed() -> Result<(), Error> {
    let dev = Cpu::default();
    let mut model: LinearNoBias<1, 1, f64> = dev.build();
    model.set_vector(&dev.tensor_from_vec(vec![1.0f64], (1,))?)?;
    let loss =
        |model: &LinearNoBias<1, 1, f64>| model.forward(dev.tensor([2.0]).traced()).square().sum();

    let weights: Tensor<(usize,), f64> = model.to_vector(&dev)?;
    let slope = model.with_weights(weights.trace(), loss)?.grad(&weights);
    let outer = model.with_weights(weights.trace() - slope / 16.0, loss)?;
    let gradient = outer.backward().get(&weights);
    assert_eq!(gradient.to_vec(), [2.0]);

    let gradients = Gradients::from_vector(&model, &gradient)?;
    Sgd::new(&model, SgdConfig { lr: 0.25, ..Default::default() })
        .update(&mut model, &gradients)?;
    assert_eq!(model.weight.array(), [[0.5]]);
    Ok(())
}
