// expect: f32
// expect: i32
use shapegrad::prelude::*;

fn main() {
    let dev = Cpu::default();
    let x: Tensor<Rank1<3>> = dev.zeros();
    let _ = x + 1i32;
}
