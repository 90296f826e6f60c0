//! Fills an array with random draws.

use super::rows::for_spans;
use super::scratch::with_scratch;
use super::simd::{Simd, Vector, with_simd};
use super::{cast, memory, threads};
use crate::array::Array;
use crate::element::{DType, Distribution, Element, Number, Working, random::Key};
use crate::error::Result;
use crate::kernel::Real;
use crate::shape::{Dims, Layout};
use std::f64::consts::TAU;

/// Draws to a task.
const PIECE: usize = 1 << 12;

/// An array of `dtype`, whose working type is `T`. `fill` is given the position that each piece
/// starts at, and makes its draws.
fn draw<T: Number>(
    dims: Dims,
    dtype: DType,
    fill: impl Fn(usize, &mut [T]) + Sync,
) -> Result<Array> {
    let mut array = memory::try_empty(Layout::contiguous(dims), dtype)?;
    if dtype == T::DTYPE {
        threads::for_pieces(array.elements_mut(), PIECE, fill);
        return Ok(array);
    }
    let size = dtype.size();
    threads::for_pieces(array.host_mut::<u8>(), PIECE * size, |start, bytes| {
        let mut draws = memory::scratch::<T>(&[bytes.len() / size]);
        fill(start / size, draws.elements_mut());
        cast::narrow(draws.elements::<T>(), dtype, bytes);
    });
    Ok(array)
}

#[inline(always)]
fn each<T: Number>(start: usize, piece: &mut [T], at: impl Fn(u64) -> f64) {
    for (n, slot) in piece.iter_mut().enumerate() {
        *slot = at((start + n) as u64).to();
    }
}

#[inline(always)]
fn bernoullis(start: usize, piece: &mut [f32], probability: f64, key: Key) {
    each(
        start,
        piece,
        #[inline(always)]
        |index| Distribution::Bernoulli(probability).at(key, index, f32::MANTISSA_DIGITS),
    );
}

/// The uniform numbers behind some normal draws.
struct Uniforms<'a> {
    /// From 0 to 1. The larger it is, the further out the draw lies.
    far: &'a [f32],
    /// `1 - far`, rounded once.
    near: &'a [f32],
    /// The angle, in turns from -½ to ½.
    turn: &'a [f32],
}

/// Fills the parts of [`Uniforms`] for the draws from `start` on.
#[inline(always)]
fn draw_uniforms(start: usize, key: Key, far: &mut [f32], near: &mut [f32], turn: &mut [f32]) {
    for (n, ((far, near), turn)) in far.iter_mut().zip(near).zip(turn).enumerate() {
        let [distance, angle] = key.pair((start + n) as u64);
        *far = distance as f32;
        *near = (1.0 - distance) as f32;
        *turn = (angle - 0.5) as f32;
    }
}

/// Box and Muller's transform.
#[inline(always)]
fn to_normal<S: Simd>(simd: S, from: &Uniforms<'_>, mean: f64, std: f64, draws: &mut [f32]) {
    for_spans!(simd, draws.len(), span => {
        // Where `near` is close to 1, `far` tells what rounding it lost.
        let (far, near) = (span.get(from.far), span.get(from.near));
        let lost = Vector::select(far.lt(near), (-near + 1.0 - far) / near, far.zero());
        let radius = ((near.ln() + lost) * -2.0).sqrt();
        span.set(draws, radius * (span.get(from.turn) * TAU).cos() * -std + mean);
    });
}

/// `Distribution::at` for the normal distribution, with the functions taken on vectors.
fn normals(start: usize, piece: &mut [f32], mean: f64, std: f64, key: Key) {
    with_scratch([piece.len(); 3], |[far, near, turn]| {
        with_simd!(simd => draw_uniforms(start, key, far, near, turn));
        let uniforms = Uniforms { far, near, turn };
        with_simd!(simd => to_normal(simd, &uniforms, mean, std, piece));
    });
}

pub fn random(dims: Dims, dtype: DType, from: Distribution, key: Key) -> Result<Array> {
    let bits = dtype.fraction_bits();
    let ceiling = from.ceiling(dtype);
    let at = move |index| from.at(key, index, bits).at_most(ceiling);
    match (dtype.working_type(), from) {
        // Dropout draws these on every step, so they get a loop of their own.
        (Working::F32, Distribution::Bernoulli(probability)) => {
            draw(dims, dtype, |start, piece| {
                with_simd!(simd => bernoullis(start, piece, probability, key));
            })
        }
        (Working::F32, Distribution::Normal { mean, std }) => {
            draw(dims, dtype, |start, piece| normals(start, piece, mean, std, key))
        }
        (Working::F32, Distribution::Uniform { low, high }) => {
            // Naming the distribution takes its `match` out of the loop.
            let at = move |index| {
                Distribution::Uniform { low, high }.at(key, index, bits).at_most(ceiling)
            };
            draw::<f32>(dims, dtype, |start, piece| each(start, piece, at))
        }
        (Working::F64, _) => draw::<f64>(dims, dtype, |start, piece| each(start, piece, at)),
        (Working::I64, _) => {
            draw::<i64>(dims, dtype, |start, piece| each(start, piece, |index| at(index).floor()))
        }
    }
}
