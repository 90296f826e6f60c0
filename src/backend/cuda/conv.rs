//! Convolution in all three directions, by cuDNN, on channels-last images and weights.

use super::gpu::Gpu;
use super::library::{Handle, Owned, Plans, Status, obtain, with_scales};
use crate::array::Array;
use crate::element::DType;
use crate::error::{OrPanic, Result};
use crate::kernel::Window;
use crate::shape::{Dims, Layout};
use cudarc::cudnn::sys::{self, cudnnDataType_t as Type, cudnnMathType_t as Math, cudnnStatus_t};
use std::ffi::c_void;

/// The most scratch memory that a convolution may use.
const WORKSPACE: usize = 1 << 30;
/// More than the algorithms of any direction, each with and without tensor cores.
const CANDIDATES: usize = 32;

impl Status for cudnnStatus_t {
    const SUCCESS: Self = Self::CUDNN_STATUS_SUCCESS;
}

pub struct Dnn {
    handle: Handle<sys::cudnnContext>,
    plans: Plans<Problem, Plan>,
}

impl Dnn {
    pub fn new(stream: cudarc::driver::sys::CUstream) -> Result<Self> {
        // SAFETY: the library is there, the first call writes the handle, and the stream stays.
        unsafe {
            let handle = obtain("start cuDNN", |out| sys::cudnnCreate(out))?;
            sys::cudnnSetStream(handle, stream.cast()).check("start cuDNN")?;
            Ok(Self { handle: Handle(handle), plans: Plans::new() })
        }
    }
}

/// `x` with its channels innermost.
pub fn arranged(x: &Array) -> Array {
    x.clone().arranged(Layout::channels_last(*x.dims()), x.dtype())
}

