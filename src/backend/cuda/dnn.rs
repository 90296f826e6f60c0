//! Describes a convolution to cuDNN, and keeps the algorithm that it chooses.

use super::library::{Handle, Owned, PlanCache, Status, library_type, obtain, with_scales};
use super::versions::require_cudnn;
use crate::element::{DType, Precision};
use crate::error::Result;
use cudarc::cudnn::sys::{self, cudnnMathType_t as Math, cudnnStatus_t};
use std::ffi::c_void;
use std::sync::Arc;

/// The most scratch memory that a convolution may use.
const WORKSPACE: usize = 1 << 30;
/// More than the algorithms of any direction, each with and without tensor cores.
const CANDIDATES: usize = 32;

pub struct Dnn {
    handle: Handle<sys::cudnnContext>,
    plans: PlanCache<ConvProblem, ConvPlan>,
}

impl Dnn {
    pub fn new(stream: cudarc::driver::sys::CUstream) -> Result<Self> {
        require_cudnn()?;
        // SAFETY: the library is there, the first call writes the handle, and the stream stays.
        unsafe {
            let handle = obtain("start cuDNN", |out| sys::cudnnCreate(out))?;
            sys::cudnnSetStream(handle, stream.cast()).check("start cuDNN")?;
            Ok(Self { handle: Handle(handle), plans: PlanCache::new() })
        }
    }

    /// `None` if cuDNN has no algorithm for `problem`.
    pub fn plan(&mut self, problem: ConvProblem) -> Result<Option<Arc<ConvPlan>>> {
        self.plans.get(problem, || problem.plan(self.handle.0, 0))
    }

    /// Queues the convolution, and says whether cuDNN has taken it. If not, the next algorithm in
    /// its ranking becomes the plan for `problem`.
    ///
    /// # Safety
    /// `plan` is for `problem`, which describes the given `a` and `b` and the result `to`. The
    /// scratch memory has the size of the plan's workspace.
    pub unsafe fn run(
        &mut self,
        problem: ConvProblem,
        plan: &ConvPlan,
        [a, b, to, scratch]: [*mut c_void; 4],
    ) -> Result<bool> {
        let handle = self.handle.0;
        let size = plan.workspace;
        let (x, w, y, conv) = plan.descriptors.pointers();
        // SAFETY: the caller's promise.
        let status = with_scales(problem.dtype, |one, zero| unsafe {
            match plan.algorithm {
                Algorithm::Input(how) => sys::cudnnConvolutionBackwardData(
                    handle, one, w, a, y, b, conv, how, scratch, size, zero, x, to,
                ),
                Algorithm::Weight(how) => sys::cudnnConvolutionBackwardFilter(
                    handle, one, x, a, y, b, conv, how, scratch, size, zero, w, to,
                ),
                Algorithm::Output(how) => sys::cudnnConvolutionForward(
                    handle, one, x, a, w, b, conv, how, scratch, size, zero, y, to,
                ),
            }
        });
        let is_taken = status.accepted("convolve")?;
        if !is_taken {
            self.plans.replace(problem, problem.plan(handle, plan.rank + 1)?);
        }
        Ok(is_taken)
    }
}

/// Which of the input, the weight and the output is computed from the other two.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Direction {
    Input,
    Weight,
    Output,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ConvProblem {
    pub direction: Direction,
    pub input: [i32; 4],
    pub weight: [i32; 4],
    pub output: [i32; 4],
    pub padding: [i32; 2],
    pub stride: [i32; 2],
    pub dilation: [i32; 2],
    pub groups: i32,
    pub dtype: DType,
    pub tf32: bool,
}

#[derive(Clone, Copy)]
enum Algorithm {
    Input(sys::cudnnConvolutionBwdDataAlgo_t),
    Weight(sys::cudnnConvolutionBwdFilterAlgo_t),
    Output(sys::cudnnConvolutionFwdAlgo_t),
}

struct Descriptors {
    input: Owned<sys::cudnnTensorStruct, cudnnStatus_t>,
    weight: Owned<sys::cudnnFilterStruct, cudnnStatus_t>,
    output: Owned<sys::cudnnTensorStruct, cudnnStatus_t>,
    conv: Owned<sys::cudnnConvolutionStruct, cudnnStatus_t>,
}

pub struct ConvPlan {
    descriptors: Descriptors,
    algorithm: Algorithm,
    /// The algorithm's place in cuDNN's ranking.
    rank: usize,
    pub workspace: usize,
}

