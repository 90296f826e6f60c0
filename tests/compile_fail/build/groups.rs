// expect: 6
// expect: 4
use shapegrad::prelude::*;

fn main() {
    let _: GroupedConv2d<6, 6, 4, 3> = Cpu::default().build();
}
