//! The collectives, and the group itself.

use crate::common::assert_fails;
use crate::launch::{as_rank, launch, launch_with};
use shapegrad::prelude::*;
use std::process::Command;

fn collectives(group: &ProcessGroup, size: &str) -> Result<(), Error> {
    let (dev, rank, size) = (Cpu::default(), group.rank(), size.parse::<usize>().unwrap());
    assert_eq!((group.size(), group.local_rank()), (size, rank));
    assert_fails(&["already been started"], ProcessGroup::init());
    group.barrier()?;

    let of = |rank: usize| [[rank as f32, 1.0], [-(rank as f32), 2.0]];
    let [[a, b], [c, d]] = of(rank);
    let strided = dev.tensor([[a, c], [b, d]]).transpose::<0, 1>();
    let (count, last, sum) = (size as f32, (size - 1) as f32, (0..size).sum::<usize>() as f32);
    assert_eq!(group.broadcast(&strided, size - 1)?.array(), of(size - 1));
    let reduced = |op| group.all_reduce(&strided, op).unwrap().array();
    assert_eq!(reduced(ReduceOp::Sum), [[sum, count], [-sum, 2.0 * count]]);
    assert_eq!(reduced(ReduceOp::Max), [[last, 1.0], [0.0, 2.0]]);
    assert_eq!(reduced(ReduceOp::Min), [[0.0, 1.0], [-last, 2.0]]);
    let gathered: Vec<_> = group.all_gather(&strided)?.iter().map(Tensor::array).collect();
    assert_eq!(gathered, (0..size).map(of).collect::<Vec<_>>());

    // In f16, 2048 + 1 is 2048.
    let half = dev.tensor(f16::from_f32(if rank == 0 { 2048.0 } else { 1.0 }));
    assert_eq!(group.all_reduce(&half, ReduceOp::Sum)?.item().to_f32(), 2048.0 + last);
    let wrapped = group.all_reduce(&dev.tensor(200u8), ReduceOp::Sum)?;
    assert_eq!(wrapped.item(), (200 * size) as u8);
    assert!(group.broadcast(&dev.tensor(rank == 0), 0)?.item());
    let empty: Tensor<Rank2<0, 3>> = dev.zeros();
    assert_eq!(group.all_reduce(&empty, ReduceOp::Sum)?.dims(), [0, 3]);
    assert_eq!(group.broadcast(&empty, 0)?.dims(), [0, 3]);
    assert_eq!(group.all_gather(&empty)?.len(), size);

    let expected = if size == 1 { 10.0 } else { (10.0 + 3.0 * 20.0) / 4.0 };
    assert_eq!(group.average([10.0, 20.0, f64::NAN][rank], [1, 3, 0][rank])?, expected);
    assert_fails(&["no rank has any samples"], group.average(1.0, 0));
    assert_fails(&["rank 7 is out of range"], group.broadcast(&empty, 7));

    let cores = std::thread::available_parallelism().unwrap().get();
    let threads =
        group.all_reduce(&dev.tensor(rayon::current_num_threads() as i64), ReduceOp::Sum)?;
    assert_eq!(threads.item() as usize, cores.max(size));
    Ok(())
}

#[test]
fn three_ranks_exchange_tensors_and_share_the_cores() {
    if !as_rank(collectives) {
        launch(3, "3").passes();
    }
}

#[test]
fn without_a_launcher_it_is_a_group_of_one() {
    if !as_rank(collectives) {
        launch_with(&mut Command::new("env"), "1").passes();
    }
}

#[test]
fn ranks_that_disagree_all_get_an_error_and_can_go_on() {
    let work = |group: &ProcessGroup, _: &str| {
        let (dev, rank) = (Cpu::seeded(group.rank() as u64), group.rank());
        let x = dev.zeros_shaped::<_, f32>((2 + rank,))?;
        assert_fails(&["f32[2] on the CPU, where rank 1"], group.all_reduce(&x, ReduceOp::Sum));
        let outcome = if rank == 0 { group.barrier() } else { group.average(1.0, 1).map(drop) };
        assert_fails(&["Rank 0 has `barrier`, where rank 1 has `average`"], outcome);

        let layer = |outputs: usize| Dense::<usize, usize>::new(&dev, (3, outputs)).unwrap();
        let mut model = vec![layer(3), layer(4 + rank)];
        let before = model[0].weight.to_vec();
        assert_fails(&["rank 1 has `1.weight` of f32[5, 3]"], group.synchronize(&dev, &mut model));
        assert_eq!(model[0].weight.to_vec(), before);
        model.truncate(1 + rank);
        assert_fails(
            &["nothing more, where rank 1 has `1.weight`"],
            group.synchronize(&dev, &mut model),
        );
        let mut pair = [layer(3), layer(3)];
        if rank == 1 {
            pair[1].weight = pair[0].weight.tied();
        }
        assert_fails(&["`1.weight = 0.weight`"], group.synchronize(&dev, &mut pair));
        group.barrier()
    };
    if !as_rank(work) {
        launch(2, "").passes();
    }
}