impl ConvProblem {
    fn describe(&self) -> Result<Descriptors> {
        let format = sys::cudnnTensorFormat_t::CUDNN_TENSOR_NHWC;
        let mode = sys::cudnnConvolutionMode_t::CUDNN_CROSS_CORRELATION;
        let stored = library_type(self.dtype).dnn;
        let summed = library_type(self.dtype.working()).dnn;
        let math = match self.dtype.precision() {
            Precision::Full if !self.tf32 => Math::CUDNN_FMA_MATH,
            Precision::Full | Precision::Double | Precision::Other => Math::CUDNN_DEFAULT_MATH,
            Precision::Half => Math::CUDNN_TENSOR_OP_MATH,
        };
        let action = "describe a convolution";
        // SAFETY: each descriptor is made by the partner of its destructor, and given plain numbers.
        unsafe {
            let image = |[n, c, h, w]: [i32; 4]| {
                let image = Owned::new(
                    |out| sys::cudnnCreateTensorDescriptor(out),
                    sys::cudnnDestroyTensorDescriptor,
                )?;
                sys::cudnnSetTensor4dDescriptor(image.get(), format, stored, n, c, h, w)
                    .check(action)
                    .map(|()| image)
            };
            let weight = Owned::new(
                |out| sys::cudnnCreateFilterDescriptor(out),
                sys::cudnnDestroyFilterDescriptor,
            )?;
            let [k, c, h, w] = self.weight;
            sys::cudnnSetFilter4dDescriptor(weight.get(), stored, format, k, c, h, w)
                .check(action)?;
            let create = |out| sys::cudnnCreateConvolutionDescriptor(out);
            let conv = Owned::new(create, sys::cudnnDestroyConvolutionDescriptor)?;
            let Self { padding, stride, dilation, .. } = self;
            sys::cudnnSetConvolution2dDescriptor(
                conv.get(),
                padding[0],
                padding[1],
                stride[0],
                stride[1],
                dilation[0],
                dilation[1],
                mode,
                summed,
            )
            .check(action)?;
            sys::cudnnSetConvolutionGroupCount(conv.get(), self.groups).check(action)?;
            sys::cudnnSetConvolutionMathType(conv.get(), math).check(action)?;
            Ok(Descriptors { input: image(self.input)?, weight, output: image(self.output)?, conv })
        }
    }

    /// Takes the first algorithm in cuDNN's ranking, from the place `first` on, that gives the same
    /// bits every time.
    fn plan(&self, handle: sys::cudnnHandle_t, first: usize) -> Result<Option<ConvPlan>> {
        let descriptors = self.describe()?;
        let (x, w, y, conv) = descriptors.pointers();
        let action = "plan a convolution";
        macro_rules! choose {
            ($Variant:ident, $rank:ident, $measure:ident, $a:ident, $b:ident, $result:ident) => {{
                let mut ranking = Vec::with_capacity(CANDIDATES);
                let mut found = 0;
                // SAFETY: there is room for the candidates, and cuDNN says how many it wrote.
                unsafe {
                    let status = sys::$rank(
                        handle,
                        $a,
                        $b,
                        conv,
                        $result,
                        CANDIDATES as i32,
                        &mut found,
                        ranking.as_mut_ptr(),
                    );
                    if status.accepted(action)? {
                        ranking.set_len(found as usize);
                    }
                }
                let mut choice = None;
                for (rank, candidate) in ranking.iter().enumerate().skip(first) {
                    if candidate.status != cudnnStatus_t::SUCCESS
                        || candidate.determinism != sys::cudnnDeterminism_t::CUDNN_DETERMINISTIC
                    {
                        continue;
                    }
                    // A candidate is an algorithm together with a math type. `f32` keeps its own
                    // type, since another would round it to TF32 or to half.
                    if self.dtype.precision() == Precision::Half {
                        // SAFETY: the descriptor is alive.
                        unsafe { sys::cudnnSetConvolutionMathType(conv, candidate.mathType) }
                            .check(action)?;
                    }
                    let mut size = 0;
                    // SAFETY: the descriptors are alive, and the call writes one size.
                    let status = unsafe {
                        sys::$measure(handle, $a, $b, conv, $result, candidate.algo, &mut size)
                    };
                    if status.accepted(action)? && size <= WORKSPACE {
                        choice = Some((Algorithm::$Variant(candidate.algo), rank, size));
                        break;
                    }
                }
                choice
            }};
        }
        let choice = match self.direction {
            Direction::Input => choose!(
                Input,
                cudnnGetConvolutionBackwardDataAlgorithm_v7,
                cudnnGetConvolutionBackwardDataWorkspaceSize,
                w,
                y,
                x
            ),
            Direction::Weight => choose!(
                Weight,
                cudnnGetConvolutionBackwardFilterAlgorithm_v7,
                cudnnGetConvolutionBackwardFilterWorkspaceSize,
                x,
                y,
                w
            ),
            Direction::Output => choose!(
                Output,
                cudnnGetConvolutionForwardAlgorithm_v7,
                cudnnGetConvolutionForwardWorkspaceSize,
                x,
                w,
                y
            ),
        };
        Ok(choice.map(|(algorithm, rank, workspace)| ConvPlan {
            descriptors,
            algorithm,
            rank,
            workspace,
        }))
    }
}

impl Descriptors {
    fn pointers(
        &self,
    ) -> (
        sys::cudnnTensorDescriptor_t,
        sys::cudnnFilterDescriptor_t,
        sys::cudnnTensorDescriptor_t,
        sys::cudnnConvolutionDescriptor_t,
    ) {
        (self.input.get(), self.weight.get(), self.output.get(), self.conv.get())
    }
}
