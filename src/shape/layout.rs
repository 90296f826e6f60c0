//! Where each element of a tensor lies in its buffer. Every view is a change of layout.

use super::Dims;

/// Element `index` lies at `offset + Σ index[axis] * strides[axis]`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Layout {
    pub dims: Dims,
    pub strides: Dims,
    pub offset: usize,
}

impl Layout {
    /// Row-major, with no gaps.
    #[inline(never)]
    pub fn contiguous(dims: Dims) -> Self {
        let (mut strides, mut step) = (dims, 1);
        for stride in strides.iter_mut().rev() {
            (*stride, step) = (step, step * *stride);
        }
        Self { dims, strides, offset: 0 }
    }

    /// With no gaps, and the axes nested in memory as `order` lists them, outermost first.
    #[inline(never)]
    pub fn ordered(dims: Dims, order: &[usize]) -> Self {
        let (mut strides, mut step) = (dims, 1);
        for &axis in order.iter().rev() {
            (strides[axis], step) = (step, step * dims[axis]);
        }
        Self { dims, strides, offset: 0 }
    }

    /// With no gaps, and `axis` innermost.
    pub fn lines(dims: Dims, axis: usize) -> Self {
        let order: Dims = (0..dims.len()).filter(|&other| other != axis).chain([axis]).collect();
        Self::ordered(dims, &order)
    }

    /// `[batch, channels, ..]` with the channels innermost.
    pub fn channels_last(dims: Dims) -> Self {
        Self::lines(dims, 1)
    }

    /// The axes from outermost to innermost in memory. An axis that does not move through memory
    /// stays where it is.
    pub fn order(&self) -> Dims {
        if self.is_contiguous() {
            return (0..self.dims.len()).collect();
        }
        let moves = |&axis: &usize| self.dims[axis] > 1 && self.strides[axis] > 0;
        let mut moving: Dims = (0..self.dims.len()).filter(moves).collect();
        moving.sort_by_key(|&axis| std::cmp::Reverse(self.strides[axis]));
        let mut moving = moving.iter();
        (0..self.dims.len())
            .map(|axis| if moves(&axis) { *moving.next().expect("one each") } else { axis })
            .collect()
    }

    /// The same memory order, with no gaps or repeats.
    #[inline(never)]
    pub fn packed(&self) -> Self {
        match self.is_contiguous() {
            true => Self::contiguous(self.dims),
            false => Self::ordered(self.dims, &self.order()),
        }
    }

    /// Whether both step through memory alike, wherever they start.
    #[inline(never)]
    pub fn steps_like(&self, other: &Layout) -> bool {
        self.dims == other.dims
            && (0..self.dims.len())
                .all(|axis| self.dims[axis] <= 1 || self.strides[axis] == other.strides[axis])
    }

    #[inline(never)]
    pub fn is_contiguous(&self) -> bool {
        let mut step = 1;
        self.dims.iter().zip(self.strides.iter()).rev().all(|(&size, &stride)| {
            let fits = size == 1 || stride == step;
            step *= size;
            fits
        })
    }

    /// Whether the elements fill one stretch of memory, in any order of axes.
    #[inline(never)]
    pub fn is_packed(&self) -> bool {
        self.is_contiguous() || self.dims.contains(&0) || self.steps_like(&self.packed())
    }

    /// Whether several indices share an element, as after a broadcast.
    pub fn repeats(&self) -> bool {
        self.dims.iter().zip(self.strides.iter()).any(|(&size, &stride)| size > 1 && stride == 0)
    }

    /// Whether two indices might share an element: some axis steps by less than the axes inside it
    /// reach.
    pub fn overlaps_itself(&self) -> bool {
        let mut reach = 0;
        let mut inside_out = self.order();
        inside_out.reverse();
        let overlaps = |&axis: &usize| {
            let (size, stride) = (self.dims[axis], self.strides[axis]);
            let overlaps = size > 1 && stride <= reach;
            reach += (size - 1) * stride;
            overlaps
        };
        !self.dims.contains(&0) && inside_out.iter().any(overlaps)
    }

    /// One past the last position that an element lies at. It saturates, so that a layout which
    /// overflows fits no buffer.
    #[inline]
    pub fn end(&self) -> usize {
        if self.dims.contains(&0) {
            return 0;
        }
        let axes = self.dims.iter().zip(self.strides.iter());
        let reaches = axes.map(|(size, &stride)| (size - 1).saturating_mul(stride));
        reaches.fold(self.offset, usize::saturating_add).saturating_add(1)
    }

    /// Axis `n` of the result is axis `order[n]` of this one.
    #[inline(never)]
    pub fn permuted(&self, order: &[usize]) -> Self {
        let pick = |from: &Dims| order.iter().map(|&axis| from[axis]).collect();
        Self { dims: pick(&self.dims), strides: pick(&self.strides), offset: self.offset }
    }

    pub fn transposed(mut self, a: usize, b: usize) -> Self {
        self.dims.swap(a, b);
        self.strides.swap(a, b);
        self
    }

    /// `len` positions of `axis`: `start`, `start + step`, and so on.
    pub fn sliced(mut self, axis: usize, start: usize, len: usize, step: usize) -> Self {
        if len > 0 {
            self.offset += start * self.strides[axis];
        }
        if len > 1 {
            self.strides[axis] *= step;
        }
        self.dims[axis] = len;
        self
    }

    /// Repeats missing leading axes, and axes of size 1, to fill `dims`.
    #[inline(never)]
    pub fn broadcast(&self, dims: Dims) -> Self {
        let added = dims.len() - self.dims.len();
        let stride = |axis: usize| match axis.checked_sub(added) {
            Some(own) if self.dims[own] == dims[axis] => self.strides[own],
            _ => 0,
        };
        Self { dims, strides: (0..dims.len()).map(stride).collect(), offset: self.offset }
    }

    /// The same elements in the same row-major order under `dims`, if strides can express that.
    pub fn reshaped(&self, dims: Dims) -> Option<Self> {
        let mut result = Self { offset: self.offset, ..Self::contiguous(dims) };
        if self.is_contiguous() || dims.contains(&0) {
            return Some(result);
        }
        // Working outwards, each new axis is cut from a run of evenly spaced elements.
        let old = self.dims.iter().zip(self.strides.iter());
        let mut old = old.rev().filter(|(size, _)| **size > 1);
        let (mut run, mut step) = (1, 1);
        for axis in (0..dims.len()).rev() {
            while run % dims[axis] != 0 {
                let (&size, &stride) = old.next()?;
                if run == 1 {
                    step = stride;
                } else if stride != run * step {
                    return None;
                }
                run *= size;
            }
            result.strides[axis] = step;
            (run, step) = (run / dims[axis], step * dims[axis]);
        }
        Some(result)
    }
}
