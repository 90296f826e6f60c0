// expect: Const<128>
// expect: Const<100>
use shapegrad::prelude::*;

fn main() {
    let dev = Cpu::default();
    let model: (Linear<64, 128>, ReLU, Linear<100, 10>) = dev.build();
    let x: Tensor<Rank2<32, 64>> = dev.zeros();
    let _ = model.forward(x);
}
