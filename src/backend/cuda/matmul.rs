//! Matrix products, by cuBLASLt, or else by plain cuBLAS.

use super::blas::{MatmulProblem, Matrices};
use super::gemm::{self, Gemm};
use super::gpu::{Gpu, State};
use super::library::{Status, made_once, with_scales};
use crate::array::Array;
use crate::element::DType;
use crate::error::{Error, OrPanic, Result};
use crate::kernel::Binary;
use crate::shape::{Dims, Layout};
use cudarc::cublaslt::sys;
use std::ffi::c_void;

/// All three are `Matrices`; `c` is contiguous, and starts its block.
fn describe(state: &State, [a, b, c]: [&Array; 3], bias: bool) -> Result<MatmulProblem> {
    let count = c.dims()[0];
    let batch = i32::try_from(count)
        .map_err(|_| Error::Device(format!("cuBLAS cannot multiply {count} pairs of matrices")))?;
    let [a, b, result] = [a, b, c].map(|x| Matrices::of(x).expect("it has been arranged"));
    Ok(MatmulProblem { a, b, result, batch, dtype: c.dtype(), bias, tf32: state.tf32 })
}

/// Queues `c = a b + bias`, and says whether cuBLASLt has taken that. The bias starts its block.
fn multiply(gpu: &Gpu, [a, b, c]: [&Array; 3], bias: Option<&Array>) -> Result<bool> {
    let mut state = gpu.enter()?;
    let problem = describe(&state, [a, b, c], bias.is_some())?;
    let plan = gpu.with_room(&mut state, |state| state.blas.plan(problem))?;
    let Some(plan) = plan else { return Ok(false) };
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
    let is_taken = gpu.with_room(&mut state, |_| unsafe {
        with_scales(problem.dtype, |one, zero| {
            sys::cublasLtMatmul(
                handle, product, one, b, b_layout, a, a_layout, zero, c, c_layout, c, c_layout,
                algorithm, workspace, size, stream,
            )
        })
        .accepted("multiply matrices")
    })?;
    if !is_taken {
        state.blas.give_up(problem);
    }
    Ok(is_taken)
}

/// Queues `c = a b` with plain cuBLAS.
fn multiply_plainly(gpu: &Gpu, [a, b, c]: [&Array; 3]) -> Result<()> {
    let start =
        |state: &mut State| made_once(&mut state.gemm, || Gemm::new(gpu.stream.0)).map(drop);
    gpu.with_room(&mut *gpu.enter()?, start)?;
    let workspace = gpu.output(&[gemm::WORKSPACE], DType::U8);
    let mut state = gpu.enter()?;
    let problem = describe(&state, [a, b, c], false)?;
    state.launches.library_calls += 1;
    let addresses = [a, b, c, &workspace].map(|x| state.address(x) as *mut c_void);
    gpu.with_room(&mut state, |state| {
        let gemm = state.gemm.as_ref().expect("it has been started");
        // SAFETY: the problem describes these arrays, and the workspace has that size.
        unsafe { gemm.multiply(&problem, addresses) }
    })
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
        multiply_plainly(gpu, operands.each_ref()).or_panic();
    }
    drop(operands);
    match bias {
        Some(bias) => c.binary(Binary::Add, bias.clone()),
        None => c,
    }
}
