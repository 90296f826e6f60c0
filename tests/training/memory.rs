//! An update that runs out of memory changes nothing.
#![cfg(target_os = "linux")]

use crate::common::child::{assert_passed, child_path, rerun};
use crate::common::sgd;
use shapegrad::prelude::*;
use std::path::Path;

/// The elements of a tensor that is too big for any memory that is left.
const BIG: usize = 4 << 20;

type Small<E> = Tensor<Rank1<4>, E>;
/// A tie comes first, so that it would be written before the failure.
type Model<E> = (Small<E>, Small<E>, Tensor<(usize,), E>);

fn with_little_memory(body: impl FnOnce()) {
    if child_path().is_some() {
        return body();
    }
    let limit = "ulimit -c 0; ulimit -v 700000; export MALLOC_ARENA_MAX=1 RAYON_NUM_THREADS=1";
    assert_passed(rerun(Path::new("."), Some(limit)).unwrap());
}

fn model<E: Float>() -> Model<E> {
    let small: Small<E> = Cpu::default().ones();
    (small.tied(), small, Cpu::default().ones_shaped((BIG,)).unwrap())
}

fn gradients<E: Float>((tie, small, big): &Model<E>) -> Gradients {
    ((tie.trace() * small).sum() + big.trace().mean()).backward()
}

/// Asserts that `update` fails with no room for a big tensor, leaves `state` as it was, and then
/// works when there is room.
fn fails_cleanly<S: Params>(state: &mut S, update: impl Fn(&mut S) -> Result<(), Error>) {
    let before = state.save_bytes().unwrap();
    let mut ballast = Vec::new();
    for bytes in [4 * BIG, 2 * BIG, BIG] {
        while let Ok(block) = Cpu::default().zeros_shaped::<_, u8>((bytes,)) {
            ballast.push(block);
        }
    }
    let outcome = update(state);
    drop(ballast);
    Cpu::default().release_memory().unwrap();
    assert!(matches!(outcome, Err(Error::Allocation(_))), "{outcome:?}");
    assert!(state.save_bytes().unwrap() == before);
    update(state).unwrap();
    assert!(state.save_bytes().unwrap() != before);
}

#[test]
fn when_a_clone_holds_the_weights() {
    with_little_memory(|| {
        let model = model::<f32>();
        let optimizer = sgd(&model, 0.5);
        let mut gradients = gradients(&model);
        gradients.scale(0.5);
        let _best_so_far = model.clone();
        let mut state = (model, optimizer);
        fails_cleanly(&mut state, |(model, optimizer)| optimizer.update(model, &gradients));
        assert_eq!([state.0.0.array(), state.0.1.array()], [[0.5; 4]; 2]);
    });
}

#[test]
fn when_a_clone_holds_the_moments_and_a_master_must_catch_up() {
    with_little_memory(|| {
        let mut model = model::<bf16>();
        let adam = Adam::new(&model, AdamConfig::default());
        model.1.assign(model.1.detach() * 2.0);
        model.0 = model.1.tied();
        let gradients = gradients(&model);
        let _earlier = adam.clone();
        fails_cleanly(&mut (model, adam), |(model, adam)| adam.update(model, &gradients));
    });
}

#[test]
fn when_an_average_has_no_room() {
    with_little_memory(|| {
        let first = model::<f32>();
        let mut average = WeightAverage::uniform(&first);
        average.update(&first).unwrap();
        let mut second = model::<f32>();
        second.1.assign(second.1.detach() * 3.0);
        second.0 = second.1.tied();
        fails_cleanly(&mut average, |average| average.update(&second));
        assert_eq!(average.model().0.array(), [2.0; 4]);
    });
}
