//! Programs that are allowed, but are probably slips. Each keeps its result, and gets one warning.

use crate::common::child::{CHILD, child_path, only};
use crate::common::sgd;
use crate::optimizers::{Vector, slopes, vector};
use shapegrad::prelude::*;

/// Runs the current test in a new process, and gives its standard error and whether it passed.
fn run_again(strict: &str) -> (String, bool) {
    let mut test = only(std::thread::current().name().unwrap(), None);
    let output = test.env(CHILD, "1").env("SHAPEGRAD_STRICT", strict).output().unwrap();
    (String::from_utf8_lossy(&output.stderr).into_owned(), output.status.success())
}

/// Asserts that `program` passes with one warning, and panics if warnings are strict. The warning
/// has each of `words`, and points at a line of this file that is marked `// the slip`.
fn warns_once(words: &[&str], program: impl FnOnce()) {
    if child_path().is_some() {
        return program();
    }
    let (text, passed) = run_again("0");
    let warnings: Vec<_> =
        text.lines().filter_map(|line| line.strip_prefix("shapegrad warning: ")).collect();
    assert!(passed && warnings.len() == 1, "{text}");
    assert!(words.iter().all(|word| warnings[0].contains(word)), "{text}");
    let place = warnings[0].strip_prefix(concat!(file!(), ":")).expect(&text);
    let line: usize = place.split(':').next().unwrap().parse().unwrap();
    assert!(
        include_str!("slips.rs").lines().nth(line - 1).unwrap().ends_with("// the slip"),
        "{text}"
    );

    let (text, passed) = run_again("1");
    assert!(!passed && text.contains(&format!("strict warning: {}", warnings[0])), "{text}");
}

/// Asserts that `program` passes although warnings are strict.
fn never_warns(program: impl FnOnce()) {
    if child_path().is_some() {
        return program();
    }
    let (text, passed) = run_again("1");
    assert!(passed, "{text}");
}

fn first(x: &Vector) -> f32 {
    x.get([0])
}

fn parameter(value: f64) -> Vector {
    vector(value).trainable()
}

/// One step of rate 1 on the sum of all parts.
fn step<const N: usize>(optimizer: &mut Sgd, model: &mut [Vector; N]) {
    let gradients = slopes(&*model, 1.0);
    optimizer.update(model, &gradients).unwrap();
}

#[test]
fn an_optimizer_over_a_detached_part() {
    warns_once(&["`0` was detached", "`Frozen`"], || {
        let mut model = [parameter(1.0).detached(), parameter(1.0)].deep_copy().cast::<f32>();
        let config = SgdConfig { lr: 1.0, ..Default::default() };
        let mut optimizer = Sgd::new(&model, config); // the slip
        step(&mut optimizer, &mut model);
        assert_eq!(model.each_ref().map(first), [0.0; 2]);
    });
}

#[test]
fn attaching_to_a_model_with_a_detached_weight() {
    warns_once(&["`1` was detached"], || {
        let model = [parameter(1.0), parameter(1.0)];
        let copy = [model[0].deep_copy(), model[1].detach()];
        sgd(&model, 1.0).attach(&copy).unwrap(); // the slip
        assert!(copy[1].is_trainable());
    });
}

#[test]
fn detached_tensors_that_are_meant_to_learn() {
    never_warns(|| {
        let weight = parameter(1.0);
        sgd(&[weight.detach(), weight.detach()], 1.0);
        sgd(&[weight.detached().deep_copy(), weight.detach().trainable(), weight.clone()], 1.0);
        sgd(&(Frozen::new(weight.detached()), &weight), 1.0);
    });
}

#[test]
fn an_optimizer_with_nothing_to_train() {
    warns_once(&["no trainable tensor", "`thaw`"], || {
        let mut model = Frozen::new(parameter(1.0));
        let mut optimizer = sgd(&model, 1.0);
        for _ in 0..2 {
            optimizer.update(&mut model, &Gradients::default()).unwrap(); // the slip
        }
        assert_eq!(first(&model), 1.0);
    });
}

#[test]
fn a_tie_across_two_optimizers() {
    warns_once(&["`0` is tied to a tensor outside", "`deep_copy`"], || {
        let weight = parameter(1.0);
        let mut models = [vec![weight.tied()], vec![weight]];
        for (model, slope) in models.iter_mut().zip([1.0, -1.0]) {
            let gradients = slopes(&*model, slope);
            sgd(model, 1.0).update(model, &gradients).unwrap(); // the slip
        }
        assert_eq!(models.map(|model| first(&model[0])), [0.0, 2.0]);
    });
}

#[test]
fn a_tie_that_the_optimizer_does_not_see_beside_one_that_it_does() {
    warns_once(&["`0` is tied to a tensor outside"], || {
        let weight = parameter(1.0);
        let outside = weight.tied();
        let mut model = [weight.tied(), weight];
        let gradients = slopes(&model, 1.0);
        sgd(&model, 1.0).update(&mut model, &gradients).unwrap(); // the slip
        assert_eq!([&model[0], &model[1], &outside].map(first), [-1.0, -1.0, 1.0]);
    });
}

#[test]
fn freezing_one_side_of_a_tie() {
    warns_once(&["Frozen::new: `0` is tied", "`deep_copy`"], || {
        let table = [parameter(1.0)];
        let head = table[0].tied();
        let [table] = Frozen::new(table).thaw(); // the slip
        assert_ne!(table.id(), head.id());
    });
}

#[test]
fn thawing_one_side_of_a_tie() {
    warns_once(&["thaw: `0` is tied"], || {
        let table = Frozen::new([parameter(1.0)]);
        let head = table[0].tied();
        let [table] = table.thaw(); // the slip
        assert_ne!(table.id(), head.id());
    });
}

