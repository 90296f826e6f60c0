//! Fourier transforms, with the feature `fft`.
//!
//! A complex tensor is a pair of real ones, `(re, im)`. Each function works on the last axis, or on
//! the last two if its name ends in `2`; `transpose` brings another there. The axes before are a
//! batch. Any length from 1 up takes `O(n log n)`.
//!
//! The values are those of `torch.fft`: a forward transform has no factor, and an inverse divides by
//! the length. A NaN or an infinity spreads through its own signal, and reaches no other.
//!
//! # Panics
//! If a transformed axis is empty, or if run-time sizes do not fit. An empty batch is no fault.

use crate::element::Float;
use crate::error::{OrPanic, Result};
use crate::ops::fft::{self as ops, Sides};
use crate::shape::{Axis, Const, Extent, HasAxis, Lead, Over, Plus, SameShape, Shape, Split};
use crate::shape::{WithLast, assertions};
use crate::tensor::{Device, IntoTensor, Merge, Merged, Tape, Tensor};
use crate::user_line::note_caller;
use std::f64::consts::PI;

pub use crate::ops::fft::StftOptions;

/// The real part and the imaginary part.
pub type Complex<S, E, D, T> = (Tensor<S, E, D, T>, Tensor<S, E, D, T>);

/// The axis of size `N / 2 + 1`: the frequencies of a real signal that are not negative.
pub type Frequencies<N> = Over<Plus<N, Const<1>>, Const<2>>;

#[track_caller]
fn wrap<S: Shape, E: Float, D: Device, T: Tape>(
    device: D,
    op: impl FnOnce() -> Result<ops::Complex>,
) -> Complex<S, E, D, T> {
    let _line = note_caller();
    let [re, im] = op().or_panic();
    (Tensor::wrap(Ok(re), device.clone()), Tensor::wrap(Ok(im), device))
}

macro_rules! complex_transforms {
    ($($(#[$doc:meta])* fn $name:ident for $Bound:path = $sides:expr, $inverse:expr;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name<S: $Bound, E: Float, D: Device, T: Tape + Merge<U>, U: Tape>(
            (re, im): (Tensor<S, E, D, T>, Tensor<S, E, D, U>),
        ) -> Complex<S, E, D, Merged<T, U>> {
            wrap(re.device, || ops::fft(stringify!($name), [re.var, im.var], $sides, $inverse))
        }
    )*};
}

complex_transforms! {
    /// The discrete Fourier transform, `y[k] = Σⱼ z[j] exp(-2πi jk / n)`.
    fn fft for Split = Sides::One, false;
    /// The inverse of [`fft`].
    fn ifft for Split = Sides::One, true;
    /// [`fft`] along each of the last two axes.
    fn fft2 for HasAxis<-2> = Sides::Two, false;
    /// The inverse of [`fft2`].
    fn ifft2 for HasAxis<-2> = Sides::Two, true;
}

/// [`fft`] of a real signal. It leaves out the negative frequencies, which are the conjugates of the
/// others.
#[track_caller]
pub fn rfft<S: Split<Last: Extent>, E: Float, D: Device, T: Tape>(
    x: impl IntoTensor<Shape = S, Element = E, Device = D, Tape = T>,
) -> Complex<WithLast<S, Frequencies<S::Last>>, E, D, T> {
    let x = x.into_tensor();
    wrap(x.device, || ops::rfft("rfft", x.var, Sides::One))
}

/// [`fft2`] of a real image, without the negative frequencies of the last axis.
#[track_caller]
pub fn rfft2<S: Split<Last: Extent> + HasAxis<-2>, E: Float, D: Device, T: Tape>(
    x: impl IntoTensor<Shape = S, Element = E, Device = D, Tape = T>,
) -> Complex<WithLast<S, Frequencies<S::Last>>, E, D, T> {
    let x = x.into_tensor();
    wrap(x.device, || ops::rfft("rfft2", x.var, Sides::Two))
}

/// The inverse of [`rfft`]. `len` is the signal's length, as a `Const` or a `usize`: an even one and
/// the next have as many frequencies.
///
/// The imaginary parts at the frequencies 0 and `len / 2` are ignored, since a real signal has none.
#[track_caller]
pub fn irfft<S: Split, N: Extent, E: Float, D: Device, T: Tape + Merge<U>, U: Tape>(
    (re, im): (Tensor<S, E, D, T>, Tensor<S, E, D, U>),
    len: N,
) -> Tensor<WithLast<S, N>, E, D, Merged<T, U>>
where
    (S::Last,): SameShape<(Frequencies<N>,)>,
{
    const { has_frequencies::<S::Last, N>() };
    re.apply(|re| ops::irfft("irfft", [re, im.var], Sides::One, len.size()))
}

/// The inverse of [`rfft2`], for an image whose last axis is `width`.
#[track_caller]
pub fn irfft2<S, N: Extent, E: Float, D: Device, T: Tape + Merge<U>, U: Tape>(
    (re, im): (Tensor<S, E, D, T>, Tensor<S, E, D, U>),
    width: N,
) -> Tensor<WithLast<S, N>, E, D, Merged<T, U>>
where
    S: Split + HasAxis<-2>,
    (S::Last,): SameShape<(Frequencies<N>,)>,
{
    const { has_frequencies::<S::Last, N>() };
    re.apply(|re| ops::irfft("irfft2", [re, im.var], Sides::Two, width.size()))
}

const fn has_frequencies<Given: Axis, Len: Extent>() {
    let message = "irfft: the signal has # frequencies, but # are given";
    assertions::equal(message, <Frequencies<Len> as Axis>::SIZE, Given::SIZE);
}

/// The short-time Fourier transform, as `torch.stft`: the [`rfft`] of each frame of the signal, times
/// the `window`. It takes `[.., time]` to `[.., frequencies, frames]`.
///
/// The window's length is PyTorch's `n_fft`. For a shorter `win_length`, `pad` the window on both
/// sides.
///
/// # Panics
/// If the hop or the window's length is 0, or the signal is too short: it must be longer than half
/// the window if frames are centred, and else at least as long as the window.
#[track_caller]
pub fn stft<S, N: Extent, E: Float, D: Device, T: Tape + Merge<U>, U: Tape>(
    signal: impl IntoTensor<Shape = S, Element = E, Device = D, Tape = T>,
    window: impl IntoTensor<Shape = (N,), Element = E, Device = D, Tape = U>,
    options: StftOptions,
) -> Complex<<WithLast<S, Frequencies<N>> as Lead>::Then<usize>, E, D, Merged<T, U>>
where
    S: Split,
    WithLast<S, Frequencies<N>>: Lead,
{
    let (signal, window) = (signal.into_tensor(), window.into_tensor());
    wrap(signal.device, || ops::stft(signal.var, window.var, options))
}

/// The periodic Hann window, `sin²(π j / len)`, as `torch.hann_window`. One of length 1 is `[1]`.
#[track_caller]
pub fn hann_window<N: Axis, E: Float, D: Device>(device: &D, len: N) -> Tensor<(N,), E, D> {
    let angles = device.arange_shaped::<N, f64>((len,)).or_panic() * (PI / len.size() as f64);
    if len.size() == 1 { angles.ones_like() } else { angles.sin().square() }.cast()
}
