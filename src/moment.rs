//! A clock that ticks when a `vmap` begins. By it, what the function makes is told from what it
//! captured.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static CLOCK: AtomicUsize = AtomicUsize::new(0);

/// A reading of the clock. The default is the present one.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) struct Moment(usize);

impl Moment {
    /// A moment that is later than all before it.
    pub fn next() -> Self {
        Self(CLOCK.fetch_add(1, Relaxed) + 1)
    }
}

impl Default for Moment {
    fn default() -> Self {
        Self(CLOCK.load(Relaxed))
    }
}
