// expect: a matrix is needed
use shapegrad::prelude::*;

fn main() {
    let a: Tensor<Rank1<3>> = Cpu::default().zeros();
    let _ = shapegrad::linalg::inv(a);
}
