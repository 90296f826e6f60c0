//! The CUDA backend.

pub fn backend(_ordinal: usize) -> &'static dyn crate::kernel::Backend {
    unreachable!("no array is on a GPU")
}
