// expect: f32
// expect: f64
use shapegrad::prelude::*;

fn main() {
    let dev = Cpu::default();
    let a: Tensor<Rank1<3>> = dev.zeros();
    let b: Tensor<Rank1<3>, f64> = dev.zeros();
    let _ = a + b;
}
