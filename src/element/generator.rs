//! The handle by which a device and its layers share a stream of random numbers.

use super::random::{Key, Stream};
use super::replay;
use std::sync::{Arc, atomic::Ordering::Relaxed};

/// A device's stream of random numbers. Clones share the stream.
#[derive(Clone, Debug)]
pub struct Generator(Arc<Stream>);

impl Generator {
    /// A new stream.
    pub fn seeded(seed: u64) -> Self {
        Self(Arc::new(Stream { seed: seed.into(), draws: 0.into() }))
    }

    /// An independent stream, seeded by one draw from this one.
    pub fn fork(&self) -> Self {
        Self::seeded(self.draw().0)
    }

    /// A generator for the `rand` crate, seeded by one draw from this stream.
    pub fn rng(&self) -> impl rand::Rng + Clone + Send + Sync + use<> {
        self.draw().rng()
    }

    /// The key of the next draw. A whole tensor takes one.
    pub(crate) fn draw(&self) -> Key {
        replay::next_key(&self.0)
    }

    /// The seed, and the number of draws so far.
    pub(crate) fn state(&self) -> [u64; 2] {
        [self.0.seed.load(Relaxed), self.0.draws.load(Relaxed)]
    }

    pub(crate) fn restore(&self, [seed, draws]: [u64; 2]) {
        self.0.seed.store(seed, Relaxed);
        self.0.draws.store(draws, Relaxed);
    }
}

/// Runs `code`, and lists each of its draws on this thread that advanced a stream.
#[cfg(feature = "cuda")]
pub(crate) fn watch_draws<R>(code: impl FnOnce() -> R) -> (R, Vec<(Generator, Key)>) {
    let (result, log) = replay::logged(code);
    (result, log.into_iter().filter_map(|(stream, key)| Some((Generator(stream?), key))).collect())
}
