//! What a training pass leaves behind: running statistics, and the modes of copies.

use crate::common::sgd;
use crate::{assert_fails, assert_panics};
use shapegrad::prelude::*;

#[test]
fn a_pass_that_fails_changes_no_statistics() -> Result<(), Error> {
    let dev = Cpu::default();
    let mut model = (dev.build::<BatchNorm1d<3>>(), Dense::<usize, usize>::new(&dev, (5, 2))?);
    let x = dev.ones_shaped::<_, f32>((4usize, 3usize))?;
    let before = model.save_bytes()?;
    assert_fails(&["5"], model.try_forward_mut(x.clone()));
    assert_panics(&["5"], || model.training(|model| model.forward(x.clone())));
    assert!(model.save_bytes()? == before);

    let _ = model.0.forward_mut(x);
    assert_eq!((model.0.running_mean.array(), model.0.num_batches_tracked.item()), ([0.1; 3], 1));
    Ok(())
}

#[test]
fn threads_in_one_pass_lose_no_statistics() {
    let dev = Cpu::default();
    let mut norm: BatchNorm1d<3> = dev.build();
    let x: Tensor2D<4, 3> = dev.sample_normal();
    norm.training(|norm| {
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| (0..2000).for_each(|_| drop(norm.forward(x.clone()))));
            }
        })
    });
    assert_eq!(norm.num_batches_tracked.item(), 8000);
}

#[test]
fn updates_of_a_buffer_take_turns_and_may_nest() {
    #[derive(Params, Build)]
    struct Counts {
        outer: Tensor<(), i64>,
        inner: Tensor<(), i64>,
        mode: Mode,
    }
    let count = |Counts { outer, inner, mode }: &Counts| {
        mode.update(outer, |outer| {
            mode.update(inner, |inner| inner + 2);
            std::thread::yield_now();
            outer + 1
        });
    };
    let mut counts: Counts = Cpu::default().build();
    counts.training(|counts| {
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| (0..50).for_each(|_| count(counts)));
            }
        })
    });
    assert_eq!([counts.outer.item(), counts.inner.item()], [200, 400]);
}

#[test]
fn a_copy_from_a_training_pass_evaluates_once_that_ends() {
    let dev = Cpu::default();
    let passes = |layer: &Dropout<100>| layer.forward(dev.tensor(1.0f32)).item() == 1.0;
    let (target, mut copy, frozen) = dev.build::<Dropout<100>>().training(|layer| {
        let copies = (layer.detached(), layer.deep_copy(), Frozen::new(layer.clone()));
        assert!(!passes(&copies.0) && !passes(&copies.1) && passes(&copies.2));
        copies
    });
    assert_eq!(copy.forward_mut(dev.tensor(1.0f32)).item(), 0.0);
    assert!(passes(&target) && passes(&target.clone()) && passes(&copy) && passes(&frozen));
}

#[test]
fn a_step_that_the_scaler_skips_does_not_spoil_batch_norm() -> Result<(), Error> {
    let dev = Cpu::default();
    let mut model: (LinearNoBias<1, 1, f16>, BatchNorm1d<1, f16>) = dev.build();
    model.0.weight.assign(dev.tensor([[4.0f32]]).cast::<f16>());
    let mut optimizer = sgd(&model, 1e-3);
    let mut scaler = LossScaler::new(8.0, 2000);
    let mut outcomes = Vec::new();
    // One activation of the first batch overflows.
    for top in [30000.0f32, 3.0] {
        let x = dev.tensor([[1.0], [top]]).cast::<f16>();
        let gradients = scaler.backward(model.forward_mut(x.traced()).square().mean(), &model);
        let taken = scaler.update(&mut optimizer, &mut model, &gradients)?;
        outcomes.push((taken, model.1.running_mean.get([0]), model.1.running_var.get([0])));
    }
    assert_eq!(outcomes, [(false, 0.0, 1.0), (true, 0.8, 4.1)]);
    Ok(())
}

#[test]
fn only_the_channels_that_overflow_keep_their_statistics() {
    fn check<E: Float>() {
        let dev = Cpu::default();
        let mut norm: BatchNorm1d<4, E> = dev.build();
        norm.momentum = 0.5;
        let bad = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 3.0];
        let _ = norm.forward_mut(dev.tensor([[1.0; 4], bad]).cast::<E>());
        assert_eq!(norm.running_mean.cast::<f64>().array(), [0.0, 0.0, 0.0, 1.0]);
        assert_eq!(norm.running_var.cast::<f64>().array(), [1.0, 1.0, 1.0, 1.5]);
    }
    check::<f32>();
    check::<f64>();
}
