//! Plain cuBLAS, for the products that cuBLASLt refuses, such as some with a size of 1.

use super::blas::{MatmulProblem, Matrices};
use super::library::{Handle, Status, library_type, obtain, with_scales};
use super::versions::require_cublas;
use crate::error::{Error, Result};
use cudarc::cublas::sys::{self, cublasComputeType_t as Compute, cudaDataType_t as Type};
use std::ffi::c_void;
use std::mem::transmute;

/// The scratch memory of a product. Without ours, cuBLAS would allocate its own inside a graph.
pub const WORKSPACE: usize = 4 << 20;

pub struct Gemm(Handle<sys::cublasContext>);

impl Gemm {
    pub fn new(stream: cudarc::driver::sys::CUstream) -> Result<Self> {
        require_cublas()?;
        let action = "start cuBLAS";
        // Partial sums of half types stay in `f32`.
        let math = sys::cublasMath_t::CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
        // SAFETY: the library is there, the first call writes the handle, and the stream stays.
        unsafe {
            let handle = obtain(action, |out| sys::cublasCreate_v2(out))?;
            sys::cublasSetStream_v2(handle, stream.cast()).check(action)?;
            sys::cublasSetMathMode(handle, math).check(action)?;
            Ok(Self(Handle(handle)))
        }
    }

    /// Queues `c = a b`, as `cᵀ = bᵀ aᵀ`.
    ///
    /// # Safety
    /// `problem` describes the three arrays, and there are `WORKSPACE` bytes at `workspace`.
    pub unsafe fn multiply(
        &self,
        problem: &MatmulProblem,
        [a, b, c, workspace]: [*mut c_void; 4],
    ) -> Result<()> {
        let int = |size: usize| {
            i32::try_from(size).map_err(|_| {
                Error::Device(format!("cuBLAS cannot multiply matrices with a size of {size}"))
            })
        };
        let depth = if problem.a.transposed { problem.a.lines } else { problem.a.len };
        let [columns, rows, depth] =
            [int(problem.result.len)?, int(problem.result.lines)?, int(depth)?];
        let steps = |of: Matrices| int(of.line_step).map(|step| (step, of.batch_step as i64));
        let (a_line, a_batch) = steps(problem.a)?;
        let (b_line, b_batch) = steps(problem.b)?;
        let (c_line, c_batch) = steps(problem.result)?;
        let handle = self.0.0;
        let action = "multiply matrices";
        // SAFETY: the caller's promise. cudarc declares each of the two C enums once for each library.
        unsafe {
            let element: Type = transmute(library_type(problem.dtype).blas as u32);
            let compute: Compute = transmute(problem.compute_type() as u32);
            sys::cublasSetWorkspace_v2(handle, workspace, WORKSPACE).check(action)?;
            with_scales(problem.dtype, |one, zero| {
                sys::cublasGemmStridedBatchedEx(
                    handle,
                    problem.b.operation(),
                    problem.a.operation(),
                    columns,
                    rows,
                    depth,
                    one,
                    b,
                    element,
                    b_line,
                    b_batch,
                    a,
                    element,
                    a_line,
                    a_batch,
                    zero,
                    c,
                    element,
                    c_line,
                    c_batch,
                    problem.batch,
                    compute,
                    sys::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
                )
            })
            .check(action)
        }
    }
}
