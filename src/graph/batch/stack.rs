//! The samples of one array.

use crate::array::Array;
use crate::element::DType;
use crate::error::{OrPanic, Result};
use crate::kernel::{Binary, Reduction, Region};
use crate::shape::{Axes, Dims, Layout, MAX_RANK};

/// `count` arrays with one layout, evenly spaced in one buffer. Unlike an array with one more axis,
/// it can hold samples of the highest rank.
#[derive(Clone)]
pub struct Stack {
    pub first: Array,
    /// The elements from one sample to the next. It is 0 if they share their values.
    pub stride: usize,
    pub count: usize,
}

/// `layout` with leading axes of size 1 up to `rank`, and then `count` steps of `stride` along `axis`,
/// which had size 1.
pub fn stacked(layout: &Layout, rank: usize, axis: usize, count: usize, stride: usize) -> Layout {
    let Layout { dims, strides, offset } = layout.broadcast(padded(&layout.dims, rank));
    Layout { dims: dims.with(axis, count), strides: strides.with(axis, stride), offset }
}

/// `dims` with leading sizes of 1 up to `rank`.
#[inline(never)]
pub fn padded(dims: &Dims, rank: usize) -> Dims {
    std::iter::repeat_n(1, rank - dims.len()).chain(dims.iter().copied()).collect()
}

/// `layout` without its axes of size 1.
pub fn squeezed(layout: &Layout) -> Layout {
    let units: Axes = (0..layout.dims.len()).filter(|&axis| layout.dims[axis] == 1).collect();
    Layout { dims: layout.dims.without(units), strides: layout.strides.without(units), ..*layout }
}

fn line(len: usize, offset: usize) -> Layout {
    Layout { offset, ..Layout::contiguous(Dims::new(&[len])) }
}

impl Stack {
    pub fn shared(array: &Array, count: usize) -> Self {
        Self { first: array.clone(), stride: 0, count }
    }

    /// The slices of `batch` along its first axis.
    pub fn of(batch: Array) -> Self {
        let Layout { dims, strides, offset } = *batch.layout();
        let first =
            Layout { dims: Dims::new(&dims[1..]), strides: Dims::new(&strides[1..]), offset };
        Self { first: batch.view(first), stride: strides[0], count: dims[0] }
    }

    /// Room for `count` lines of `len` elements.
    pub fn empty(like: &Region, count: usize, len: usize) -> Result<Self> {
        let layout = Layout::contiguous(Dims::checked(&[count, len])?);
        Array::empty(like.place, layout, like.dtype).map(Self::of)
    }

    /// The samples that `batch` has one after another in row-major order, each with the dims and the
    /// strides of `layout`. They are copied if they lie otherwise.
    pub fn laid_out(batch: Array, count: usize, layout: &Layout) -> Result<Self> {
        let own = squeezed(layout);
        if own.dims.contains(&0) {
            return Ok(Self::shared(&batch.view(*layout), count));
        }
        let mut batch = batch.reshape(own.dims.inserted(0, count));
        if !Self::of(batch.clone()).first.layout().steps_like(&own) {
            let (rank, len) = (batch.rank(), own.end() - own.offset);
            let all = Layout { offset: 0, ..stacked(&own, rank, 0, count, len) };
            batch = match own.is_packed() {
                true => batch.try_copy(all, batch.dtype())?,
                false => {
                    let mut room =
                        Array::empty(batch.place(), line(count * len, 0), batch.dtype())?;
                    room.write(all, &batch);
                    room.view(all)
                }
            };
        }
        let Self { first, stride, .. } = Self::of(batch);
        let first = first.with_layout(|found| Layout { offset: found.offset, ..*layout });
        Ok(Self { first, stride, count })
    }

    pub fn is_shared(&self) -> bool {
        self.stride == 0
    }

    pub fn dims(&self) -> Dims {
        *self.first.dims()
    }

