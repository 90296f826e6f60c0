//! Copies to and from the arrays of the `ndarray` crate.

use crate::array::Array;
use crate::element::Element;
use crate::error::{Error, OrPanic};
use crate::shape::Shape;
use crate::tensor::{Device, Tape, Tensor};
use ndarray::{ArrayD, ArrayRef, Dimension};

/// A copy of an `ndarray` array or view, with any strides. Its shape must fit `S`.
///
/// ```
/// # use shapegrad::prelude::*;
/// let array = ndarray::array![[1, 2, 3], [4, 5, 6]];
/// let x: Tensor<Rank2<3, 2>, i32> = from_ndarray(&Cpu::default(), &array.t())?;
/// assert_eq!(x.array(), [[1, 4], [2, 5], [3, 6]]);
/// assert_eq!(x.to_ndarray(), array.t().into_dyn());
/// # Ok::<(), Error>(())
/// ```
pub fn from_ndarray<S: Shape, E: Element, D: Device>(
    device: &D,
    array: &ArrayRef<E, impl Dimension>,
) -> Result<Tensor<S, E, D>, Error> {
    let mut values = array.iter();
    let next = |_| *values.next().expect("the shape has this many");
    Tensor::from_array(Array::from_fn(device.place(), array.shape(), next), device)
}

impl<S: Shape, E: Element, D: Device, T: Tape> Tensor<S, E, D, T> {
    /// A row-major copy. `into_dimensionality` gives it a static rank.
    #[track_caller]
    pub fn to_ndarray(&self) -> ArrayD<E> {
        let too_large = |_| Error::Shape(format!("ndarray cannot hold shape {:?}", self.dims()));
        ArrayD::from_shape_vec(self.dims(), self.to_vec()).map_err(too_large).or_panic()
    }
}
