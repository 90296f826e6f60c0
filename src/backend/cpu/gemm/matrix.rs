//! Borrowed views of strided matrices.

use std::marker::PhantomData;

/// A strided matrix in a borrowed slice. Its user knows its size, so element access is `unsafe`.
#[derive(Clone, Copy)]
pub struct Matrix<'a, T = f32, const WRITABLE: bool = false> {
    start: *mut T,
    /// From one row to the next.
    pub row_stride: usize,
    /// From one column to the next.
    pub column_stride: usize,
    borrow: PhantomData<&'a [T]>,
}

/// A matrix in a mutably borrowed slice. Tasks share copies of it, and each writes its own part.
pub type MatrixMut<'a, T = f32> = Matrix<'a, T, true>;

// SAFETY: it is only an address. Whoever writes through it says why no two tasks conflict.
unsafe impl<T: Send + Sync, const WRITABLE: bool> Sync for Matrix<'_, T, WRITABLE> {}

impl<'a, T> Matrix<'a, T> {
    #[inline(always)]
    pub fn strided(values: &'a [T], row_stride: usize, column_stride: usize) -> Self {
        Self { start: values.as_ptr().cast_mut(), row_stride, column_stride, borrow: PhantomData }
    }

    #[inline(always)]
    pub fn row_major(values: &'a [T], row_stride: usize) -> Self {
        Self::strided(values, row_stride, 1)
    }

    #[inline(always)]
    pub fn transposed(self) -> Self {
        Self { row_stride: self.column_stride, column_stride: self.row_stride, ..self }
    }
}

impl<'a, T> MatrixMut<'a, T> {
    /// Row-major.
    #[inline(always)]
    pub fn new(values: &'a mut [T], row_stride: usize) -> Self {
        Self { start: values.as_mut_ptr(), row_stride, column_stride: 1, borrow: PhantomData }
    }

    #[inline(always)]
    pub fn read_only(self) -> Matrix<'a, T> {
        let Self { start, row_stride, column_stride, borrow } = self;
        Matrix { start, row_stride, column_stride, borrow }
    }

    #[inline(always)]
    pub fn as_mut_ptr(&self) -> *mut T {
        self.start
    }

    /// The first `len` elements of a row.
    ///
    /// # Safety
    /// They exist, and nothing else reads or writes them while the slice lives.
    #[inline(always)]
    pub unsafe fn row_mut(self, row: usize, len: usize) -> &'a mut [T] {
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts_mut(self.skip(row, 0).start, len) }
    }
}

impl<'a, T, const WRITABLE: bool> Matrix<'a, T, WRITABLE> {
    #[inline(always)]
    pub fn as_ptr(&self) -> *const T {
        self.start
    }

    /// The matrix without its first `rows` and its first `columns`.
    #[inline(always)]
    pub fn skip(self, rows: usize, columns: usize) -> Self {
        let elements = rows * self.row_stride + columns * self.column_stride;
        self.offset(elements)
    }

    /// The matrix with the same strides that starts `elements` further on in memory.
    #[inline(always)]
    pub fn offset(self, elements: usize) -> Self {
        Self { start: self.start.wrapping_add(elements), ..self }
    }

    /// Every `step`th row.
    #[inline(always)]
    pub fn step_rows(self, step: usize) -> Self {
        Self { row_stride: self.row_stride * step, ..self }
    }

    /// The first `len` elements of a row of a row-major matrix.
    ///
    /// # Safety
    /// They exist, and nothing writes them while the slice lives.
    #[inline(always)]
    pub unsafe fn row(self, row: usize, len: usize) -> &'a [T] {
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts(self.skip(row, 0).start, len) }
    }
}
