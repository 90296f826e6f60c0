//! Data-parallel training against one process.

use crate::launch::{as_rank, launch};
use shapegrad::prelude::*;

pub type Data = (Tensor<Rank2<103, 6>>, Tensor<Rank2<103, 2>>);

pub fn data() -> Data {
    let dev = Cpu::seeded(99);
    (dev.sample_normal(), dev.sample_normal())
}

/// `steps` steps of Adam, over as many epochs as that takes.
pub fn train<M, X>(
    group: Option<&ProcessGroup>,
    (model, adam, batches): (&mut M, &mut Adam, &mut Batches<Data>),
    steps: usize,
) -> Result<(), Error>
where
    M: Module<Tensor<(usize, Const<6>), f32, Cpu, OwnedTape>, Output = X>,
    X: IntoTensor<Shape = (usize, Const<2>), Element = f32, Device = Cpu, Tape = OwnedTape>,
{
    for _ in 0..steps {
        let (x, y) = batches.next().or_else(|| batches.next()).unwrap()?;
        let mut gradients = mse_loss(model.forward_mut(x.traced()).into_tensor(), &y).backward();
        if let Some(group) = group {
            group.average_gradients(&mut gradients, model, y.dims()[0])?;
        }
        gradients.clip_norm(model, 0.5);
        adam.update(model, &gradients)?;
    }
    Ok(())
}

#[track_caller]
pub fn assert_same_bits(group: &ProcessGroup, state: &impl Params) {
    let bytes = state.save_bytes().unwrap();
    let bytes = Cpu::default().tensor_from_slice(&bytes, (bytes.len(),)).unwrap();
    assert!(group.all_gather(&bytes).unwrap().iter().all(|other| other.to_vec() == bytes.to_vec()));
}

/// 103 samples leave a short last step of 7, which no rank count here divides.
pub fn matches_one_process(group: &ProcessGroup, _: &str) -> Result<(), Error> {
    type Model = (Linear<6, 16>, Tanh, Linear<16, 16>, Tanh, Linear<16, 16>, Linear<16, 2>);
    let run = |group: Option<&ProcessGroup>| {
        let (rank, size) = group.map_or((0, 1), |group| (group.rank(), group.size()));
        let dev = Cpu::seeded(rank as u64);
        let mut model: Model = dev.build();
        model.4.weight = model.2.weight.tied();
        let mut adam = Adam::new(&model, AdamConfig { lr: 1e-2, ..Default::default() });
        let mut batches = Batches::new(data(), 24 / size)?.shuffled(5).shard(rank, size)?;
        group.map(|group| group.synchronize(&dev, &mut model)).transpose()?;
        train(group, (&mut model, &mut adam, &mut batches), 20).map(|()| (model, adam))
    };
    let (together, alone) = (run(Some(group))?, run(None)?);
    assert_same_bits(group, &together);
    let numbers = |(first, _, second, _, third, last): &Model| {
        let weights = [first.weight.to_vec(), second.weight.to_vec(), last.weight.to_vec()];
        let biases = [&first.bias, &second.bias, &third.bias].map(Tensor::to_vec);
        [weights.concat(), biases.concat(), last.bias.to_vec()].concat()
    };
    let pairs = numbers(&together.0).into_iter().zip(numbers(&alone.0));
    let worst = pairs.map(|(a, b)| (a - b).abs()).max_by(f32::total_cmp).unwrap();
    println!("{group:?}: the largest difference is {worst:e}");
    assert!(worst < 1e-5);
    Ok(())
}

#[test]
fn two_and_three_ranks_give_the_weights_of_one_process() {
    if !as_rank(matches_one_process) {
        for outcome in [2, 3].map(|ranks| launch(ranks, "")) {
            println!("{}", outcome.output);
            outcome.passes();
        }
    }
}

#[test]
fn buffers_are_broadcast_and_dropout_differs_by_rank() {
    let work = |group: &ProcessGroup, _: &str| {
        let dev = Cpu::seeded(1);
        let mut model: (BatchNorm1d<64>, Dropout<50>) = dev.build();
        let _ = model.0.forward_mut(dev.full::<Rank2<4, 64>, f32>(group.rank() as f32 + 1.0));
        let id = model.0.running_mean.id();
        group.synchronize(&dev, &mut model)?;
        assert_eq!((model.0.running_mean.array(), model.0.running_mean.id()), ([0.1; 64], id));
        let masks = group.all_gather(&model.1.forward_mut(dev.ones::<Rank1<64>, f32>()))?;
        let [a, b, c] = [0, 1, 2].map(|rank| masks[rank].array());
        assert!(a != b && b != c && a != c);
        Ok(())
    };
    if !as_rank(work) {
        launch(3, "").passes();
    }
}

#[test]
fn gradients_of_any_size_and_type_are_weighted_by_samples() {
    let work = |group: &ProcessGroup, _: &str| {
        let (dev, rank) = (Cpu::default(), group.rank());
        let large = || dev.zeros::<Rank1<3_000_000>, f32>().trainable();
        let small = || dev.zeros::<Rank1<2>, f32>().trainable();
        let half = dev.zeros::<Rank1<2>, bf16>().trainable();
        let model = (large(), large(), half, dev.tensor(0f64).trainable(), small(), small());
        let (value, samples) = [(4.0, 1), (8.0, 3), (f32::NAN, 0)][rank];
        let mut gradients = Gradients::default();
        gradients.set(&model.0, dev.full::<Rank1<3_000_000>, _>(value));
        gradients.set(&model.1, dev.full::<Rank1<3_000_000>, _>(-value));
        gradients.set(&model.2, dev.tensor([bf16::from_f32(value); 2]));
        gradients.set(&model.3, dev.tensor(f64::from(value)));
        if rank == 0 {
            gradients.set(&model.4, dev.tensor([value, 8.0]));
        }
        group.average_gradients(&mut gradients, &model, samples)?;
        assert!(gradients.get(&model.0).to_vec().iter().all(|&x| x == 7.0));
        assert!(gradients.get(&model.1).to_vec().iter().all(|&x| x == -7.0));
        assert_eq!(gradients.get(&model.2).array(), [bf16::from_f32(7.0); 2]);
        assert_eq!(gradients.get(&model.3).item(), 7.0);
        assert_eq!(gradients.get(&model.4).array(), [1.0, 2.0]);
        assert!(gradients.try_get(&model.5).is_none());
        Ok(())
    };
    if !as_rank(work) {
        launch(3, "").passes();
    }
}
