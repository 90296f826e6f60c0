//! Reading elements out, and writing one.

use super::{Device, Tape, Tensor};
use crate::element::Element;
use crate::error::{Error, OrPanic, Result};
use crate::shape::{ArrayShape, IsScalar, Layout, Shape};
use crate::user_line::note_caller;

/// The part of `layout` that is the element at `index`.
fn locate(layout: &Layout, index: &[usize]) -> Result<Layout> {
    let dims = layout.dims;
    if index.len() != dims.len() || index.iter().zip(dims.iter()).any(|(at, size)| at >= size) {
        return Err(Error::Index(format!("index {index:?} is out of range for shape {dims:?}")));
    }
    Ok(index.iter().enumerate().fold(*layout, |layout, (axis, &at)| layout.sliced(axis, at, 1, 1)))
}

impl<S: Shape, E: Element, D: Device, T: Tape> Tensor<S, E, D, T> {
    /// The elements in row-major order.
    #[track_caller]
    pub fn to_vec(&self) -> Vec<E> {
        let _line = note_caller();
        self.var.array().announce_read("`to_vec`");
        self.var.array().to_vec().or_panic()
    }

    /// The elements as nested arrays. Those are on the stack, so use `to_vec` for a large tensor.
    #[track_caller]
    pub fn array(&self) -> S::Array<E>
    where
        S: ArrayShape,
    {
        let _line = note_caller();
        self.var.array().announce_read("`array`");
        let mut values = self.to_vec().into_iter();
        S::nest(&mut || values.next().expect("the shape has this many"))
    }

    /// The value of a scalar.
    #[track_caller]
    pub fn item(&self) -> E
    where
        S: IsScalar,
    {
        let _line = note_caller();
        self.var.array().announce_read("`item`");
        self.var.array().item().or_panic()
    }

    /// One element.
    ///
    /// # Panics
    /// Unless `index` has a position in range for each axis.
    #[track_caller]
    pub fn get<const RANK: usize>(&self, index: [usize; RANK]) -> E {
        let _line = note_caller();
        self.var.array().announce_read("`get`");
        let element = locate(self.var.array().layout(), &index).or_panic();
        self.var.array().clone().view(element).item().or_panic()
    }
}

impl<S: Shape, E: Element, D: Device> Tensor<S, E, D> {
    /// Changes one element, and keeps the id. Other handles keep the old values.
    ///
    /// # Panics
    /// Unless `index` has a position in range for each axis.
    #[track_caller]
    pub fn set<const RANK: usize>(&mut self, index: [usize; RANK], value: E) {
        let _line = note_caller();
        let array = self.var.array_mut();
        array.make_writable();
        let element = locate(array.layout(), &index).or_panic();
        array.write(element, value);
    }
}
