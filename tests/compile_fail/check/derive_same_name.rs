// expect: two fields
// expect: `up`
use shapegrad::prelude::*;

#[derive(Params)]
struct Net {
    up: Linear<2, 2>,
    #[shapegrad(rename = "up")]
    down: Linear<2, 2>,
}

fn main() {}
