//! The common kernel calls and views, as methods of [`Array`]. None of them records a gradient.

use super::cpu::fallible;
use super::door::{call, only};
use super::observer::{self, observe};
use crate::array::{Array, Place};
use crate::element::{DType, Distribution, Element, Generator, Scalar};
use crate::error::{Error, OrPanic, Result};
use crate::kernel::{Binary, Formula, Op, Operand, Reduction, View};
use crate::shape::{Axes, Dims, Layout};

impl Array {
    pub(crate) fn full(place: Place, dims: Dims, dtype: DType, value: Scalar) -> Result<Self> {
        call(place, &Op::Fill { dims, dtype }, &mut [value.into()]).map(only)
    }

    /// A contiguous array of draws. It takes one key from `generator`.
    pub(crate) fn random(
        place: Place,
        dims: Dims,
        dtype: DType,
        distribution: Distribution,
        generator: &Generator,
    ) -> Result<Self> {
        let op = Op::Random { dims, dtype, distribution, key: generator.draw() };
        if let Some(observer) = observer::current()
            && let Some(placeholder) = observe(None, || observer.skip_draw(place, dims, dtype))?
        {
            return Ok(placeholder);
        }
        call(place, &op, &mut []).map(only)
    }

    /// An array of `value`s with this one's device and type.
    #[inline(never)]
    pub(crate) fn full_like(&self, dims: Dims, value: impl Into<Scalar>) -> Self {
        Self::full(self.place(), dims, self.dtype(), value.into()).or_panic()
    }

    /// Row-major `values` under the shape `dims`.
    pub(crate) fn from_slice<E: Element>(
        place: Place,
        dims: &[usize],
        values: &[E],
    ) -> Result<Self> {
        let dims = Dims::checked(dims)?;
        let (given, needed) = (values.len(), dims.count());
        if given != needed {
            let message = format!("shape {dims:?} holds {needed} elements, but {given} were given");
            return Err(Error::Shape(message));
        }
        Self::upload(place, dims, E::DTYPE, &mut |bytes| {
            let slots = bytes.chunks_exact_mut(size_of::<E>());
            slots.zip(values).for_each(|(slot, value)| value.write_bytes(slot));
            Ok(())
        })
    }

    /// `element(n)` at each row-major position `n` in turn.
    pub(crate) fn from_fn<E: Element>(
        place: Place,
        dims: &[usize],
        mut element: impl FnMut(usize) -> E,
    ) -> Result<Self> {
        Self::upload(place, Dims::checked(dims)?, E::DTYPE, &mut |bytes| {
            let slots = bytes.chunks_exact_mut(size_of::<E>()).enumerate();
            slots.for_each(|(n, slot)| element(n).write_bytes(slot));
            Ok(())
        })
    }

    /// The elements in row-major order, cast to `E`.
    pub(crate) fn to_vec<E: Element>(&self) -> Result<Vec<E>> {
        if self.dtype() != E::DTYPE {
            return self.try_copy(Layout::contiguous(*self.dims()), E::DTYPE)?.to_vec();
        }
        let mut values = fallible::with_capacity(self.count()).map_err(|_| {
            Error::Allocation(format!("cannot allocate a vector for the elements of {self:?}"))
        })?;
        self.read_bytes(&mut |bytes| {
            values.extend(bytes.chunks_exact(size_of::<E>()).map(E::read_bytes));
            Ok(())
        })?;
        Ok(values)
    }

    /// The only element, cast to `E`.
    pub(crate) fn item<E: Element>(&self) -> Result<E> {
        Ok(self.to_vec()?[0])
    }

    pub(crate) fn to_place(&self, place: Place) -> Result<Self> {
        if place == self.place() {
            return Ok(self.clone());
        }
        Self::upload(place, *self.dims(), self.dtype(), &mut |target| {
            self.read_bytes(&mut |source| {
                target.copy_from_slice(source);
                Ok(())
            })
        })
    }

    /// A copy in a new buffer with the packed `layout`.
    #[inline(never)]
    pub(crate) fn try_copy(&self, layout: Layout, dtype: DType) -> Result<Self> {
        Op::Copy { layout, dtype }.try_run([self.into()])
    }

