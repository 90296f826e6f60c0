// expect: Const<1>
// expect: differ
use shapegrad::prelude::*;

fn main() {
    let dev = Cpu::default();
    let prediction: Tensor<Rank2<3, 1>> = dev.zeros();
    let _ = mse_loss(prediction, dev.tensor([1.0f32, 2.0, 3.0]));
}
