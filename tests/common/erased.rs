//! Tensors of any rank, which let one harness drive ops of every type.
//!
//! The including program defines the type `Dev` and `fn device() -> Dev` at its root.

#![allow(dead_code)] // each program uses a part

use crate::{Dev, device};
use shapegrad::prelude::*;
use std::cell::RefCell;

pub type Dyn1 = (usize,);
pub type Dyn2 = (usize, usize);
pub type Dyn3 = (usize, usize, usize);
pub type Dyn4 = (usize, usize, usize, usize);
pub type Dyn8 = (usize, usize, usize, usize, usize, usize, usize, usize);

pub type Traced<S, E = f64> = Tensor<S, E, Dev, OwnedTape>;

/// The shape `S` with `dims` at its end, and sizes of 1 before them.
pub fn padded<S: Shape>(dims: &[usize]) -> S {
    let missing = S::SIZES.len().checked_sub(dims.len()).expect("the shape has enough axes");
    S::from_dims(&[&vec![1; missing], dims].concat())
}

/// A tensor of any shape and element type, held as `f64` on a tape.
#[derive(Clone, Debug)]
pub struct Any {
    pub values: Traced<Dyn8>,
    pub dims: Vec<usize>,
    pub dtype: DType,
}

impl<S: Shape, E: Element, T: Tape> From<Tensor<S, E, Dev, T>> for Any {
    fn from(x: Tensor<S, E, Dev, T>) -> Self {
        let dims = x.dims().to_vec();
        let (values, tape) = x.cast::<f64>().reshape_shaped(padded::<Dyn8>(&dims)).split_tape();
        Self { values: values.put_tape(OwnedTape::default().merge(tape)), dims, dtype: E::DTYPE }
    }
}

impl Any {
    /// A new leaf.
    pub fn new(values: &[f64], dims: &[usize], dtype: DType) -> Self {
        let values = device().tensor_from_slice(values, padded(dims)).expect("the values fit");
        Self { values: values.traced(), dims: dims.to_vec(), dtype }
    }

    /// The same elements under other sizes.
    pub fn reshaped(self, dims: &[usize]) -> Self {
        Self { values: self.values.reshape_shaped(padded(dims)), dims: dims.to_vec(), ..self }
    }

    /// Without its first `axes`, which have size 1.
    pub fn unpadded(self, axes: usize) -> Self {
        let dims = self.dims[axes..].to_vec();
        self.reshaped(&dims)
    }

    pub fn to_vec(&self) -> Vec<f64> {
        self.values.to_vec()
    }

    /// The sum of its products with `weights`, which are a constant.
    pub fn dot(&self, weights: &Any) -> Traced<()> {
        (&self.values * weights.values.detach()).sum()
    }
}

/// The inputs of one call, for an op in the float type `E`.
///
/// Each getter gives input `n` under the shape `S`. That may have const axes, and more axes than
/// the input, in which case the first ones have size 1.
pub struct Given<E: Float> {
    inputs: Vec<Any>,
    floats: Vec<Traced<Dyn8, E>>,
    /// The histories of the inputs that have been lent as parameters.
    lent: RefCell<OwnedTape>,
}

impl<E: Float> Given<E> {
    /// `arrange` may change how each input lies in memory.
    pub fn new(
        inputs: &[Any],
        arrange: impl Fn(Traced<Dyn8, E>, usize) -> Traced<Dyn8, E>,
    ) -> Self {
        let floats = inputs.iter().map(|x| arrange(x.values.cast(), x.dims.len())).collect();
        Self { inputs: inputs.to_vec(), floats, lent: RefCell::default() }
    }

    /// The number of inputs.
    pub fn count(&self) -> usize {
        self.inputs.len()
    }

    pub fn dims(&self, n: usize) -> &[usize] {
        &self.inputs[n].dims
    }

    pub fn dtype(&self, n: usize) -> DType {
        self.inputs[n].dtype
    }

    /// Traced.
    pub fn get<S: Shape>(&self, n: usize) -> Traced<S, E> {
        self.floats[n].clone().reshape_shaped(padded(self.dims(n)))
    }

    /// Untraced, to put in a layer's field. It gets its gradient all the same.
    pub fn parameter<S: Shape>(&self, n: usize) -> Tensor<S, E, Dev> {
        let (value, tape) = self.get(n).split_tape();
        self.lent.replace(self.lent.take().merge(tape));
        value
    }

    /// A constant of any element type: labels, a mask, running statistics.
    pub fn constant<S: Shape, F: Element>(&self, n: usize) -> Tensor<S, F, Dev> {
        self.inputs[n].values.detach().reshape_shaped(padded(self.dims(n))).cast()
    }

    /// `output`, with the histories of the parameters put back.
    pub fn finish(&self, output: Any) -> Any {
        let (values, tape) = output.values.split_tape();
        Any { values: values.put_tape(tape.merge(self.lent.take())), ..output }
    }
}
