//! Arrays with a matrix for each head.

use crate::array::Array;
use crate::backend::cpu::gemm::{Matrix, MatrixMut};
use crate::backend::cpu::memory;
use crate::element::DType;
use crate::shape::{Dims, Layout};

/// The matrices of one `[batch, heads, rows, columns]` array.
#[derive(Clone, Copy)]
pub struct Heads<'a, const WRITABLE: bool = false> {
    first: Matrix<'a, f32, WRITABLE>,
    batch_stride: usize,
    head_stride: usize,
}

pub type HeadsMut<'a> = Heads<'a, true>;

impl<'a> Heads<'a> {
    pub fn of(x: &'a Array) -> Self {
        let strides = x.layout().strides;
        let first = Matrix::row_major(x.host(), strides[2]);
        Self { first, batch_stride: strides[0], head_stride: strides[1] }
    }
}

impl<'a> HeadsMut<'a> {
    pub fn of_mut(x: &'a mut Array) -> Self {
        let strides = x.layout().strides;
        let first = MatrixMut::new(x.host_mut(), strides[2]);
        Self { first, batch_stride: strides[0], head_stride: strides[1] }
    }

    /// Contiguous `values` with these `dims`, of which each size of 1 stands for any size.
    pub fn repeating(values: &'a mut [f32], dims: Dims) -> Self {
        let strides = Layout::contiguous(dims).strides;
        let [batch_stride, head_stride, row_stride] =
            [0, 1, 2].map(|axis| if dims[axis] == 1 { 0 } else { strides[axis] });
        Self { first: MatrixMut::new(values, row_stride), batch_stride, head_stride }
    }
}

impl<'a, const WRITABLE: bool> Heads<'a, WRITABLE> {
    pub fn at(self, batch: usize, head: usize) -> Matrix<'a, f32, WRITABLE> {
        self.first.offset(batch * self.batch_stride + head * self.head_stride)
    }

    /// The same array without its first `heads`.
    pub fn skip(self, heads: usize) -> Self {
        self.offset(heads * self.head_stride)
    }

    /// The array with the same strides that starts `elements` further on in memory.
    pub fn offset(self, elements: usize) -> Self {
        Self { first: self.first.offset(elements), ..self }
    }
}

/// A new array with the heads side by side in memory, so that merging them is a view.
pub fn side_by_side(dims: Dims) -> Array {
    memory::empty(Layout::ordered(dims, &[0, 2, 1, 3]), DType::F32)
}
