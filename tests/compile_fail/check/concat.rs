// expect: Const<3>
// expect: Const<4>
use shapegrad::prelude::*;

fn main() {
    let dev = Cpu::default();
    let a: Tensor<Rank2<2, 3>> = dev.zeros();
    let b: Tensor<Rank2<2, 4>> = dev.zeros();
    let _ = a.concat::<0>(b);
}
