//! A recording from a WAV file, as one channel.

use crate::repository::at;
use shapegrad::prelude::*;
use std::fs::File;
use std::io::ErrorKind::UnexpectedEof;
use std::ops::RangeInclusive;
use std::path::Path;
use symphonia::core::errors::Error as Fault;
use symphonia::core::formats::{FormatReader, TrackType};
use symphonia::core::io::MediaSourceStream;
use symphonia::default::{formats::WavReader, get_codecs};

const RATES: RangeInclusive<usize> = 1_000..=768_000;

/// Samples from −1 to 1.
#[derive(Clone, Debug, PartialEq)]
pub struct Sound {
    /// The mean of the channels.
    pub samples: Vec<f32>,
    /// Samples in a second.
    pub rate: usize,
}

impl Sound {
    /// The sound in a WAV file, and whether the file has all that its header announces. One that
    /// was written to a pipe may not, since its writer could only guess the length.
    pub fn read(path: &Path) -> Result<(Self, bool), Error> {
        decode(File::open(path).map_err(at(path))?).map_err(at(path))
    }

    /// Pieces of at most `seconds`. Each ends at the quietest tenth of a second in its last fifth,
    /// so that few words are cut.
    pub fn pieces(&self, seconds: usize) -> Vec<Self> {
        let (longest, tenth) = (seconds * self.rate, self.rate / 10);
        let (mut rest, mut pieces) = (&self.samples[..], Vec::new());
        while !rest.is_empty() {
            let mut end = rest.len();
            if end > longest {
                let energy = |end: usize| rest[end - tenth..end].iter().map(|x| x * x).sum::<f32>();
                let ends = (longest - longest / 5..=longest).rev().step_by(tenth / 2);
                let quietest = ends.min_by(|&a, &b| energy(a).total_cmp(&energy(b)));
                end = quietest.unwrap_or(longest) - tenth / 2;
            }
            pieces.push(Self { samples: rest[..end].to_vec(), rate: self.rate });
            rest = &rest[end..];
        }
        pieces
    }
}

fn decode(file: File) -> Result<(Sound, bool), Box<dyn std::error::Error>> {
    let source = MediaSourceStream::new(Box::new(file), Default::default());
    let mut reader = WavReader::try_new(source, Default::default())
        .map_err(|fault| format!("this is no WAV file that can be read ({fault})"))?;
    let track = reader.default_track(TrackType::Audio).ok_or("there is no sound")?;
    let announced = track.num_frames.unwrap_or(0);
    let format =
        track.codec_params.as_ref().and_then(|it| it.audio()).ok_or("there is no sound")?;
    let rate = format.sample_rate.unwrap_or(0) as usize;
    if !RATES.contains(&rate) {
        Err(format!("it has {rate} samples a second, which is outside {RATES:?}"))?;
    }
    let mut decoder = get_codecs().make_audio_decoder(format, &Default::default())?;

    let (mut samples, mut interleaved) = (Vec::new(), Vec::<f32>::new());
    loop {
        let packet = match reader.next_packet() {
            Ok(Some(packet)) => packet,
            Ok(None) => break,
            Err(Fault::IoError(error)) if error.kind() == UnexpectedEof => break,
            Err(fault) => Err(fault)?,
        };
        let frames = decoder.decode(&packet)?;
        let channels = frames.spec().channels().count();
        frames.copy_to_vec_interleaved(&mut interleaved);
        let mean = |frame: &[f32]| frame.iter().sum::<f32>() / channels as f32;
        samples.extend(interleaved.chunks_exact(channels).map(mean));
    }
    if samples.is_empty() {
        Err("it has no samples")?;
    }
    if let Some(position) = samples.iter().position(|sample| !sample.is_finite()) {
        Err(format!("sample {position} is not a finite number"))?;
    }
    let is_whole = samples.len() as u64 >= announced;
    Ok((Sound { samples, rate }, is_whole))
}
