//! The rows for the Fourier transforms.

use super::table::{Input, Table, between};
use crate::erased::{Any, Dyn1, Dyn2, Dyn3, Given, Traced};
use shapegrad::fft::{StftOptions, fft, fft2, ifft, ifft2, irfft, irfft2, rfft, rfft2, stft};
use shapegrad::prelude::*;

fn signal(dims: &[usize]) -> Input {
    between(-1.0, 1.0, dims)
}

fn pair<E: Float>(given: &Given<E>) -> (Traced<Dyn3, E>, Traced<Dyn3, E>) {
    (given.get(0), given.get(1))
}

fn joined<E: Float>((re, im): (Traced<Dyn3, E>, Traced<Dyn3, E>)) -> Any {
    vec![re, im].stack::<0>().into()
}

pub fn rows<E: Float>(table: &mut Table<E>) {
    let lines = |n| vec![signal(&[1, 2, n]); 2];
    table.op("fft: fft", lines, |given| joined(fft(pair(given)))).at_least(1);
    table.op("fft: ifft, real part", lines, |given| ifft(pair(given)).0.into()).at_least(1);
    let images = |n| vec![signal(&[n, 2, 3]); 2];
    table.op("fft: fft2", images, |given| joined(fft2(pair(given))));
    table.op("fft: ifft2", images, |given| joined(ifft2(pair(given))));
    table
        .op("fft: rfft", |n| vec![signal(&[1, 2, n])], |given| joined(rfft(given.get::<Dyn3>(0))))
        .at_least(1);
    table.op(
        "fft: rfft2, imaginary part",
        |n| vec![signal(&[n, 3, 4])],
        |given| rfft2(given.get::<Dyn3>(0)).1.into(),
    );
    table.op(
        "fft: irfft, to an odd length",
        |n| vec![signal(&[1, 2, n + 1]); 2],
        |given| irfft(pair(given), 2 * given.dims(0)[2] - 1).into(),
    );
    table.op(
        "fft: irfft2",
        |n| vec![signal(&[n, 2, 3]); 2],
        |given| irfft2(pair(given), Const::<4>).into(),
    );
    table.op(
        "fft: stft",
        |n| vec![signal(&[n, 7]), signal(&[5])],
        |given| joined(stft(given.get::<Dyn2>(0), given.get::<Dyn1>(1), StftOptions::new(2))),
    );
}
