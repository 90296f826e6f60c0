// expect: right-hand side
// expect: Const<3>
// expect: Const<4>
use shapegrad::prelude::*;

fn main() {
    let dev = Cpu::default();
    let a: Tensor<Rank2<3, 3>> = dev.zeros();
    let b: Tensor<Rank1<4>> = dev.zeros();
    let _ = shapegrad::linalg::solve(a, b);
}
