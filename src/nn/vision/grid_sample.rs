//! Reading images at given points, as a method.

use super::GridSample;
use crate::element::Float;
use crate::shape::{Axis, Const, SameShape, assertions};
use crate::tensor::{Device, IntoTensor, Merge, Merged, Tape, Tensor};

impl<B: Axis, C: Axis, H: Axis, W: Axis, E: Float, D: Device, T: Tape>
    Tensor<(B, C, H, W), E, D, T>
{
    /// Each image at the points of its `grid`, which is `[batch, rows, columns, 2]`. A point is
    /// `(x, y)`, from `(−1, −1)` at the top left to `(1, 1)` at the bottom right. Both operands get
    /// gradients.
    ///
    /// A point with a NaN gives NaN, as does an infinite one that is reflected.
    ///
    /// # Panics
    /// If the images have no pixels, or the grid has another batch size or is not of pairs.
    #[track_caller]
    pub fn grid_sample<A: Axis, M: Axis, N: Axis, P: Axis, U: Tape>(
        self,
        grid: impl IntoTensor<Shape = (A, M, N, P), Element = E, Device = D, Tape = U>,
        options: GridSample,
    ) -> Tensor<(B, C, M, N), E, D, Merged<T, U>>
    where
        (A, P): SameShape<(B, Const<2>)>,
        T: Merge<U>,
    {
        const { assertions::aligned::<(A, P), (B, Const<2>)>() };
        let grid = grid.into_tensor().var;
        self.apply(|x| options.run(x, grid))
    }
}
