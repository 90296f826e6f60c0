// expect: axis 1
// expect: twice
use shapegrad::prelude::*;

fn main() {
    let dev = Cpu::default();
    let x: Tensor<Rank3<2, 3, 4>> = dev.zeros();
    let _ = x.permute::<1, 0, -2>();
}
