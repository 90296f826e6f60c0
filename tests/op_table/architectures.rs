//! The rows for volumes, padding, sampling, stacks of recurrent layers, and the losses of detection
//! and of speech.

use super::table::{Input, Table, between, index, real};
use crate::Dev;
use crate::erased::{Any, Dyn1, Dyn2, Dyn3, Dyn4, Given};
use shapegrad::prelude::*;

type Dyn5 = (usize, usize, usize, usize, usize);

pub fn rows<E: Float>(table: &mut Table<E>) {
    rearrangements(table);
    layers(table);
    sampling(table);
    losses(table);
}

fn rearrangements<E: Float>(table: &mut Table<E>) {
    macro_rules! ops {
        ($inputs:expr, $Shape:ty, from $least:literal, |$x:ident| { $($name:literal => $op:expr,)* }) => {$(
            let op = |given: &Given<E>| {
                let $x = given.get::<$Shape>(0);
                Any::from($op)
            };
            table.op($name, $inputs, op).at_least($least);
        )*};
    }
    let width: fn(usize) -> Vec<Input> = |n| vec![real(&[1, 2, 4, n])];
    ops!(width, Dyn4, from 3, |x| {
        "ReflectionPad2d" => ReflectionPad2d::<2>.forward(x),
        "CircularPad2d" => CircularPad2d::<1>.forward(x),
    });
    ops!(width, Dyn4, from 2, |x| {
        "CeilMode of a maximum" => CeilMode(MaxPool2d::<3, 2>::default()).forward(x),
    });
    ops!(width, Dyn4, from 1, |x| {
        "pad_with, replicating" => x.pad_with::<3, 4, 1>(PadMode::Replicate),
        "CeilMode of a mean" => CeilMode(AvgPool2d::<3, 2, 1>::default()).forward(x),
        "Bicubic" => x.upsample((3, 5), Bicubic),
        "Bicubic, with aligned corners" => x.upsample((6, 5), AlignCorners(Bicubic)),
        "Bilinear, with aligned corners" => x.upsample((1, 5), AlignCorners(Bilinear)),
    });
    ops!(|n| vec![real(&[n, 4, 2, 2])], Dyn4, from 0, |x| {
        "PixelShuffle" => PixelShuffle::<2>.forward(x),
        "PixelUnshuffle" => PixelUnshuffle::<2>.forward(x),
        "DropPath" => crate::device().build::<DropPath<40>>().forward_mut(x),
    });
    ops!(|n| vec![real(&[2, n, 4, 5])], Dyn4, from 0, |x| {
        "InstanceNorm" => {
            let mut norm = InstanceNorm2d::default();
            norm.eps = super::sequence::EPSILON;
            norm.forward(x)
        },
    });
    ops!(|n| vec![real(&[1, 2, n, 2, 3])], Dyn5, from 2, |x| {
        "MaxPool3d" => MaxPool3d::<2, 1>::default().forward(x),
        "AvgPool3d" => AvgPool3d::<3, 2, 1>::default().forward(x),
    });
}

fn layers<E: Float>(table: &mut Table<E>) {
    table
        .layer(
            "Conv3d",
            |n| vec![real(&[1, 2, n, 2, 2])],
            |dev| dev.build::<Conv3d<2, 2, 3, 1, 1, E, Dev>>(),
            |layer, given| layer.forward(given.get::<Dyn5>(0)).into(),
        )
        .at_least(1);
    table.op(
        "Conv3d in groups",
        |n| vec![real(&[n, 2, 4, 2, 2]), real(&[4, 1, 2, 1, 2]), real(&[4])],
        |given| {
            let through = Window::new(2).stride(2).padding(1).dilation(2);
            let windows = (through, Window::new(1), Window::new(2));
            given.get::<Dyn5>(0).conv(given.get::<Dyn5>(1), Some(&given.get(2)), windows, 2).into()
        },
    );
    table
        .layer(
            "ConvTranspose1d",
            |n| vec![real(&[2, 2, n])],
            |dev| dev.build::<ConvTranspose1d<2, 3, 3, 2, 1, 1, E, Dev>>(),
            |layer, given| layer.forward(given.get::<Dyn3>(0)).into(),
        )
        .at_least(1);
    table.layer(
        "BiGru",
        |n| vec![real(&[1, n, 2]), real(&[4, 1, 2])],
        |dev| dev.build::<BiGru<2, 2, 2, E, Dev>>(),
        |gru, given| {
            let (y, hidden) = gru.forward((given.get::<Dyn3>(0), Some(given.get(1))));
            vec![y.flatten::<0>(), hidden.flatten::<0>()].concat::<0>().into()
        },
    );
}

fn sampling<E: Float>(table: &mut Table<E>) {
    fn sample<E: Float>(given: &Given<E>, options: GridSample) -> Any {
        given.get::<Dyn4>(0).grid_sample(given.get::<Dyn4>(1), options).into()
    }
    let points = |n| vec![real(&[2, 2, 3, 4]), between(-1.5, 1.5, &[2, 2, n, 2])];
    let channels = |n| vec![real(&[2, n, 2, 3]), between(-3.5, 3.5, &[2, 2, 2, 2])];
    table.op("grid_sample", points, |given| sample(given, GridSample::bilinear()));
    table.op("grid_sample, nearest", points, |given| sample(given, GridSample::nearest().border()));
    table.op("grid_sample, reflected", channels, |given| {
        sample(given, GridSample::bilinear().reflection().align_corners())
    });
}

fn losses<E: Float>(table: &mut Table<E>) {
    table.op(
        "sigmoid_focal_loss",
        |n| vec![real(&[2, n]), between(0.05, 0.95, &[2, n])],
        |given| {
            let loss = ElementLoss::SigmoidFocal { alpha: Some(0.25), gamma: 1.5 };
            loss.each(given.get::<Dyn2>(0), given.get::<Dyn2>(1)).into()
        },
    );
    table.op(
        "ctc_loss",
        |n| vec![real(&[n, 4, 3]), index(2, &[n, 2]), index(4, &[n]), index(3, &[n])],
        |given| {
            let (x, targets) = (given.get::<Dyn3>(0), given.constant::<Dyn2, i64>(1));
            let [steps, labels] = [2, 3].map(|n| given.constant::<Dyn1, i64>(n));
            Ctc::new().blank(2).zero_infinity().each(x, targets, steps + 1, labels).into()
        },
    );
}
