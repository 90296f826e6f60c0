// expect: square
// expect: Const<3>
// expect: Const<4>
use shapegrad::prelude::*;

fn main() {
    let a: Tensor<Rank3<2, 3, 4>> = Cpu::default().zeros();
    let _ = shapegrad::linalg::cholesky(a);
}
