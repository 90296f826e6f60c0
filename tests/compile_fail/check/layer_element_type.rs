// expect: cannot take
// expect: f64
use shapegrad::prelude::*;

fn main() {
    let dev = Cpu::default();
    let layer: Linear<3, 2> = dev.build();
    let x: Tensor<Rank1<3>, f64> = dev.zeros();
    let _ = layer.forward(x);
}
