// expect: axis 2
// expect: Const<3>
use shapegrad::prelude::*;

fn main() {
    let dev = Cpu::default();
    let x: Tensor<Rank2<2, 3>> = dev.zeros();
    let _ = x.sum_axis::<2>();
}
