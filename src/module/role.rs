//! What a type is to `grad` and the other transforms.

/// How a borrowed value enters [`grad`](crate::transform::grad) or another transform.
/// `derive(Params)` and the declaration macros implement it; name it in code that is generic over
/// a model.
///
/// ```
/// use shapegrad::module::{AsModel, Differentiable};
/// use shapegrad::prelude::*;
///
/// fn gradients<M>(model: &M, x: &Tensor1D<2>) -> Gradients
/// where
///     M: Differentiable<Role = AsModel>,
///     M: Module<Tensor1D<2, OwnedTape>, Output = Tensor1D<1, OwnedTape>>,
/// {
///     grad(model, |model| model.forward(x.trace()).sum())
/// }
///
/// let dev = Cpu::default();
/// assert_eq!(gradients(&dev.build::<Linear<2, 1>>(), &dev.ones()).len(), 2);
/// ```
pub trait Differentiable {
    /// [`AsModel`] or [`AsConstant`].
    type Role;
}

/// The role of a type whose gradient is a [`Gradients`](crate::Gradients) for its trainable tensors.
#[derive(Debug)]
pub enum AsModel {}

/// The role of a type that has no gradient.
#[derive(Debug)]
pub enum AsConstant {}
