//! Fourier transforms. A complex array is two real ones.
//!
//! A transform is linear, so its derivative is its adjoint, which is again a transform.

use super::checks::same_device;
use super::host::{all, on_host};
use super::padding::{PadMode, pad_with};
use super::slicing::pad;
use crate::autodiff::{Record, Save, Var, share_tape};
use crate::error::{Error, Result};
use crate::kernel::{Fourier, FourierKind, FourierKind::*, Routine};
use crate::shape::Dims;

/// `[re, im]`
pub type Complex = [Var; 2];

/// How many of the last axes are transformed.
#[derive(Clone, Copy, PartialEq)]
pub enum Sides {
    One = 1,
    Two,
}

/// Forward, or inverse with a factor of `1 / len`.
pub fn fft(name: &'static str, z: Complex, sides: Sides, inverse: bool) -> Result<Complex> {
    let (kind, dtype) = (if inverse { Inverse } else { Forward }, z[0].dtype());
    let mut z = admit(name, z.into(), sides)?;
    z = along_rows(name, plain(name, kind, width(&z[0]))?, z)?;
    if sides == Sides::Two {
        z = along_columns(name, kind, z)?;
    }
    Ok(all(z).map(|part| part.cast(dtype)))
}

/// The `len / 2 + 1` frequencies of the last axis that are not negative.
pub fn rfft(name: &'static str, x: Var, sides: Sides) -> Result<Complex> {
    let dtype = x.dtype();
    let x = admit(name, vec![x], sides)?;
    let mut z = along_rows(name, plain(name, FromReal, width(&x[0]))?, x)?;
    if sides == Sides::Two {
        z = along_columns(name, Forward, z)?;
    }
    Ok(all(z).map(|part| part.cast(dtype)))
}

/// The inverse of `rfft`, whose last axis had the size `len`.
pub fn irfft(name: &'static str, z: Complex, sides: Sides, len: usize) -> Result<Var> {
    let dtype = z[0].dtype();
    let mut z = admit(name, z.into(), sides)?;
    let (transform, given, needed) = (plain(name, ToReal, len)?, width(&z[0]), len / 2 + 1);
    if given != needed {
        return Err(Error::Shape(format!(
            "{name}: a signal of length {len} has {needed} frequencies, but {given} are given"
        )));
    }
    if sides == Sides::Two {
        z = along_columns(name, Inverse, z)?;
    }
    let [x] = all(along_rows(name, transform, z)?);
    Ok(x.cast(dtype))
}

/// Where the frames of [`stft`](crate::fft::stft) lie.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct StftOptions {
    hop: usize,
    center: bool,
}

impl StftOptions {
    /// A frame every `hop_length` samples. Frame `t` is centred on the sample `t * hop_length`, and
    /// the signal is reflected at its ends to fill the first and the last.
    pub fn new(hop_length: usize) -> Self {
        Self { hop: hop_length, center: true }
    }

    /// With `false`, frame `t` starts at the sample `t * hop_length`, and nothing is reflected.
    pub fn center(self, center: bool) -> Self {
        Self { center, ..self }
    }
}

/// `[.., time]` to `[.., frequencies, frames]`.
pub fn stft(x: Var, window: Var, StftOptions { hop, center }: StftOptions) -> Result<Complex> {
    same_device("stft", &x, &window)?;
    let (&[.., len], &[size]) = (&x.dims()[..], &window.dims()[..]) else {
        return Err(Error::Shape(format!(
            "stft: expected a signal of [.., time] and a window of [n_fft], not shapes {:?} and {:?}",
            x.dims(),
            window.dims()
        )));
    };
    if hop == 0 || size == 0 {
        let message =
            format!("stft: the hop is {hop} and the window {size} long; neither may be 0");
        return Err(Error::Argument(message));
    }
    let (margin, least) = if center { (size / 2, size / 2 + 1) } else { (0, size) };
    if len < least {
        return Err(Error::Shape(format!(
            "stft: a window of {size} needs a signal of at least {least} samples, but it has {len}"
        )));
    }
    let (dtype, time) = (x.dtype(), x.rank() - 1);
    let [x, window] = share_tape("stft", [x, window]).map(Var::widen);
    let frames = frames(pad_with(x, time, margin, margin, PadMode::Reflect)?, size, hop)?;
    Ok(rfft("stft", frames * window, Sides::One)?.map(|part| part.transposed().cast(dtype)))
}

