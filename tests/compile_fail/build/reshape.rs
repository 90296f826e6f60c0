// expect: 6 elements
// expect: into 8
use shapegrad::prelude::*;

fn main() {
    let dev = Cpu::default();
    let x: Tensor<Rank2<2, 3>> = dev.zeros();
    let _ = x.reshape::<Rank2<4, 2>>();
}
