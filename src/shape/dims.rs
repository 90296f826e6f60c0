//! Sizes and axis numbers as plain run-time values.
//!
//! Most loops over the axes are kept out of line, here and in `layout.rs`. The compiler cannot see that
//! they are short, and would unroll and vectorize them in each of hundreds of callers.

use crate::error::{Error, Result};
use std::fmt;
use std::ops::{Deref, DerefMut};

pub const MAX_RANK: usize = 8;

/// One number per axis, stored inline.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Dims {
    rank: usize,
    /// Those past the rank are 0, so equality needs no loop.
    sizes: [usize; MAX_RANK],
}

impl Dims {
    #[inline(never)]
    pub fn new(sizes: &[usize]) -> Self {
        sizes.iter().copied().collect()
    }

    /// For sizes that a user chose: the rank and the element count must both be in range.
    #[inline(never)]
    pub fn checked(sizes: &[usize]) -> Result<Self> {
        if sizes.len() > MAX_RANK {
            return Err(Error::Shape(format!("shape {sizes:?} has more than {MAX_RANK} axes")));
        }
        // Empty axes count as 1, so that no stride overflows either.
        match sizes.iter().try_fold(1usize, |count, &size| count.checked_mul(size.max(1))) {
            Some(_) => Ok(Self::new(sizes)),
            None => Err(Error::Allocation(format!("the size of shape {sizes:?} overflows usize"))),
        }
    }

    /// The number of elements. It saturates: an op may stretch an operand past any size that it checks.
    #[inline(never)]
    pub fn count(&self) -> usize {
        self.iter().copied().fold(1, usize::saturating_mul)
    }

    #[inline]
    pub fn push(&mut self, size: usize) {
        self.sizes[self.rank] = size;
        self.rank += 1;
    }

    pub fn with(mut self, axis: usize, size: usize) -> Self {
        self[axis] = size;
        self
    }

    #[inline(never)]
    pub fn without(&self, axes: Axes) -> Self {
        (0..self.rank).filter(|&axis| !axes.contains(axis)).map(|axis| self[axis]).collect()
    }

    #[inline(never)]
    pub fn inserted(mut self, axis: usize, size: usize) -> Self {
        self.push(size);
        self[axis..].rotate_right(1);
        self
    }

    /// With each of `axes` shrunk to size 1.
    #[inline(never)]
    pub fn reduced(&self, axes: Axes) -> Self {
        (0..self.rank).map(|axis| if axes.contains(axis) { 1 } else { self[axis] }).collect()
    }

    /// The index of the element at a row-major `position`.
    pub fn index_of(mut self, mut position: usize) -> Self {
        for at in self.iter_mut().rev() {
            (*at, position) = (position % *at, position / *at);
        }
        self
    }

    /// NumPy's rule: align from the right, and stretch every size of 1.
    #[inline(never)]
    pub fn broadcast(&self, other: &Dims) -> Option<Self> {
        if self == other {
            return Some(*self);
        }
        let (mut long, short) =
            if self.rank >= other.rank { (*self, other) } else { (*other, self) };
        for (size, &other) in long.iter_mut().rev().zip(short.iter().rev()) {
            if *size == 1 {
                *size = other;
            } else if other != 1 && other != *size {
                return None;
            }
        }
        Some(long)
    }
}

impl Deref for Dims {
    type Target = [usize];

    #[inline]
    fn deref(&self) -> &[usize] {
        &self.sizes[..self.rank]
    }
}

impl DerefMut for Dims {
    #[inline]
    fn deref_mut(&mut self) -> &mut [usize] {
        &mut self.sizes[..self.rank]
    }
}

impl FromIterator<usize> for Dims {
    #[inline]
    fn from_iter<I: IntoIterator<Item = usize>>(sizes: I) -> Self {
        let mut dims = Self::default();
        sizes.into_iter().for_each(|size| dims.push(size));
        dims
    }
}

impl fmt::Debug for Dims {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", &self[..])
    }
}

/// A set of axis positions.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Axes(u8);

impl Axes {
    pub fn one(axis: usize) -> Self {
        Self(1 << axis)
    }

    pub fn all(rank: usize) -> Self {
        (0..rank).collect()
    }

    pub fn contains(self, axis: usize) -> bool {
        self.0 >> axis & 1 == 1
    }
}

impl FromIterator<usize> for Axes {
    fn from_iter<I: IntoIterator<Item = usize>>(axes: I) -> Self {
        Self(axes.into_iter().fold(0, |set, axis| set | 1 << axis))
    }
}

/// The position of `axis`, which counts from the end if it is negative.
#[inline(never)]
pub fn resolve_axis(op: &str, axis: isize, dims: &[usize]) -> Result<usize> {
    let position = if axis < 0 { dims.len().checked_add_signed(axis) } else { Some(axis as usize) };
    position.filter(|&position| position < dims.len()).ok_or_else(|| {
        Error::Index(format!("{op}: axis {axis} is out of range for shape {dims:?}"))
    })
}
