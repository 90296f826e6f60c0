//! Convolution in all three directions, by cuDNN, on channels-last images and weights.

use super::dnn::{ConvPlan, ConvProblem, Direction, Dnn};
use super::gpu::{Gpu, State};
use super::library::made_once;
use crate::array::Array;
use crate::element::DType;
use crate::error::{OrPanic, Result};
use crate::kernel::Window;
use crate::shape::{Dims, Layout};
use std::ffi::c_void;
use std::sync::Arc;

/// `x` with its channels innermost.
pub fn arranged(x: &Array) -> Array {
    x.clone().arranged(Layout::channels_last(*x.dims()), x.dtype())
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
    let dtype = given[0].dtype();
    let dims = Dims::new(&dims);
    let [first, second] = given.map(|x| *x.dims());
    let all @ [input, weight, output] = match direction {
        Direction::Input => [dims, first, second],
        Direction::Weight => [first, dims, second],
        Direction::Output => [first, second, dims],
    };
    let Window { padding, stride, dilation, .. } = *window;
    let mut numbers = all.iter().map(Dims::count).chain(padding).chain(stride).chain(dilation);
    if numbers.any(|number| i32::try_from(number).is_err()) {
        return None;
    }
    let [input, weight, output] =
        [input, weight, output].map(|dims| std::array::from_fn(|axis| dims[axis] as i32));
    let [padding, stride, dilation] =
        [padding, stride, dilation].map(|pair| pair.map(|n| n as i32));
    let problem = ConvProblem {
        direction,
        input,
        weight,
        output,
        padding,
        stride,
        dilation,
        groups: groups as i32,
        dtype,
        tf32: gpu.enter().or_panic().tf32,
    };
    let mut plan = best_plan(gpu, problem).or_panic()?;
    let [a, b] = given.map(|x| x.clone().aligned(Layout::channels_last(*x.dims())));
    let result = gpu.output_as(Layout::channels_last(dims), dtype);
    loop {
        let scratch = gpu.output(&[plan.workspace], DType::U8);
        let mut state = gpu.enter().or_panic();
        let addresses = [&a, &b, &result, &scratch].map(|x| state.address(x) as *mut c_void);
        // SAFETY: the problem describes these arrays, and the scratch memory has the size asked for.
        let run = |state: &mut State| unsafe { dnn(gpu, state)?.run(problem, &plan, addresses) };
        if gpu.with_room(&mut state, run).or_panic() {
            state.launches.library_calls += 1;
            return Some(result);
        }
        drop(state);
        plan = best_plan(gpu, problem).or_panic()?;
    }
}

/// cuDNN, which is loaded for the first convolution.
fn dnn<'a>(gpu: &Gpu, state: &'a mut State) -> Result<&'a mut Dnn> {
    made_once(&mut state.dnn, || Dnn::new(gpu.stream.0))
}

/// `None` if cuDNN has no algorithm, or has refused them all.
fn best_plan(gpu: &Gpu, problem: ConvProblem) -> Result<Option<Arc<ConvPlan>>> {
    gpu.with_room(&mut *gpu.enter()?, |state| dnn(gpu, state)?.plan(problem))
}
