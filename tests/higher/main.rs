//! Transforms, higher derivatives, declarations, custom ops and checkpointing.

mod anomalies;
mod checkpoints;
#[path = "../common/mod.rs"]
mod common;
mod custom_ops;
mod declarations;
mod gradchecks;
mod tapes;
mod transforms;

use shapegrad::prelude::*;

type Pair<T = NoneTape> = Tensor<Rank1<2>, f64, Cpu, T>;

fn pair(a: f64, b: f64) -> Pair {
    Cpu::default().tensor([a, b])
}
