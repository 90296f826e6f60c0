//! What is kept while the stream's work is being recorded into a graph.

use super::memory::Block;
use std::collections::HashMap;
use std::sync::Arc;
use std::thread::{self, ThreadId};

pub struct Recording {
    thread: ThreadId,
    /// Every block that the graph touches, by address. None may return to the pool before it goes.
    held: HashMap<u64, Arc<Block>>,
    /// The addresses, by size, of those that were allocated for the graph's own results.
    owned: HashMap<usize, Vec<u64>>,
}

impl Recording {
    pub fn is_foreign(&self) -> bool {
        self.thread != thread::current().id()
    }

    pub fn hold(&mut self, block: &Arc<Block>) {
        self.held.entry(block.address).or_insert_with(|| block.clone());
    }

    pub fn own(&mut self, block: &Arc<Block>, size: usize) {
        self.hold(block);
        self.owned.entry(size).or_default().push(block.address);
    }

    /// One of the graph's own blocks that no array uses any more.
    pub fn spare(&self, size: usize) -> Option<Arc<Block>> {
        let mut blocks = self.owned.get(&size)?.iter().map(|address| &self.held[address]);
        blocks.find(|block| Arc::strong_count(block) == 1).cloned()
    }
}
