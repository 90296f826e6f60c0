//! Datasets, and the order, shares and position of batches.

use crate::{assert_fails, assert_panics};
use shapegrad::prelude::*;
use std::sync::mpsc;

/// Sample `n` is the number `n`.
struct Numbers(usize);

impl Dataset for Numbers {
    type Batch<B: Axis> = Vec<usize>;

    fn num_samples(&self) -> Result<usize, Error> {
        Ok(self.0)
    }

    fn batch<B: Axis>(&self, indices: &[usize], size: B) -> Result<Vec<usize>, Error> {
        assert_eq!(indices.len(), size.size());
        Ok(indices.to_vec())
    }
}

/// Like `Numbers(6)`, but calls a function on each batch's first sample.
struct Watched<F>(F);

impl<F: Fn(usize) -> Result<(), Error>> Dataset for Watched<F> {
    type Batch<B: Axis> = Vec<usize>;

    fn num_samples(&self) -> Result<usize, Error> {
        Ok(6)
    }

    fn batch<B: Axis>(&self, indices: &[usize], _: B) -> Result<Vec<usize>, Error> {
        self.0(indices[0]).map(|()| indices.to_vec())
    }
}

fn shuffled(samples: usize, size: usize) -> Batches<Numbers> {
    Batches::new(Numbers(samples), size).unwrap().shuffled(7)
}

fn epoch<B: Axis>(batches: &mut Batches<Numbers, B>) -> Vec<Vec<usize>> {
    batches.map(Result::unwrap).collect()
}

fn sorted(mut values: Vec<usize>) -> Vec<usize> {
    values.sort();
    values
}

#[test]
fn tensors_are_cut_along_their_first_axis() -> Result<(), Error> {
    let dev = Cpu::default();
    let x = dev.tensor([[0.0f32, 1.0, 2.0], [10.0, 11.0, 12.0]]).transpose::<0, 1>();
    let data = (x, dev.tensor([0u8, 1, 2]));
    let (x, y): (Tensor<Rank2<2, 2>>, _) = data.batch(&[2, 0], Const::<2>)?;
    assert_eq!((x.array(), y.array()), ([[2.0, 12.0], [0.0, 10.0]], [2, 0]));
    let labels = Batches::new(&data, 2)?.map(|batch| batch.unwrap().1.to_vec());
    assert_eq!(labels.collect::<Vec<_>>(), [vec![0, 1], vec![2]]);
    assert_eq!(Batches::drop_remainder(&data, Const::<2>)?.count(), 1);
    assert_fails(&["3 is out of range"], data.batch(&[3], 1));
    assert_fails(&["expected shape [2, 2], not [1, 2]"], data.batch(&[0], Const::<2>));
    Ok(())
}

#[test]
fn settings_that_give_no_batch_are_refused() {
    assert_fails(&["the batch size is 0"], Batches::new(Numbers(5), 0));
    assert_fails(&["has 0 samples"], Batches::new(Numbers(0), 4));
    assert_fails(
        &["5 samples, but a step needs 8"],
        Batches::drop_remainder(Numbers(5), Const::<8>),
    );
    assert_fails(&["[5, 6] samples"], Batches::new((Numbers(5), Numbers(6)), 1));
    assert_fails(&["rank 2 is out of range for 2"], shuffled(5, 1).shard(2, 2));
    assert_fails(&["2 samples, but a step needs 3"], shuffled(2, 1).shard(0, 3));
    assert_fails(&["cannot hold the order"], shuffled(usize::MAX, 1).next().unwrap());
    assert_eq!(epoch(&mut shuffled(5, usize::MAX).shard(1, 2).unwrap())[0].len(), 2);
}

#[test]
fn each_epoch_is_another_permutation_and_all_are_as_likely() {
    let mut batches = shuffled(50, 8);
    let (first, second) = (epoch(&mut batches).concat(), epoch(&mut batches).concat());
    assert_eq!((batches.epoch(), batches.steps_per_epoch(), batches.steps_done()), (2, 7, 14));
    assert_ne!(first, second);
    assert_eq!(epoch(&mut shuffled(50, 3)).concat(), first);
    assert_ne!(epoch(&mut shuffled(50, 8).shuffled(8)).concat(), first);
    assert_eq!([sorted(first), sorted(second)], [(); 2].map(|()| Vec::from_iter(0..50)));

    let (mut three, mut counts) = (shuffled(3, 3), std::collections::HashMap::new());
    (0..6000).for_each(|_| *counts.entry(epoch(&mut three)).or_insert(0) += 1);
    assert!(counts.len() == 6 && counts.values().all(|n| (880..1120).contains(n)), "{counts:?}");
}

