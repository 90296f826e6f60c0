// expect: 2883
// expect: 2880
use shapegrad::prelude::*;

fn main() {
    let dev = Cpu::default();
    let model: (Conv2d<1, 3, 3>, Flatten, Linear<2880, 10>) = dev.build();
    let x: Tensor<Rank4<4, 1, 33, 33>> = dev.zeros();
    let _ = model.forward(x);
}
