// expect: unknown option
use shapegrad::prelude::*;

#[derive(Params)]
struct Net {
    #[shapegrad(ignore)]
    layer: Linear<2, 2>,
}

fn main() {}
