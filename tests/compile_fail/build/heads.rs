// expect: 10
// expect: 3 heads
use shapegrad::prelude::*;

fn main() {
    let dev = Cpu::default();
    let x: Tensor<Rank3<1, 2, 10>> = dev.zeros();
    let _ = x.split_heads::<3>();
}
