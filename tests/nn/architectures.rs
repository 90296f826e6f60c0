//! Volumes, pools that round up, padding, sampling, drop path, and the losses of detection and of
//! speech.

use super::*;

/// The types here are the claims; each layer checks its result's run-time sizes against them.
#[test]
fn the_compiler_knows_the_sizes() {
    let dev = Cpu::default();
    macro_rules! sizes {
        ($($Input:ty, $Layer:ty => $Shape:ty;)*) => {$(
            let (layer, x) = (dev.build::<$Layer>(), dev.sample_normal::<$Input, f32>());
            let y: Tensor<$Shape> = layer.forward(x.clone());
            assert_eq!(layer.forward(Value::from(x)).to_vec::<f32>().unwrap(), y.to_vec());
        )*};
    }
    sizes! {
        Rank5<2, 2, 5, 6, 7>, (Conv3d<2, 3, 3, 2, 1>, BatchNorm3d<3>) => Rank5<2, 3, 3, 3, 4>;
        Rank4<2, 5, 6, 7>, (MaxPool3d<2>, InstanceNorm3d) => Rank4<2, 2, 3, 3>;
        Rank4<2, 5, 6, 7>, CeilMode<MinPool3d<2>> => Rank4<2, 3, 3, 4>;
        Rank3<1, 2, 14>, CeilMode<MaxPool2d<3, 2>> => Rank3<1, 1, 7>;
        // A further window would start in the padding, or past the end.
        Rank2<1, 5>, CeilMode<AvgPool1d<2, 2, 1>> => Rank2<1, 3>;
        Rank2<1, 6>, CeilMode<MaxPool1d<1, 3>> => Rank2<1, 2>;
        Rank2<2, 5>, ConvTranspose1d<2, 3, 4, 2, 1> => Rank2<3, 10>;
        Rank2<2, 5>, (ReflectionPad1d<4>, CircularPad1d<1>) => Rank2<2, 15>;
        Rank3<2, 1, 3>, ReplicationPad2d<2> => Rank3<2, 5, 7>;
        Rank4<2, 18, 1, 2>, PixelShuffle<3> => Rank4<2, 2, 3, 6>;
        Rank3<2, 3, 6>, PixelUnshuffle<3> => Rank3<18, 1, 2>;
        Rank3<1, 2, 3>, Upsample<2, AlignCorners<Bicubic>> => Rank3<1, 4, 6>;
        Rank3<2, 3, 4>, (BiLstm<4, 3, 2>, StackedGru<6, 2, 2>, Lstm<2, 5>) => Rank3<2, 3, 5>;
    }
}

#[test]
fn drop_path_drops_whole_samples_and_only_in_training() {
    let dev = Cpu::seeded(0);
    let (mut layer, x) = (dev.build::<DropPath<75>>(), dev.ones::<Rank2<400, 3>, f32>());
    assert_eq!(layer.forward(x.clone()).array(), x.array());
    let samples = layer.forward_mut(x).array();
    let count = |value: f32| samples.iter().filter(|&&sample| sample == [value; 3]).count();
    assert_eq!(count(0.0) + count(4.0), 400);
    assert!((70..130).contains(&count(4.0)), "{} are kept", count(4.0));
}

#[test]
fn extreme_points_of_a_grid_have_stated_results() {
    let dev = Cpu::default();
    let x = dev.tensor([[[[f32::INFINITY, 2.0]]]]);
    let grid = dev.tensor([[[[f32::NEG_INFINITY, 0.0], [1e30, 0.0], [f32::NAN, 0.0]]]]);
    for options in [GridSample::bilinear(), GridSample::nearest()] {
        let y = x.clone().grid_sample(&grid, options).to_vec();
        assert!(y[..2] == [0.0, 0.0] && y[2].is_nan(), "{y:?}");
        let y = x.clone().grid_sample(&grid, options.border()).to_vec();
        assert!(y[..2] == [f32::INFINITY, 2.0] && y[2].is_nan(), "{y:?}");
    }
}

#[test]
fn ctc_ignores_its_padding_and_gives_an_impossible_target_no_gradient() {
    let dev = Cpu::default();
    let (half, nan) = (0.5f64.ln(), f64::NAN);
    let x = dev.tensor([[[half, half], [half, half], [nan, nan]]; 2]);
    let (targets, steps) = (dev.tensor([[1i64, -100], [1, 1]]), dev.tensor([2i64, 2]));
    let losses = Ctc::new().each(x.trace(), targets, steps, dev.tensor([1i64, 2]));
    // Three of the four paths spell the first target. The second needs a blank in the middle.
    close(&losses.to_vec(), &[-0.75f64.ln(), f64::INFINITY]);
    let mut expected = vec![-1.0 / 3.0, -2.0 / 3.0, -1.0 / 3.0, -2.0 / 3.0];
    expected.resize(12, 0.0);
    close(&losses.sum().backward().get(&x).to_vec(), &expected);
}

#[test]
fn mistakes_are_errors_that_name_the_cause() {
    let dev = Cpu::default();
    let zeros = |dims: &[usize]| Value::from(0.0f32).broadcast(dims);
    let fails = |words, value: Value| assert_fails(&[words], value.into_result());
    let conv: Conv3d<2, 1, 3> = dev.build();
    fails("takes 2 channels", conv.forward(zeros(&[3, 3, 3, 3])));
    fails("larger than its depth of 2", conv.forward(zeros(&[2, 2, 3, 3])));
    fails("[channels, depth, height, width]", conv.forward(zeros(&[3, 3, 3])));
    fails(
        "a stride or more larger",
        CeilMode(MaxPool1d::<4, 2>::default()).forward(zeros(&[1, 2])),
    );
    fails("at least 4, not 3", zeros(&[3]).pad_with(0, 3, 0, PadMode::Reflect));
    fails("at least 4, not 3", zeros(&[3]).pad_with(0, 0, 4, PadMode::Circular));
    fails("at least 1, not 0", zeros(&[0]).pad_with(0, 1, 0, PadMode::Replicate));
    fails("size 6 does not divide into 4", PixelShuffle::<2>.forward(zeros(&[6, 1, 1])));
    fails("more than 1 element", InstanceNorm2d::default().forward(zeros(&[2, 3, 1, 1])));
    for (x, grid) in [([1, 1, 2, 2], [1, 2, 2, 3]), ([1, 1, 2, 2], [2; 4]), ([2, 1, 0, 2], [2; 4])]
    {
        fails(
            "[batch, rows, columns, 2]",
            zeros(&x).grid_sample(zeros(&grid), GridSample::default()),
        );
    }
    for (words, alpha, gamma) in [("alpha", Some(-1.0), 2.0), ("gamma", None, -1.0)] {
        fails(
            words,
            zeros(&[1]).element_loss(zeros(&[1]), ElementLoss::SigmoidFocal { alpha, gamma }),
        );
    }
    for (words, blank, [label, steps, labels]) in [
        ("blank 3 is not one of 3", 3, [1i64, 2, 1]),
        ("holds the blank", 1, [1, 2, 1]),
        ("index 3 is out of range", 0, [3, 2, 1]),
        ("an input length", 0, [1, 3, 1]),
        ("a target length", 0, [1, 2, -1]),
    ] {
        let (targets, options) = (dev.tensor([[label]]), Ctc::new().blank(blank));
        fails(words, zeros(&[1, 2, 3]).ctc_loss(targets, vec![steps], vec![labels], options));
    }
}
