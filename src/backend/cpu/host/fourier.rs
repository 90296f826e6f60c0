//! Fourier transforms of lines, by `rustfft` and `realfft`.

use super::batch::{Worker, for_each_item};
use crate::array::Array;
use crate::backend::cpu::memory;
use crate::element::{DType, Element, Number};
use crate::error::Result;
use crate::kernel::{Fourier, FourierKind, HostOp};
use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};
use rustfft::num_complex::Complex;
use rustfft::{Fft, FftNum, FftPlanner};
use std::any::Any;
use std::sync::{Arc, Mutex, PoisonError};

/// The most plans that are kept.
const KEPT: usize = 16;

pub fn run(op: &HostOp, transform: Fourier, operands: &[Array]) -> Result<Vec<Array>> {
    match operands[0].dtype() {
        DType::F32 => for_each_item(op, operands, &|| worker::<f32>(transform)),
        _ => for_each_item(op, operands, &|| worker::<f64>(transform)),
    }
}

#[derive(Clone)]
enum Plan<E> {
    Complex(Arc<dyn Fft<E>>),
    FromReal(Arc<dyn RealToComplex<E>>),
    ToReal(Arc<dyn ComplexToReal<E>>),
}

/// A planner builds on the plans that it has made, so the bits would depend on earlier calls if one
/// were kept. Each plan has a new one.
fn plan<E: FftNum>(kind: FourierKind, len: usize) -> Plan<E> {
    /// The last is the one that was used most recently.
    static PLANS: Mutex<Vec<(FourierKind, usize, Box<dyn Any + Send>)>> = Mutex::new(Vec::new());
    let mut plans = PLANS.lock().unwrap_or_else(PoisonError::into_inner);
    let known = plans.iter().position(|it| (it.0, it.1) == (kind, len) && it.2.is::<Plan<E>>());
    let plan: Plan<E> = match (known, kind) {
        (Some(position), _) => *plans.remove(position).2.downcast().expect("it has this type"),
        (_, FourierKind::Forward) => Plan::Complex(FftPlanner::new().plan_fft_forward(len)),
        (_, FourierKind::Inverse) => Plan::Complex(FftPlanner::new().plan_fft_inverse(len)),
        (_, FourierKind::FromReal) => Plan::FromReal(RealFftPlanner::new().plan_fft_forward(len)),
        (_, FourierKind::ToReal) => Plan::ToReal(RealFftPlanner::new().plan_fft_inverse(len)),
    };
    if plans.len() == KEPT {
        plans.remove(0);
    }
    plans.push((kind, len, Box::new(plan.clone())));
    plan
}

fn zeros<T: Default>(len: usize) -> Vec<T> {
    memory::collect((0..len).map(|_| T::default()))
}

fn worker<E: Number + FftNum>(transform: Fourier) -> Worker<'static, E> {
    const FITS: &str = "the buffers have the plan's lengths";
    let Fourier { kind, len, scale, mirrored } = transform;
    let is_real = matches!(kind, FourierKind::FromReal | FourierKind::ToReal);
    let mut spectrum: Vec<Complex<E>> = zeros(if is_real { len / 2 + 1 } else { len });
    let factor = |k: usize| if is_real && k > 0 && 2 * k < len { scale * mirrored } else { scale };
    let factors: Vec<E> = memory::collect((0..spectrum.len()).map(|k| factor(k).to()));
    match plan::<E>(kind, len) {
        Plan::Complex(fft) => {
            let mut scratch = zeros(fft.get_inplace_scratch_len());
            Box::new(move |inputs, outputs| {
                interleave(inputs, &factors, &mut spectrum);
                fft.process_with_scratch(&mut spectrum, &mut scratch);
                separate(spectrum.iter().copied(), outputs);
                Ok(())
            })
        }
        Plan::FromReal(fft) => {
            let (mut signal, mut scratch) = (zeros(len), zeros(fft.get_scratch_len()));
            Box::new(move |inputs, outputs| {
                signal.copy_from_slice(inputs[0]);
                fft.process_with_scratch(&mut signal, &mut spectrum, &mut scratch).expect(FITS);
                clear_imaginary_ends(&mut spectrum, len);
                separate(
                    spectrum.iter().zip(&factors).map(|(z, &factor)| z.scale(factor)),
                    outputs,
                );
                Ok(())
            })
        }
        Plan::ToReal(fft) => {
            let mut scratch = zeros(fft.get_scratch_len());
            Box::new(move |inputs, outputs| {
                interleave(inputs, &factors, &mut spectrum);
                clear_imaginary_ends(&mut spectrum, len);
                fft.process_with_scratch(&mut spectrum, outputs[0], &mut scratch).expect(FITS);
                Ok(())
            })
        }
    }
}

/// `spectrum = (re + i im) * factors`, for `parts` of `re` and `im`.
fn interleave<E: FftNum>(parts: &[&[E]], factors: &[E], spectrum: &mut [Complex<E>]) {
    let len = spectrum.len();
    let (re, im, factors) = (&parts[0][..len], &parts[1][..len], &factors[..len]);
    for k in 0..len {
        spectrum[k] = Complex::new(re[k] * factors[k], im[k] * factors[k]);
    }
}

fn separate<E: FftNum>(spectrum: impl Iterator<Item = Complex<E>>, parts: &mut [&mut [E]]) {
    let [re, im] = parts else { unreachable!("a complex result has two parts") };
    for ((re, im), z) in re.iter_mut().zip(im.iter_mut()).zip(spectrum) {
        (*re, *im) = (z.re, z.im);
    }
}

/// In the spectrum of a real signal of length `len`, the frequencies 0 and `len / 2` are real.
fn clear_imaginary_ends<E: FftNum>(spectrum: &mut [Complex<E>], len: usize) {
    spectrum[0].im = E::zero();
    if len.is_multiple_of(2) {
        spectrum[len / 2].im = E::zero();
    }
}
