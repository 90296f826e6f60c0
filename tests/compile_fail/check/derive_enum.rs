// expect: must be a struct
use shapegrad::prelude::*;

#[derive(Build)]
enum Net {
    Small(Linear<2, 2>),
}

fn main() {}
