//! Many copies at once, such as those of the running statistics at the end of a graph.

use super::gpu::Gpu;
use super::launch::{Argument, THREADS, Words};
use super::memory::Address;
use super::source::{COPIES, Module};
use crate::array::Array;
use crate::error::Result;

/// The most bytes that one block copies. The driver is faster at more.
const SMALL: usize = 8 << 10;

/// The kernel's `Batch`: each target, and its source.
struct Batch<'a>(&'a [[Array; 2]]);

/// From the first element to the last, with any gaps.
fn bytes(x: &Array) -> usize {
    x.layout().end().saturating_sub(x.layout().offset) * x.dtype().size()
}

impl Argument for Batch<'_> {
    fn pack(&self, words: &mut Words<'_>) {
        let end = words.list.len() + 3 * COPIES;
        self.0.iter().for_each(|pair| words.push(&[pair, &bytes(&pair[0])]));
        words.list.resize(end, 0);
    }
}

impl Gpu {
    /// [`Address::copy_from`] for each target and source, in any order. The small ones share a launch.
    pub fn copy_all(&self, pairs: &[[&Address; 2]]) -> Result<()> {
        let mut small = Vec::new();
        for [target, source] in pairs {
            let [to, from] = [target.array(), source.array()];
            assert!(to.dtype() == from.dtype() && to.layout().steps_like(from.layout()));
            match bytes(&to) <= SMALL && !target.overlaps(&from) {
                true => small.push([to, from]),
                false => target.copy_from(source)?,
            }
        }
        for batch in small.chunks(COPIES) {
            self.launch((Module::Copies, c"copies"), [batch.len(), THREADS], &[&Batch(batch)]);
        }
        Ok(())
    }
}
