//! Matrix products, by cuBLASLt.
//!
//! It is column-major, and so sees each row-major matrix as its transpose. It is therefore asked
//! for `cᵀ = bᵀ aᵀ`.

use super::gpu::Gpu;
use super::library::{Handle, Owned, Plans, Status, obtain, with_scales};
use crate::array::Array;
use crate::element::DType;
use crate::error::{Error, OrPanic, Result};
use crate::kernel::Binary;
use crate::shape::{Dims, Layout};
use cudarc::cublas::sys::cublasOperation_t as Operation;
use cudarc::cublaslt::sys::{
    self, cublasComputeType_t as Compute, cublasLtMatmulDescAttributes_t as Setting,
    cublasLtMatmulPreferenceAttributes_t as Preference, cublasLtMatrixLayoutAttribute_t as Shape,
    cublasStatus_t, cudaDataType_t as Type,
};
use std::ffi::c_void;
use std::ptr::from_ref;

/// The most scratch memory that a product may use: what NVIDIA advises from Hopper on.
const WORKSPACE: u64 = 32 << 20;
/// The alignment of every block.
const ALIGNMENT: usize = 256;

impl Status for cublasStatus_t {
    const SUCCESS: Self = Self::CUBLAS_STATUS_SUCCESS;
}

pub struct Blas {
    handle: Handle<sys::cublasLtContext>,
    plans: Plans<Problem, Plan>,
}

impl Blas {
    pub fn new() -> Result<Self> {
        // SAFETY: the library is there, and the call writes the handle.
        let handle = unsafe { obtain("start cuBLAS", |out| sys::cublasLtCreate(out)) }?;
        Ok(Self { handle: Handle(handle), plans: Plans::new() })
    }
}

/// A `[batch, rows, columns]` array, as lines of neighbouring elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Matrices {
    /// Whether the lines are columns.
    transposed: bool,
    lines: usize,
    len: usize,
    line_step: usize,
    batch_step: usize,
    /// Of the first element, in bytes.
    alignment: u32,
}