#[test]
fn ties_that_hold_or_are_gone() {
    never_warns(|| {
        let weight = parameter(1.0);
        let mut model = [weight.tied(), weight.tied()];
        let mut optimizer = sgd(&model, 1.0);
        let _best = model.clone();
        step(&mut optimizer, &mut model);

        let weight = parameter(1.0);
        let model = [weight.tied(), weight];
        let _teachers = model.clone().map(Frozen::new);
        let mut model = Frozen::new(model).thaw();
        step(&mut sgd(&model, 1.0), &mut model);
        assert_eq!(model.each_ref().map(first), [-1.0; 2]);

        model[0] = model[0].deep_copy();
        let _best = model.clone();
        step(&mut sgd(&model, 1.0), &mut model);
        assert_eq!(model.each_ref().map(first), [-2.0; 2]);
    });
}

#[test]
fn a_gradient_from_a_clone_that_is_never_updated() {
    warns_once(&["gradient of `0` is from before its last update", "`Gradients::set`"], || {
        let mut model = [parameter(4.0)];
        let worker = model[0].clone();
        let mut optimizer = sgd(&model, 0.25);
        for _ in 0..3 {
            let gradients = worker.trace().square().sum().backward();
            optimizer.update(&mut model, &gradients).unwrap(); // the slip
        }
        assert_eq!(first(&model[0]), -2.0);
    });
}

#[test]
fn a_sum_of_gradients_that_is_never_reset() {
    warns_once(&["from before its last update"], || {
        let mut model = [parameter(0.0)];
        let mut total = Gradients::default();
        for _ in 0..3 {
            total.accumulate(slopes(&model, 1.0));
            sgd(&model, 1.0).update(&mut model, &total).unwrap(); // the slip
        }
        assert_eq!(first(&model[0]), -6.0);
    });
}

#[test]
fn gradients_from_other_values_on_purpose() {
    never_warns(|| {
        let mut model = [parameter(0.0)];
        let mut optimizer = sgd(&model, 1.0);
        let best = model.clone();
        step(&mut optimizer, &mut model);
        model = best;
        step(&mut optimizer, &mut model);

        // Sharpness-aware minimization takes the gradient at a point nearby.
        let before = model[0].detach();
        model[0].assign(&before + 0.5);
        let mut gradients = slopes(&model, 1.0);
        model[0].assign(before);
        optimizer.update(&mut model, &gradients).unwrap();

        gradients.set(&model[0], gradients.get(&model[0]));
        optimizer.update(&mut model, &gradients).unwrap();
        assert_eq!(first(&model[0]), -3.0);
    });
}

#[test]
fn gradients_from_clones_that_have_gone_ahead() {
    // First-order meta-learning: each task adapts a clone, whose gradient is applied to the model.
    never_warns(|| {
        let mut model = [parameter(0.0)];
        let mut total = Gradients::default();
        for _ in 0..2 {
            let mut adapted = model.clone();
            step(&mut sgd(&adapted, 1.0), &mut adapted);
            total.accumulate(slopes(&adapted, 1.0));
        }
        sgd(&model, 1.0).update(&mut model, &total).unwrap();
        assert_eq!(first(&model[0]), -2.0);
    });
}

#[test]
fn allowing_a_missing_gradient_does_not_hide_a_forgotten_trace() {
    warns_once(&["used as a constant before it was traced"], || {
        let mut model = [vector::<f32>(1.0), vector(1.0)];
        let loss = (model[0].trace() * &model[1]).sum();
        let mut optimizer = sgd(&model, 1.0).allow_missing_gradients();
        let gradients = loss.backward_for(&model);
        optimizer.update(&mut model, &gradients).unwrap(); // the slip
        assert_eq!(model.each_ref().map(first), [0.0, 1.0]);
    });
}

#[test]
fn clipping_a_gradient_that_is_not_finite() {
    warns_once(&["the norm is inf, from the gradient of `1`", "`detect_anomaly`"], || {
        let model = [parameter(1.0), parameter(0.0)];
        let mut gradients = (model[1].trace().sqrt() + &model[0]).sum().backward();
        gradients.clip_norm(&model, 1.0); // the slip
        assert!(
            first(&gradients.get(&model[0])) == 0.0 && first(&gradients.get(&model[1])).is_nan()
        );
    });
}

#[test]
fn clipping_a_step_that_the_scaler_will_skip() {
    never_warns(|| {
        let mut weight = vector::<f16>(1.0);
        let mut optimizer = sgd(&weight, 1.0);
        let mut scaler = LossScaler::default();
        let mut gradients = Gradients::default();
        gradients.accumulate(scaler.backward((weight.trace() * 2.0).sum(), &weight));
        gradients.clip_norm(&weight, 1.0);
        assert!(!scaler.update(&mut optimizer, &mut weight, &gradients).unwrap());
    });
}

#[test]
fn evaluating_a_clone_from_a_training_pass() {
    warns_once(&["cloned during a training pass", "`deep_copy`"], || {
        let clone = Cpu::default().build::<Dropout<100>>().training(Dropout::clone);
        assert_eq!(first(&clone.forward(vector::<f32>(1.0))), 0.0); // the slip
    });
}

#[test]
fn a_checkpoint_reruns_its_copies_in_training() {
    never_warns(|| {
        let dev = Cpu::seeded(1);
        let x: Tensor1D<128> = dev.ones();
        let y = dev.build::<Dropout<50>>().training(|dropout| {
            let copy = dropout.detached();
            checkpoint(dropout, x.trace(), move |dropout, x| {
                copy.forward(dropout.deep_copy().forward(dropout.forward(x)))
            })
        });
        assert!(y.array().contains(&8.0));
        assert_eq!(y.array(), y.sum().backward().get(&x).array());
    });
}
