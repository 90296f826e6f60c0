//! Collective operations between GPUs, by NCCL. Each is queued on the GPU's stream.

use super::gpu::Gpu;
use super::library::{Handle, Status, lock, obtain};
use super::versions::require_nccl;
use crate::array::{Array, Place};
use crate::element::Working;
use crate::error::{Error, Result};
use crate::kernel::Reduction;
use crate::shape::{Dims, Layout};
use cudarc::nccl::sys::{self, ncclDataType_t as Type, ncclRedOp_t as Op, ncclResult_t};
use std::collections::HashSet;
use std::ffi::{c_char, c_void};
use std::sync::Mutex;

/// The free memory that NCCL should find when it sets up its buffers. One rank cannot try a call
/// again while the others go on, so the room is made first.
const ROOM: usize = 1 << 30;

/// One rank's end of a group of GPUs. All ranks must make the same calls in the same order.
///
/// It is never destroyed: that waits for the other ranks, so a rank that panics would hang.
pub struct Communicator {
    gpu: &'static Gpu,
    handle: Handle<sys::ncclComm>,
    size: usize,
    /// Each collective that has run, with the logarithm of its bytes. NCCL picks an algorithm by
    /// these, and sets up its buffers at the first use.
    used: Mutex<HashSet<(&'static str, Option<u32>)>>,
}

impl Communicator {
    /// The name of a new group. One rank makes it, and sends it to the others.
    pub fn unique_id() -> Result<[u8; 128]> {
        require_nccl()?;
        // SAFETY: the library is there, and the call fills the id.
        let id = unsafe { obtain("name a group", |out| sys::ncclGetUniqueId(out)) }?;
        Ok(id.internal.map(|byte| byte as u8))
    }

    /// Joins the group `id` with the GPU at `place`, and waits for the other ranks to do so.
    pub fn new(place: Place, id: [u8; 128], rank: usize, size: usize) -> Result<Self> {
        let Place::Cuda(ordinal) = place else {
            return Err(Error::Device("NCCL joins GPUs, but the tensors are on the CPU".into()));
        };
        require_nccl()?;
        let gpu = Gpu::at(ordinal);
        let id = sys::ncclUniqueId { internal: id.map(|byte| byte as c_char) };
        let state = gpu.enter()?;
        gpu.make_room(&state, ROOM)?;
        // SAFETY: the context is current, and the call writes the handle.
        let handle = unsafe {
            obtain("join the group", |out| sys::ncclCommInitRank(out, size as i32, id, rank as i32))
        }?;
        Ok(Self { gpu, handle: Handle(handle), size, used: Mutex::default() })
    }

    /// The elementwise sum, maximum or minimum of all ranks' arrays.
    pub fn all_reduce(&self, x: &Array, reduction: Reduction) -> Result<Array> {
        let dtype = x.dtype().working();
        let element = match dtype.working_type() {
            Working::F64 => Type::ncclFloat64,
            Working::F32 => Type::ncclFloat32,
            Working::I64 => Type::ncclInt64,
        };
        let op = match reduction {
            Reduction::Sum => Op::ncclSum,
            Reduction::Max => Op::ncclMax,
            Reduction::Min => Op::ncclMin,
        };
        let count = x.count();
        let handle = self.handle.0;
        // SAFETY: both buffers hold `count` elements of that type.
        let total = self.exchange(
            "all_reduce",
            &x.clone().cast(dtype),
            *x.dims(),
            |from, to, stream| unsafe {
                sys::ncclAllReduce(from, to, count, element, op, handle, stream)
            },
        )?;
        Ok(total.cast(x.dtype()))
    }

    /// The array of the rank `root`.
    pub fn broadcast(&self, x: &Array, root: usize) -> Result<Array> {
        let bytes = x.count() * x.dtype().size();
        let handle = self.handle.0;
        // SAFETY: both buffers hold `bytes` bytes.
        self.exchange("broadcast", x, *x.dims(), |from, to, stream| unsafe {
            sys::ncclBroadcast(from, to, bytes, Type::ncclUint8, root as i32, handle, stream)
        })
    }

    /// All ranks' arrays, along a new first axis.
    pub fn all_gather(&self, x: &Array) -> Result<Array> {
        let dims = Dims::checked(&[&[self.size], &x.dims()[..]].concat())?;
        let bytes = x.count() * x.dtype().size();
        let handle = self.handle.0;
        // SAFETY: the source holds `bytes` bytes, and the target as many for each rank.
        self.exchange("all_gather", x, dims, |from, to, stream| unsafe {
            sys::ncclAllGather(from, to, bytes, Type::ncclUint8, handle, stream)
        })
    }

    /// Has `call` fill a new array of `dims` from `x` in row-major order.
    fn exchange(
        &self,
        collective: &'static str,
        x: &Array,
        dims: Dims,
        call: impl FnOnce(*const c_void, *mut c_void, sys::cudaStream_t) -> ncclResult_t,
    ) -> Result<Array> {
        if x.place() != self.gpu.place() {
            let group = self.gpu.place();
            let place = x.place();
            return Err(Error::Device(format!(
                "the group is on {group:?}, but a tensor is on {place:?}"
            )));
        }
        let source = x.clone().contiguous();
        let target = self.gpu.try_empty(Layout::contiguous(dims), x.dtype())?;
        let mut state = self.gpu.enter()?;
        if lock(&self.used).insert((collective, (x.count() * x.dtype().size()).checked_ilog2())) {
            self.gpu.make_room(&state, ROOM)?;
        }
        let from = state.address(&source);
        let to = state.address(&target);
        call(from as _, to as _, self.gpu.stream.0.cast())
            .check("exchange with the other ranks")?;
        Ok(target)
    }
}
