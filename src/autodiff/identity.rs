//! What makes two handles the same tensor.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasherDefault, Hasher};
use std::num::NonZeroU64;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

/// Names a tensor. Gradients and optimizer state are keyed by it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Id(NonZeroU64);

impl Id {
    /// One that has never been used.
    pub(crate) fn fresh() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NonZeroU64::MIN.saturating_add(NEXT.fetch_add(1, Relaxed)))
    }

    /// When it was made: a result's number is above its operands'. Threads race for ids, so this
    /// must never decide the order of a sum.
    #[inline]
    pub(super) fn birth(self) -> u64 {
        self.0.get()
    }
}

/// What all handles of one id share. Only handles own it; a tape has a [`TensorRef`].
#[derive(Debug)]
pub struct Identity {
    pub id: Id,
    pub trainable: AtomicBool,
    /// Whether `freeze` has made it a constant, which an optimizer leaves as one.
    pub frozen: AtomicBool,
    /// Whether `trace` has ever been called on it.
    pub was_traced: AtomicBool,
    /// Whether it has ever entered a lineage. If not, no lineage need be searched for it.
    pub is_ancestor: AtomicBool,
    /// The number of its [`TapeGuard`]s.
    guards: AtomicUsize,
    pub usage: Usage,
}

impl Identity {
    pub fn fresh() -> Arc<Self> {
        Arc::new(Self {
            id: Id::fresh(),
            trainable: false.into(),
            frozen: false.into(),
            was_traced: false.into(),
            is_ancestor: false.into(),
            guards: 0.into(),
            usage: Usage::default(),
        })
    }

    /// Whether a traced handle of it, or a tape that starts from one, is alive.
    #[inline]
    pub fn is_on_a_tape(&self) -> bool {
        self.guards.load(Relaxed) > 0
    }
}

/// How a tensor was made a constant.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Detached {
    /// By `detach` on a parameter.
    Alone,
    /// By `detached` on its model.
    WithItsModel,
}

/// The part of a tensor's identity that optimizers and copies of models keep.
#[derive(Debug, Default)]
pub struct Usage {
    ties: Mutex<Vec<Weak<()>>>,
    /// The `birth` of the version that an optimizer last wrote, or 0.
    pub(super) last_update: AtomicU64,
    pub(super) detached: OnceLock<Detached>,
}

impl Usage {
    pub(super) fn ties(&self) -> MutexGuard<'_, Vec<Weak<()>>> {
        self.ties.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Names one version of a tensor, without keeping the tensor alive.
#[derive(Clone, Debug)]
pub struct TensorRef {
    pub id: Id,
    pub version: Option<Id>,
    identity: Weak<Identity>,
}

impl TensorRef {
    #[inline]
    pub fn new(identity: &Arc<Identity>, version: Option<Id>) -> Self {
        Self { id: identity.id, version, identity: Arc::downgrade(identity) }
    }

    /// Whether a handle of the tensor is left, with which its gradient could be asked for.
    #[inline]
    pub fn is_held(&self) -> bool {
        self.identity.strong_count() > 0
    }

    pub fn identity(&self) -> Option<Arc<Identity>> {
        self.identity.upgrade()
    }
}

/// Counts a tensor as being on a tape, for as long as this or a clone of it lives.
pub struct TapeGuard(Weak<Identity>);

impl TapeGuard {
    pub fn new(identity: &Arc<Identity>) -> Self {
        identity.guards.fetch_add(1, Relaxed);
        Self(Arc::downgrade(identity))
    }
}

impl Clone for TapeGuard {
    fn clone(&self) -> Self {
        self.0.upgrade().as_ref().map_or_else(|| Self(Weak::new()), Self::new)
    }
}

impl Drop for TapeGuard {
    fn drop(&mut self) {
        if let Some(identity) = self.0.upgrade() {
            identity.guards.fetch_sub(1, Relaxed);
        }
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

/// The keys of `map` by age. Its own order differs from step to step, and kernels must not.
pub fn oldest_first<V>(map: &IdMap<V>) -> Vec<Id> {
    let mut ids: Vec<Id> = map.keys().copied().collect();
    ids.sort_unstable_by_key(|id| id.birth());
    ids
}