/// `[.., frames, size]`: each stretch of the last axis that starts at a multiple of `hop`.
///
/// The signal is cut into rows of `hop`, and a frame is a few of those side by side.
fn frames(x: Var, size: usize, hop: usize) -> Result<Var> {
    let (axis, len) = (x.rank() - 1, width(&x));
    let (count, hop) = ((len - size) / hop + 1, hop.min(len));
    Dims::checked(&[&x.dims()[..axis], &[count, size]].concat())?;
    let rows_in_frame = size.div_ceil(hop);
    let rows = count + rows_in_frame - 1;
    let dims = x.dims().with(axis, rows).inserted(axis + 1, hop);
    let x = pad(x, axis, 0, hop, 0.into())?.slice(axis, 0, rows * hop, 1).reshape(dims);
    let part = |n: usize| {
        x.clone().slice(axis, n, count, 1).slice(axis + 1, 0, hop.min(size - n * hop), 1)
    };
    Ok(Var::concat((0..rows_in_frame).map(part).collect(), axis + 1))
}

fn width(x: &Var) -> usize {
    x.dims()[x.rank() - 1]
}

/// Checks one real operand, or the two parts of a complex one, and gives them in their working type.
fn admit(name: &str, parts: Vec<Var>, sides: Sides) -> Result<Vec<Var>> {
    let (dims, axes) = (parts[0].dims(), sides as usize);
    if let [re, im] = &parts[..] {
        same_device(name, re, im)?;
        if im.dims() != dims {
            return Err(Error::Shape(format!(
                "{name}: the real part has shape {dims:?}, but the imaginary part {:?}",
                im.dims()
            )));
        }
    }
    if dims.len() < axes {
        let message = format!("{name} needs a rank of {axes} or more, but the shape is {dims:?}");
        return Err(Error::Shape(message));
    }
    Ok(share_tape(name, parts).into_iter().map(Var::widen).collect())
}

/// The transform with the usual factors: none forward, and `1 / len` back.
fn plain(name: &str, kind: FourierKind, len: usize) -> Result<Fourier> {
    if len == 0 {
        return Err(Error::Shape(format!("{name}: a signal of length 0 has no transform")));
    }
    let scale = if matches!(kind, Inverse | ToReal) { 1.0 / len as f64 } else { 1.0 };
    Ok(Fourier { kind, len, scale, mirrored: 1.0 })
}

fn along_columns(name: &'static str, kind: FourierKind, z: Vec<Var>) -> Result<Vec<Var>> {
    let transposed = |z: Vec<Var>| z.into_iter().map(Var::transposed).collect::<Vec<_>>();
    let z = transposed(z);
    along_rows(name, plain(name, kind, width(&z[0]))?, z).map(transposed)
}

fn along_rows(name: &'static str, transform: Fourier, parts: Vec<Var>) -> Result<Vec<Var>> {
    let Fourier { kind, len, mirrored, .. } = transform;
    let (line, half) = (&[len][..], &[len / 2 + 1][..]);
    // `ToReal` counts each mirrored frequency twice, and `FromReal` once.
    let (results, adjoint) = match kind {
        Forward => (vec![line; 2], Fourier { kind: Inverse, ..transform }),
        Inverse => (vec![line; 2], Fourier { kind: Forward, ..transform }),
        FromReal => {
            (vec![half; 2], Fourier { kind: ToReal, mirrored: mirrored / 2.0, ..transform })
        }
        ToReal => (vec![line], Fourier { kind: FromReal, mirrored: mirrored * 2.0, ..transform }),
    };
    let record = Record::of_all(name, &parts, Save::Nothing);
    let operands: Vec<_> = parts.iter().map(Var::array).collect();
    let ys = on_host(name, Routine::Fourier(transform), parts[0].rank() - 1, &operands, &results)?;
    Ok(record.finish_many(ys, move |_, dys| {
        let given = dys.iter().flatten().next().expect("one part has a gradient");
        let zeros = || given.scalar_like(0).broadcast(*given.dims());
        let dys = dys.iter().map(|dy| dy.clone().unwrap_or_else(zeros)).collect();
        Ok(along_rows(name, adjoint, dys)?.into_iter().map(Some).collect())
    }))
}
