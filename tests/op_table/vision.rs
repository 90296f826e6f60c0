//! The rows for convolution, pooling, resizing, the basic layers and the losses.

use super::table::{Input, Table, between, index, real};
use crate::Dev;
use crate::erased::{Any, Dyn1, Dyn2, Dyn3, Dyn4, Given};
use shapegrad::prelude::*;

pub fn rows<E: Float>(table: &mut Table<E>) {
    convolutions(table);
    pools(table);
    layers(table);
    losses(table);
}

/// The convolution of inputs 0, 1 and, if there is one, 2. Its settings are those of both sides.
fn conv<E: Float>(given: &Given<E>, [stride, padding, dilation]: [usize; 3], groups: usize) -> Any {
    let window =
        |axis| Window::new(given.dims(1)[axis]).stride(stride).padding(padding).dilation(dilation);
    let (weight, bias) = (given.get::<Dyn4>(1), (given.count() > 2).then(|| given.get::<Dyn1>(2)));
    given.get::<Dyn4>(0).conv(weight, bias.as_ref(), (window(2), window(3)), groups).into()
}

fn weight(dims: &[usize]) -> Input {
    between(-0.5, 0.5, dims)
}

/// The size that varies is in turn each one that a kernel might tile.
fn convolutions<E: Float>(table: &mut Table<E>) {
    table.op(
        "conv by inputs",
        |n| vec![real(&[2, n, 3, 4]), weight(&[2, n, 3, 3]), real(&[2])],
        |given| conv(given, [1, 1, 1], 1),
    );
    table.op(
        "conv by outputs, strided",
        |n| vec![real(&[1, 2, 5, 4]), weight(&[n, 2, 3, 3]), real(&[n])],
        |given| conv(given, [2, 1, 1], 1),
    );
    table.op(
        "conv by width, dilated",
        |n| vec![real(&[1, 1, 3, n]), weight(&[2, 1, 3, 2])],
        |given| conv(given, [1, 2, 2], 1),
    );
    table.op(
        "conv by batch, in groups",
        |n| vec![real(&[n, 4, 2, 3]), weight(&[6, 2, 1, 2])],
        |given| conv(given, [3, 0, 1], 2),
    );
    table.op(
        "conv of one tap",
        |n| vec![real(&[2, n, 2, 2]), weight(&[n, n, 1, 1])],
        |given| conv(given, [1, 0, 1], 1),
    );
    table
        .op(
            "conv, depthwise",
            |n| vec![real(&[1, n, 3, 4]), weight(&[n, 1, 3, 3]), real(&[n])],
            |given| conv(given, [1, 1, 1], given.dims(0)[1]),
        )
        .at_least(1);
    table.op(
        "conv_transpose",
        |n| vec![real(&[1, 2, 2, 3]), weight(&[2, n, 3, 2]), real(&[2 * n])],
        |given| {
            let windows =
                (Window::new(3).stride(2).padding(1), Window::new(2).stride(3).dilation(2));
            let (x, weight) = (given.get::<Dyn4>(0), given.get::<Dyn4>(1));
            x.conv_transpose(weight, Some(&given.get(2)), windows, (1, 2), 2).into()
        },
    );
}

fn channels(n: usize) -> Vec<Input> {
    vec![real(&[1, n, 4, 5])]
}

fn width(n: usize) -> Vec<Input> {
    vec![real(&[2, 2, 3, n])]
}

fn pools<E: Float>(table: &mut Table<E>) {
    fn window(
        kernel: usize,
        stride: usize,
        padding: usize,
    ) -> (Window<usize, usize, usize>, Window<usize, usize, usize>) {
        Window::new(kernel).stride(stride).padding(padding).square()
    }
    macro_rules! pools {
        ($inputs:ident from $least:literal, |$x:ident| { $($name:literal => $op:expr,)* }) => {$(
            let op = |given: &Given<E>| {
                let $x = given.get::<Dyn4>(0);
                Any::from($op)
            };
            table.op($name, $inputs, op).at_least($least);
        )*};
    }
    pools!(channels from 0, |x| {
        "max_pool" => x.max_pool(window(2, 2, 0)),
        "max_pool, overlapping" => x.max_pool(window(3, 1, 1)),
        "max_pool, dilated" => x.max_pool(Window::new(2).dilation(2).square()),
        "min_pool" => x.min_pool(window(3, 2, 1)),
        "avg_pool" => x.avg_pool(window(3, 2, 1)),
        "adaptive_avg_pool" => x.adaptive_avg_pool((2, 3)),
        "upsample, nearest" => x.upsample((8, 7), Nearest),
    });
    pools!(width from 1, |x| {
        "max_pool by width" => x.max_pool(window(3, 2, 1)),
        "adaptive_max_pool" => x.adaptive_max_pool((2, 2)),
        "global_avg_pool" => x.global_avg_pool(),
        "global_max_pool" => x.global_max_pool(),
        "global_min_pool" => x.global_min_pool(),
        "upsample, bilinear" => x.upsample((4, 5), Bilinear),
    });
}

