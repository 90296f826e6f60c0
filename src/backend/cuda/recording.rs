//! The memory and the changing arguments of the work that is being recorded as a CUDA graph.

use super::allocator::DeviceBlock;
use crate::element::random::Key;
use crate::kernel::Coefficients;
use std::collections::HashMap;
use std::sync::Arc;
use std::thread::{self, ThreadId};

/// A value that changes between replays. The kernel reads it from a table on the GPU.
#[derive(Clone, Copy)]
pub enum Live {
    Key(Key),
    Coefficients(Coefficients<f64>),
}

impl Live {
    pub(super) fn append_to(self, words: &mut Vec<u64>) {
        match self {
            Self::Key(key) => words.push(key.0),
            Self::Coefficients(coefficients) => _ = coefficients.map(|x| words.push(x.to_bits())),
        }
    }
}

/// What is kept while the stream's work is recorded and not run.
pub struct Recording {
    thread: ThreadId,
    /// Every block that the graph touches, by address. None may return to the allocator before it goes.
    pub held: HashMap<u64, Arc<DeviceBlock>>,
    /// The addresses, by size, of those that were allocated for the graph's own results.
    owned: HashMap<usize, Vec<u64>>,
    pub table: Arc<DeviceBlock>,
    /// The live values that the kernels were recorded with.
    pub words: Vec<u64>,
}

impl Recording {
    /// Of this thread's work, with `table` for the live values.
    pub fn new(table: Arc<DeviceBlock>) -> Self {
        let (held, owned, words) = Default::default();
        Self { thread: thread::current().id(), held, owned, table, words }
    }

    pub fn is_foreign(&self) -> bool {
        self.thread != thread::current().id()
    }

    pub fn hold(&mut self, block: &Arc<DeviceBlock>) {
        self.held.entry(block.span.address).or_insert_with(|| block.clone());
    }

    pub fn own(&mut self, block: &Arc<DeviceBlock>) {
        self.hold(block);
        self.owned.entry(block.span.size).or_default().push(block.span.address);
    }

    /// One of the graph's own blocks that no array uses any more.
    pub fn spare(&self, size: usize) -> Option<Arc<DeviceBlock>> {
        let mut blocks = self.owned.get(&size)?.iter().map(|address| &self.held[address]);
        blocks.find(|block| Arc::strong_count(block) == 1).cloned()
    }

    /// The address that each replay will find its own `value` at.
    pub fn enlist(&mut self, value: Live) -> u64 {
        let address = self.table.span.address + size_of_val(&self.words[..]) as u64;
        value.append_to(&mut self.words);
        address
    }
}
