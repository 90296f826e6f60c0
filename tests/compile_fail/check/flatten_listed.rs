// expect: Const<1568>
// expect: Const<1024>
use shapegrad::prelude::*;

fn main() {
    let dev = Cpu::default();
    let model: (Conv2d<1, 8, 3, 1, 1>, MaxPool2d<2>, Flatten, Linear<1024, 10>) = dev.build();
    let x: Tensor<Rank4<4, 1, 28, 28>> = dev.zeros();
    let _ = model.forward(x);
}
