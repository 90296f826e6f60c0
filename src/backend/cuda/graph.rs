//! Records the stream's work as a CUDA graph, and replays it.

use super::allocator::DeviceBlock;
use super::gpu::Gpu;
use super::library::{Owned, Status};
use super::recording::{Live, Recording};
use crate::element::DType;
use crate::error::{Error, Result};
use crate::shape::Dims;
use cudarc::driver::sys::{self, CUresult, CUstreamCaptureMode};
use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

/// The most 8-byte words that a graph's live values take: enough for 14,000 parameter tensors.
const TABLE_WORDS: usize = 1 << 17;

/// Recorded work, with the memory that it runs in.
pub struct Graph {
    gpu: &'static Gpu,
    executable: Owned<sys::CUgraphExec_st, CUresult>,
    table: Arc<DeviceBlock>,
    /// How much of the table the kernels read.
    words: usize,
    _held: HashMap<u64, Arc<DeviceBlock>>,
}

impl Graph {
    /// Records, and does not run, the work that `queue` gives `gpu`. Other threads wait meanwhile.
    pub fn record<T>(gpu: &'static Gpu, queue: impl FnOnce() -> Result<T>) -> Result<(Self, T)> {
        Self::begin(gpu)?;
        let outcome = catch_unwind(AssertUnwindSafe(queue));
        let graph = Self::end(gpu);
        let value = outcome.unwrap_or_else(|panic| resume_unwind(panic))?;
        Ok((graph?, value))
    }

    fn begin(gpu: &Gpu) -> Result<()> {
        let mut state = gpu.enter()?;
        let table = gpu.block(&state, 8 * TABLE_WORDS)?;
        let table = table.ok_or_else(|| gpu.exhausted(&Dims::new(&[TABLE_WORDS]), DType::I64))?;
        // The relaxed mode lets the allocator go to the driver meanwhile.
        let mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the stream is never destroyed.
        unsafe { sys::cuStreamBeginCapture_v2(gpu.stream.0, mode) }.check("begin a capture")?;
        state.recording = Some(Recording::new(table));
        Ok(())
    }

    fn end(gpu: &'static Gpu) -> Result<Self> {
        let mut state = gpu.enter()?;
        let recording = state.recording.take().expect("this thread began it");
        let Recording { held, table, words, .. } = recording;
        gpu.recorded.notify_all();
        // SAFETY: the call writes what its partner destroys.
        let graph = unsafe {
            Owned::new(|out| sys::cuStreamEndCapture(gpu.stream.0, out), sys::cuGraphDestroy)
        }?;
        // SAFETY: likewise.
        let executable = gpu.with_room(&mut state, |_| unsafe {
            Owned::new(
                |out| sys::cuGraphInstantiateWithFlags(out, graph.get(), 0),
                sys::cuGraphExecDestroy,
            )
        })?;
        if words.len() > TABLE_WORDS {
            return Err(Error::Device("a graph has too many updates and random draws".into()));
        }
        Ok(Self { gpu, executable, table, words: words.len(), _held: held })
    }

    /// Queues the `live` values, in the order of the kernels that read them, and then the recorded work.
    pub fn launch(&self, live: impl Iterator<Item = Live>) -> Result<()> {
        let mut words = Vec::with_capacity(self.words);
        live.for_each(|value| value.append_to(&mut words));
        assert_eq!(words.len(), self.words, "a launch has the live values of its recording");
        let mut state = self.gpu.enter()?;
        state.launches.graphs += 1;
        if !words.is_empty() {
            // SAFETY: the words fit the table.
            unsafe { self.gpu.send(self.table.span.address, &words) }?;
        }
        self.gpu.with_room(&mut state, |_| {
            // SAFETY: every block that the graph touches is held.
            unsafe { sys::cuGraphLaunch(self.executable.get(), self.gpu.stream.0) }
                .check("replay a graph")
        })
    }
}
