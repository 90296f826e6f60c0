// expect: float
// expect: i64
use shapegrad::prelude::*;

fn main() {
    let dev = Cpu::default();
    let x: Tensor<Rank1<3>, i64> = dev.zeros();
    let _ = x.exp();
}
