//! Convolutions, pools and upsampling.

use super::*;

#[derive(Clone, Debug, Params, Build, Convert)]
struct Block<const C: usize, E: Float = f32, D: Device = Cpu> {
    wide: Conv2dNoBias<C, C, 5, 1, 2, E, D>,
    narrow: Conv2d<C, C, 1, 1, 0, E, D>,
}

impl<const C: usize, B: Axis, H: Extent, W: Extent, E: Float, D: Device, T: Tape>
    Module<Tensor<(B, Const<C>, H, W), E, D, T>> for Block<C, E, D>
{
    type Output = Tensor<(B, Const<C>, H, W), E, D, T>;

    fn try_forward(&self, x: Self::Output) -> Result<Self::Output, Error> {
        Ok(self.narrow.try_forward(self.wide.try_forward(x.clone())?.relu())? + x)
    }
}

#[test]
fn a_generic_residual_block_takes_any_image() -> Result<(), Error> {
    let dev = Cpu::default();
    let blocks: [Block<2>; 2] = dev.build();
    let _: Tensor<Rank4<1, 2, 3, 7>> = blocks.forward(dev.zeros::<Rank4<1, 2, 3, 7>, f32>());
    let y = blocks.cast::<bf16>().forward(dev.zeros_shaped((3, Const::<2>, 4, 5))?);
    assert_eq!(y.dims(), [3, 2, 4, 5]);
    Ok(())
}

/// The types here are the claims; each layer checks its result's run-time sizes against them.
#[test]
fn the_compiler_and_the_kernels_agree_on_sizes() {
    let dev = Cpu::default();
    let x: Tensor<Rank4<2, 4, 11, 12>> = dev.sample_normal();
    macro_rules! sizes {
        ($($Layer:ty => $Shape:ty;)*) => {$(
            let y: Tensor<$Shape> = dev.build::<$Layer>().forward(x.clone());
            assert_eq!(y.dims(), &<$Shape>::default().to_dims()[..]);
        )*};
    }
    sizes! {
        Conv2d<4, 3, 3, 2, 1> => Rank4<2, 3, 6, 6>;
        Conv2d<4, 3, 1, 2> => Rank4<2, 3, 6, 6>;
        Conv2d<4, 3, 11, 5> => Rank4<2, 3, 1, 1>;
        Conv2d<4, 3, 2, 1, 3> => Rank4<2, 3, 16, 17>;
        GroupedConv2d<4, 6, 2, 3> => Rank4<2, 6, 9, 10>;
        Convolution<Const<4>, Const<1>, (ConstWindow<3, 1, 0, 4>, ConstWindow<1, 3>)> => Rank4<2, 1, 3, 4>;
        ConvTranspose2d<4, 3, 3, 2, 1, 1> => Rank4<2, 3, 22, 24>;
        ConvTranspose2d<4, 3, 3, 1, 1> => Rank4<2, 3, 11, 12>;
        ConvTranspose2d<4, 3, 1, 3, 2> => Rank4<2, 3, 27, 30>;
        MaxPool2d<2> => Rank4<2, 4, 5, 6>;
        MinPool2d<3, 2, 1> => Rank4<2, 4, 6, 6>;
        AvgPool2d<3, 1, 1> => Rank4<2, 4, 11, 12>;
        AdaptiveAvgPool2d<1> => Rank4<2, 4, 1, 1>;
        AdaptiveMaxPool2d<3, 20> => Rank4<2, 4, 3, 20>;
        GlobalAvgPool => Rank2<2, 4>;
        Upsample<3, Bilinear> => Rank4<2, 4, 33, 36>;
        Flatten => Rank2<2, 528>;
        (Reshape<Rank2<4, 132>>, Conv1d<4, 5, 5, 3>, MaxPool1d<2>) => Rank3<2, 5, 21>;
    }
}

#[test]
fn one_image_gives_what_a_batch_of_one_does() {
    let dev = Cpu::default();
    let model: (
        Conv2d<2, 3, 3>,
        MaxPool2d<2>,
        ConvTranspose2d<3, 2, 2, 2>,
        Upsample,
        GlobalMaxPool,
    ) = dev.build();
    let image: Tensor<Rank3<2, 6, 8>> = dev.sample_normal();
    let batch = image.clone().reshape::<Rank4<1, 2, 6, 8>>();
    assert_eq!([model.forward(image).array()], model.forward(batch).array());
}

#[test]
fn an_empty_batch_has_zero_gradients() -> Result<(), Error> {
    let dev = Cpu::default();
    let model: (Conv2d<2, 3, 3>, MaxPool2d<2>, ConvTranspose2d<3, 2, 2, 2>, Upsample, Flatten) =
        dev.build();
    let y = model.forward(dev.zeros_shaped((0, Const::<2>, Const::<6>, Const::<6>))?.traced());
    assert_eq!(y.dims(), [0, 128]);
    assert_eq!(y.sum().backward().get(&model.0.weight).to_vec(), [0.0; 54]);
    Ok(())
}

