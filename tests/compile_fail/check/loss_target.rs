// expect: Const<32>
// expect: Const<30>
use shapegrad::prelude::*;

fn main() {
    let dev = Cpu::default();
    let logits: Tensor<Rank2<32, 10>> = dev.zeros();
    let labels: Tensor<Rank1<30>, i64> = dev.zeros();
    let _ = cross_entropy(logits, &labels);
}
