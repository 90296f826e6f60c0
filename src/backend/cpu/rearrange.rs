//! Copies that no layout can express: one that reverses an axis, and one that keeps a triangle.

use super::memory;
use super::own_width::with_width;
use super::simd::{Simd, with_simd};
use super::threads::{self, PIECE};
use crate::array::Array;
use crate::element::Number;

/// Fills `piece`, which is at `start` among lines of `len`, from the other end of each line of `x`.
#[inline(always)]
fn reverse_lines<T: Copy>(x: &[T], len: usize, start: usize, mut piece: &mut [T]) {
    let (mut line, mut left) = (start - start % len, len - start % len);
    while let Some(run) = piece.split_off_mut(..left.min(piece.len())).filter(|run| !run.is_empty())
    {
        let source = &x[line + left - run.len()..][..run.len()];
        for n in 0..run.len() {
            run[n] = source[run.len() - 1 - n];
        }
        (line, left) = (line + len, len);
    }
}

fn reverse<T: Number>(x: &Array, len: usize, y: &mut Array) {
    let x = x.elements::<T>();
    threads::for_pieces(y.elements_mut(), PIECE, |start, piece| {
        with_simd!(simd => reverse_lines(x, len, start, piece));
    });
}

pub fn flip(x: &Array, axis: usize) -> Array {
    let (layout, dtype) = (x.layout().packed(), x.dtype());
    let x = x.clone().arranged(layout, dtype);
    let mut y = memory::empty(layout, dtype);
    let (len, inner) = (layout.dims[axis], layout.strides[axis]);
    if inner == 1 {
        with_width!(dtype, T => reverse::<T>(&x, len, &mut y));
        return y;
    }
    let (source, width) = (x.host::<u8>(), inner * dtype.size());
    let bytes = &mut y.host_mut::<u8>()[..x.count() * dtype.size()];
    threads::for_pieces(bytes, width * PIECE.div_ceil(inner), |start, piece| {
        for (target, row) in piece.chunks_exact_mut(width).zip(start / width..) {
            let mirrored = row + len - 1 - 2 * (row % len);
            target.copy_from_slice(&source[mirrored * width..][..width]);
        }
    });
    y
}

/// What is zeroed is not read.
pub fn triangle(x: &Array, lower: bool, diagonal: isize) -> Array {
    let x = x.clone().contiguous();
    let mut y = memory::empty(x.layout().packed(), x.dtype());
    let (rows, columns) = (x.dims()[x.rank() - 2], x.dims()[x.rank() - 1]);
    let (source, size) = (x.host::<u8>(), x.dtype().size());
    let width = columns * size;
    let bytes = &mut y.host_mut::<u8>()[..x.count() * size];
    threads::for_pieces(bytes, width * PIECE.div_ceil(columns), |start, piece| {
        let mut row = start / width % rows;
        let sources = source[start..].chunks_exact(width);
        for (target, source) in piece.chunks_exact_mut(width).zip(sources) {
            let edge =
                (row + usize::from(lower)).saturating_add_signed(diagonal).min(columns) * size;
            let (kept, zeroed) =
                if lower { (0..edge, edge..width) } else { (edge..width, 0..edge) };
            target[kept.clone()].copy_from_slice(&source[kept]);
            target[zeroed].fill(0);
            row = if row + 1 == rows { 0 } else { row + 1 };
        }
    });
    y
}
