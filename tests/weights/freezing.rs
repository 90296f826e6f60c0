//! `freeze` and `unfreeze`, and `map_tensors`.

use crate::common::{assert_fails, sgd};
use crate::{Pair, tied_pair, vector};
use shapegrad::prelude::*;

fn frozen(model: &impl Params) -> Vec<String> {
    model.params().into_iter().filter(|p| p.kind == Kind::Frozen).map(|p| p.path).collect()
}

#[test]
fn an_optimizer_leaves_a_frozen_tensor_and_takes_it_up_again() -> Result<(), Error> {
    let dev = Cpu::default();
    let mut model = tied_pair(&dev);
    let mut early = AdamW::new(&model, AdamWConfig::default());
    let step = |model: &mut Pair, optimizer: &mut dyn Optimizer| {
        let gradients = model.forward(dev.tensor([1.0, 2.0]).traced()).sum().backward();
        optimizer.update(model, &gradients)
    };
    let (weight, bias) = (model.0.weight.array(), model.0.bias.array());

    model.freeze(|param| param.path == "2.weight")?;
    assert_eq!(frozen(&model), ["0.weight", "2.weight"]);
    let mut late = sgd(&model, 0.1);
    step(&mut model, &mut early)?;
    step(&mut model, &mut late)?;
    assert_eq!([model.0.weight.array(), model.2.weight.array()], [weight; 2]);
    assert_ne!(model.0.bias.array(), bias);

    let mut copy = model.deep_copy();
    early.attach(&copy)?;
    copy.unfreeze(|_| true)?;
    step(&mut copy, &mut early)?;
    assert_ne!(copy.0.weight.array(), weight);
    assert_eq!(copy.0.weight.array(), copy.2.weight.array());

    model.unfreeze(|param| param.path == "0.weight")?;
    assert_fails(&["`0.weight`", "was frozen then"], step(&mut model, &mut late));
    Ok(())
}

#[test]
fn copies_stay_frozen_and_training_goes_on() -> Result<(), Error> {
    let dev = Cpu::default();
    let mut model: (Linear<8, 8>, BatchNorm1d<8>, Dropout<50>) = dev.build();
    model.freeze(|_| true)?;
    let all = ["0.weight", "0.bias", "1.weight", "1.bias"];
    assert_eq!(frozen(&model.deep_copy()), all);
    assert_eq!(frozen(&model.detached()), all);
    assert_eq!(frozen(&model.cast::<f64>()), all);

    let y = model.forward_mut(dev.sample_normal::<Rank2<4, 8>, f32>());
    assert!(y.to_vec().contains(&0.0));
    assert_ne!(model.1.running_mean.array(), [0.0; 8]);
    // What a frozen model gives is data.
    assert_eq!(y.trace().sum().backward().len(), 1);
    Ok(())
}

#[test]
fn what_cannot_be_frozen_or_unfrozen_is_an_error() {
    let mut model: (Frozen<Linear<2, 2>>, BatchNorm1d<2>) = Cpu::default().build();
    assert_fails(&["freeze", "`0.weight` to `1.bias`"], model.freeze(|p| p.kind == Kind::Buffer));
    assert_fails(&["outside a `Frozen`"], model.unfreeze(|p| p.path.starts_with("0.")));
    assert_fails(&["borrowed"], (&model.1,).freeze(|_| true));
    assert_eq!(frozen(&model), ["0.weight", "0.bias"]);
}

#[test]
fn a_tied_tensor_is_mapped_once_and_stays_tied() -> Result<(), Error> {
    let mut model = tied_pair(&Cpu::default());
    let (before, mut seen) = (vector(&model), Vec::new());
    model.map_tensors(|param, x| {
        seen.push(param.path.clone());
        x * 2.0
    })?;
    assert_eq!(seen, ["0.weight", "0.bias", "2.bias"]);
    assert_eq!(vector(&model), Vec::from_iter(before.iter().map(|x| x * 2.0)));
    assert_eq!(model.0.weight.array(), model.2.weight.array());

    let integers = |param: &ParamInfo, x| if param.dims == [2] { vec![1i64, 2].into() } else { x };
    assert_fails(&["`0.bias` holds f64", "i64"], model.map_tensors(integers));
    assert_fails(&["no good"], model.map_tensors(|_, _| Value::error("no good")));
    Ok(())
}

#[test]
fn a_penalty_on_the_tensors_reaches_the_model() -> Result<(), Error> {
    let model: Linear<2, 1> = Cpu::default().build();
    let squares = model.tensors().into_iter().map(|(_, x)| x.traced().square().sum());
    let gradients = squares.reduce(|a, b| a + b).unwrap().backward()?;
    assert_eq!(gradients.get(&model.bias).array(), [2.0 * model.bias.array()[0]]);
    Ok(())
}

#[test]
fn a_compiled_step_sees_what_is_frozen_through_a_clone() -> Result<(), Error> {
    type State = (Pair, Sgd);
    type Input = Tensor<Rank1<2>, f64>;
    type Step = fn(&mut State, Input) -> Result<(), Error>;
    let train: Step = |(model, optimizer), x| {
        let gradients = model.forward(x.traced()).sum().backward();
        optimizer.update(model, &gradients)
    };
    let dev = Cpu::default();
    let start = || {
        let model = tied_pair(&Cpu::seeded(1));
        let optimizer = sgd(&model, 0.1);
        (model, optimizer)
    };
    let (mut plain, mut step) = (start(), compile(start(), train));
    for n in 0..14 {
        // Between the two recordings, and then once there is a plan.
        for mut clone in [plain.0.clone(), step.state().0.clone()] {
            match n {
                2 | 10 => clone.freeze(|param| param.path == "0.weight")?,
                6 => clone.unfreeze(|_| true)?,
                _ => {}
            }
        }
        train(&mut plain, dev.ones())?;
        step.run(dev.ones())?;
    }
    assert!(!step.kernels().is_empty());
    assert_eq!(step.state().save_bytes()?, plain.save_bytes()?);

    let alternate: Step = |(model, _), _| match frozen(model).is_empty() {
        true => model.freeze(|_| true),
        false => model.unfreeze(|_| true),
    };
    let mut step = compile(start(), alternate);
    step.run(dev.ones())?;
    assert_fails(&["which tensors are frozen"], step.run(dev.ones()));
    Ok(())
}
