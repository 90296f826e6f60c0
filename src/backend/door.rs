//! The one way to a backend. A kernel is safe to call because [`call`] has checked its operands,
//! and nothing else in the crate can reach it.

use super::buffers::Prepared;
use super::observer::{self, observe};
use super::{assemble, cpu};
use crate::array::{Array, Place};
use crate::element::DType;
use crate::error::{Error, OrPanic, Result};
use crate::kernel::{Argument, Call, Role, arrays, broadcast_layout};
use crate::kernel::{Backend, Binary, Fill, HostOp, Op, Operand, Outcome, Outputs};
use crate::shape::{Dims, Layout};

#[inline]
fn backend(place: Place) -> &'static dyn Backend {
    match place {
        Place::Cpu => &cpu::CpuBackend,
        #[cfg(feature = "cuda")]
        Place::Cuda(ordinal) => super::cuda::Gpu::at(ordinal),
    }
}

/// Checks `op`'s contract, and runs it on the device at `place`.
#[inline(never)]
pub fn call(place: Place, op: &Op, operands: &mut [Operand<'_>]) -> Outcome {
    op.check(place, operands)?;
    operands.iter().filter_map(Operand::array).try_for_each(observer::refuse_escaped)?;
    match observer::current() {
        None => {
            observer::note_unobserved(operands.iter().filter_map(Operand::array));
            dispatch(place, op, operands)
        }
        Some(observer) => {
            observe(None, || observer.kernel(op, operands, &|all| dispatch(place, op, all)))
        }
    }
}

#[inline]
fn dispatch(place: Place, op: &Op, operands: &mut [Operand<'_>]) -> Outcome {
    let is_empty = |operand: &Operand<'_>| operand.array().is_some_and(|x| x.dims().contains(&0));
    match *op {
        Op::Empty { layout, dtype } => Ok(Some(backend(place).empty(layout, dtype)?.into())),
        Op::Concat { axis } => Ok(Some(assemble::concat(operands, axis)?.into())),
        Op::Pad { axis, start, step, size } => {
            Ok(Some(assemble::pad(operands, axis, [start, step, size])?.into()))
        }
        Op::Update { .. } | Op::MixedUpdate { .. } => backend(place).run(op, operands),
        Op::Host(ref host) => on_host(place, host, operands).map(Some),
        // The target may be an empty view of a buffer that has room.
        Op::Write { region } if region.dims.count() > 0 => backend(place).run(op, operands),
        Op::ConvInputGradient { image, .. } if image.contains(&0) => Ok(None),
        _ if operands.iter().any(is_empty) => without_elements(place, op, operands),
        _ => backend(place).run(op, operands),
    }
}

/// Runs `op` in main memory. From another device that is a download, a wait and an upload.
fn on_host(place: Place, op: &HostOp, operands: &[Operand<'_>]) -> Result<Outputs> {
    let operands: Vec<&Array> = operands.iter().filter_map(Operand::array).collect();
    if operands.iter().any(|x| x.count() == 0) {
        let batch = op.batch(operands[0].dims()).expect("it was checked");
        let zeros = |item: &Dims| {
            let dims = batch.iter().chain(item.iter()).copied().collect();
            Array::full(place, dims, operands[0].dtype(), 0.into())
        };
        return op.results.iter().map(zeros).collect();
    }
    let operands = operands.iter().map(|x| x.to_place(Place::Cpu)).collect::<Result<Vec<_>>>()?;
    cpu::host::run(op, &operands)?.iter().map(|y| y.to_place(place)).collect()
}

/// The answer to a call with an empty operand. A fused op is declined.
#[cold]
fn without_elements(place: Place, op: &Op, operands: &mut [Operand<'_>]) -> Outcome {
    let zeros = |dims, dtype| Array::full(place, dims, dtype, 0.into());
    let x = operands.iter().find_map(Operand::array).expect("one is an empty array");
    let (dims, dtype) = (*x.dims(), x.dtype());
    let y = match *op {
        Op::Write { .. } => return Ok(Some(Outputs::default())),
        Op::Copy { layout, dtype } => Array::empty(place, layout, dtype)?,
        Op::Map { dtype, .. } => {
            Array::empty(place, broadcast_layout(operands).expect("it was checked"), dtype)?
        }
        Op::Reduce { axes, .. } => zeros(dims.reduced(axes), dtype)?,
        Op::ArgExtreme { axis, .. } => zeros(dims.with(axis, 1), DType::I64)?,
        Op::ArgSort { axis, count, .. } => zeros(dims.with(axis, count), DType::I64)?,
        Op::Scan { .. } | Op::LinearScan { .. } => zeros(dims, dtype)?,
        Op::RunningArgMax { .. } => zeros(dims, DType::I64)?,
        Op::Gather { .. } | Op::ScatterAdd { .. } | Op::ScatterMax { .. } => match arrays(operands)
        {
            [_, index] if index.count() > 0 => {
                return Err(Error::Index("any index is out of range for an axis of size 0".into()));
            }
            [_, index] if matches!(op, Op::Gather { .. }) => zeros(*index.dims(), dtype)?,
            _ => operands[0].take(),
        },
        Op::Matmul => {
            let ([_, b], last) = (arrays(operands), dims.len() - 1);
            let y = zeros(dims.with(last, b.dims()[last]), dtype)?;
            match operands.get_mut(2) {
                Some(bias) => y.binary(Binary::Add, bias.take()),
                None => y,
            }
        }
        _ => return Ok(None),
    };
    Ok(Some(y.into()))
}

/// What the backend can do with `call` if it is told of it in advance.
pub fn role(call: &Call<'_>) -> Role {
    let mut regions = call.inputs.iter().filter_map(Argument::region).chain(call.outputs);
    match call.outputs[0].place {
        _ if regions.any(|region| region.count() == 0) => Role::Plain,
        Place::Cpu => cpu::prepared::role(call),
        #[cfg(feature = "cuda")]
        Place::Cuda(_) => super::cuda::role(call),
    }
}

/// An operand that the kernel would first copy, and the layout of that copy. Given the copy, the
/// kernel's result has the same bits.
pub fn preferred_layout(call: &Call<'_>) -> Option<(usize, Layout)> {
    let is_prepared_on_cpu = role(call) != Role::Plain && call.outputs[0].place == Place::Cpu;
    is_prepared_on_cpu.then(|| cpu::prepared::preferred_layout(call))?
}

/// Checks each of `calls` as [`call`] would, and makes one kernel of them: one that stands alone, or
/// links, or a head and its links.
pub fn prepare(calls: &[Call<'_>]) -> Result<Box<dyn Prepared>> {
    let place = calls[0].outputs[0].place;
    calls.iter().try_for_each(|call| call.check(place))?;
    match place {
        Place::Cpu => cpu::prepared::prepare(calls).map_err(|rule| calls[0].op.refusal(&[], rule)),
        #[cfg(feature = "cuda")]
        Place::Cuda(ordinal) => super::cuda::prepare(super::cuda::Gpu::at(ordinal), calls),
    }
}

/// Waits until the device has done the work that it was given.
pub fn wait(place: Place) -> Result<()> {
    match place {
        Place::Cpu => Ok(()),
        #[cfg(feature = "cuda")]
        Place::Cuda(ordinal) => super::cuda::Gpu::at(ordinal).synchronize(),
    }
}

impl Op {
    /// [`call`] on the device of the first array.
    #[inline(never)]
    pub fn call(&self, operands: &mut [Operand<'_>]) -> Outcome {
        let place = operands.iter().find_map(Operand::array).map_or(Place::Cpu, Array::place);
        call(place, self, operands)
    }

    /// The one result of a primitive.
    #[inline]
    pub fn try_run<'a>(&self, mut operands: impl AsMut<[Operand<'a>]>) -> Result<Array> {
        self.call(operands.as_mut()).map(only)
    }

    /// The same for one that can fail only for want of memory, which is then a panic.
    #[inline]
    pub fn run<'a>(&self, operands: impl AsMut<[Operand<'a>]>) -> Array {
        self.try_run(operands).or_panic()
    }

    /// The `N` results of a fused op, unless the backend declines.
    pub fn fused<'a, const N: usize>(
        &self,
        mut operands: impl AsMut<[Operand<'a>]>,
    ) -> Option<[Array; N]> {
        self.call(operands.as_mut()).or_panic().map(Outputs::into_arrays)
    }

    /// The results of a fused gradient, which may overwrite `dy`. If the backend declines, the
    /// caller gets `dy` back.
    pub fn gradients<'a, const N: usize>(
        &self,
        dy: Array,
        saved: impl IntoIterator<Item = &'a Array>,
    ) -> Result<[Array; N], Array> {
        let saved = saved.into_iter().map(Operand::Borrowed);
        let mut operands: Vec<_> = [dy.into()].into_iter().chain(saved).collect();
        self.fused(&mut operands).ok_or_else(|| operands[0].take())
    }
}

/// The one result of a primitive.
#[inline]
pub(super) fn only(outputs: Option<Outputs>) -> Array {
    let [y] = outputs.expect("no backend declines a primitive").into_arrays();
    y
}

impl Array {
    /// An array with the packed `layout`, whose contents are unspecified.
    pub(crate) fn empty(place: Place, layout: Layout, dtype: DType) -> Result<Self> {
        call(place, &Op::Empty { layout, dtype }, &mut []).map(only)
    }

    /// A contiguous array whose bytes `fill` writes.
    pub(crate) fn upload(place: Place, dims: Dims, dtype: DType, fill: Fill<'_>) -> Result<Self> {
        backend(place).upload(dims, dtype, fill)
    }

    /// Tells an observer that the user's call of `name` is about to read the elements.
    #[inline]
    pub(crate) fn announce_read(&self, name: &str) {
        match observer::current() {
            Some(observer) => observer.read(name, self),
            None => observer::note_unobserved(std::iter::once(self)),
        }
    }

    /// Shows `read` the elements' bytes, in row-major order.
    pub(crate) fn read_bytes(&self, read: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        observer::refuse_escaped(self)?;
        self.announce_read("a call such as `save`, `to_device` or printing");
        match self.layout().is_contiguous() {
            true => backend(self.place()).download(self, read),
            false => {
                self.try_copy(Layout::contiguous(*self.dims()), self.dtype())?.read_bytes(read)
            }
        }
    }
}
