// expect: 10
// expect: 3 parts
use shapegrad::prelude::*;

fn main() {
    let dev = Cpu::default();
    let x: Tensor<Rank1<10>> = dev.zeros();
    let _ = x.chunk::<0, 3>();
}
