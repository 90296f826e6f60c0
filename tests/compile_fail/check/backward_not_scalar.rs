// expect: scalar
// expect: Const<3>
use shapegrad::prelude::*;

fn main() {
    let dev = Cpu::default();
    let x: Tensor<Rank1<3>> = dev.zeros();
    x.trace().square().backward();
}
