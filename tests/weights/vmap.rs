//! `vmap`. That it equals a loop for each op is a check of the op table.

use crate::common::{assert_close, assert_fails, assert_panics, on_a_stack_of, sgd};
use shapegrad::kernels_run;
use shapegrad::prelude::*;
use std::cell::{Cell, RefCell};
use std::sync::{Arc, Mutex};

type Rows<const N: usize, T = NoneTape> = Tensor<(usize, Const<N>), f64, Cpu, T>;

fn rows<const N: usize>(dev: &Cpu, count: usize) -> Rows<N> {
    dev.sample_shaped((count, Const), Distribution::Normal { mean: 0.0, std: 1.0 }).unwrap()
}

#[test]
fn vmap_gives_each_samples_gradient() -> Result<(), Error> {
    let dev = Cpu::seeded(2);
    let model: (Linear<5, 8>, LayerNorm<8>, ReLU, Linear<8, 3>) = dev.build();
    let (x, y): (Tensor2D<4, 5>, _) = (dev.sample_normal(), dev.tensor([0i64, 2, 1, 2]));
    let one = |(x, y): (Tensor1D<5>, Tensor<(), i64>)| -> Tensor<(usize,)> {
        let gradients = cross_entropy(model.forward(x.traced()), y).backward_for(&model);
        gradients.to_vector(&model, &dev).unwrap()
    };

    let each: Tensor<(Const<4>, usize)> = vmap((x.clone(), y.clone()), one);
    for n in 0..4 {
        let right = one((x.clone().select::<0>(n), y.clone().select::<0>(n)));
        assert!((each.clone().select::<0>(n) - right).abs().max().item() < 1e-5);
    }
    Ok(())
}

#[test]
fn gradients_pass_through_vmap() {
    let x = Cpu::default().tensor([[1.0f32, 2.0], [3.0, 4.0]]);
    let lengths: Tensor1D<2, OwnedTape> = vmap(x.trace(), |row| row.square().sum());
    assert_eq!(lengths.array(), [5.0, 25.0]);
    assert_eq!(lengths.sum().backward().get(&x).array(), [[2.0, 4.0], [6.0, 8.0]]);
}

#[test]
fn the_kernels_do_not_grow_in_number_with_the_samples() {
    let dev = Cpu::default();
    let features: (Conv2d<1, 4, 3, 1, 1>, GroupNorm<2, 4>, ReLU, MaxPool2d<2>) = dev.build();
    let model = (features, dev.build::<(Conv2d<4, 2, 3>, Flatten, LayerNorm<8>, Linear<8, 3>)>());
    let kernels = |count: usize| {
        let shape = (count, Const::<1>, Const::<1>, Const::<8>, Const::<8>);
        let images: Tensor<_> = dev.ones_shaped(shape).unwrap();
        let one = |image: Tensor4D<1, 1, 8, 8>| {
            let loss = cross_entropy(model.forward(image.traced()), dev.tensor([1i64]));
            let mut gradients = loss.backward_for(&model);
            gradients.clip_norm(&model, 1e-3);
            gradients.to_vector::<f32, _>(&model, &dev).unwrap().square().sum().sqrt()
        };
        let (norms, kernels) = kernels_run(|| vmap(&images, one));
        assert_close(&(norms * 1e3).to_vec(), &vec![1.0; count], 1e-4);
        kernels
    };
    assert_eq!(kernels(3), kernels(30));
}

#[test]
fn gradients_of_every_order_reach_inputs_parameters_and_traced_results() -> Result<(), Error> {
    let dev = Cpu::default();
    let model: (Linear<3, 4, f64>, Tanh, Linear<4, 3, f64>) = dev.build();
    let given = (rows::<3>(&dev, 2), dev.sample_normal::<Rank1<3>, f64>());
    gradcheck(&model, |model| vmap(&given.0, |x| model.forward(x.traced())))?;
    for order in 0..3 {
        gradcheck(given.clone(), |(x, shift)| {
            let shifted = shift.clone().sin();
            let y = vmap(&x, |x| model.forward(x * &shifted).sin() * &shift);
            (0..order).fold(y, |y, _| {
                let (dx, dshift) = y.square().sum().grad((&x, &shift));
                dx * dshift
            })
        })?;
    }
    Ok(())
}

