//! Where a chain's instructions find their blocks.

use crate::kernel::MOST_PORTS;

/// The bases that come before the buffers'.
pub const STAGES: u8 = 0;
pub const NUMBERS: u8 = 1;
pub const PARTIAL_SUMS: u8 = 2;
pub const FIRST_BUFFER: u8 = 3;

/// The block that starts at position `n` is `n * advance + offset` bytes from a base.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Address {
    pub base: u8,
    pub advance: u8,
    pub offset: usize,
}

/// The addresses that a run starts from.
#[derive(Clone)]
pub struct Bases([*mut u8; FIRST_BUFFER as usize + MOST_PORTS]);

// SAFETY: they are only addresses, and each task has its own positions.
unsafe impl Sync for Bases {}

impl Bases {
    pub const NULL: Self = Self([std::ptr::null_mut(); _]);

    #[inline(always)]
    pub fn set(&mut self, base: u8, start: *mut u8) {
        self.0[usize::from(base)] = start;
    }

    #[inline(always)]
    pub fn at(&self, Address { base, advance, offset }: Address, position: usize) -> *mut u8 {
        self.0[usize::from(base)].wrapping_add(position * usize::from(advance) + offset)
    }
}
