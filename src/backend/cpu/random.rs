//! Fills an array with random draws.

use super::rows::for_spans;
use super::scratch::with_scratch;
use super::simd::{Simd, Vector, with_simd};
use super::{memory, threads};
use crate::array::Array;
use crate::element::{DType, Distribution, Element, Number, random::Key};
use crate::error::Result;
use crate::kernel::Real;
use crate::shape::{Dims, Layout};
use std::f64::consts::TAU;

/// Draws to a task.
const PIECE: usize = 1 << 12;

/// An array of `T`s, of which `fill` is given each piece and the position that it starts at.
fn draw<T: Number>(dims: Dims, fill: impl Fn(usize, &mut [T]) + Sync) -> Result<Array> {
    let mut array = memory::try_empty(Layout::contiguous(dims), T::DTYPE)?;
    threads::for_pieces(array.elements_mut::<T>(), PIECE, fill);
    Ok(array)
}

#[inline(always)]
fn each<T: Number>(start: usize, piece: &mut [T], at: impl Fn(u64) -> f64) {
    for (n, slot) in piece.iter_mut().enumerate() {
        *slot = at((start + n) as u64).to();
    }
}

/// `Distribution::at` for the normal distribution, with the functions taken on vectors.
fn normals(start: usize, piece: &mut [f32], [mean, std]: [f64; 2], key: Key) {
    with_scratch([piece.len(); 3], |[far, near, turn]| {
        for n in 0..piece.len() {
            let pair = key.pair((start + n) as u64);
            (far[n], near[n], turn[n]) =
                (pair[0] as f32, (1.0 - pair[0]) as f32, (pair[1] - 0.5) as f32);
        }
        with_simd!(simd => for_spans!(simd, piece.len(), span => {
            // `near` is `1 - far` rounded. Close to 1, what that lost is made up for.
            let (far, near) = (span.get(far), span.get(near));
            let lost = Vector::select(far.lt(near), (-near + 1.0 - far) / near, far.zero());
            let radius = ((near.ln() + lost) * -2.0).sqrt();
            span.set(piece, radius * (span.get(turn) * TAU).cos() * -std + mean);
        }));
    });
}

pub fn random(dims: Dims, dtype: DType, from: Distribution, key: Key) -> Result<Array> {
    let bits = dtype.fraction_bits();
    let at = |index| from.at(key, index, bits);
    let array = match (dtype.working(), from) {
        // Dropout draws these on every step, so they get a loop of their own.
        (DType::F32, Distribution::Bernoulli(chance)) => draw::<f32>(dims, |start, piece| {
            with_simd!(simd => each(start, piece, #[inline(always)] |n| Distribution::Bernoulli(chance).at(key, n, bits)));
        }),
        (DType::F32, Distribution::Normal { mean, std }) => {
            draw(dims, |start, piece| normals(start, piece, [mean, std], key))
        }
        (DType::F32, _) => draw::<f32>(dims, |start, piece| each(start, piece, at)),
        (DType::F64, _) => draw::<f64>(dims, |start, piece| each(start, piece, at)),
        _ => draw::<i64>(dims, |start, piece| each(start, piece, |index| at(index).floor())),
    };
    Ok(array?.cast(dtype))
}