#[test]
fn a_backward_pass_inside_goes_on_to_what_the_batch_came_from() {
    let dev = Cpu::default();
    let (weight, x) = (dev.tensor(2.0f32).trainable(), dev.tensor([1.0f32, 3.0]));
    let slopes = vmap(x.trace() * &weight, |y| (y * &weight).backward().get(&weight));
    assert_eq!(slopes.array(), [4.0, 12.0]);
}

#[test]
fn a_gradient_that_would_be_dropped_gets_a_word() {
    let dev = Cpu::default();
    let (weight, x) = (dev.tensor([2.0f32, 5.0]).trainable(), dev.tensor([1.0f32, 3.0]));
    assert_panics(&["off the tape"], || vmap(&x, |x| (x * &weight).sum()).trace());
    assert_panics(&["off the tape"], || vmap(&weight, |weight| weight * 2.0).trace());
    assert_panics(&["off the tape"], || vmap(x.trace(), |x| x.split_tape().0 * 2.0).trace());
    assert_panics(&["untraced op"], || vmap(&x, |x| x.traced()).sum().backward().get(&x));

    // An input that is a parameter needs no `trace`, here as anywhere.
    let loss = vmap((&weight, x.trace()), |(weight, x)| x * weight).sum();
    assert_eq!(loss.backward().get(&weight).array(), [1.0, 3.0]);
    let loss = vmap(x.trace(), |x| &x * x.detach()).sum();
    assert_eq!(loss.backward().get(&x).array(), [1.0, 3.0]);
}

#[test]
fn a_captured_weight_gets_no_gradient_for_each_sample() {
    let dev = Cpu::default();
    let model: (Embedding<40, 30>, Linear<30, 20>) = dev.build();
    let mut step = compile(model, |model, tokens: Tensor<Rank2<7, 2>, i64>| {
        let y = vmap(tokens, |tokens| model.forward(tokens.traced()).square().sum());
        y.sum().backward_for(model).to_vector::<f32, _>(model, &dev)
    });
    for _ in 0..3 {
        _ = step.run(dev.ones()).unwrap();
    }
    let kernels = step.to_string();
    assert!(kernels.contains("f32[20, 30]") && kernels.contains("f32[40, 30]"), "{kernels}");
    assert!(!kernels.contains("[7, 20, 30]") && !kernels.contains("[7, 40, 30]"), "{kernels}");
}

#[test]
fn an_inner_vmap_sees_the_outer_sample() {
    let x = Cpu::default().tensor([[0.0f32, 0.0], [3.0, 4.0], [0.0, 1.0]]);
    let first = x.detach().select::<0>(0);
    let squares = vmap(x.trace(), |a| vmap(x.trace(), |b| (b - &a + &first).square().sum()));
    assert_eq!(squares.array(), [[0.0, 25.0, 1.0], [25.0, 0.0, 18.0], [1.0, 18.0, 0.0]]);
    let slopes = squares.sum().backward().get(&x);
    assert_eq!(slopes.array(), [[-12.0, -20.0], [24.0, 28.0], [-12.0, -8.0]]);
}