#[test]
fn splits_are_disjoint_and_seeded() -> Result<(), Error> {
    let (train, test) = Numbers(10).random_split(0.75, 1)?;
    assert_eq!((train.num_samples()?, test.num_samples()?), (8, 2));
    assert_eq!(sorted([train.indices(), test.indices()].concat()), Vec::from_iter(0..10));
    assert_eq!(Numbers(10).random_split(0.75, 1)?.0.indices(), train.indices());
    assert_ne!(Numbers(10).random_split(0.75, 2)?.0.indices(), train.indices());
    assert_eq!(Numbers(10).subset([9, 4, 7])?.subset([2, 0])?.batch(&[0, 1], 2)?, [7, 9]);
    assert_fails(&["sample 10 is out of range for 10"], Numbers(10).subset([10]));
    assert_fails(&["sample 2 is out of range for 2"], test.batch(&[2], 1));
    assert_fails(&["NaN"], Numbers(10).random_split(f64::NAN, 1));
    Ok(())
}

#[test]
fn a_position_resumes_after_any_step_with_or_without_prefetch() -> Result<(), Error> {
    let take = |batches: &mut Batches<Numbers>, calls: usize| -> Vec<_> {
        (0..calls).map(|_| batches.next().map(Result::unwrap)).collect()
    };
    let unbroken = take(&mut shuffled(10, 4), 12);
    for (stop, depth) in (0..12).flat_map(|stop| [0, 1, 3].map(|depth| (stop, depth))) {
        let mut stopped = shuffled(10, 4).prefetch(depth);
        assert_eq!(take(&mut stopped, stop), unbroken[..stop]);
        // Another seed, and a worker that is under way, both give way to the file.
        let mut resumed = shuffled(10, 4).shuffled(0).prefetch(depth);
        take(&mut resumed, 2);
        resumed.load_bytes(&stopped.save_bytes()?)?;
        assert_eq!(resumed.steps_done(), unbroken[..stop].iter().flatten().count());
        assert_eq!(take(&mut resumed, 12 - stop), unbroken[stop..]);
    }
    let mut other = shuffled(11, 4);
    other.load_bytes(&shuffled(10, 4).save_bytes()?)?;
    assert_fails(&["10 samples, but this one has 11"], other.next().unwrap());
    Ok(())
}

#[test]
fn shares_make_up_one_order_in_equal_steps() -> Result<(), Error> {
    for (samples, ranks) in (12..40).flat_map(|samples| (1..5).map(move |ranks| (samples, ranks))) {
        let order = epoch(&mut shuffled(samples, 1)).concat();
        let together = |shares: Vec<Vec<Vec<usize>>>, steps: usize| -> Vec<usize> {
            assert!(shares.iter().all(|share| share.len() == steps));
            assert!(shares.iter().flatten().all(|batch| (1..=4).contains(&batch.len())));
            (0..steps).flat_map(|step| shares.iter().flat_map(move |s| s[step].clone())).collect()
        };
        let short = |rank| shuffled(samples, 3).shard(rank, ranks).unwrap();
        let shares = (0..ranks).map(|rank| epoch(&mut short(rank))).collect();
        assert_eq!(together(shares, short(0).steps_per_epoch()), order);

        let full = |rank| Batches::drop_remainder(Numbers(samples), Const::<3>)?.shard(rank, ranks);
        let shares = (0..ranks).map(|rank| epoch(&mut full(rank).unwrap().shuffled(7))).collect();
        let steps = samples / (3 * ranks);
        assert_eq!(together(shares, steps), order[..steps * 3 * ranks]);

        // One step on two ranks, and the rest on `ranks`.
        let mut stopped = shuffled(samples, 3).shard(0, 2)?;
        stopped.next();
        let rest = |rank| {
            let mut resumed = short(rank);
            resumed.load_bytes(&stopped.save_bytes().unwrap()).unwrap();
            epoch(&mut resumed)
        };
        assert_eq!(together((0..ranks).map(rest).collect(), rest(0).len()), order[6..]);
    }
    Ok(())
}

#[test]
fn prefetch_works_ahead_and_passes_on_errors_and_panics() -> Result<(), Error> {
    let (sender, started) = mpsc::channel();
    let watched = Watched(move |first| {
        sender.send(first).unwrap();
        assert!(first != 4, "sample {first} is broken");
        if first == 2 { Err("unreadable".into()) } else { Ok(()) }
    });
    let mut batches = Batches::new(watched, 2)?.prefetch(2);
    assert_eq!(batches.next().unwrap()?, [0, 1]);
    assert_eq!(started.iter().take(3).collect::<Vec<_>>(), [0, 2, 4]);
    assert_fails(&["unreadable"], batches.next().unwrap());
    assert_panics(&["sample 4 is broken"], || batches.next());
    Ok(())
}
