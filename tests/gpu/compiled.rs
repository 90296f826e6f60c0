//! Compiled steps against plain ones, and what a replay launches.

use crate::common::assert_fails;
use crate::device;
use shapegrad::prelude::*;

type On<S, E = f32> = Tensor<S, E, Cuda>;

/// What `code` returns, and how many kernels and graphs the host launches for it.
pub fn launches<R>(code: impl FnOnce() -> R) -> (R, [usize; 2]) {
    let before = device().launches();
    let (result, after) = (code(), device().launches());
    (result, [after.kernels - before.kernels, after.graphs - before.graphs])
}

pub const ONE_GRAPH: [usize; 2] = [0, 1];

type Body<E> = (Linear<4, 8, E, Cuda>, BatchNorm1d<8, E, Cuda>, Tanh, Dropout<25>);
type Head<E> = Linear<8, 3, E, Cuda>;
type Run<E> = (Body<E>, Head<E>, Adam, Sgd, Schedule, WeightAverage<Head<E>>);
type Batch<E> = (On<(usize, Const<4>), E>, On<(usize,), i64>);
/// The loss, and two tensors of the state: one as it was, and one as it is now.
type Report<E> = (On<(), E>, On<Rank1<3>, E>, On<Rank2<3, 8>, E>);

fn train<E: Float>(run: &mut Run<E>, (x, y): Batch<E>) -> Result<Report<E>, Error> {
    let (body, head, adam, sgd, schedule, average) = run;
    let loss = cross_entropy(head.forward_mut(body.forward_mut(x.traced())), y);
    let (value, old_bias) = (loss.detach(), head.bias.detach());
    let mut gradients = loss.backward();
    gradients.clip_norm(body, 1.0);
    schedule.apply(adam);
    adam.update(body, &gradients)?;
    sgd.update(head, &gradients)?;
    average.update(head)?;
    Ok((value, old_bias, head.weight.detach()))
}

fn start<E: Float>(dev: &Cuda) -> Run<E> {
    let (body, head): (Body<E>, Head<E>) = (dev.build(), dev.build());
    let adam = Adam::new(&body, AdamConfig::default());
    let sgd = Sgd::new(&head, SgdConfig::default());
    let average = WeightAverage::uniform(&head);
    (body, head, adam, sgd, Schedule::cosine(0.05, 30, 0.0), average)
}

fn batch<E: Float>(dev: &Cuda, rows: usize) -> Result<Batch<E>, Error> {
    let x = dev.sample_shaped((rows, Const), Distribution::Normal { mean: 1.0, std: 2.0 })?;
    Ok((x, dev.sample_shaped((rows,), Distribution::Uniform { low: 0.0, high: 3.0 })?))
}

