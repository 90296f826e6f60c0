//! Batched matrix products.

use super::memory;
use super::walk::Walk;
use crate::array::Array;
use crate::element::DType;
use crate::kernel::Binary;
use crate::shape::{Dims, Layout};

pub fn matmul(a: &Array, b: &Array, bias: Option<&Array>) -> Array {
    let (dtype, r) = (a.dtype(), a.rank());
    let (a, b) = (a.clone().cast(dtype.working()), b.clone().cast(dtype.working()));
    let (m, k, n) = (a.dims()[r - 2], a.dims()[r - 1], b.dims()[r - 1]);
    let mut c = memory::empty(Layout::contiguous(a.dims().with(r - 1, n)), dtype.working());
    let lead = |x: &Array| Layout {
        dims: Dims::new(&x.dims()[..r - 2]),
        strides: Dims::new(&x.layout().strides[..r - 2]),
        offset: 0,
    };
    let walk = Walk::new([&lead(&c), &lead(&a), &lead(&b)]);
    let s = |x: &Array, i: usize| x.layout().strides[r - i] as isize;
    for i in 0..lead(&c).dims.count() {
        walk.runs(i..i + 1, |[co, ao, bo], _| {
            // SAFETY: each matrix is inside its array.
            unsafe {
                if dtype == DType::F64 {
                    matrixmultiply::dgemm(
                        m,
                        k,
                        n,
                        1.0,
                        a.host::<f64>().as_ptr().wrapping_add(ao),
                        s(&a, 2),
                        s(&a, 1),
                        b.host::<f64>().as_ptr().wrapping_add(bo),
                        s(&b, 2),
                        s(&b, 1),
                        0.0,
                        c.host_mut::<f64>().as_mut_ptr().add(co),
                        n as isize,
                        1,
                    )
                } else {
                    matrixmultiply::sgemm(
                        m,
                        k,
                        n,
                        1.0,
                        a.host::<f32>().as_ptr().wrapping_add(ao),
                        s(&a, 2),
                        s(&a, 1),
                        b.host::<f32>().as_ptr().wrapping_add(bo),
                        s(&b, 2),
                        s(&b, 1),
                        0.0,
                        c.host_mut::<f32>().as_mut_ptr().add(co),
                        n as isize,
                        1,
                    )
                }
            }
        });
    }
    match bias {
        Some(bias) => c.binary(Binary::Add, bias.clone()).cast(dtype),
        None => c.cast(dtype),
    }
}