    pub fn dtype(&self) -> DType {
        self.first.dtype()
    }

    /// Each sample under the layout that `change` makes of its own.
    pub fn with_layout(self, change: impl FnOnce(&Layout) -> Layout) -> Self {
        Self { first: self.first.with_layout(change), ..self }
    }

    pub fn squeezed(self) -> Self {
        self.with_layout(squeezed)
    }

    /// Each sample's stretch of memory, from its first element to its last.
    pub fn line(self) -> Self {
        let len = self.first.layout().end().saturating_sub(self.first.layout().offset);
        self.line_of(len)
    }

    /// `len` elements from each sample's first on.
    pub fn line_of(self, len: usize) -> Self {
        self.with_layout(|layout| line(len, layout.offset))
    }

    /// The elements of each line that `layout` picks. Its offset counts from the line's start.
    pub fn part(self, layout: &Layout) -> Self {
        self.with_layout(|line| Layout { offset: line.offset + layout.offset, ..*layout })
    }

    pub fn nth(&self, sample: usize) -> Array {
        let skip = sample * self.stride;
        self.first.clone().with_layout(|first| Layout { offset: first.offset + skip, ..*first })
    }

    /// One array of `rank` axes, with the samples along `axis`. See [`stacked`].
    pub fn along(self, rank: usize, axis: usize) -> Array {
        self.first.with_layout(|first| stacked(first, rank, axis, self.count, self.stride))
    }

    /// `[samples, ..]`
    pub fn all(self) -> Array {
        let rank = self.first.rank() + 1;
        self.along(rank, 0)
    }

    /// `[samples * batch, ..]`, from samples of `[batch, ..]`. A copy, if it takes one, keeps the
    /// memory order and the broadcasts of the other axes.
    pub fn folded(self) -> Array {
        let dims = self.dims().with(0, self.count * self.dims()[0]);
        let all = self.all();
        if all.layout().reshaped(dims).is_some() {
            return all.reshape(dims);
        }
        let mut distinct = *all.layout();
        for axis in (2..all.rank()).filter(|&axis| all.layout().strides[axis] == 0) {
            distinct.dims[axis] = 1;
        }
        let inner = distinct.order();
        let order: Dims = (0..2).chain(inner.iter().copied().filter(|&axis| axis > 1)).collect();
        let layout = Layout::ordered(distinct.dims, &order);
        let copy = all.clone().view(distinct).try_copy(layout, all.dtype()).or_panic();
        copy.broadcast(*all.dims()).reshape(dims)
    }

    /// `[batch, samples * channels, ..]` with the channels innermost, from samples of `[batch,
    /// channels, ..]`.
    pub fn side_by_side(self) -> Array {
        let dims = self.dims().with(1, self.count * self.dims()[1]);
        let paired = self.all().transpose(0, 1);
        let order: Dims = [0].into_iter().chain(3..paired.rank()).chain([1, 2]).collect();
        let (layout, dtype) = (Layout::ordered(*paired.dims(), &order), paired.dtype());
        paired.arranged(layout, dtype).reshape(dims)
    }

    /// The sum of the samples.
    pub fn total(self) -> Array {
        if self.is_shared() {
            return self.first.binary(Binary::Mul, self.count as f64);
        }
        let dims = self.dims();
        if squeezed(self.first.layout()).dims.len() == MAX_RANK {
            let add = |sum: Array, n| sum.binary(Binary::Add, self.nth(n));
            return (1..self.count).fold(self.nth(0), add);
        }
        self.squeezed().all().reduce(Reduction::Sum, Axes::one(0)).reshape(dims)
    }
}

/// `[samples, batch, channels, ..]`, from what [`Stack::side_by_side`] gives.
pub fn apart(x: Array, count: usize) -> Array {
    let dims = x.dims().with(1, x.dims()[1] / count).inserted(1, count);
    x.reshape(dims).transpose(0, 1)
}
