//! From a JPEG or PNG file to the input of a ResNet, prepared as timm prepares it.

use crate::repository::{Repository, at};
use image::imageops::{self, FilterType};
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits, Rgb, RgbImage};
use serde::Deserialize;
use serde_json::Value;
use shapegrad::prelude::*;
use std::io::Cursor;
use std::path::Path;
use zune_jpeg::zune_core::{bytestream::ZCursor, colorspace::ColorSpace, options::DecoderOptions};

/// `[channels, height, width]`
pub type Picture = Tensor<(Const<3>, usize, usize)>;

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

/// A longer image is cut to this many times its shorter side first, which bounds the resized one.
const MAX_ASPECT: u32 = 8;
/// The most pixels that a model may ask to have a side resized to.
const MAX_SIDE: u32 = 4096;

/// How a model wants its images: timm's `pretrained_cfg`.
#[derive(Deserialize)]
#[serde(default)]
pub struct Preparation {
    /// Channels, height and width.
    input_size: [u32; 3],
    /// The share of each resized side that the crop keeps.
    crop_pct: f64,
    crop_mode: Crop,
    interpolation: Filter,
    mean: [f32; 3],
    std: [f32; 3],
}

/// How an image is resized before its middle is cut out.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Crop {
    /// Until it covers the frame.
    Center,
    /// To the frame's shape.
    Squash,
    /// Until it fits inside the frame.
    Border,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Filter {
    Nearest,
    Bilinear,
    Bicubic,
    Lanczos,
}

/// What timm assumes of a setting that is left out.
impl Default for Preparation {
    fn default() -> Self {
        Self {
            input_size: [3, 224, 224],
            crop_pct: 0.875,
            crop_mode: Crop::Center,
            interpolation: Filter::Bicubic,
            mean: [0.485, 0.456, 0.406],
            std: [0.229, 0.224, 0.225],
        }
    }
}

impl Preparation {
    /// What the model's `config.json` asks for. Without one, it is that of `resnet18.a1_in1k`.
    pub fn of(files: &Repository) -> Result<Self, Error> {
        let Some(config) = files.settings::<Value>("config.json")? else {
            return Ok(Self { crop_pct: 0.95, ..Self::default() });
        };
        // Older files have the settings at the top.
        let settings = Self::deserialize(config.get("pretrained_cfg").unwrap_or(&config));
        let settings =
            settings.map_err(|error| format!("config.json's pretrained_cfg: {error}"))?;
        let Self { input_size, crop_pct, std, .. } = settings;
        let sides_fit = settings.frame().iter().all(|side| (1..=MAX_SIDE).contains(side));
        if input_size[0] != 3 || !sides_fit || !std.iter().all(|&std| std > 0.0) {
            Err(format!(
                "config.json has input_size = {input_size:?}, crop_pct = {crop_pct} and std = \
                 {std:?}, but needs 3 channels, sides of 1 to {MAX_SIDE} and a positive std"
            ))?;
        }
        Ok(settings)
    }

    /// The sizes of each picture.
    pub fn shape(&self) -> (Const<3>, usize, usize) {
        (Const, self.input_size[1] as usize, self.input_size[2] as usize)
    }

    /// The middle of the image in `path`, upright, resized and standardised.
    pub fn read(&self, dev: &Cpu, path: &Path) -> Result<Picture, Error> {
        let image = self.resize(decode(path).map_err(at(path))?);
        let border = Rgb(self.mean.map(|mean| (255.0 * mean).round_ties_even() as u8));
        let pixels = middle(&image, [self.input_size[2], self.input_size[1]], border).into_raw();

        let (channels, height, width) = self.shape();
        let pixels = dev.tensor_from_vec(pixels, (height, width, channels))?.cast::<f32>() / 255.0;
        Ok(((pixels - dev.tensor(self.mean)) / dev.tensor(self.std)).permute::<2, 0, 1>())
    }

