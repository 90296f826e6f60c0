//! The handle by which a device and its layers share a stream of random numbers.

use super::random::{Key, Position, Stream};
use super::replay;
use crate::moment::Moment;
use std::sync::{Arc, atomic::Ordering::Relaxed};

/// A device's stream of random numbers. Clones share the stream.
#[derive(Clone, Debug)]
pub struct Generator(Arc<Stream>);

impl Generator {
    /// A new stream.
    pub fn seeded(seed: u64) -> Self {
        let position = Position { seed: seed.into(), draws: 0.into(), seeded: Moment::default() };
        Self(Arc::new(Stream::Seeded(position)))
    }

    /// The same stream under a handle that [`is_same`](Self::is_same) tells from this one.
    pub(crate) fn proxy(&self) -> Self {
        Self(Arc::new(Stream::Proxy(self.principal().0)))
    }

    /// The handle that this is a proxy of, or else this one.
    pub(crate) fn principal(&self) -> Self {
        Self(Arc::clone(if let Stream::Proxy(principal) = &*self.0 { principal } else { &self.0 }))
    }

    /// Whether one is a clone of the other.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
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
        let Position { seed, draws, .. } = self.0.position();
        [seed.load(Relaxed), draws.load(Relaxed)]
    }

    pub(crate) fn restore(&self, [seed, draws]: [u64; 2]) {
        self.0.position().seed.store(seed, Relaxed);
        self.0.position().draws.store(draws, Relaxed);
    }
}

/// Runs `code`, and lists each of its draws on this thread that advanced a stream.
pub(crate) fn watch_draws<R>(code: impl FnOnce() -> R) -> (R, Vec<(Generator, Key)>) {
    let (result, log) = replay::logged(code);
    (result, log.into_iter().filter_map(|(stream, key)| Some((Generator(stream?), key))).collect())
}
