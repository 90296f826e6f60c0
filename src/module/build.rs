//! Making a model from its type.

use crate::element::{Element, Generator};
use crate::shape::StaticShape;
use crate::tensor::{Device, Tensor};

/// A model whose type says enough to make one, with fresh random weights.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be built from its type on `{D}`",
    note = "a layer with run-time sizes is made with its `new`; a struct needs `#[derive(Build)]`"
)]
pub trait Build<D>: Sized {
    /// Draws the weights from `device`'s generator, field by field.
    fn build(device: &D) -> Self;
}

/// Gives devices [`build`](Self::build).
pub trait Builder: Device {
    /// A new `M` on this device.
    ///
    /// ```
    /// # use shapegrad::prelude::*;
    /// let model: (Linear<4, 8>, Linear<8, 2>) = Cpu::seeded(1).build();
    /// assert_eq!(model.num_params(), 58);
    /// ```
    fn build<M: Build<Self>>(&self) -> M {
        M::build(self)
    }
}

impl<D: Device> Builder for D {}

/// Zeros. A float tensor is trainable, unless `derive(Build)` finds it in a `buffer` field.
impl<S: StaticShape, E: Element, D: Device> Build<D> for Tensor<S, E, D> {
    fn build(device: &D) -> Self {
        let zeros = device.zeros();
        zeros.var.make_trainable();
        zeros
    }
}

/// The device's own stream, shared.
impl<D: Device> Build<D> for Generator {
    fn build(device: &D) -> Self {
        device.generator().clone()
    }
}

impl<D> Build<D> for super::Mode {
    fn build(_: &D) -> Self {
        Self::default()
    }
}
