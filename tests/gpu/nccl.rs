//! NCCL's collectives, with a process for each GPU and no MPI.

use crate::common::child::{assert_passed, only};
use crate::device;
use shapegrad::cuda::Nccl;
use shapegrad::prelude::*;
use std::process::Stdio;
use std::{env, thread};

/// Set in the second rank, to the bytes of the group's id.
const ID: &str = "SHAPEGRAD_TEST_NCCL_ID";

/// A group of one.
pub fn alone() -> Nccl {
    Nccl::join(&device(), Nccl::unique_id().unwrap(), 0, 1).unwrap()
}

fn check<E: Number>(group: &Nccl, dev: &Cuda, rank: usize, size: usize, len: usize) {
    let element = |rank: usize, n: usize| ((n + 3) * (rank + 2) % 7) as f64;
    let of_rank = |rank| (0..len).map(|n| element(rank, n)).collect::<Vec<_>>();
    let read = |values: Vec<E>| values.into_iter().map(E::to).collect::<Vec<f64>>();
    let x = dev.tensor_from_vec(of_rank(rank), (len,)).unwrap().cast::<E>();

    let folds: [fn(f64, f64) -> f64; 3] = [|a, b| a + b, f64::max, f64::min];
    for (found, fold) in group.all_reduce(&x).into_iter().zip(folds) {
        let expected = (0..len).flat_map(|n| (0..size).map(|rank| element(rank, n)).reduce(fold));
        assert!(read(found.unwrap().to_vec()).into_iter().eq(expected), "all_reduce");
    }
    for root in 0..size {
        assert!(read(group.broadcast(&x, root).unwrap().to_vec()) == of_rank(root), "broadcast");
    }
    let gathered = read(group.all_gather(&x).unwrap().to_vec());
    assert!(gathered.into_iter().eq((0..size).flat_map(of_rank)), "all_gather");
}

pub fn check_collectives(group: &Nccl, dev: &Cuda, rank: usize, size: usize) {
    check::<f32>(group, dev, rank, size, 70_001);
    check::<f64>(group, dev, rank, size, 1);
    check::<bf16>(group, dev, rank, size, 33);
    check::<i32>(group, dev, rank, size, 5);
}

#[test]
#[ignore = "needs a GPU and NCCL"]
fn one_gpu() {
    check_collectives(&alone(), &device(), 0, 1);
}

#[test]
#[ignore = "needs two GPUs and NCCL"]
fn two_gpus() -> Result<(), Error> {
    let work = |rank, id| {
        let dev = Cuda::new(rank)?;
        check_collectives(&Nccl::join(&dev, id, rank, 2)?, &dev, rank, 2);
        dev.synchronize()
    };
    if let Ok(id) = env::var(ID) {
        let id: Vec<u8> = id.split(' ').map(|byte| byte.parse().unwrap()).collect();
        return work(1, id.try_into().unwrap());
    }
    assert!(Cuda::count()? >= 2, "this needs two GPUs");
    let id = Nccl::unique_id()?;
    let mut command = only(thread::current().name().unwrap(), None);
    command.env(ID, id.map(|byte| byte.to_string()).join(" "));
    let second = command.stdout(Stdio::piped()).spawn()?;
    // If the second rank fails, the first waits for it for ever, so it must not hold up the test.
    let first = thread::spawn(move || work(0, id));
    assert_passed(second.wait_with_output()?);
    first.join().unwrap()
}