#[test]
fn a_sample_may_compute_with_eight_axes() {
    let dev = Cpu::default();
    let (x, full) = (rows::<2>(&dev, 3), dev.sample_normal::<Rank8<2, 2, 2, 2, 2, 2, 2, 2>, f64>());
    let f = |x: Tensor<Rank1<2>, f64, Cpu, OwnedTape>| {
        let y = (x * full.trace()).sin().softmax::<3>();
        y.clone().square().sum() + y.clone().select::<0>(0).max() + y.select::<7>(1).max()
    };
    let results = |y: Tensor<(usize,), f64, Cpu, OwnedTape>| {
        let gradients = y.clone().square().sum().backward();
        [y.to_vec(), gradients.get(&x).to_vec(), gradients.get(&full).to_vec()].concat()
    };
    let looped: Vec<_> = (0..3).map(|n| f(x.trace().select::<0>(n))).collect();
    assert_close(&results(vmap(x.trace(), f)), &results(looped.stack::<0>()), 1e-12);
}

#[test]
fn each_sample_has_its_own_draws_and_a_backward_pass_has_the_same() {
    type Row = Tensor1D<64, OwnedTape>;
    type Batch = Tensor2D<3, 64, OwnedTape>;
    let dev = Cpu::default();
    let (x, mut dropout): (Tensor2D<3, 64>, Dropout) = (dev.ones(), dev.build());
    let ways: [fn(&Dropout, Batch) -> Batch; 3] = [
        |dropout, x| vmap(x, |x| dropout.forward(x)),
        |dropout, x| vmap(x, |x| checkpoint(dropout, x, |dropout, x: Row| dropout.forward(x))),
        |dropout, x| checkpoint(dropout, x, |dropout, x: Batch| vmap(x, |x| dropout.forward(x))),
    ];
    for way in ways {
        let y = dropout.training(|dropout| way(dropout, x.trace()));
        let [a, b, c] = y.array();
        assert!(a != b && b != c && a != c);
        assert_eq!(y.sum().backward().get(&x).array(), [a, b, c]);
    }

    // As in a loop, a device that is seeded inside starts afresh for each sample.
    let [a, b, _] = vmap(&x, |_| Cpu::seeded(1).sample_normal::<Rank1<4>, f32>()).array();
    assert_eq!([a, b], [Cpu::seeded(1).sample_normal::<Rank1<4>, f32>().array(); 2]);
    assert_panics(&["vmap", "on the host"], || vmap(&x, |x| (dev.generator().fork(), x).1));
}

#[test]
fn nested_draws_differ_and_a_compiled_backward_pass_has_the_same() -> Result<(), Error> {
    let dev = Cpu::default();
    let mut step = compile(dev.build(), |dropout: &mut Dropout, x: Tensor3D<2, 2, 64>| {
        let y = dropout.training(|dropout| vmap(x.trace(), |x| vmap(x, |x| dropout.forward(x))));
        Ok((y.detach(), y.sum().backward().get(&x)))
    });
    let mut masks = Vec::new();
    for _ in 0..5 {
        let (y, slopes) = step.run(dev.ones())?;
        assert_eq!(y.array(), slopes.array());
        masks.extend(y.array().concat());
    }
    assert!((0..masks.len()).all(|n| !masks[..n].contains(&masks[n])));
    Ok(())
}

#[test]
fn it_runs_in_a_compiled_step_with_the_same_bits() -> Result<(), Error> {
    type State = ((Linear<3, 8>, Dropout, LayerNorm<8>, Linear<8, 2>), Sgd);
    type Batch = (Tensor2D<5, 3>, Tensor<Rank1<5>, i64>);
    let calls = Cell::new(0);
    let step = |(model, optimizer): &mut State, (x, y): Batch| {
        calls.set(calls.get() + 1);
        let dev = x.device().clone();
        let clipped = model.training(|model| {
            vmap((&x, &y), |(x, y)| {
                let mut gradients = cross_entropy(model.forward(x.traced()), y).backward_for(model);
                gradients.clip_norm(model, 1.0);
                gradients.to_vector::<f32, _>(model, &dev)
            })
        })?;
        let gradients = Gradients::from_vector(model, clipped.mean_axis::<0>())?;
        optimizer.update(model, &gradients)?;
        let losses = vmap((&x, &y), |(x, y)| cross_entropy(model.forward(x.traced()), y));
        let (values, gradients) = (losses.detach(), losses.sum().backward_for(model));
        optimizer.update(model, &gradients).map(|()| values)
    };
    let start = || {
        let model = Cpu::seeded(1).build();
        let optimizer = sgd(&model, 0.1);
        (model, optimizer)
    };
    let (dev, mut plain, mut compiled) = (Cpu::default(), start(), compile(start(), step));
    for _ in 0..6 {
        let batch = (dev.sample_normal(), dev.tensor([0, 1, 1, 0, 1]));
        assert_eq!(compiled.run(batch.clone())?.array(), step(&mut plain, batch)?.array());
    }
    assert_eq!(calls.get(), 6 + 3);
    assert_fails(&["index 2"], compiled.run((dev.ones(), dev.tensor([0, 1, 1, 2, 1]))));
    Ok(())
}