fn layers<E: Float>(table: &mut Table<E>) {
    /// Each layer takes a batch of `n` items with these sizes, which the shape `$S` holds.
    macro_rules! layers {
        ($($name:literal: $Layer:ty, $S:ty, [$($size:literal),*];)*) => {$(
            table.layer(
                $name,
                |n| vec![real(&[n, $($size),*])],
                |dev| dev.build::<$Layer>(),
                |layer, given| layer.forward_mut(given.get::<$S>(0)).into(),
            );
        )*};
    }
    type Dense<E> = Linear<3, 3, E, Dev>;
    layers! {
        "Conv1d": Conv1d<2, 3, 3, 2, 1, E, Dev>, Dyn3, [2, 5];
        "Conv2d": Conv2d<2, 3, 2, 1, 0, E, Dev>, Dyn4, [2, 3, 3];
        "GroupedConv2d": GroupedConv2d<2, 4, 2, 3, 2, 1, E, Dev>, Dyn4, [2, 3, 3];
        "ConvTranspose2d": ConvTranspose2d<2, 1, 3, 2, 1, 1, E, Dev>, Dyn4, [2, 2, 2];
        "PReLU, Flatten and Reshape": (PReLU<2, E, Dev>, Flatten, Reshape<Rank2<3, 2>>), Dyn3, [2, 3];
        "activations": (Dense<E>, LeakyReLU, Elu, Silu, Gelu, GeluTanh, Softplus, LogSigmoid, Sigmoid), Dyn2, [3];
        "Softmax and LogSoftmax": (Dense<E>, Softmax, LogSoftmax), Dyn2, [3];
        "Residual and Frozen": (Residual<(Dense<E>, Tanh)>, Frozen<Dense<E>>), Dyn2, [3];
        "ProjectedResidual": ProjectedResidual<(Dense<E>, ReLU), Dense<E>>, Dyn2, [3];
        "Branches and Summed": (Branches<(Dense<E>, ())>, Summed<(Tanh, Dense<E>)>), Dyn2, [3];
    }
    table.op(
        "prelu",
        |n| vec![real(&[2, n]), real(&[1])],
        |given| given.get::<Dyn2>(0).prelu(given.get::<Dyn1>(1)).into(),
    );
    table.op(
        "Dropout",
        |n| vec![real(&[2, n])],
        |given| crate::device().build::<Dropout<50>>().forward_mut(given.get::<Dyn2>(0)).into(),
    );
}

fn losses<E: Float>(table: &mut Table<E>) {
    macro_rules! losses {
        ($inputs:expr, from $least:literal, |$given:ident| $target:expr, |$x:ident, $y:ident| { $($name:literal => $op:expr,)* }) => {$(
            let op = |$given: &Given<E>| {
                let ($x, $y) = ($given.get::<Dyn2>(0), $target);
                Any::from($op)
            };
            table.op($name, $inputs, op).at_least($least);
        )*};
    }
    let pairs: fn(usize) -> Vec<Input> = |n| vec![real(&[2, n]), between(0.05, 0.95, &[2, n])];
    losses!(pairs, from 0, |given| given.get::<Dyn2>(1), |x, y| {
        "squared error" => ElementLoss::Squared.sum(x, y),
        "absolute error" => ElementLoss::Absolute.each(x, y),
        "huber_loss" => ElementLoss::Huber(0.75).each(x, y),
        "smooth_l1_loss" => ElementLoss::SmoothL1(0.75).sum(x, y),
        "bce_with_logits" => ElementLoss::BceWithLogits.each(x, y),
        "kl_div" => kl_div(x, y),
        "cross_entropy of chances" => CrossEntropy::new().smoothing(0.1).mean(x, y),
    });
    losses!(pairs, from 1, |given| given.get::<Dyn2>(1), |x, y| {
        "mse_loss" => mse_loss(x, y),
        "cross_entropy from probabilities" => CrossEntropy::from_probabilities().each(x.exp(), y),
    });
    let classes: fn(usize) -> Vec<Input> = |n| vec![real(&[3, n]), index(n, &[3])];
    losses!(classes, from 1, |given| given.constant::<Dyn1, i64>(1), |x, y| {
        "cross_entropy" => cross_entropy(x, y),
        "nll_loss" => nll_loss(x, y),
    });
    let rows: fn(usize) -> Vec<Input> = |n| vec![real(&[n, 3]), index(3, &[n])];
    losses!(rows, from 0, |given| given.constant::<Dyn1, u8>(1), |x, y| {
        "cross_entropy, ignoring" => CrossEntropy::new().ignore(1).temperature(2.0).each(x, y),
    });
    losses!(rows, from 1, |given| given.constant::<Dyn1, i32>(1), |x, y| {
        "cross_entropy, weighted" =>
            CrossEntropy::new().smoothing(0.2).class_weights(&[1.0, 0.5, 3.0]).mean(x, y),
    });
}
