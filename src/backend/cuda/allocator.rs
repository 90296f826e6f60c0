//! The caching allocator of one GPU's memory.
//!
//! All work is on one stream, so a block may be given out again as soon as the host lets go of it:
//! whatever is queued for its new owner runs after whatever was queued for the old one.

use super::library::{Handle, Status, lock};
use crate::array::Place;
use crate::error::Result;
use cudarc::driver::sys::{self, CUresult};
use std::collections::HashMap;
use std::sync::Mutex;

#[derive(Default)]
pub struct Allocator {
    /// The addresses of the blocks that nobody holds, by size.
    idle: HashMap<usize, Vec<u64>>,
    /// The bytes taken from the driver, idle blocks included.
    pub reserved: usize,
    pub peak: usize,
}

/// One allocation of the driver's, aligned to 256 bytes. It goes back to its allocator when dropped.
pub struct DeviceBlock {
    pub allocator: &'static Mutex<Allocator>,
    pub place: Place,
    pub address: u64,
    pub size: usize,
}

impl Drop for DeviceBlock {
    fn drop(&mut self) {
        lock(self.allocator).idle.entry(self.size).or_default().push(self.address);
    }
}

/// Sixteen sizes to each doubling, so that shapes which vary a little share their blocks.
pub fn size_class(bytes: usize) -> Option<usize> {
    let step = 1 << bytes.max(1).ilog2().saturating_sub(4).max(9);
    bytes.max(1).checked_next_multiple_of(step)
}

/// The caller of each method has entered the GPU.
impl Allocator {
    /// The address of an idle block or a new one, or `None` if memory has run out.
    pub fn take(&mut self, size: usize) -> Result<Option<u64>> {
        if let Some(address) = self.idle.get_mut(&size).and_then(Vec::pop) {
            return Ok(Some(address));
        }
        let mut address = 0;
        // SAFETY: the call writes one address.
        match unsafe { sys::cuMemAlloc_v2(&mut address, size) } {
            // The second is the answer to a size that no GPU could have.
            CUresult::CUDA_ERROR_OUT_OF_MEMORY | CUresult::CUDA_ERROR_INVALID_VALUE => {
                return Ok(None);
            }
            status => status.check("allocate memory")?,
        }
        self.reserved += size;
        self.peak = self.peak.max(self.reserved);
        Ok(Some(address))
    }

    /// Waits for the GPU's `stream`, and hands the idle blocks back to the driver.
    pub fn release(&mut self, stream: &Handle<sys::CUstream_st>) -> Result<()> {
        // SAFETY: the stream is never destroyed.
        unsafe { sys::cuStreamSynchronize(stream.0) }.check("finish its work")?;
        for (size, addresses) in self.idle.drain() {
            self.reserved -= size * addresses.len();
            for address in addresses {
                // SAFETY: nobody holds the block, and the work that used it is done.
                unsafe { sys::cuMemFree_v2(address) }.check("free memory")?;
            }
        }
        Ok(())
    }
}
