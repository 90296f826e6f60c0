//! The cases for the Fourier transforms. A complex result is its two parts, stacked.

use super::Call;
use crate::erased::{Any, Dyn1, Dyn2, Dyn3, Traced};
use shapegrad::fft::{StftOptions, fft, fft2, ifft, ifft2, irfft, irfft2, rfft, rfft2, stft};
use shapegrad::prelude::*;

fn stft_options<E: Float>(call: &Call<E>) -> StftOptions {
    StftOptions::new(call.size("hop_length")).center(call.flag("center"))
}

/// The result of `call`, if its op is one of these.
pub fn apply<E: Float>(call: &Call<E>) -> Option<Any> {
    let x = || call.get::<Dyn3>(0);
    let z = || (x(), call.get::<Dyn3>(1));
    let (re, im): (Traced<Dyn3, E>, _) = match call.op {
        "fft" => fft(z()),
        "ifft" => ifft(z()),
        "fft2" => fft2(z()),
        "ifft2" => ifft2(z()),
        "rfft" => rfft(x()),
        "rfft2" => rfft2(x()),
        "irfft" => return Some(irfft(z(), call.size("n")).into()),
        "irfft2" => return Some(irfft2(z(), call.size("n")).into()),
        "stft" => stft(call.get::<Dyn2>(0), call.get::<Dyn1>(1), stft_options(call)),
        _ => return None,
    };
    Some(vec![re, im].stack::<0>().into())
}

/// The same through `Value`.
pub fn on_values<E: Float>(call: &Call<E>, inputs: &[Value]) -> Option<Value> {
    let (x, y) = (inputs[0].clone(), || &inputs[1]);
    let (re, im) = match call.op {
        "fft" => x.fft(y()),
        "ifft" => x.ifft(y()),
        "fft2" => x.fft2(y()),
        "ifft2" => x.ifft2(y()),
        "rfft" => x.rfft(),
        "rfft2" => x.rfft2(),
        "irfft" => return Some(x.irfft(y(), call.size("n"))),
        "irfft2" => return Some(x.irfft2(y(), call.size("n"))),
        "stft" => x.stft(y(), stft_options(call)),
        _ => return None,
    };
    Some(Value::from(vec![re, im]).stack(0))
}
