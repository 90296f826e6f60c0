// expect: 5
// expect: 4
use shapegrad::prelude::*;

fn main() {
    let dev = Cpu::default();
    let x: Tensor<Rank3<1, 2, 10>> = dev.zeros();
    let bias: Tensor<Rank1<4>> = dev.zeros();
    let _ = x.split_heads::<2>() + bias;
}
