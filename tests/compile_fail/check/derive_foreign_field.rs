// expect: Settings
// expect: part of a model
use shapegrad::prelude::*;

struct Settings;

#[derive(Params)]
struct Net {
    layer: Linear<2, 2>,
    settings: Settings,
}

fn main() {}
