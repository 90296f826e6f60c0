//! Steps through several layouts of the same dims together, in the longest possible runs.

use super::{Layout, MAX_RANK};
use std::ops::Range;

/// The axes, innermost first, after merging those that every layout steps through evenly.
#[derive(Clone, Copy)]
pub struct Walk<const N: usize> {
    pub rank: usize,
    /// Those past the rank are 1.
    pub sizes: [usize; MAX_RANK],
    /// Each layout's step along each axis. Those past the rank are 0.
    pub strides: [[usize; N]; MAX_RANK],
}

impl<const N: usize> Walk<N> {
    /// Follows the memory order of the first layout.
    pub fn new(layouts: [&Layout; N]) -> Self {
        let mut walk = Self { rank: 0, sizes: [1; MAX_RANK], strides: [[0; N]; MAX_RANK] };
        let dims = &layouts[0].dims;
        for &axis in layouts[0].order().iter().rev().filter(|&&axis| dims[axis] != 1) {
            let strides = layouts.map(|layout| layout.strides[axis]);
            match walk.rank.checked_sub(1) {
                Some(last) if strides == walk.strides[last].map(|s| s * walk.sizes[last]) => {
                    walk.sizes[last] *= dims[axis];
                }
                _ => {
                    (walk.sizes[walk.rank], walk.strides[walk.rank]) = (dims[axis], strides);
                    walk.rank += 1;
                }
            }
        }
        walk
    }

    /// Each layout's step within a run.
    pub fn steps(&self) -> [usize; N] {
        self.strides[0]
    }

    /// The size and strides of the two innermost axes, and a walk over the others.
    pub fn planes(mut self) -> ([(usize, [usize; N]); 2], Self) {
        let plane = [0, 1].map(|axis| (self.sizes[axis], self.strides[axis]));
        self.sizes[..2].fill(1);
        self.sizes.rotate_left(2);
        self.strides.rotate_left(2);
        self.rank = self.rank.saturating_sub(2);
        (plane, self)
    }

    /// Each layout's offset, from its first element, at `position`.
    pub fn offsets(&self, position: usize) -> [usize; N] {
        self.offsets_at(&self.index_of(position))
    }

    #[inline]
    fn index_of(&self, mut position: usize) -> [usize; MAX_RANK] {
        let mut index = [0; MAX_RANK];
        for (at, size) in index.iter_mut().zip(self.sizes) {
            if position == 0 {
                break;
            }
            (*at, position) = (position % size, position / size);
        }
        index
    }

    #[inline]
    fn offsets_at(&self, index: &[usize; MAX_RANK]) -> [usize; N] {
        let mut offsets = [0; N];
        for (at, strides) in index.iter().zip(&self.strides).take(self.rank) {
            for (offset, stride) in offsets.iter_mut().zip(strides) {
                *offset += at * stride;
            }
        }
        offsets
    }

    /// Calls `run` with each layout's offset, from its first element, and the run's length, for
    /// the positions in `range`.
    #[inline]
    pub fn runs(&self, range: Range<usize>, mut run: impl FnMut([usize; N], usize)) {
        let mut rest = Rest { index: self.index_of(range.start), len: range.len() };
        while rest.len > 0 {
            let (mut offsets, len, rows) = self.next_rows(&mut rest);
            for _ in 0..rows {
                run(offsets, len);
                for (offset, stride) in offsets.iter_mut().zip(&self.strides[1]) {
                    *offset += stride;
                }
            }
        }
    }

    /// Takes the runs that follow each other along the second axis, and so need no arithmetic on the
    /// index. It gives the offsets of the first, their length, and their number.
    #[inline(never)] // one copy, and not one for each kernel
    fn next_rows(&self, Rest { index, len: left }: &mut Rest) -> ([usize; N], usize, usize) {
        let offsets = self.offsets_at(index);
        let len = (self.sizes[0] - index[0]).min(*left);
        let more = len == self.sizes[0] && *left > len;
        let rows = if more { (*left / len).min(self.sizes[1] - index[1]) } else { 1 };
        *left -= rows * len;
        (index[0], index[1]) = (0, index[1] + rows - 1);
        for (position, size) in index.iter_mut().zip(self.sizes).take(self.rank).skip(1) {
            *position += 1;
            if *position < size {
                break;
            }
            *position = 0;
        }
        (offsets, len, rows)
    }
}

/// The positions that a walk has still to visit.
struct Rest {
    /// Of the first.
    index: [usize; MAX_RANK],
    len: usize,
}
