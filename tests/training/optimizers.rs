//! The optimizers' refusals, groups, master weights and copies, and weight averaging.

use crate::common::sgd;
use crate::{assert_fails, assert_panics, assert_relative};
use shapegrad::prelude::*;

pub type Vector<E = f32> = Tensor<Rank1<2>, E>;

pub fn vector<E: Float>(value: f64) -> Vector<E> {
    Cpu::default().full(value.to())
}

/// The gradients of `slope` times the sum of `parts`.
pub fn slopes<'a, E: Float>(
    parts: impl IntoIterator<Item = &'a Vector<E>>,
    slope: f64,
) -> Gradients {
    let loss = parts.into_iter().map(|part| part.trace().sum()).reduce(|a, b| a + b);
    (loss.unwrap() * slope).backward()
}

/// What every optimizer that `new` makes must refuse, with nothing changed.
pub fn refusals<O: Optimizer>(new: impl Fn(&dyn Params) -> O) {
    let refused = |optimizer: &mut O, model: &mut dyn Params, gradients: &Gradients, text: &str| {
        let before = (&*optimizer, &*model).save_bytes().unwrap();
        assert_fails(&[text], optimizer.update(model, gradients));
        assert!((&*optimizer, &*model).save_bytes().unwrap() == before);
    };
    let mut model: Vec<Vector> = vec![vector(1.0), vector(2.0)];
    let mut optimizer = new(&model);
    let (first, both) = (slopes(&model[..1], 1.0), slopes(&model, 1.0));
    refused(&mut optimizer, &mut model, &first, "`1`: a tensor of shape [2] has no gradient");
    refused(&mut optimizer, &mut model.deep_copy(), &both, "`0` was not in the model");
    refused(&mut optimizer, &mut (&model,), &both, "it needs `&mut`");
    let mut clones = vec![model[0].clone(); 2];
    refused(&mut optimizer, &mut clones, &both, "`0` and `1` are clones of one tensor");
    optimizer.set_lr(f64::NAN);
    refused(&mut optimizer, &mut model, &both, "lr is NaN");
}

#[test]
fn mistakes_are_refused_and_change_nothing() {
    refusals(|model| Adam::new(model, AdamConfig::default()));
    let config = AdamConfig { betas: [0.9, 1.0], ..Default::default() };
    assert_panics(&["second beta is 1"], || Adam::new(&(), config));
}

#[test]
fn a_missing_gradient_can_be_allowed_and_then_counts_no_step() -> Result<(), Error> {
    let mut model: [Vector<f64>; 2] = [vector(1.0), vector(1.0)];
    let config = AdamConfig { lr: 0.1, ..Default::default() };
    let mut adam = Adam::new(&model, config).allow_missing_gradients();
    for parts in [1, 1, 2] {
        let gradients = slopes(&model[..parts], 1.0);
        adam.update(&mut model, &gradients)?;
    }
    assert_relative(&model.map(|part| part.get([0])), &[0.7, 0.9], 1e-7);
    Ok(())
}

#[test]
fn tied_weights_get_the_sum_of_their_gradients_once() -> Result<(), Error> {
    let weight: Vector = vector(1.0);
    let mut model = [weight.tied(), weight, vector(1.0)];
    let mut optimizer = sgd(&model, 0.25);
    for _ in 0..3 {
        let gradients = slopes(&model, 1.0);
        optimizer.update(&mut model, &gradients)?;
    }
    assert_eq!(model.map(|part| part.array()), [[-0.5; 2], [-0.5; 2], [0.25; 2]]);
    Ok(())
}

