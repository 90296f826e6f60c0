//! How much work a training step launches. The networks are the benchmarks', at their full depth
//! and a small width.

#[path = "../../benches/steps/gpt.rs"]
mod gpt;
#[path = "../../benches/steps/resnet.rs"]
mod resnet;

use crate::device;
use shapegrad::compile::StepTensors;
use shapegrad::prelude::*;

const NORMAL: Distribution = Distribution::Normal { mean: 0.0, std: 1.0 };
const LABELS: Distribution = Distribution::Uniform { low: 0.0, high: 10.0 };

/// What `code` returns, and how many kernels and library calls it launches or records in a graph.
fn count<R>(code: impl FnOnce() -> R) -> (R, usize) {
    let total = || device().launches().kernels + device().launches().library_calls;
    let before = total();
    (code(), total() - before)
}

/// Trains plainly and compiled, to the same bits. Gives the launches of a plain step and of a replay.
fn launches_of<M: Params, O: Optimizer + Params, B: StepTensors + Clone>(
    start: impl Fn(&Cuda) -> (M, O),
    batch: B,
    loss: fn(&mut M, B) -> Tensor<(), bf16, Cuda, OwnedTape>,
) -> Result<[usize; 2], Error> {
    let train = |(model, optimizer): &mut (M, O), batch| {
        let loss = loss(model, batch);
        let value = loss.detach();
        let gradients = loss.backward_for(model);
        optimizer.update(model, &gradients).map(|()| value)
    };
    let (mut plain, mut step) = (start(&device()), compile(start(&device()), train));
    let (mut losses, mut counts) = (Vec::new(), Vec::new());
    for _ in 0..5 {
        let (expected, separate) = count(|| train(&mut plain, batch.clone()));
        let (found, fused) = count(|| step.run(batch.clone()));
        losses.push(expected?.item());
        assert_eq!(Some(&found?.item()), losses.last());
        counts.push([separate, fused]);
    }
    assert!(losses[4] < losses[0], "{losses:?}");
    assert!(step.state().save_bytes()? == plain.save_bytes()?);
    // The fourth run records the graph, and the fifth only copies its inputs and its loss.
    assert_eq!(counts[4][1], 3);
    Ok(counts[3])
}

#[test]
#[ignore = "needs a GPU"]
fn a_step_of_resnet() -> Result<(), Error> {
    let start = |dev: &Cuda| {
        let model: resnet::ResNet<4, 8, 16, bf16, Cuda> = dev.build();
        let momentum = Some(Momentum::Classic(0.9));
        let sgd = Sgd::new(&model, SgdConfig { lr: 0.01, momentum, weight_decay: None });
        (model, sgd)
    };
    let images = device().sample_shaped((2, Const::<3>, Const::<8>, Const::<8>), NORMAL)?;
    let batch = (images, device().sample_shaped::<_, i64>((2,), LABELS)?);
    let [plain, compiled] =
        launches_of(start, batch, |model, (x, y)| cross_entropy(model.forward_mut(x.traced()), y))?;
    assert!(plain <= 440 && compiled <= 247, "{plain} and {compiled}");
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_step_of_gpt() -> Result<(), Error> {
    let start = |dev: &Cuda| {
        let model = gpt::Gpt::<10, 16, 1, bf16, Cuda>::new(dev, 8, 4).unwrap();
        let adam = AdamW::new(&model, AdamWConfig::default());
        (model, adam)
    };
    let ids = device().sample_shaped::<_, i64>((2, 9), LABELS)?;
    let batch = (ids.clone().slice::<1>(..8), ids.slice::<1>(1..));
    let [plain, compiled] =
        launches_of(start, batch, |model, (x, y)| cross_entropy(model.forward_mut(x.traced()), y))?;
    assert!(plain <= 178 && compiled <= 141, "{plain} and {compiled}");
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_convolution_lays_its_weight_out_once() -> Result<(), Error> {
    let dev = device();
    let x = dev.sample_shaped::<_, f32>((2, 4, 6, 6), NORMAL)?;
    let plain = dev.sample_shaped::<_, f32>((5, 4, 3, 3), NORMAL)?;
    let channels_last = dev.sample_shaped::<_, f32>((5, 3, 3, 4), NORMAL)?;
    let channels_last = channels_last.transpose::<1, 3>().transpose::<2, 3>();
    let [plain, channels_last] = [plain, channels_last].map(|weight| {
        let convolve = || x.trace().conv(weight.trace(), None, Window::new(3).square(), 1);
        count(|| convolve().square().sum().backward()).1
    });
    assert_eq!(plain, channels_last + 1);
    Ok(())
}