    /// Casts `source` into `region` of the buffer, of which this array is the sole owner.
    pub(crate) fn write<'a>(&'a mut self, region: Layout, source: impl Into<Operand<'a>>) {
        Op::Write { region }.call(&mut [Operand::Target(self), source.into()]).or_panic();
    }

    /// The same values with the packed `layout`'s strides and `dtype`, copied only if they differ.
    pub(crate) fn arranged(self, layout: Layout, dtype: DType) -> Self {
        if self.dtype() == dtype && self.layout().steps_like(&layout) {
            return self;
        }
        self.try_copy(layout, dtype).or_panic()
    }

    #[inline(never)]
    pub(crate) fn contiguous_as(self, dtype: DType) -> Self {
        if self.dtype() == dtype && self.layout().is_contiguous() {
            return self;
        }
        let layout = Layout::contiguous(*self.dims());
        self.try_copy(layout, dtype).or_panic()
    }

    pub(crate) fn contiguous(self) -> Self {
        let dtype = self.dtype();
        self.contiguous_as(dtype)
    }

    /// Keeps the memory order.
    pub(crate) fn cast(self, dtype: DType) -> Self {
        if self.dtype() == dtype {
            return self;
        }
        let layout = self.layout().packed();
        self.try_copy(layout, dtype).or_panic()
    }

    /// Makes the array contiguous and its buffer's sole owner, copying only if it is not.
    pub(crate) fn make_writable(&mut self) {
        if !self.is_unique() || !self.layout().is_contiguous() {
            *self = self.copy_to_write().or_panic();
        }
    }

    /// A contiguous copy that will take this array's place.
    pub(crate) fn copy_to_write(&self) -> Result<Self> {
        let copy = || self.try_copy(Layout::contiguous(*self.dims()), self.dtype());
        let Some(observer) = observer::current().filter(|_| self.layout().is_contiguous()) else {
            return copy();
        };
        let mut copy = observe(None, copy)?;
        observer.unshared(self, &mut copy);
        Ok(copy)
    }

    /// A view if the strides allow one, and otherwise a copy.
    pub(crate) fn reshape(self, dims: Dims) -> Self {
        match self.layout().reshaped(dims) {
            Some(layout) => self.seen_as(layout, || View::Reshape),
            None => self.contiguous().reshape(dims),
        }
    }

    /// The view that `change` makes of this one's layout.
    #[inline]
    pub(crate) fn with_layout(self, change: impl FnOnce(&Layout) -> Layout) -> Self {
        let layout = change(self.layout());
        self.view(layout)
    }

    /// The view with `layout`, which an observer is shown in its logical form.
    #[inline]
    fn seen_as(self, layout: Layout, view: impl FnOnce() -> View) -> Self {
        let Some(observer) = observer::current() else { return self.view(layout) };
        let mut y = self.clone().view(layout);
        observer.view(view(), &self, &mut y);
        y
    }

    /// Axis `n` of the result is axis `order[n]` of this one.
    pub(crate) fn permute(self, order: &[usize]) -> Self {
        let layout = self.layout().permuted(order);
        self.seen_as(layout, || View::Permute { order: Dims::new(order) })
    }

    pub(crate) fn transpose(self, a: usize, b: usize) -> Self {
        let (layout, rank) = (self.layout().transposed(a, b), self.rank());
        self.seen_as(layout, || {
            let mut order: Dims = (0..rank).collect();
            order.swap(a, b);
            View::Permute { order }
        })
    }

    /// `len` positions of `axis`: `start`, `start + step`, and so on.
    pub(crate) fn slice(self, axis: usize, start: usize, len: usize, step: usize) -> Self {
        let layout = self.layout().sliced(axis, start, len, step);
        self.seen_as(layout, || View::Slice { axis, start, step })
    }

    pub(crate) fn broadcast(self, dims: Dims) -> Self {
        let layout = self.layout().broadcast(dims);
        self.seen_as(layout, || View::Broadcast)
    }

    /// Applies `formula` to operands that broadcast together. It is evaluated in the working type
    /// of `input`, and cast to `output`.
    pub(crate) fn map(
        formula: Formula,
        operands: &mut [Operand<'_>],
        input: DType,
        output: DType,
    ) -> Self {
        Op::Map { formula, working: input.working(), dtype: output }.run(operands)
    }

    /// `self op other`, in this array's type; a comparison gives `bool`s.
    pub(crate) fn binary<'a>(self, op: Binary, other: impl Into<Operand<'a>>) -> Self {
        let dtype = self.dtype();
        let output = if op.is_comparison() { DType::Bool } else { dtype };
        Self::map(Formula::Binary(op), &mut [self.into(), other.into()], dtype, output)
    }

    /// Folds `axes` down to size 1.
    pub(crate) fn reduce(&self, reduction: Reduction, axes: Axes) -> Self {
        Op::Reduce { reduction, axes }.run([self.into()])
    }
}