#[test]
fn groups_have_their_own_rate_and_decay_and_rates_are_restored() -> Result<(), Error> {
    let start = |lr_scale: f64| {
        let model: [Vector<f64>; 3] = [(); 3].map(|()| vector(1.0));
        let weight_decay = Some(WeightDecay::L2(1.0));
        let mut sgd = Sgd::new(&model, SgdConfig { lr: 0.1, momentum: None, weight_decay });
        sgd.add_group("slow", |param| param.path == "1").unwrap().lr_scale = lr_scale;
        sgd.add_group("plain", |param| param.path == "2").unwrap().weight_decay = None;
        (model, sgd)
    };
    let (mut saved, mut run) = (start(0.5), start(1.0));
    saved.1.set_lr(0.25);
    run.load_bytes(&saved.save_bytes()?)?;
    let (mut model, mut sgd) = run;
    let gradients = slopes(&model, 1.0);
    sgd.update(&mut model, &gradients)?;
    assert_eq!(model.each_ref().map(|part| part.get([0])), [0.5, 0.75, 0.75]);

    assert_fails(&["already one of that name"], sgd.add_group("slow", |_| true));
    assert_fails(&["no trainable tensor"], sgd.add_group("none", |_| false));
    assert_fails(&["`1` is already in the group `slow`"], sgd.add_group("all", |_| true));
    assert!(sgd.group_mut("all").is_none());
    sgd.group_mut("slow").unwrap().lr_scale = -4.0;
    assert_fails(&["group `slow`: lr is -1"], sgd.update(&mut model, &gradients));
    Ok(())
}

#[test]
fn master_weights_keep_small_steps_through_a_file_and_yield_to_the_user() -> Result<(), Error> {
    let start = || {
        let weight: Vector<bf16> = vector(1.0);
        (sgd(&weight, 1.0 / 4096.0), weight)
    };
    let step = |(sgd, weight): &mut (Sgd, Vector<bf16>)| {
        let gradients = slopes([&*weight], 1.0);
        sgd.update(weight, &gradients)
    };
    let mut run = start();
    // Each step is a sixteenth of the gap between two bf16 numbers.
    for _ in 0..32 {
        step(&mut run)?;
        let saved = run.save_bytes()?;
        run = start();
        run.load_bytes(&saved)?;
    }
    assert_eq!(run.1.array().map(bf16::to_f32), [1.0 - 32.0 / 4096.0; 2]);
    run.1.set([1], bf16::from_f32(8.0));
    step(&mut run)?;
    assert_eq!(run.1.array().map(bf16::to_f32), [1.0 - 32.0 / 4096.0, 8.0]);
    Ok(())
}

#[test]
fn state_follows_a_converted_or_copied_model_by_path() -> Result<(), Error> {
    fn step<E: Float>((model, adam): &mut ([Vector<E>; 1], Adam), slope: f64) -> f64 {
        let gradients = slopes(&*model, slope);
        adam.update(model, &gradients).unwrap();
        model[0].get([0]).to()
    }
    let model: [Vector; 1] = [vector(1.0)];
    let mut run = (model.clone(), Adam::new(&model, AdamConfig { lr: 0.1, ..Default::default() }));
    step(&mut run, 1.0);

    let mut copied = (run.0.deep_copy(), run.1.clone());
    copied.1.attach(&copied.0)?;
    assert_fails(&["the model has no trainable tensor `0`"], copied.1.attach(&()));
    assert_fails(&["optimizer has no"], copied.1.attach(&(&run.0[0], vector::<f32>(0.0))));
    assert_fails(&["`0`: shapes [2] and [1]"], copied.1.attach(&[Cpu::default().tensor([1f32])]));
    let results = [
        step(&mut copied, -3.0),
        step(&mut run.to_device(&Cpu::default()), -3.0),
        step(&mut run.cast::<f64>(), -3.0),
    ];
    assert_relative(&results, &[0.949419; 3], 1e-6);
    assert_relative(&[step(&mut run.cast::<f16>(), -3.0)], &[0.949419], 1e-3);
    assert_relative(&[step(&mut run, -3.0)], &[0.949419], 1e-6);
    Ok(())
}

