//! Layers for signals, images and volumes: convolutions, pools, padding and resizing.
//!
//! A signal is `[channels, length]`, an image is `[channels, height, width]`, and a volume is
//! `[channels, depth, height, width]`. Each may have a batch axis in front.

mod conv;
mod grid_sample;
mod padding;
mod pool;
mod resize;
mod shuffle;
mod transposed;
mod window;

pub use crate::ops::layers::grid_sample::GridSample;
pub use conv::{Conv1d, Conv2d, Conv2dNoBias, Conv3d, Convolution, GroupedConv2d};
pub use padding::{
    CircularPad1d, CircularPad2d, ReflectionPad1d, ReflectionPad2d, ReplicationPad1d,
    ReplicationPad2d,
};
pub use pool::{
    AvgPool, AvgPool1d, AvgPool2d, AvgPool3d, CeilMode, GlobalAvgPool, GlobalMaxPool,
    GlobalMinPool, MaxPool, MaxPool1d, MaxPool2d, MaxPool3d, MinPool, MinPool1d, MinPool2d,
    MinPool3d,
};
pub use resize::{
    AdaptiveAvgPool, AdaptiveAvgPool2d, AdaptiveMaxPool, AdaptiveMaxPool2d, AlignCorners, Bicubic,
    Bilinear, Interpolation, Nearest, Upsample,
};
pub use shuffle::{PixelShuffle, PixelUnshuffle};
pub use transposed::{ConvTranspose1d, ConvTranspose2d, TransposedConvolution};
pub use window::{
    ConstWindow, CubeWindow, Image, Side, Sides, Signal, Slides, SlidesOver, SquareWindow, Window,
};

pub(crate) use conv::filter;
