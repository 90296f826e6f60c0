//! Layers for images and signals: convolutions, pools and upsampling.
//!
//! An image is `[channels, height, width]` and a signal is `[channels, length]`. Either may have a
//! batch axis in front.

mod conv;
mod pool;
mod resize;
mod transposed;
mod window;

pub use conv::{Conv1d, Conv2d, Conv2dNoBias, Convolution, GroupedConv2d};
pub use pool::{
    AvgPool, AvgPool1d, AvgPool2d, GlobalAvgPool, GlobalMaxPool, GlobalMinPool, MaxPool, MaxPool1d,
    MaxPool2d, MinPool, MinPool1d, MinPool2d,
};
pub use resize::{
    AdaptiveAvgPool, AdaptiveAvgPool2d, AdaptiveMaxPool, AdaptiveMaxPool2d, Bilinear,
    Interpolation, Nearest, Upsample,
};
pub use transposed::{ConvTranspose2d, TransposedConvolution};
pub use window::{ConstWindow, Image, Side, Sides, Slides, SlidesOver, SquareWindow, Window};

pub(crate) use conv::filter;
