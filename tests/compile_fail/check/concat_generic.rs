// expect: cannot do compile-time arithmetic on `shapegrad::Const<C>`
use shapegrad::prelude::*;

fn longer<const C: usize>(wide: Tensor<(Scaled<2, C>,)>, more: Tensor<Rank1<3>>) {
    let _ = wide.concat::<0>(more);
}

fn main() {}
