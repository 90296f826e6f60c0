//! What Whisper hears: the logarithm of the power in each mel band, a hundred times a second.

use crate::sound::Sound;
use shapegrad::fft::{StftOptions, hann_window, irfft, rfft, stft};
use shapegrad::prelude::*;

/// How much sound the model takes at once.
pub const SECONDS: usize = 30;
const RATE: usize = 16_000;
const WINDOW: usize = 400;
const HOP: usize = 160;
const FREQUENCIES: usize = WINDOW / 2 + 1;
const FRAMES: usize = SECONDS * RATE / HOP;

/// `[bands, frames]`
pub type Spectrogram = Tensor<(usize, usize)>;
type Signal = Tensor<(usize,)>;

/// The spectrogram of `sound`, with silence after it up to [`SECONDS`].
pub fn log_mel(dev: &Cpu, sound: &Sound, bands: usize) -> Result<Spectrogram, Error> {
    let len = sound.samples.len();
    let silence = (SECONDS * sound.rate).checked_sub(len).ok_or("the sound is too long")?;
    let signal = dev.tensor_from_slice(&sound.samples, (len,))?.pad_shaped::<0>(0, silence, 0.0);
    let signal = resample(signal, SECONDS * RATE);

    let (re, im) = stft(signal, hann_window(dev, Const::<WINDOW>), StftOptions::new(HOP));
    let power = (re.square() + im.square()).slice::<1>(..FRAMES);
    let levels = mel_filters(dev, bands)?.matmul(power).maximum(1e-10).log10();
    let floor = levels.clone().max() - 8.0;
    Ok((levels.maximum(floor) + 4.0) / 4.0)
}

/// The same stretch of time in `len` samples, with the frequencies that both lengths can hold.
fn resample(signal: Signal, len: usize) -> Signal {
    let old = signal.dims()[0];
    if old == len {
        return signal;
    }
    let kept = old.min(len).div_ceil(2);
    let fit = |part: Signal| part.slice::<0>(..kept).pad_shaped::<0>(0, len / 2 + 1 - kept, 0.0);
    let (re, im) = rfft(signal);
    irfft((fit(re), fit(im)), len) * (len as f32 / old as f32)
}

/// Triangles of area 1, evenly spaced on Slaney's mel scale, which is linear up to 1 kHz (15 mels)
/// and logarithmic above.
fn mel_filters(dev: &Cpu, bands: usize) -> Result<Tensor<(usize, Const<FREQUENCIES>)>, Error> {
    let growth = 6.4_f64.ln() / 27.0;
    let highest = 15.0 + (RATE as f64 / 2000.0).ln() / growth;
    let edge = |n: usize| match highest * n as f64 / (bands + 1) as f64 {
        mel @ ..15.0 => 1000.0 * mel / 15.0,
        mel => 1000.0 * (growth * (mel - 15.0)).exp(),
    };
    let weights = (0..bands).flat_map(|band| {
        let [low, peak, high] = [band, band + 1, band + 2].map(edge);
        (0..FREQUENCIES).map(move |bin| {
            let hertz = (bin * RATE / WINDOW) as f64;
            let height = ((hertz - low) / (peak - low)).min((high - hertz) / (high - peak));
            (height.max(0.0) * 2.0 / (high - low)) as f32
        })
    });
    dev.tensor_from_vec(weights.collect(), (bands, Const))
}
