// expect: 31
// expect: 28
use shapegrad::prelude::*;

fn main() {
    let dev = Cpu::default();
    let layer: Conv2d<1, 8, 31, 1, 1> = dev.build();
    let _ = layer.forward(dev.zeros::<Rank4<4, 1, 28, 28>, f32>());
}
