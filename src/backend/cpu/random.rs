//! Fills an array with random draws.

use super::simd::{Simd, with_simd};
use super::{memory, threads};
use crate::array::Array;
use crate::element::{DType, Distribution, Number, random::Key};
use crate::error::Result;
use crate::shape::{Dims, Layout};

/// Draws to a task.
const PIECE: usize = 1 << 12;

fn draw<T: Number>(dims: Dims, at: impl Fn(u64) -> f64 + Sync) -> Result<Array> {
    let mut array = memory::try_empty(Layout::contiguous(dims), T::DTYPE)?;
    threads::for_pieces(array.elements_mut::<T>(), PIECE, |start, piece| {
        for (slot, index) in piece.iter_mut().zip(start as u64..) {
            *slot = crate::element::Element::to(at(index));
        }
    });
    Ok(array)
}

/// Dropout draws these on every step, so they get a loop of their own, on the widest vectors.
fn coins(dims: Dims, chance: f64, key: Key) -> Result<Array> {
    let mut array = memory::try_empty(Layout::contiguous(dims), DType::F32)?;
    threads::for_pieces(array.elements_mut::<f32>(), 2 * PIECE, |start, piece| {
        with_simd!(simd => for (n, slot) in piece.iter_mut().enumerate() {
            *slot = Distribution::Bernoulli(chance).at(key, (start + n) as u64, 0) as f32;
        });
    });
    Ok(array)
}

pub fn random(dims: Dims, dtype: DType, from: Distribution, key: Key) -> Result<Array> {
    let at = |index| from.at(key, index, dtype.fraction_bits());
    let array = match (dtype.working(), from) {
        (DType::F32, Distribution::Bernoulli(chance)) => coins(dims, chance, key),
        (DType::F32, _) => draw::<f32>(dims, at),
        (DType::F64, _) => draw::<f64>(dims, at),
        _ => draw::<i64>(dims, |index| at(index).floor()),
    };
    Ok(array?.cast(dtype))
}