/// Which of the input, the weight and the output is computed from the other two.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Direction {
    Input,
    Weight,
    Output,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Problem {
    direction: Direction,
    /// Of the input, the weight and the output.
    dims: [[i32; 4]; 3],
    /// The padding, the stride and the dilation.
    window: [[i32; 2]; 3],
    groups: i32,
    dtype: DType,
    tf32: bool,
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

struct Plan {
    descriptors: Descriptors,
    algorithm: Algorithm,
    workspace: usize,
}

fn element(dtype: DType) -> Type {
    match dtype {
        DType::F64 => Type::CUDNN_DATA_DOUBLE,
        DType::F32 => Type::CUDNN_DATA_FLOAT,
        DType::F16 => Type::CUDNN_DATA_HALF,
        DType::BF16 => Type::CUDNN_DATA_BFLOAT16,
        _ => unreachable!("convolutions are of floats"),
    }
}

impl Problem {
    fn describe(&self) -> Result<Descriptors> {
        let (format, stored) = (sys::cudnnTensorFormat_t::CUDNN_TENSOR_NHWC, element(self.dtype));
        let (mode, summed) =
            (sys::cudnnConvolutionMode_t::CUDNN_CROSS_CORRELATION, element(self.dtype.working()));
        let math = match self.dtype {
            DType::F32 if !self.tf32 => Math::CUDNN_FMA_MATH,
            DType::F32 | DType::F64 => Math::CUDNN_DEFAULT_MATH,
            _ => Math::CUDNN_TENSOR_OP_MATH,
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
            let [k, c, h, w] = self.dims[1];
            sys::cudnnSetFilter4dDescriptor(weight.get(), stored, format, k, c, h, w)
                .check(action)?;
            let create = |out| sys::cudnnCreateConvolutionDescriptor(out);
            let conv = Owned::new(create, sys::cudnnDestroyConvolutionDescriptor)?;
            let [p, s, d] = self.window;
            sys::cudnnSetConvolution2dDescriptor(
                conv.get(),
                p[0],
                p[1],
                s[0],
                s[1],
                d[0],
                d[1],
                mode,
                summed,
            )
            .check(action)?;
            sys::cudnnSetConvolutionGroupCount(conv.get(), self.groups).check(action)?;
            sys::cudnnSetConvolutionMathType(conv.get(), math).check(action)?;
            Ok(Descriptors {
                input: image(self.dims[0])?,
                weight,
                output: image(self.dims[2])?,
                conv,
            })
        }
    }

    /// Takes the first algorithm in cuDNN's ranking that gives the same bits every time.
    fn plan(&self, handle: sys::cudnnHandle_t) -> Result<Option<Plan>> {
        let descriptors = self.describe()?;
        let (x, w, y, conv) = descriptors.pointers();
        macro_rules! choose {
            ($Variant:ident, $rank:ident, $measure:ident, $a:ident, $b:ident, $result:ident) => {{
                let (mut ranking, mut found) = (Vec::with_capacity(CANDIDATES), 0);
                // SAFETY: there is room for the candidates, and cuDNN says how many it wrote.
                unsafe {
                    match sys::$rank(handle, $a, $b, conv, $result, CANDIDATES as i32, &mut found, ranking.as_mut_ptr()) {
                        status if is_unsupported(status) => return Ok(None),
                        status => status.check("plan a convolution")?,
                    }
                    ranking.set_len(found as usize);
                }
                ranking.iter().find_map(|candidate| {
                    let mut size = 0;
                    let fits = candidate.status == cudnnStatus_t::SUCCESS
                        && candidate.determinism == sys::cudnnDeterminism_t::CUDNN_DETERMINISTIC
                        // SAFETY: the descriptors are alive, and the call writes one size.
                        && unsafe { sys::$measure(handle, $a, $b, conv, $result, candidate.algo, &mut size) }
                            == cudnnStatus_t::SUCCESS;
                    (fits && size <= WORKSPACE).then_some((Algorithm::$Variant(candidate.algo), size))
                })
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
        Ok(choice.map(|(algorithm, workspace)| Plan { descriptors, algorithm, workspace }))
    }
}

/// cuDNN numbers its reasons for not supporting a problem from 3000.
fn is_unsupported(status: cudnnStatus_t) -> bool {
    status as u32 / 1000 == 3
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

/// The array of `dims` that `direction` names, from the other two in their order. `None` if cuDNN
/// cannot do it: it counts in 32 bits, for one thing.
pub fn convolve(
    gpu: &Gpu,
    direction: Direction,
    given: [&Array; 2],
    dims: [usize; 4],
    window: &Window,
    groups: usize,
) -> Option<Array> {
    let (dtype, dims) = (given[0].dtype(), Dims::new(&dims));
    let mut all = [*given[0].dims(), *given[1].dims(), dims];
    all[direction as usize..].rotate_right(1);
    let window = [window.padding, window.stride, window.dilation];
    let mut numbers = all.iter().map(Dims::count).chain(window.into_iter().flatten());
    if numbers.any(|number| i32::try_from(number).is_err()) {
        return None;
    }
    let mut state = gpu.enter().or_panic();
    let problem = Problem {
        direction,
        dims: all.map(|dims| std::array::from_fn(|axis| dims[axis] as i32)),
        window: window.map(|pair| pair.map(|number| number as i32)),
        groups: groups as i32,
        dtype,
        tf32: state.tf32,
    };
    let handle = state.dnn.handle.0;
    let plan = state.dnn.plans.get(problem, || problem.plan(handle)).or_panic()?;
    drop(state);

    let [a, b] = given.map(|x| x.clone().aligned(Layout::channels_last(*x.dims())));
    let (result, size) = (gpu.output_as(Layout::channels_last(dims), dtype), plan.workspace);
    let scratch = gpu.output(&[size], DType::U8);
    let mut state = gpu.enter().or_panic();
    let [a, b, to, scratch] = [&a, &b, &result, &scratch].map(|x| state.address(x) as *mut c_void);
    let (x, w, y, conv) = plan.descriptors.pointers();
    // SAFETY: the descriptors describe these arrays, and the scratch memory has the size asked for.
    let status = with_scales(dtype, |one, zero| unsafe {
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
    (!is_unsupported(status)).then(|| status.check("convolve").map(|()| result).or_panic())
}
