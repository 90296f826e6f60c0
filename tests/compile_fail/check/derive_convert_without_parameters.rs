// expect: E: Float
// expect: D: Device
use shapegrad::prelude::*;

#[derive(Params, Convert)]
struct Net {
    layer: Linear<2, 2>,
}

fn main() {}
