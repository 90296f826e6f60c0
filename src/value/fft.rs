//! Fourier transforms.

use super::Value;
use crate::ops::fft::{Sides, StftOptions, fft, irfft, rfft, stft};

/// The functions of [`fft`](crate::fft). `self` is the real part of a complex operand, and a complex
/// result is `(re, im)`.
impl Value {
    /// The discrete Fourier transform of the last axis.
    #[track_caller]
    pub fn fft(self, im: impl Into<Value>) -> (Value, Value) {
        Self::of_floats("fft", [self, im.into()], |z| fft("fft", z, Sides::One, false)).into()
    }

    /// The inverse of [`fft`](Self::fft).
    #[track_caller]
    pub fn ifft(self, im: impl Into<Value>) -> (Value, Value) {
        Self::of_floats("ifft", [self, im.into()], |z| fft("ifft", z, Sides::One, true)).into()
    }

    /// The transform of each of the last two axes.
    #[track_caller]
    pub fn fft2(self, im: impl Into<Value>) -> (Value, Value) {
        Self::of_floats("fft2", [self, im.into()], |z| fft("fft2", z, Sides::Two, false)).into()
    }

    /// The inverse of [`fft2`](Self::fft2).
    #[track_caller]
    pub fn ifft2(self, im: impl Into<Value>) -> (Value, Value) {
        Self::of_floats("ifft2", [self, im.into()], |z| fft("ifft2", z, Sides::Two, true)).into()
    }

    /// The transform of a real signal, without its negative frequencies.
    #[track_caller]
    pub fn rfft(self) -> (Value, Value) {
        Self::of_floats("rfft", [self], |[x]| rfft("rfft", x, Sides::One)).into()
    }

    /// The transform of a real image, without the negative frequencies of the last axis.
    #[track_caller]
    pub fn rfft2(self) -> (Value, Value) {
        Self::of_floats("rfft2", [self], |[x]| rfft("rfft2", x, Sides::Two)).into()
    }

    /// The inverse of [`rfft`](Self::rfft), for a signal of length `len`.
    #[track_caller]
    pub fn irfft(self, im: impl Into<Value>, len: usize) -> Value {
        Self::one_of_floats("irfft", [self, im.into()], |z| irfft("irfft", z, Sides::One, len))
    }

    /// The inverse of [`rfft2`](Self::rfft2), for an image whose last axis is `width`.
    #[track_caller]
    pub fn irfft2(self, im: impl Into<Value>, width: usize) -> Value {
        Self::one_of_floats("irfft2", [self, im.into()], |z| irfft("irfft2", z, Sides::Two, width))
    }

    /// The short-time Fourier transform, from `[.., time]` to `[.., frequencies, frames]`.
    #[track_caller]
    pub fn stft(self, window: impl Into<Value>, options: StftOptions) -> (Value, Value) {
        Self::of_floats("stft", [self, window.into()], |[x, window]| stft(x, window, options))
            .into()
    }
}
