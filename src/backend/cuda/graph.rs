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
    /// In the order of the kernels that read them. They start as the recorded values.
    live: Vec<Live>,
    _held: HashMap<u64, Arc<DeviceBlock>>,
}

fn nested() -> Error {
    Error::Device("a captured step cannot run inside another".into())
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
        if state.recording.is_some() {
            return Err(nested());
        }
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
        let Recording { held, constants, table, live, words, .. } = recording;
        gpu.recorded.notify_all();
        // SAFETY: each call writes what its partner destroys, and the constants fit their blocks.
        let executable = unsafe {
            let graph =
                Owned::new(|out| sys::cuStreamEndCapture(gpu.stream.0, out), sys::cuGraphDestroy)?;
            constants.iter().try_for_each(|(address, bytes)| gpu.send(*address, bytes))?;
            Owned::new(
                |out| sys::cuGraphInstantiateWithFlags(out, graph.get(), 0),
                sys::cuGraphExecDestroy,
            )?
        };
        if words.len() > TABLE_WORDS {
            let count = live.len();
            let message =
                format!("{count} updated tensors and random draws are too many to capture");
            return Err(Error::Device(message));
        }
        Ok(Self { gpu, executable, table, live, _held: held })
    }

    /// The values for the next replay.
    pub fn live(&mut self) -> &mut [Live] {
        &mut self.live
    }

    /// Queues the live values, and then the recorded work.
    pub fn launch(&self) -> Result<()> {
        let mut words = Vec::new();
        self.live.iter().for_each(|value| value.append_to(&mut words));
        assert!(words.len() <= TABLE_WORDS);
        let state = self.gpu.enter()?;
        if state.recording.is_some() {
            return Err(nested());
        }
        // SAFETY: the words fit the table, and every block that the graph touches is held.
        unsafe {
            if !words.is_empty() {
                self.gpu.send(self.table.address, &words)?;
            }
            sys::cuGraphLaunch(self.executable.get(), self.gpu.stream.0).check("replay a graph")
        }
    }
}