impl Matrices {
    /// `None` if neither the rows nor the columns are such lines, or if they overlap.
    fn of(x: &Array) -> Option<Self> {
        let Layout { dims, strides, offset } = *x.layout();
        [(1, 2), (2, 1)].into_iter().find_map(|(across, along)| {
            let (lines, len) = (dims[across], dims[along]);
            let line_step = if lines == 1 { len } else { strides[across] };
            ((len == 1 || strides[along] == 1) && line_step >= len).then_some(Self {
                transposed: along == 1,
                lines,
                len,
                line_step,
                batch_step: if dims[0] == 1 { 0 } else { strides[0] },
                alignment: 1 << ((offset * x.dtype().size()) | ALIGNMENT).trailing_zeros(),
            })
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Problem {
    /// In cuBLAS's order: `b`, `a` and the result.
    operands: [Matrices; 3],
    batch: i32,
    dtype: DType,
    bias: bool,
    tf32: bool,
}

struct Plan {
    product: Owned<sys::cublasLtMatmulDescOpaque_t, cublasStatus_t>,
    layouts: [Owned<sys::cublasLtMatrixLayoutOpaque_t, cublasStatus_t>; 3],
    choice: sys::cublasLtMatmulHeuristicResult_t,
}

/// Sets one attribute of a descriptor.
///
/// # Safety
/// `value` has the type that cuBLAS documents for `attribute`.
unsafe fn set<D, A, V>(
    setter: unsafe fn(*mut D, A, *const c_void, usize) -> cublasStatus_t,
    descriptor: &Owned<D, cublasStatus_t>,
    attribute: A,
    value: V,
) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { setter(descriptor.get(), attribute, from_ref(&value).cast(), size_of::<V>()) }
        .check("describe a product")
}

fn element(dtype: DType) -> Type {
    match dtype {
        DType::F64 => Type::CUDA_R_64F,
        DType::F32 => Type::CUDA_R_32F,
        DType::F16 => Type::CUDA_R_16F,
        DType::BF16 => Type::CUDA_R_16BF,
        _ => unreachable!("products are of floats"),
    }
}

impl Problem {
    fn layout(
        &self,
        of: Matrices,
    ) -> Result<Owned<sys::cublasLtMatrixLayoutOpaque_t, cublasStatus_t>> {
        let (rows, columns, step) = (of.len as u64, of.lines as u64, of.line_step as i64);
        let setter = sys::cublasLtMatrixLayoutSetAttribute;
        // SAFETY: the count is an `int32_t`, and the offset an `int64_t`.
        unsafe {
            let create = |out| {
                sys::cublasLtMatrixLayoutCreate(out, element(self.dtype), rows, columns, step)
            };
            let layout = Owned::new(create, sys::cublasLtMatrixLayoutDestroy)?;
            set(setter, &layout, Shape::CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, self.batch)?;
            set(
                setter,
                &layout,
                Shape::CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                of.batch_step as i64,
            )?;
            Ok(layout)
        }
    }

    fn product(&self) -> Result<Owned<sys::cublasLtMatmulDescOpaque_t, cublasStatus_t>> {
        let compute = match self.dtype {
            DType::F64 => Compute::CUBLAS_COMPUTE_64F,
            DType::F32 if self.tf32 => Compute::CUBLAS_COMPUTE_32F_FAST_TF32,
            _ => Compute::CUBLAS_COMPUTE_32F,
        };
        let operation = |n: usize| match self.operands[n].transposed {
            true => Operation::CUBLAS_OP_T as i32,
            false => Operation::CUBLAS_OP_N as i32,
        };
        let setter = sys::cublasLtMatmulDescSetAttribute;
        // SAFETY: the operations are `int32_t`s, and the epilogue a `uint32_t`. The search looks
        // only at the alignment of the bias's pointer.
        unsafe {
            let create =
                |out| sys::cublasLtMatmulDescCreate(out, compute, element(self.dtype.working()));
            let product = Owned::new(create, sys::cublasLtMatmulDescDestroy)?;
            set(setter, &product, Setting::CUBLASLT_MATMUL_DESC_TRANSA, operation(0))?;
            set(setter, &product, Setting::CUBLASLT_MATMUL_DESC_TRANSB, operation(1))?;
            if self.bias {
                let epilogue = sys::cublasLtEpilogue_t::CUBLASLT_EPILOGUE_BIAS as u32;
                set(setter, &product, Setting::CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue)?;
                set(
                    setter,
                    &product,
                    Setting::CUBLASLT_MATMUL_DESC_BIAS_POINTER,
                    ALIGNMENT as u64,
                )?;
            }
            Ok(product)
        }
    }

    fn plan(&self, handle: sys::cublasLtHandle_t) -> Result<Option<Plan>> {
        let ([b, a, c], product) = (self.operands, self.product()?);
        let layouts = [self.layout(b)?, self.layout(a)?, self.layout(c)?];
        let setter = sys::cublasLtMatmulPreferenceSetAttribute;
        // Partial sums of half types stay in `f32`.
        let scheme = sys::cublasLtReductionScheme_t::CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE as u32;
        // SAFETY: the workspace is a `uint64_t`, and the others are `uint32_t`s. There is room for
        // the one result, for which all zeros is a valid value.
        unsafe {
            let create = |out| sys::cublasLtMatmulPreferenceCreate(out);
            let wish = Owned::new(create, sys::cublasLtMatmulPreferenceDestroy)?;
            set(setter, &wish, Preference::CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, WORKSPACE)?;
            set(setter, &wish, Preference::CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, scheme)?;
            set(
                setter,
                &wish,
                Preference::CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES,
                b.alignment,
            )?;
            set(
                setter,
                &wish,
                Preference::CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
                a.alignment,
            )?;
            let ([b, a, c], mut choice, mut found) =
                (layouts.each_ref().map(Owned::get), std::mem::zeroed(), 0);
            let (wanted, wish) = (product.get(), wish.get());
            match sys::cublasLtMatmulAlgoGetHeuristic(
                handle,
                wanted,
                b,
                a,
                c,
                c,
                wish,
                1,
                &mut choice,
                &mut found,
            ) {
                cublasStatus_t::CUBLAS_STATUS_NOT_SUPPORTED => return Ok(None),
                status => status.check("plan a product")?,
            }
            Ok((found > 0).then_some(Plan { product, layouts, choice }))
        }
    }
}

/// Queues `c = a b + bias`, and says whether cuBLAS has a kernel for that. All three are
/// `Matrices`; `c` and the bias are contiguous, and start their blocks.
fn multiply(gpu: &Gpu, [a, b, c]: [&Array; 3], bias: Option<&Array>) -> Result<bool> {
    let Ok(batch) = c.dims()[0].try_into() else { return Ok(false) };
    let operands = [b, a, c].map(|x| Matrices::of(x).expect("it has been arranged"));
    let mut state = gpu.enter()?;
    let problem =
        Problem { operands, batch, dtype: c.dtype(), bias: bias.is_some(), tf32: state.tf32 };
    let handle = state.blas.handle.0;
    let Some(plan) = state.blas.plans.get(problem, || problem.plan(handle))? else {
        return Ok(false);
    };
    drop(state);

    let size = plan.choice.workspaceSize;
    let workspace = gpu.output(&[size], DType::U8);
    let mut state = gpu.enter()?;
    let [a, b, c, workspace] = [a, b, c, &workspace].map(|x| state.address(x) as *mut c_void);
    let [b_layout, a_layout, c_layout] = plan.layouts.each_ref().map(Owned::get);
    let (product, algorithm, stream) = (plan.product.get(), &plan.choice.algo, gpu.stream.0.cast());
    // SAFETY: the layouts describe these arrays, and the bias has an element for each column of `c`.
    unsafe {
        if let Some(bias) = bias {
            let pointer = Setting::CUBLASLT_MATMUL_DESC_BIAS_POINTER;
            set(sys::cublasLtMatmulDescSetAttribute, &plan.product, pointer, state.address(bias))?;
        }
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
    let (last, dtype) = (a.rank() - 1, a.dtype());
    let dims = a.dims().with(last, b.dims()[last]);
    let biased = |c: Array| match bias {
        Some(bias) => c.binary(Binary::Add, bias.clone()),
        None => c,
    };
    let c = gpu.output(&dims, dtype);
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
    biased(c)
}
