// expect: Const<32>
// expect: Const<1>
use shapegrad::prelude::*;

fn main() {
    let dev = Cpu::default();
    let prediction: Tensor<Rank2<32, 1>> = dev.zeros();
    let target: Tensor<Rank1<32>> = dev.zeros();
    let _ = (prediction - &target).square().mean();
}