    /// The width and height that an image is resized to cover, to fill or to fit inside.
    fn frame(&self) -> [u32; 2] {
        [2, 1].map(|axis| (f64::from(self.input_size[axis]) / self.crop_pct) as u32)
    }

    fn resize(&self, mut image: RgbImage) -> RgbImage {
        if let Crop::Center = self.crop_mode {
            let longest = image.width().min(image.height()).saturating_mul(MAX_ASPECT);
            let sides = [image.width(), image.height()].map(|side| side.min(longest));
            image = middle(&image, sides, Rgb([0; 3]));
        }
        let (sides, frame) = ([image.width(), image.height()], self.frame());
        let [across, down] = [0, 1].map(|axis| f64::from(sides[axis]) / f64::from(frame[axis]));
        let shrunk = |by: f64| sides.map(|side| (f64::from(side) / by).round_ties_even() as u32);
        let [width, height] = match self.crop_mode {
            // A square frame is left to torchvision, which rounds down.
            Crop::Center if frame[0] == frame[1] => {
                sides.map(|side| side * frame[0] / sides[0].min(sides[1]).max(1))
            }
            Crop::Center => shrunk(across.min(down)),
            Crop::Border => shrunk(across.max(down)),
            Crop::Squash => frame,
        };
        let filter = match self.interpolation {
            Filter::Nearest => FilterType::Nearest,
            Filter::Bilinear => FilterType::Triangle,
            Filter::Bicubic => FilterType::CatmullRom,
            Filter::Lanczos => FilterType::Lanczos3,
        };
        imageops::resize(&image, width.max(1), height.max(1), filter)
    }
}

/// The image in the middle of a canvas of this width and height, rounded as torchvision rounds.
fn middle(image: &RgbImage, [width, height]: [u32; 2], border: Rgb<u8>) -> RgbImage {
    let offset = |canvas: u32, side: u32| {
        let margin = (f64::from(canvas) - f64::from(side)) / 2.0;
        (if margin < 0.0 { margin.round_ties_even() } else { margin.floor() }) as i64
    };
    let (x, y) = (offset(width, image.width()), offset(height, image.height()));
    let mut canvas = RgbImage::from_pixel(width, height, border);
    imageops::replace(&mut canvas, image, x, y);
    canvas
}

fn decode(path: &Path) -> Outcome<RgbImage> {
    let bytes = std::fs::read(path)?;
    let reader = ImageReader::new(Cursor::new(&bytes)).with_guessed_format()?;
    let format = reader.format();
    let mut decoder = reader.into_decoder()?;
    Limits::default().reserve(decoder.total_bytes())?; // 512 MiB
    let orientation = decoder.orientation()?;
    let mut image = match format {
        Some(ImageFormat::Jpeg) => decode_jpeg(&bytes, decoder.dimensions())?.into(),
        _ => DynamicImage::from_decoder(decoder)?,
    };
    image.apply_orientation(orientation);
    Ok(image.into_rgb8())
}

/// `image` fills a JPEG that is cut short with grey, so this calls its decoder directly. The
/// incremental mode reports the cut, and unlike the strict mode it forgives cameras' small faults.
fn decode_jpeg(bytes: &[u8], (width, height): (u32, u32)) -> Outcome<RgbImage> {
    let options = DecoderOptions::default()
        .jpeg_set_out_colorspace(ColorSpace::RGB)
        .set_strict_mode(false)
        .set_max_width(usize::MAX)
        .set_max_height(usize::MAX);
    let mut decoder = zune_jpeg::JpegDecoder::new_with_options(ZCursor::new(bytes), options);
    decoder.set_incremental_mode(true);
    let pixels = match decoder.decode() {
        Err(error) if error.is_recoverable_eof() => Err("the image is cut short")?,
        pixels => pixels?,
    };
    Ok(RgbImage::from_raw(width, height, pixels).ok_or("the image is not in grey or colour")?)
}
