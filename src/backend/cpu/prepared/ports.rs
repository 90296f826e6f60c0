//! How a prepared kernel finds an operand in the buffers.

use crate::backend::buffers::Buffers;
use crate::kernel::Region;

/// A value, or the rule that some calls break.
pub type Verdict<T> = Result<T, &'static str>;

pub fn require(holds: bool, rule: &'static str) -> Verdict<()> {
    if holds { Ok(()) } else { Err(rule) }
}

pub const WRONG_RESULT: &str = "a result has the wrong sizes, layout or type";
pub const OVERLAP: &str = "a result overlaps an operand";

/// The bytes of a buffer that a region spans.
#[derive(Clone, Copy)]
pub struct Port {
    pub buffer: usize,
    pub start: usize,
    pub end: usize,
}

impl Port {
    pub fn of(region: &Region) -> Verdict<Self> {
        require(!region.is_temporary, "only a link can take a temporary")?;
        let size = region.dtype.size();
        let (start, end) = (region.layout.offset * size, region.layout.end() * size);
        Ok(Self { buffer: region.buffer, start, end })
    }

    /// The address of the region's first element.
    #[inline]
    pub fn for_reading<T>(self, buffers: &Buffers) -> *const T {
        buffers.for_reading(self.buffer, self.end).wrapping_add(self.start).cast()
    }

    #[inline]
    pub fn for_writing<T>(self, buffers: &mut Buffers) -> *mut T {
        buffers.for_writing(self.buffer, self.end).wrapping_add(self.start).cast()
    }

    /// The numbers from the region's first to its last.
    pub fn len<T>(self) -> usize {
        (self.end - self.start) / size_of::<T>()
    }
}
