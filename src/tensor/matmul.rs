//! The matrix product.

use super::operand::check_batches;
use super::{Device, IntoTensor, Merge, Merged, Tape, Tensor};
use crate::element::{Element, Float};
use crate::ops::matmul::matmul;
use crate::shape::{Axis, Inner, MatMul, Shape, assertions};

impl<S: Shape, E: Element, D: Device, T: Tape> Tensor<S, E, D, T> {
    /// The matrix product `[.., m, k] × [.., k, n] = [.., m, n]`, where the leading axes broadcast.
    /// A vector is a row on the left and a column on the right, and loses that axis again.
    #[track_caller]
    pub fn matmul<Y: IntoTensor<Element = E, Device = D>>(
        self,
        other: Y,
    ) -> Tensor<<S as MatMul<Y::Shape>>::Output, E, D, Merged<T, Y::Tape>>
    where
        S: MatMul<Y::Shape, Left: Inner<<S as MatMul<Y::Shape>>::Right>>,
        E: Float,
        T: Merge<Y::Tape>,
    {
        const {
            let message = "matmul inner sizes differ: # on the left, # on the right";
            assertions::equal(message, <S::Left as Axis>::SIZE, <S::Right as Axis>::SIZE);
        }
        let other = other.into_tensor().var;
        self.apply(|x| {
            check_batches::<S, Y::Shape>("matmul", &x, &other).and_then(|()| matmul(x, other))
        })
    }
}