#[test]
fn a_compiled_step_sees_what_the_function_reads_of_its_state() {
    let dev = Cpu::default();
    let mut step = compile(dev.tensor(2.0f32), |scale, x: Tensor1D<3>| {
        Ok(vmap(x, |x| x * scale.clone().exp().item()))
    });
    _ = step.run(dev.ones()).unwrap();
    assert_fails(&["compiled", "reads a value with `item`"], step.run(dev.ones()));
}

#[test]
fn an_ensemble_trains_as_its_members_do_alone() -> Result<(), Error> {
    type Net = ((Conv2d<1, 2, 3>, Tanh, Flatten), (Linear<8, 5>, LayerNorm<5>, Linear<5, 2>));
    let dev = Cpu::default();
    let mut members: [Net; 3] = dev.build();
    let (x, y): (Tensor4D<6, 1, 4, 4>, Tensor2D<6, 2>) = (dev.sample_normal(), dev.sample_normal());
    let loss = |net: &Net| mse_loss(net.forward(x.trace()), &y);
    let vectors = |members: &[Net; 3]| {
        members.each_ref().map(|net| net.to_vector::<f32, _>(&dev).unwrap()).stack::<0>().detach()
    };

    let mut ensemble = vectors(&members).trainable();
    let (mut together, mut apart) = (sgd(&ensemble, 0.1), sgd(&members, 0.1));
    for _ in 0..3 {
        let losses = vmap(&ensemble, |weights| members[0].with_weights(weights, loss))?;
        together.update(&mut ensemble, &losses.sum().backward())?;
        let gradients = members.each_ref().map(loss).stack::<0>().sum().backward();
        apart.update(&mut members, &gradients)?;
    }
    assert_close(&ensemble.to_vec(), &vectors(&members).cast::<f64>().to_vec(), 1e-5);
    Ok(())
}

#[test]
fn bad_data_in_a_later_sample_is_an_error() {
    let dev = Cpu::default();
    let (x, at): (Tensor2D<3, 2>, _) = (dev.ones(), dev.tensor([0i64, 1, 2]));
    let words = ["vmap", "later sample", "vmap.rs", "index 2"];
    assert_panics(&words, || vmap((&x, &at), |(x, at)| cross_entropy(x, at)));
    assert_panics(&words, || vmap((x.cast::<f64>(), &at), |(x, at)| cross_entropy(x, at)));
    // The result need not depend on it.
    assert_panics(&words, || vmap(&at, |at| (at.one_hot::<2, f32>(), at).1));
    assert_panics(&["by zero"], || vmap(&at, |at| at.ones_like() / (at - 1)));
    let grid = dev.tensor([[1i64, 2], [3, 0]]);
    assert_panics(&["by zero"], || vmap(&grid, |row| vmap(row, |n| n.ones_like() / n)));

    let anomaly = detect_anomaly(|| vmap(dev.tensor([1.0f32, -1.0]), |x| x.sqrt()));
    assert_fails(&["`vmap` produced NaN at [1]"], anomaly);
}

