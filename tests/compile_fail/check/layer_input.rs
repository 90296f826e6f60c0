// expect: Const<64>
// expect: Const<60>
use shapegrad::prelude::*;

fn main() {
    let dev = Cpu::default();
    let mut model: (Linear<64, 128>, ReLU, Linear<128, 10>) = dev.build();
    let x: Tensor<Rank2<32, 60>> = dev.zeros();
    let loss = model.forward_mut(x.trace()).square().mean();
    loss.backward();
}
