//! What makes two handles the same tensor.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasherDefault, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// Names a tensor. Gradients and optimizer state are keyed by it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Id(u64);

impl Id {
    /// One that has never been used. Nothing depends on the order of ids.
    pub(crate) fn fresh() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

/// Shared by all handles of one id. Tapes refer to it weakly, so the strong count says whether
/// anybody still holds the tensor, and the weak count whether it is on a tape.
#[derive(Debug)]
pub struct Identity {
    pub id: Id,
    pub trainable: AtomicBool,
    /// Whether `trace` has ever been called on it.
    pub traced: AtomicBool,
}

impl Identity {
    pub fn fresh() -> Arc<Self> {
        Arc::new(Self { id: Id::fresh(), trainable: false.into(), traced: false.into() })
    }
}

/// Ids come from a counter, so one multiplication spreads them well.
#[derive(Default)]
pub struct IdHasher(u64);

impl Hasher for IdHasher {
    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, _: &[u8]) {
        unreachable!("an id hashes as one u64")
    }

    #[inline]
    fn write_u64(&mut self, id: u64) {
        self.0 = id.wrapping_mul(crate::element::random::GAMMA);
    }
}

pub type IdMap<V> = HashMap<Id, V, BuildHasherDefault<IdHasher>>;
pub type IdSet = HashSet<Id, BuildHasherDefault<IdHasher>>;
