//! Describes a matrix product to cuBLASLt, and keeps the algorithm that it chooses.
//!
//! It is column-major, and so sees each row-major matrix as its transpose. It is therefore asked
//! for `cᵀ = bᵀ aᵀ`.

use super::library::{Handle, Owned, PlanCache, Status, library_type, obtain};
use crate::array::Array;
use crate::element::{DType, Working};
use crate::error::Result;
use crate::shape::Layout;
use cudarc::cublas::sys::cublasOperation_t as Operation;
use cudarc::cublaslt::sys::{
    self, cublasComputeType_t as Compute, cublasLtMatmulDescAttributes_t as Setting,
    cublasLtMatmulPreferenceAttributes_t as Preference, cublasLtMatrixLayoutAttribute_t as Shape,
    cublasStatus_t,
};
use std::ffi::c_void;
use std::ptr::from_ref;
use std::sync::Arc;

/// The most scratch memory that a product may use: what NVIDIA advises from Hopper on.
const WORKSPACE: u64 = 32 << 20;
/// The alignment of every block.
const ALIGNMENT: usize = 256;

pub struct Blas {
    pub handle: Handle<sys::cublasLtContext>,
    plans: PlanCache<MatmulProblem, MatmulPlan>,
}

impl Blas {
    pub fn new() -> Result<Self> {
        // SAFETY: the library is there, and the call writes the handle.
        let handle = unsafe { obtain("start cuBLAS", |out| sys::cublasLtCreate(out)) }?;
        Ok(Self { handle: Handle(handle), plans: PlanCache::new() })
    }

    /// `None` if cuBLAS has no kernel for `problem`.
    pub fn plan(&mut self, problem: MatmulProblem) -> Result<Option<Arc<MatmulPlan>>> {
        self.plans.get(problem, || problem.plan(self.handle.0))
    }

    /// Notes that cuBLAS would not run its plan for `problem`.
    pub fn give_up(&mut self, problem: MatmulProblem) {
        self.plans.replace(problem, None);
    }
}

/// A `[batch, rows, columns]` array, as lines of neighbouring elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Matrices {
    /// Whether the lines are columns.
    pub transposed: bool,
    pub lines: usize,
    pub len: usize,
    pub line_step: usize,
    pub batch_step: usize,
    /// Of the first element, in bytes.
    alignment: u32,
}

impl Matrices {
    /// `None` if neither the rows nor the columns are such lines, or if they overlap.
    pub fn of(x: &Array) -> Option<Self> {
        let Layout { dims, strides, offset } = *x.layout();
        [(1, 2), (2, 1)].into_iter().find_map(|(across, along)| {
            let lines = dims[across];
            let len = dims[along];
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

    pub fn operation(&self) -> Operation {
        if self.transposed { Operation::CUBLAS_OP_T } else { Operation::CUBLAS_OP_N }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MatmulProblem {
    pub a: Matrices,
    pub b: Matrices,
    pub result: Matrices,
    pub batch: i32,
    pub dtype: DType,
    pub bias: bool,
    pub tf32: bool,
}

type MatrixLayout = Owned<sys::cublasLtMatrixLayoutOpaque_t, cublasStatus_t>;

pub struct MatmulPlan {
    pub product: Owned<sys::cublasLtMatmulDescOpaque_t, cublasStatus_t>,
    pub a: MatrixLayout,
    pub b: MatrixLayout,
    pub result: MatrixLayout,
    pub choice: sys::cublasLtMatmulHeuristicResult_t,
}

impl MatmulPlan {
    /// For a plan that was made with a bias: where that is.
    pub fn set_bias(&self, address: u64) -> Result<()> {
        let pointer = Setting::CUBLASLT_MATMUL_DESC_BIAS_POINTER;
        // SAFETY: the attribute is a pointer.
        unsafe { set(sys::cublasLtMatmulDescSetAttribute, &self.product, pointer, address) }
    }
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

impl MatmulProblem {
    fn layout(&self, of: Matrices) -> Result<MatrixLayout> {
        let rows = of.len as u64;
        let columns = of.lines as u64;
        let step = of.line_step as i64;
        let setter = sys::cublasLtMatrixLayoutSetAttribute;
        // SAFETY: the count is an `int32_t`, and the offset an `int64_t`.
        unsafe {
            let create = |out| {
                sys::cublasLtMatrixLayoutCreate(
                    out,
                    library_type(self.dtype).blas,
                    rows,
                    columns,
                    step,
                )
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

    pub fn compute_type(&self) -> Compute {
        match self.dtype.working_type() {
            Working::F64 => Compute::CUBLAS_COMPUTE_64F,
            Working::F32 if self.tf32 && self.dtype == DType::F32 => {
                Compute::CUBLAS_COMPUTE_32F_FAST_TF32
            }
            Working::F32 => Compute::CUBLAS_COMPUTE_32F,
            Working::I64 => unreachable!("products are of floats"),
        }
    }

    fn product(&self) -> Result<Owned<sys::cublasLtMatmulDescOpaque_t, cublasStatus_t>> {
        let compute = self.compute_type();
        let operation = |of: Matrices| of.operation() as i32;
        let setter = sys::cublasLtMatmulDescSetAttribute;
        // SAFETY: the operations are `int32_t`s, and the epilogue a `uint32_t`. The search looks
        // only at the alignment of the bias's pointer.
        unsafe {
            let create = |out| {
                sys::cublasLtMatmulDescCreate(out, compute, library_type(self.dtype.working()).blas)
            };
            let product = Owned::new(create, sys::cublasLtMatmulDescDestroy)?;
            set(setter, &product, Setting::CUBLASLT_MATMUL_DESC_TRANSA, operation(self.b))?;
            set(setter, &product, Setting::CUBLASLT_MATMUL_DESC_TRANSB, operation(self.a))?;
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

    fn plan(&self, handle: sys::cublasLtHandle_t) -> Result<Option<MatmulPlan>> {
        let product = self.product()?;
        let a = self.layout(self.a)?;
        let b = self.layout(self.b)?;
        let result = self.layout(self.result)?;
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
                self.b.alignment,
            )?;
            set(
                setter,
                &wish,
                Preference::CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
                self.a.alignment,
            )?;
            let mut choice = std::mem::zeroed();
            let mut found = 0;
            let status = sys::cublasLtMatmulAlgoGetHeuristic(
                handle,
                product.get(),
                b.get(),
                a.get(),
                result.get(),
                result.get(),
                wish.get(),
                1,
                &mut choice,
                &mut found,
            );
            let is_found = status.accepted("plan a product")? && found > 0;
            Ok(is_found.then_some(MatmulPlan { product, a, b, result, choice }))
        }
    }
}