fn trains_alike<E: Float>() -> Result<(), Error> {
    let (plain_dev, dev) = (device(), device());
    let mut plain = start::<E>(&plain_dev);
    let mut step = compile(start::<E>(&dev), train);
    // Nothing is read until the end, so a replay that wrote over any of these would show.
    let (mut expected, mut found) = (Vec::new(), Vec::new());
    let (mut expected_clones, mut clones) = (Vec::new(), Vec::new());
    for n in 0..24 {
        let rows = if (12..17).contains(&n) || n == 21 { 5 } else { 8 };
        if n == 7 {
            expected_clones.push((plain.0.clone(), plain.1.clone()));
            clones.push((step.state().0.clone(), step.state().1.clone()));
        }
        step.time_kernels(n == 9);
        expected.push(train(&mut plain, batch(&plain_dev, rows)?)?);
        let inputs = batch(&dev, rows)?;
        let (report, launched) = launches(|| step.run(inputs));
        found.push(report?);
        match n {
            0..3 | 9 | 12..15 => assert_eq!(launched[1], 0, "at step {n}"),
            // The graph is recorded, since it is the first or the state has moved.
            3 | 7 | 10 | 15 | 17 => assert_eq!(launched[1], 1, "at step {n}"),
            // The one kernel sets the share of the average, which is an input to the graph.
            _ => assert_eq!(launched, [1, 1], "at step {n}"),
        }
    }
    assert!(found.save_bytes()? == expected.save_bytes()?, "the outputs differ");
    assert!(clones.save_bytes()? == expected_clones.save_bytes()?, "a clone has changed");
    assert!((&dev, step.state()).save_bytes()? == (&plain_dev, &plain).save_bytes()?);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_replay_is_one_graph_with_the_bits_of_a_plain_step() -> Result<(), Error> {
    trains_alike::<f32>()?;
    trains_alike::<bf16>()
}

type Rows = On<(usize, usize), f16>;

fn formula(_: &mut (), (x, row): (Rows, On<(usize,), f16>)) -> Result<(Rows, Rows), Error> {
    let middle = (x.clone() * row + 0.1).tanh();
    Ok((middle.clone(), (middle.cast::<f32>() * 3.3).cast::<f16>() - x))
}

#[test]
#[ignore = "needs a GPU"]
fn a_chain_is_one_kernel_that_rounds_at_each_link() -> Result<(), Error> {
    let (dev, normal) = (device(), Distribution::Normal { mean: 0.0, std: 1.0 });
    for columns in [400, 333] {
        let mut step = compile((), formula);
        for n in 0..7 {
            // The inputs start at any offset, so a kernel cannot count on their alignment.
            let row: On<(usize,), f16> = dev.sample_shaped((columns + n,), normal)?;
            let inputs = (dev.sample_shaped((3, columns), normal)?, row.slice::<0>(n..));
            let (expected, [separate, _]) = launches(|| formula(&mut (), inputs.clone()));
            step.time_kernels(n >= 5);
            let (found, launched) = launches(|| step.run(inputs));
            assert!(found?.save_bytes()? == expected?.save_bytes()?, "at step {n}");
            match n {
                4 => assert_eq!(launched, ONE_GRAPH),
                5.. => assert_eq!((separate, launched), (7, [1, 0])),
                _ => {}
            }
        }
        assert!(matches!(&step.kernels()[..], [kernel] if kernel.time.is_some()), "{step}");
    }
    Ok(())
}

type Norms<E> = (RowNorm<usize, true, E, Cuda>, BatchNorm<usize, 1, E, Cuda>, Dropout<25>);
type Matrix<E> = On<(usize, usize), E>;

/// Each norm and each of their gradients is followed by pointwise ops.
fn normalize<E: Float>(norms: &mut Norms<E>, x: Matrix<E>) -> Result<[Matrix<E>; 2], Error> {
    let (layer, batch, dropout) = norms;
    let hidden = dropout.forward_mut(layer.forward(x.trace()) * &batch.weight);
    let y = (batch.forward_mut(hidden) + x.trace()).tanh();
    Ok([y.detach(), y.square().sum().backward().get(&x)])
}

fn norms_head_chains<E: Float>(columns: usize) -> Result<(), Error> {
    let start = |dev: &Cuda| -> Result<Norms<E>, Error> {
        Ok((RowNorm::new(dev, columns)?, BatchNorm::new(dev, columns)?, dev.build()))
    };
    let (dev, normal) = (device(), Distribution::Normal { mean: 0.0, std: 1.0 });
    let (mut plain, mut step) = (start(&device())?, compile(start(&device())?, normalize));
    for n in 0..5 {
        let x: Matrix<E> = dev.sample_shaped((45, columns), normal)?;
        let expected = normalize(&mut plain, x.clone())?;
        assert!(step.run(x)?.save_bytes()? == expected.save_bytes()?, "at step {n}");
    }
    for head in ["rownorm + ", "batchnorm + ", "batchnormgradient + ", "rownormgradient + "] {
        assert!(step.kernels().iter().any(|kernel| kernel.description.starts_with(head)), "{step}");
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_norm_heads_a_chain_with_the_bits_of_separate_kernels() -> Result<(), Error> {
    norms_head_chains::<bf16>(72)?;
    norms_head_chains::<f32>(13)
}

#[test]
#[ignore = "needs a GPU"]
fn a_step_that_calls_back_is_replayed_kernel_by_kernel() -> Result<(), Error> {
    let dev = device();
    let mut step = compile(dev.zeros::<Rank1<2>, i64>(), |total, x: On<Rank1<2>, i64>| {
        // The host checks that no divisor is zero.
        total.assign(&(total.clone() + x.clone() / (x - 1)));
        Ok(())
    });
    for _ in 0..6 {
        let (outcome, [kernels, graphs]) = launches(|| step.run(dev.tensor([2, 5])));
        outcome?;
        assert!(kernels > 0 && graphs == 0);
    }
    assert_fails(&["division by zero"], step.run(dev.tensor([2, 1])));
    assert_eq!(step.state().array(), [12, 6]);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_step_on_two_devices_is_replayed_kernel_by_kernel() -> Result<(), Error> {
    let (dev, cpu) = (device(), Cpu::default());
    let mut step = compile((), |(), (x, y): (On<()>, Tensor0D)| Ok((x * 2.0, y * 3.0)));
    for n in 0..6 {
        let inputs = (dev.tensor(n as f32), cpu.tensor(n as f32));
        let (outputs, launched) = launches(|| step.run(inputs));
        let (x, y) = outputs?;
        assert_eq!((x.item(), y.item(), launched), (2.0 * n as f32, 3.0 * n as f32, [1, 0]));
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn an_index_out_of_range_in_a_graph_is_reported_by_the_next_wait() -> Result<(), Error> {
    let dev = device();
    let mut step = compile(start::<f32>(&dev), train);
    (0..5).try_for_each(|_| step.run(batch(&dev, 8)?).map(drop))?;
    let (x, y) = batch(&dev, 8)?;
    drop(step.run((x, y + 3))?);
    assert_fails(&["out of range"], dev.synchronize());
    dev.synchronize()
}
