//! ResNet-18. It has no code of its own: the derives and the library's combinators are all it needs.

use crate::repository::Repository;
use shapegrad::prelude::*;

/// How many numbers the backbone sums an image up in.
pub const FEATURES: usize = 512;

/// A last layer for any number of classes.
pub type Head = Dense<Const<FEATURES>, usize>;

/// The names of ImageNet's classes, one a line. They are WordNet's, as timm lists them.
pub const IMAGENET_CLASSES: &str = include_str!("imagenet_classes.txt");

/// From images to the logits of ImageNet's classes.
#[derive(Params, Build, Sequential)]
pub struct ResNet18 {
    /// All but the last layer.
    #[shapegrad(flatten)]
    pub backbone: Backbone,
    /// The last layer.
    pub fc: Linear<FEATURES, 1000>,
}

/// From `[batch, 3, height, width]` to `[batch, FEATURES]`.
#[derive(Params, Build, Sequential)]
pub struct Backbone {
    conv1: Conv2dNoBias<3, 64, 7, 2, 3>,
    bn1: BatchNorm2d<64>,
    relu: ReLU,
    maxpool: MaxPool2d<3, 2, 1>,
    layer1: (Block<64>, Block<64>),
    layer2: (HalvingBlock<64, 128>, Block<128>),
    layer3: (HalvingBlock<128, 256>, Block<256>),
    layer4: (HalvingBlock<256, FEATURES>, Block<FEATURES>),
    pool: GlobalAvgPool,
}

type Block<const C: usize> = Rectified<Residual<Body<C, C, 1>>>;
type HalvingBlock<const I: usize, const O: usize> =
    Rectified<ProjectedResidual<Body<I, O, 2>, (Conv2dNoBias<I, O, 1, 2>, BatchNorm2d<O>)>>;

/// `M` and then a ReLU. Unlike a tuple, it adds no segment to a path.
#[derive(Params, Build, Sequential)]
pub struct Rectified<M>(#[shapegrad(flatten)] M, ReLU);

/// The two convolutions of a block.
#[derive(Params, Build, Sequential)]
pub struct Body<const I: usize, const O: usize, const STRIDE: usize> {
    conv1: Conv2dNoBias<I, O, 3, STRIDE, 1>,
    bn1: BatchNorm2d<O>,
    relu: ReLU,
    conv2: Conv2dNoBias<O, O, 3, 1, 1>,
    bn2: BatchNorm2d<O>,
}

impl ResNet18 {
    /// The names that timm and torchvision give the two sides of a `ProjectedResidual`.
    pub fn layout() -> Safetensors {
        Safetensors::new()
            .rename(|path| path.replace(".body.", ".").replace(".skip.", ".downsample."))
    }

    /// The model with the weights in `files`.
    pub fn pretrained(dev: &Cpu, files: &Repository) -> Result<Self, Error> {
        Ok(Self::layout().load_new(files.weights()?, || Ok(dev.build()))?.0)
    }
}
