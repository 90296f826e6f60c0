// expect: Const<8>
// expect: Const<9>
use shapegrad::prelude::*;

#[derive(Params, Build, Sequential)]
struct Net {
    up: Linear<3, 8>,
    down: Linear<9, 2>,
}

fn main() {
    let dev = Cpu::default();
    let model: Net = dev.build();
    let x: Tensor<Rank1<3>> = dev.zeros();
    let _ = model.forward(x);
}