#[test]
fn unequal_or_empty_batches_are_refused() {
    let dev = Cpu::default();
    let [none, two, three] = [0, 2, 3].map(|count| rows::<1>(&dev, count));
    assert_panics(&["3 samples", "the first has 2"], || vmap((&two, &three), |(a, b)| a + b));
    assert_panics(&["no sample"], || vmap(&none, |x| x));
    assert_panics(&["no input"], || vmap(Vec::<Rows<1>>::new(), |x| x));
    assert_fails(&["no sample"], vmap(&none, Ok));
    assert_eq!(vmap(rows::<0>(&dev, 2), |x| x.sum()).to_vec(), [0.0; 2]);
    assert_eq!(vmap(rows::<2>(&dev, 1), |x| x.exp()).dims(), [1, 2]);
}

#[test]
fn only_what_the_samples_share_can_be_read() {
    let dev = Cpu::default();
    let (x, scale) = (dev.tensor([1.0f32, 2.0]), dev.tensor(3.0f32));
    assert_eq!(vmap(&x, |x| x * scale.clone().square().item()).array(), [9.0, 18.0]);
    let words = ["vmap", "vmap.rs", "reads a value with `item`"];
    assert_panics(&words, || vmap(&x, |x| dev.tensor(x.item())));
    assert_panics(&words, || vmap(&x, |a| vmap(&x, |b| b * a.clone().exp().item())));
}

#[test]
fn captured_state_cannot_be_changed() {
    let dev = Cpu::default();
    let (x, mut norm): (Tensor3D<3, 4, 2>, BatchNorm1d<2>) = (dev.sample_normal(), dev.build());
    let before = norm.save_bytes().unwrap();
    let words = ["vmap", "running statistics"];
    assert_panics(&words, || norm.training(|norm| vmap(&x, |x| norm.forward(x))));

    let state = RefCell::new((sgd(&norm, 0.1), &mut norm));
    let step = |x: Tensor2D<4, 2>| {
        let (optimizer, norm) = &mut *state.borrow_mut();
        let gradients = norm.forward(x.trace()).sum().backward();
        optimizer.update(&mut **norm, &gradients).map(|()| x)
    };
    assert_fails(&["vmap", "optimizer's step"], vmap(&x, step));
    assert_eq!(norm.save_bytes().unwrap(), before);
}

#[test]
fn a_tensor_that_escapes_is_refused() {
    let x = Cpu::default().tensor([1.0f32, 2.0]);
    let kept = RefCell::new(Vec::new());
    _ = vmap(&x, |row| {
        kept.borrow_mut().extend([row.clone().exp(), x.clone().sum()]);
        row
    });
    let [own, shared] = kept.take().try_into().unwrap();
    let words = ["one sample of a `vmap`", "outside"];
    assert_panics(&words, || own.item());
    assert_panics(&words, || own.clone() * 2.0);
    assert_panics(&words, || vmap(&x, |x| x * &own));
    assert_eq!(shared.item(), 3.0);
}

#[test]
fn a_sample_can_fill_a_cache_of_its_own() -> Result<(), Error> {
    let dev = Cpu::default();
    let (prompt, x): (Tensor4D<1, 1, 3, 2>, Tensor<Rank5<2, 1, 1, 1, 2>>) =
        (dev.sample_normal(), dev.sample_normal());
    let mut start = KeyValueCache::default();
    _ = start.append(prompt.clone(), prompt)?;
    let extend = |x: Tensor4D<1, 1, 1, 2>| {
        let mut cache = start.clone();
        _ = cache.append(x.clone(), x.clone())?;
        cache.append(-x.clone(), x).map(|(keys, _)| keys)
    };
    let looped = [extend(x.clone().select::<0>(0))?, extend(x.clone().select::<0>(1))?];
    assert_eq!(vmap(&x, extend)?.to_vec(), looped.stack::<0>().to_vec());
    Ok(())
}

