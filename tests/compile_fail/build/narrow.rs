// expect: 5
// expect: 4
use shapegrad::prelude::*;

fn main() {
    let dev = Cpu::default();
    let x: Tensor<Rank1<4>> = dev.zeros();
    let _ = x.narrow::<0, 5>(0);
}
