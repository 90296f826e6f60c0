//! From a JPEG or PNG file to the input of a ResNet, prepared as timm prepares it.

use image::imageops::{self, FilterType};
use image::{DynamicImage, ImageDecoder, ImageReader, ImageResult, Limits, RgbImage};
use shapegrad::prelude::*;
use std::path::Path;

/// The side of the square that the network sees.
pub const SIDE: usize = 224;
/// The shorter side before the crop, which keeps 95% of it.
const RESIZED: u32 = 235;
/// A longer image is cut to this many times its shorter side first, which bounds the resized one.
const MAX_ASPECT: u32 = 8;
/// Of ImageNet's red, green and blue.
const MEAN: [f32; 3] = [0.485, 0.456, 0.406];
const DEVIATION: [f32; 3] = [0.229, 0.224, 0.225];

/// The middle of the image in `path`, upright and standardised.
pub fn read(dev: &Cpu, path: &Path) -> Result<Tensor<Rank3<3, SIDE, SIDE>>, Error> {
    let image = decode(path).map_err(|error| format!("{}: {error}", path.display()))?;
    let short = image.width().min(image.height()).max(1);
    let image = middle(&image, short.saturating_mul(MAX_ASPECT));
    let scale = |side: u32| side * RESIZED / short;
    let (width, height) = (scale(image.width()), scale(image.height()));
    let image = imageops::resize(&image, width, height, FilterType::CatmullRom);

    let pixels: Tensor<Rank3<SIDE, SIDE, 3>, u8> =
        dev.tensor_from_vec(middle(&image, SIDE as u32).into_raw(), Default::default())?;
    let standard = (pixels.cast::<f32>() / 255.0 - dev.tensor(MEAN)) / dev.tensor(DEVIATION);
    Ok(standard.permute::<2, 0, 1>())
}

fn decode(path: &Path) -> ImageResult<RgbImage> {
    let mut decoder = ImageReader::open(path)?.with_guessed_format()?.into_decoder()?;
    Limits::default().reserve(decoder.total_bytes())?; // 512 MiB
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(image.into_rgb8())
}

/// At most `side` × `side` pixels from the centre, rounded as torchvision rounds.
fn middle(image: &RgbImage, side: u32) -> RgbImage {
    let margin = |size: u32| (f64::from(size.saturating_sub(side)) / 2.0).round_ties_even() as u32;
    imageops::crop_imm(image, margin(image.width()), margin(image.height()), side, side).to_image()
}