#[test]
fn a_long_chain_of_them_is_dropped_without_recursion() {
    on_a_stack_of(256 << 10, || {
        let x = Cpu::default().tensor([1.0f32, 2.0]);
        let y = (0..2000).fold(x.trace(), |y, _| vmap(&x, |_| y.clone().mean()));
        assert_eq!(y.clone().sum().backward().get(&x).array(), [1.0; 2]);
    });
}

#[test]
fn the_rows_of_a_jacobian_run_together() {
    let dev = Cpu::default();
    let kernels = |count: usize| {
        let x = rows::<1>(&dev, count).flatten::<0>();
        let (curvature, kernels) = kernels_run(|| hessian(&x, |x| x.square().sum().square()));
        let (curvature, x) = (curvature.to_vec(), x.to_vec());
        assert_close(&curvature[1..3], &[8.0 * x[0] * x[1], 8.0 * x[0] * x[2]], 1e-12);
        kernels
    };
    assert_eq!(kernels(4), kernels(40));

    gradcheck(dev.sample_normal::<Rank1<4>, f64>(), |x| jacobian(x, |x| x.softmax::<0>())).unwrap();
}

#[test]
fn a_jacobians_rows_that_need_much_memory_come_in_parts() {
    let dev = Cpu::default();
    let (x, ones): (Tensor1D<40>, Tensor2D<{ 1 << 15 }, 40>) = (dev.ones(), dev.ones());
    let f = |x: Tensor1D<40, OwnedTape>| (x * &ones * 2.0).max_axis::<0>().cumsum::<0>();
    let (found, kernels) = kernels_run(|| jacobian(&x, f));
    let triangle = dev.full::<Rank2<40, 40>, f32>(2.0).tril(0);
    assert_eq!(found.array(), triangle.array());
    let scans = kernels.iter().filter(|name| *name == "Scan").count();
    assert!((8..40).contains(&scans), "{scans}");
}

#[test]
fn a_jacobians_function_may_read_values_and_use_host_ops() {
    let dev = Cpu::default();
    let x = dev.tensor([1.0f32, 2.0, 3.0]);
    let diagonal = |[a, b, c]: [f32; 3]| [[a, 0.0, 0.0], [0.0, b, 0.0], [0.0, 0.0, c]];
    assert_eq!(jacobian(&x, |x| &x * x.get([1])).array(), diagonal([2.0; 3]));

    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&seen);
    let backward = move |x: Tensor1D<3>, _, dy: Tensor1D<3>| {
        log.lock().unwrap().push(dy.clone());
        x.device().tensor(dy.array()) * x * 2.0
    };
    let square = |x| custom_op("square", x, |x: Tensor1D<3>| x.square(), backward);
    assert_eq!(jacobian(&x, square).array(), diagonal([2.0, 4.0, 6.0]));
    assert_eq!(seen.lock().unwrap().clone().stack::<0>().to_vec(), diagonal([1.0; 3]).concat());
}

#[test]
fn the_rows_of_a_jacobian_share_a_checkpoints_draws() {
    let dev = Cpu::default();
    let mut block: Checkpointed<(BatchNorm1d<2>, Dropout)> = dev.build();
    let x: Tensor2D<8, 2> = dev.sample_normal();
    let y = block.forward_mut(x.trace()).flatten::<0>();
    let looped: Vec<_> = (0..16).map(|n| y.clone().select::<0>(n).grad(&x).detach()).collect();
    let units = dev.tensor(std::array::from_fn::<i64, 16, _>(|n| n as i64)).one_hot::<16, f32>();
    let rows = vmap(units, |unit| (&y * unit).sum().backward().get(&x));
    assert_close(&rows.to_vec(), &looped.stack::<0>().cast::<f64>().to_vec(), 1e-5);
    assert_eq!(block.0.0.num_batches_tracked.item(), 1);
}
