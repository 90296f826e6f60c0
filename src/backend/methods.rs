//! The conveniences that an [`Array`] gets from its backend. None of them records a gradient.

use crate::array::{Array, Place};
use crate::element::{DType, Element, Scalar};
use crate::error::{Error, OrPanic, Result};
use crate::kernel::{Backend, Binary, Formula, Operand};
use crate::shape::{Dims, Layout};

impl Array {
    #[inline]
    pub(crate) fn backend(&self) -> &'static dyn Backend {
        self.place().backend()
    }

    pub(crate) fn full(place: Place, dims: Dims, dtype: DType, value: Scalar) -> Result<Self> {
        let layout = Layout::contiguous(dims);
        let mut array = place.backend().empty(layout, dtype)?;
        place.backend().write(&mut array, &layout, &Operand::Scalar(value));
        Ok(array)
    }

    /// An array of `value`s with this one's device and type.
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
        place.backend().upload(dims, E::DTYPE, &mut |bytes| {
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
        place.backend().upload(Dims::checked(dims)?, E::DTYPE, &mut |bytes| {
            let slots = bytes.chunks_exact_mut(size_of::<E>()).enumerate();
            slots.for_each(|(n, slot)| element(n).write_bytes(slot));
            Ok(())
        })
    }

    /// Shows `read` the elements' bytes, in row-major order.
    pub(crate) fn read_bytes(&self, read: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        if self.layout().is_contiguous() {
            return self.backend().download(self, read);
        }
        self.clone().try_copy(Layout::contiguous(*self.dims()), self.dtype())?.read_bytes(read)
    }

    /// The elements in row-major order, cast to `E`.
    pub(crate) fn to_vec<E: Element>(&self) -> Result<Vec<E>> {
        let mut values = Vec::new();
        self.clone().cast(E::DTYPE).read_bytes(&mut |bytes| {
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
        place.backend().upload(*self.dims(), self.dtype(), &mut |target| {
            self.read_bytes(&mut |source| {
                target.copy_from_slice(source);
                Ok(())
            })
        })
    }

    /// A copy in a new buffer with the packed `layout`.
    pub(crate) fn try_copy(self, layout: Layout, dtype: DType) -> Result<Self> {
        let mut copy = self.backend().empty(layout, dtype)?;
        self.backend().write(&mut copy, &layout, &Operand::Array(self));
        Ok(copy)
    }

    /// The same values with the packed `layout`'s strides and `dtype`, copied only if they differ.
    pub(crate) fn arranged(self, layout: Layout, dtype: DType) -> Self {
        if self.dtype() == dtype && self.layout().steps_like(&layout) {
            return self;
        }
        self.try_copy(layout, dtype).or_panic()
    }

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
            let layout = Layout::contiguous(*self.dims());
            *self = self.clone().try_copy(layout, self.dtype()).or_panic();
        }
    }

    /// A view if the strides allow one, and otherwise a copy.
    pub(crate) fn reshape(self, dims: Dims) -> Self {
        match self.layout().reshaped(dims) {
            Some(layout) => self.view(layout),
            None => self.contiguous().reshape(dims),
        }
    }

    /// The view that `change` makes of this one's layout.
    #[inline]
    pub(crate) fn with_layout(self, change: impl FnOnce(&Layout) -> Layout) -> Self {
        let layout = change(self.layout());
        self.view(layout)
    }

    /// Applies `formula` to operands that broadcast together. It is evaluated in the working type
    /// of `input`, and cast to `output`. The result takes the memory order of the first full-size
    /// operand.
    pub(crate) fn map(
        formula: Formula,
        operands: &mut [Operand],
        input: DType,
        output: DType,
    ) -> Self {
        let arrays = || {
            operands.iter().filter_map(|operand| match operand {
                Operand::Array(array) => Some(array),
                Operand::Scalar(_) => None,
            })
        };
        let first = arrays().next().expect("one operand is an array");
        let (backend, mut dims) = (first.backend(), *first.dims());
        for array in arrays().skip(1) {
            dims = dims.broadcast(array.dims()).expect("the operands broadcast");
        }
        let layout = arrays()
            .find(|array| *array.dims() == dims && !array.layout().repeats())
            .map_or_else(|| Layout::contiguous(dims), |array| array.layout().packed());
        backend.map(formula, operands, input.working(), layout, output)
    }

    /// `self op other`, in this array's type; a comparison gives `bool`s.
    pub(crate) fn binary(self, op: Binary, other: impl Into<Operand>) -> Self {
        let dtype = self.dtype();
        let output = if op.is_comparison() { DType::Bool } else { dtype };
        Self::map(Formula::Binary(op), &mut [self.into(), other.into()], dtype, output)
    }
}