#[test]
fn an_average_blends_weights_copies_buffers_and_resumes() -> Result<(), Error> {
    #[derive(Clone, Params)]
    struct Model(Vector, Vector, #[shapegrad(buffer)] Vector);
    let at = |value: f64| {
        let weight = vector(value).trainable();
        Model(weight.tied(), weight, vector(value))
    };
    let mut average = WeightAverage::exponential(&at(100.0), 0.75);
    for value in [4.0, 8.0, 1.0] {
        average.update(&at(value))?;
        let saved = average.save_bytes()?;
        average = WeightAverage::exponential(&at(0.0), 0.75);
        average.load_bytes(&saved)?;
    }
    let Model(tie, weight, buffer) = average.model();
    assert_eq!([tie, weight, buffer].map(|part| part.get([0])), [4.0, 4.0, 1.0]);
    assert!(tie.id() == weight.id() && !weight.is_trainable());

    let mut average = WeightAverage::exponential(&vector::<bf16>(1.0), 0.999);
    average.update(&vector(1.0))?;
    (0..1000).try_for_each(|_| average.update(&vector(2.0)))?;
    assert_relative(&[average.model().get([0])], &[2.0 - 0.999f64.powi(1000)], 4e-3);

    let mut average = WeightAverage::uniform(&vec![vector::<f32>(1.0)]);
    assert_fails(&["`1` is not as in the model"], average.update(&vec![vector(1.0), vector(2.0)]));
    Ok(())
}

#[test]
fn tiny_moments_count_where_epsilon_or_the_weight_is_tiny_too() {
    /// The weight after two steps with the gradient `slope`.
    fn after<E: Float, O: Optimizer>(start: f64, slope: f64, new: impl Fn(&Vector<E>) -> O) -> f64 {
        let mut weight = vector::<E>(start);
        let mut optimizer = new(&weight);
        for _ in 0..2 {
            let gradients = slopes([&weight], slope);
            optimizer.update(&mut weight, &gradients).unwrap();
        }
        weight.get([0]).to()
    }
    fn check<E: Float>(slope: f64, eps: f64) {
        let adam = AdamConfig { lr: 0.01, eps, ..Default::default() };
        assert_relative(&[after::<E, _>(1.0, slope, |w| Adam::new(w, adam))], &[0.98], 1e-5);
        for centered in [false, true] {
            let config = RmsPropConfig { eps, centered, momentum: Some(0.5), ..Default::default() };
            let [tiny, usual] =
                [slope, 1.0].map(|g| after::<E, _>(1.0, g, |w| RmsProp::new(w, config)));
            assert_relative(&[tiny], &[usual], 1e-5);
        }
        let momentum = Some(Momentum::Classic(0.5));
        for (start, lr, end) in [(0.0, 1.0, -2.5e-36), (1.0, 1e35, 0.75)] {
            let config = SgdConfig { lr, momentum, ..Default::default() };
            assert_relative(&[after::<E, _>(start, 1e-36, |w| Sgd::new(w, config))], &[end], 1e-5);
        }
    }
    check::<f32>(1e-17, 1e-25);
    check::<f64>(1e-60, 0.0);
}

#[test]
fn a_moment_that_decays_for_long_becomes_zero_and_not_subnormal() -> Result<(), Error> {
    let mut weight: Vector = vector(1.0);
    let momentum = Some(Momentum::Classic(0.5));
    let mut sgd = Sgd::new(&weight, SgdConfig { momentum, ..Default::default() });
    let mut adam = Adam::new(&weight, AdamConfig { betas: [0.5; 2], ..Default::default() });
    for step in 0..130 {
        for optimizer in [&mut sgd as &mut dyn Optimizer, &mut adam] {
            let gradients = slopes([&weight], if step == 0 { 1.0 } else { 0.0 });
            optimizer.update(&mut weight, &gradients)?;
        }
    }
    // Without the flush, each would be about 2⁻¹³⁰.
    let saved = (&sgd, &adam).save_bytes()?;
    let file = safetensors::SafeTensors::deserialize(&saved).unwrap();
    for name in ["0.state.momentum_buffer", "1.state.exp_avg", "1.state.exp_avg_sq"] {
        assert_eq!(file.tensor(name).unwrap().data(), [0; 8], "{name}");
    }
    Ok(())
}
