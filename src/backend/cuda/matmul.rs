//! Matrix products, by cuBLASLt.

use super::blas::{MatmulProblem, Matrices};
use super::gpu::Gpu;
use super::library::{Status, with_scales};
use crate::array::Array;
use crate::element::DType;
use crate::error::{Error, OrPanic, Result};
use crate::kernel::Binary;
use crate::shape::{Dims, Layout};
use cudarc::cublaslt::sys;
use std::ffi::c_void;

/// Queues `c = a b + bias`, and says whether cuBLAS has a kernel for that. All three are
/// `Matrices`; `c` and the bias are contiguous, and start their blocks.
fn multiply(gpu: &Gpu, [a, b, c]: [&Array; 3], bias: Option<&Array>) -> Result<bool> {
    let Ok(batch) = c.dims()[0].try_into() else { return Ok(false) };
    let matrices = |x| Matrices::of(x).expect("it has been arranged");
    let mut state = gpu.enter()?;
    let problem = MatmulProblem {
        a: matrices(a),
        b: matrices(b),
        result: matrices(c),
        batch,
        dtype: c.dtype(),
        bias: bias.is_some(),
        tf32: state.tf32,
    };
    let Some(plan) = state.blas.plan(problem)? else { return Ok(false) };
    drop(state);

    let size = plan.choice.workspaceSize;
    let workspace = gpu.output(&[size], DType::U8);
    let mut state = gpu.enter()?;
    state.launches.library_calls += 1;
    let [a, b, c, workspace] = [a, b, c, &workspace].map(|x| state.address(x) as *mut c_void);
    if let Some(bias) = bias {
        plan.set_bias(state.address(bias))?;
    }
    let [a_layout, b_layout, c_layout] =
        [&plan.a, &plan.b, &plan.result].map(|layout| layout.get());
    let handle = state.blas.handle.0;
    let product = plan.product.get();
    let algorithm = &plan.choice.algo;
    let stream = gpu.stream.0.cast();
    // SAFETY: the layouts describe these arrays, and the bias has an element for each column of `c`.
    unsafe {
        with_scales(problem.dtype, |one, zero| {
            sys::cublasLtMatmul(
                handle, product, one, b, b_layout, a, a_layout, zero, c, c_layout, c, c_layout,
                algorithm, workspace, size, stream,
            )
        })
        .check("multiply matrices")?;
    }
    Ok(true)
}

/// With the leading axes as one, copied only if cuBLAS cannot take the strides.
fn stacked(x: &Array) -> Array {
    let (leading, matrix) = x.dims().split_at(x.rank() - 2);
    let x = x.clone().reshape(Dims::new(&[leading.iter().product(), matrix[0], matrix[1]]));
    if Matrices::of(&x).is_some() { x } else { x.contiguous() }
}

pub fn matmul(gpu: &Gpu, a: &Array, b: &Array, bias: Option<&Array>) -> Array {
    let last = a.rank() - 1;
    let c = gpu.output(&a.dims().with(last, b.dims()[last]), a.dtype());
    let operands = [a, b, &c].map(stacked);
    let at_start = |bias: &Array| bias.clone().aligned(Layout::contiguous(*bias.dims()));
    if let Some(bias) = bias.map(at_start)
        && multiply(gpu, operands.each_ref(), Some(&bias)).or_panic()
    {
        return c;
    }
    if !multiply(gpu, operands.each_ref(), None).or_panic() {
        Error::Device(format!("cuBLAS cannot multiply {a:?} by {b:?}")).panic();
    }
    drop(operands);
    match bias {
        Some(bias) => c.binary(Binary::Add, bias.clone()),
        None => c,
    }
}
