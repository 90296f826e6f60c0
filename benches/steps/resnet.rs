//! ResNet-20, with stages of `A`, `B` and `C` channels.

use shapegrad::prelude::*;

pub type ConvNorm<
    const I: usize,
    const O: usize,
    const K: usize,
    const S: usize,
    const P: usize,
    E,
    D,
> = (Conv2dNoBias<I, O, K, S, P, E, D>, BatchNorm2d<O, E, D>);

type Body<const I: usize, const O: usize, const S: usize, E, D> =
    (ConvNorm<I, O, 3, S, 1, E, D>, ReLU, ConvNorm<O, O, 3, 1, 1, E, D>);

pub type Basic<const C: usize, E, D> = (Residual<Body<C, C, 1, E, D>>, ReLU);

pub type Halving<const I: usize, const O: usize, E, D> =
    (ProjectedResidual<Body<I, O, 2, E, D>, ConvNorm<I, O, 1, 2, 0, E, D>>, ReLU);

pub type ResNet<const A: usize, const B: usize, const C: usize, E, D> = (
    (ConvNorm<3, A, 3, 1, 1, E, D>, ReLU, [Basic<A, E, D>; 3]),
    (Halving<A, B, E, D>, [Basic<B, E, D>; 2]),
    (Halving<B, C, E, D>, [Basic<C, E, D>; 2]),
    (GlobalAvgPool, Linear<C, 10, E, D>),
);
