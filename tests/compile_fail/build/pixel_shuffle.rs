// expect: 6 channels
// expect: blocks of 4
use shapegrad::prelude::*;

fn main() {
    let _ = PixelShuffle::<2>.forward(Cpu::default().zeros::<Rank3<6, 5, 5>, f32>());
}