#[test]
fn weights_have_pytorchs_layout_and_range() {
    let dev = Cpu::default();
    let grouped: GroupedConv2d<8, 64, 2, 3> = dev.build();
    let transposed: ConvTranspose2d<32, 4, 3> = dev.build();
    assert_eq!([grouped.weight.dims(), transposed.weight.dims()], [[64, 4, 3, 3], [32, 4, 3, 3]]);
    for largest in [grouped.weight.detach().abs().max(), transposed.weight.detach().abs().max()] {
        assert!((0.16..=1.0 / 6.0).contains(&largest.item()), "the fan-in is 36");
    }
    assert_eq!(paths(&dev.build::<Block<2>>()), ["wide.weight", "narrow.weight", "narrow.bias"]);
    assert_eq!(dev.build::<PReLU<2>>().weight.array(), [0.25; 2]);
}

#[test]
fn windows_that_do_not_fit_are_errors_with_the_numbers() -> Result<(), Error> {
    let dev = Cpu::default();
    let x = || dev.zeros_shaped::<_, f32>((3, 4, 9)).expect("a small image");
    assert_fails(&["[7, 7]", "[4, 9]"], dev.build::<Conv2d<3, 1, 7, 1, 1>>().try_forward(x()));
    assert_fails(&["5 channels", "has 3"], dev.build::<Conv2d<5, 1, 1>>().try_forward(x()));
    assert_fails(&["[5, 5]", "[4, 9]"], MaxPool2d::<5>::default().try_forward(x()));
    assert_fails(&["padding [2, 2]"], AvgPool2d::<2, 2, 2>::default().try_forward(x()));
    assert_panics(&["stride 0"], || x().max_pool(Window::new(2).stride(0).square()));
    assert_panics(&["kernel 1844"], || x().max_pool(Window::new(usize::MAX).square()));
    let gappy = Window::new(2).dilation(5).padding(1);
    assert_panics(&["only padding", "[4, 9]"], || x().max_pool(gappy.square()));
    assert_panics(&["[4, 9]", "[0, 3]"], || x().upsample((0, 3), Nearest));
    assert_fails(
        &["stride [2, 2]"],
        dev.build::<ConvTranspose2d<3, 1, 1, 2, 0, 2>>().try_forward(x()),
    );
    assert_fails(&["no pixels"], dev.build::<ConvTranspose2d<3, 1, 1, 1, 2>>().try_forward(x()));

    type Wide = Convolution<usize, usize, SquareWindow<1>>;
    assert_fails(
        &["4 channels", "3 groups"],
        Wide::with_windows(&dev, (6, 4), Default::default(), 3),
    );
    assert_eq!(Wide::new(&dev, (3, 2))?.forward(x()).dims(), [2, 4, 9]);
    Ok(())
}

#[test]
fn a_max_pool_gives_its_winner_the_whole_gradient() {
    let dev = Cpu::default();
    let gradient = |image: [[f32; 2]; 2], padding: usize| {
        let x = dev.tensor([image]);
        let y = x.trace().max_pool(Window::new(2).stride(2).padding(padding).square());
        y.sum().backward().get(&x).array()[0]
    };
    assert_eq!(gradient([[1.0, 2.0], [3.0, 4.0]], 0), [[0.0, 0.0], [0.0, 1.0]]);
    assert_eq!(gradient([[1.0, 4.0], [4.0, 4.0]], 0), [[0.0, 1.0], [0.0, 0.0]]);
    assert_eq!(gradient([[1.0, 2.0], [f32::NAN, 4.0]], 0), [[0.0, 0.0], [1.0, 0.0]]);
    assert_eq!(gradient([[f32::NEG_INFINITY; 2]; 2], 1), [[1.0; 2]; 2], "padding never wins");

    let x = dev.tensor([[[1.0f32, 2.0], [3.0, 4.0]]]);
    let by_layer = MaxPool2d::<2>::default().forward(x.trace());
    assert_eq!(by_layer.sum().backward().get(&x).to_vec(), [0.0, 0.0, 0.0, 1.0]);
}

#[test]
fn the_other_pools_take_what_their_names_say() {
    let x = Cpu::default().tensor([[[1.0f64, 5.0, 2.0], [4.0, 3.0, 9.0]]]);
    close(&x.clone().min_pool(Window::new(2).square()).to_vec(), &[1.0, 2.0]);
    close(&x.clone().adaptive_max_pool((1, 2)).to_vec(), &[5.0, 9.0]);
    close(&x.clone().global_min_pool().to_vec(), &[1.0]);
    close(&x.clone().global_max_pool().to_vec(), &[9.0]);
    close(&x.clone().global_avg_pool().to_vec(), &[4.0]);
    close(&x.clone().avg_pool((Window::new(3),)).to_vec(), &[8.0 / 3.0, 16.0 / 3.0]);
    close(&Upsample::<2>::default().forward(x).to_vec()[6..12], &[1.0, 1.0, 5.0, 5.0, 2.0, 2.0]);
}
