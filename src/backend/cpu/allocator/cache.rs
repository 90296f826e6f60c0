//! Which freed blocks are kept, and for how long.
//!
//! Blocks come in size classes. An idle block goes back to the system, oldest first:
//!
//! - when live and idle blocks together would pass 1.5 times the most that was live;
//! - when the system refuses a request;
//! - when it has been idle for longer than the *patience*.
//!
//! Age is told by a clock that counts freed blocks, and that also moves on by a tick each second.
//! So a spike goes back whether the program then works or waits. If a size that went back is asked
//! for again, the program is in a loop that is longer than the patience, which grows to cover it.

use super::pages::{self, free, return_free_pages};
use std::collections::VecDeque;
use std::ptr::NonNull;

/// The smallest block is `2^SMALLEST` bytes, and there are `STEPS` sizes to each doubling.
const SMALLEST: u32 = 8;
const STEPS: usize = 4;
const CLASSES: usize = (usize::BITS - SMALLEST - 1) as usize * STEPS;
/// This many idle bytes may stay, however old they are,
const ALWAYS_KEPT: usize = 4 << 20;
/// and never more than 4 GiB, or an eighth of a 32-bit address space.
const MOST_KEPT: usize = 1 << if usize::BITS > 32 { 32 } else { 29 };
/// Old blocks are looked for each time that the clock has moved this far.
const TICK: u64 = 1 << 13;
const FIRST_PATIENCE: u64 = 8 * TICK;
const MOST_PATIENCE: u64 = 1024 * TICK;

/// The bytes in a block of `class`.
#[inline]
fn capacity(class: usize) -> usize {
    static CAPACITIES: [usize; CLASSES] = {
        let mut all = [0; CLASSES];
        let mut class = 0;
        while class < CLASSES {
            let doublings = SMALLEST + (class / STEPS) as u32 - STEPS.ilog2();
            all[class] = (STEPS + class % STEPS) << doublings;
            class += 1;
        }
        all
    };
    CAPACITIES[class]
}

/// The smallest class that holds `bytes`.
#[inline]
pub fn class_of(bytes: usize) -> Option<usize> {
    if bytes <= 1 << SMALLEST {
        return Some(0);
    }
    let below = bytes - 1;
    let doublings = below.ilog2() - SMALLEST;
    let leading_digits = below >> (below.ilog2() - STEPS.ilog2());
    Some(doublings as usize * STEPS + leading_digits - STEPS + 1).filter(|&class| class < CLASSES)
}

/// The classes that may serve a request for `class`: those under twice its size.
fn serving(class: usize) -> std::ops::Range<usize> {
    class..CLASSES.min(class + STEPS)
}

/// Makes room for one more block, or returns `false`. Freeing a block must not abort the process.
#[cold]
fn try_grow(idle: &mut VecDeque<Idle>) -> bool {
    idle.try_reserve(1).is_ok()
}

/// Memory from the system, with the layout of its class.
#[derive(Clone, Copy)]
pub struct Allocation {
    pub base: NonNull<u8>,
    pub class: usize,
}

struct Idle {
    base: NonNull<u8>,
    /// The clock when it was freed.
    since: u64,
}

// SAFETY: an idle block has no other owner.
unsafe impl Send for Idle {}

pub struct Cache {
    /// For each class, oldest first.
    idle: [VecDeque<Idle>; CLASSES],
    /// For each class that has lost a block to age, when that block was last in use.
    expired: [Option<u64>; CLASSES],
    idle_bytes: usize,
    live_bytes: usize,
    peak_bytes: usize,
    clock: u64,
    patience: u64,
    /// Whether `pass_a_second` is being called.
    timed: bool,
}

impl Cache {
    pub const fn new() -> Self {
        Self {
            idle: [const { VecDeque::new() }; CLASSES],
            expired: [None; CLASSES],
            idle_bytes: 0,
            live_bytes: 0,
            peak_bytes: 0,
            clock: 0,
            patience: FIRST_PATIENCE,
            timed: false,
        }
    }

    #[inline]
    pub fn allocate(&mut self, class: usize) -> Option<Allocation> {
        self.reuse(class).or_else(|| self.allocate_new(class))
    }

    /// The newest idle block of the smallest class that serves.
    #[inline]
    fn reuse(&mut self, class: usize) -> Option<Allocation> {
        let (Idle { base, .. }, class) =
            serving(class).find_map(|class| Some((self.idle[class].pop_back()?, class)))?;
        self.idle_bytes -= capacity(class);
        Some(self.lend(base, class))
    }

    #[cold]
    fn allocate_new(&mut self, class: usize) -> Option<Allocation> {
        if let Some(since) = serving(class).find_map(|class| self.expired[class].take()) {
            let period = self.clock - since;
            if period < MOST_PATIENCE {
                self.patience = (2 * period).clamp(self.patience, MOST_PATIENCE);
            }
        }
        let live = self.live_bytes.saturating_add(capacity(class));
        let peak = self.peak_bytes.max(live);
        self.trim((peak.saturating_add(peak / 2) - live).max(ALWAYS_KEPT));
        let ask = || pages::allocate(capacity(class));
        let base = ask().or_else(|| {
            self.release();
            ask()
        })?;
        Some(self.lend(base, class))
    }

    #[inline]
    fn lend(&mut self, base: NonNull<u8>, class: usize) -> Allocation {
        self.live_bytes += capacity(class);
        self.peak_bytes = self.peak_bytes.max(self.live_bytes);
        Allocation { base, class }
    }

    /// # Safety
    /// `allocate` gave this allocation, and nothing uses it any more.
    #[inline]
    pub unsafe fn put(&mut self, Allocation { base, class }: Allocation) {
        let bytes = capacity(class);
        self.live_bytes -= bytes;
        let idle = &mut self.idle[class];
        if idle.len() == idle.capacity() && !try_grow(idle) {
            // SAFETY: the caller's promise.
            return unsafe { free(base, capacity(class)) };
        }
        idle.push_back(Idle { base, since: self.clock });
        self.idle_bytes += bytes;
        if self.idle_bytes > MOST_KEPT {
            self.trim(MOST_KEPT);
        }
        self.advance();
    }

    #[inline]
    fn advance(&mut self) {
        self.clock += 1;
        if self.clock.is_multiple_of(TICK) {
            self.expire();
        }
    }

    /// Whether the caller must now start to call `pass_a_second`.
    #[inline]
    pub fn needs_timer(&mut self) -> bool {
        self.idle_bytes > ALWAYS_KEPT && !std::mem::replace(&mut self.timed, true)
    }

    /// Moves the clock to the brink of the next tick, and returns whether to go on calling this.
    /// A program that is at work takes the last step itself, the next time that it frees a block.
    pub fn pass_a_second(&mut self) -> bool {
        if self.clock % TICK == TICK - 1 {
            self.advance();
        }
        self.clock |= TICK - 1;
        self.timed = self.idle_bytes > ALWAYS_KEPT;
        self.timed
    }

    fn free_oldest(&mut self, class: usize) {
        let Idle { base, .. } = self.idle[class].pop_front().expect("the class has an idle block");
        self.idle_bytes -= capacity(class);
        // SAFETY: nothing else refers to an idle block.
        unsafe { free(base, capacity(class)) };
    }

    /// Frees the blocks that have been idle longest, until at most `limit` bytes are.
    #[cold]
    fn trim(&mut self, limit: usize) {
        while self.idle_bytes > limit {
            let oldest = (0..CLASSES).filter_map(|c| Some((self.idle[c].front()?.since, c))).min();
            let (since, class) = oldest.expect("idle bytes are in some block");
            // Blocks that were freed in a row go without another search.
            let mut next = since;
            while self.idle_bytes > limit
                && self.idle[class].front().is_some_and(|b| b.since == next)
            {
                self.free_oldest(class);
                next += 1;
            }
        }
    }

    /// Frees the blocks that have been idle for longer than the patience, largest first.
    #[cold]
    fn expire(&mut self) {
        let before = self.idle_bytes;
        for class in (0..CLASSES).rev() {
            while self.idle_bytes > ALWAYS_KEPT
                && let Some(&Idle { since, .. }) = self.idle[class].front()
                && self.clock - since > self.patience
            {
                self.free_oldest(class);
                self.expired[class] = Some(since);
            }
        }
        if self.idle_bytes < before {
            self.peak_bytes = self.peak_bytes.min(self.live_bytes + self.idle_bytes);
            return_free_pages();
        }
    }

    /// Frees every idle block, and forgets the past.
    pub fn release(&mut self) {
        for class in 0..CLASSES {
            while !self.idle[class].is_empty() {
                self.free_oldest(class);
            }
        }
        let Self { live_bytes, timed, .. } = *self;
        *self = Self { live_bytes, peak_bytes: live_bytes, timed, ..Self::new() };
        return_free_pages();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LARGE: usize = 8 << 20;

    impl Cache {
        /// Holds `count` blocks at once, frees them, and returns how many came from the system.
        fn cycle(&mut self, count: usize, bytes: usize) -> usize {
            let class = class_of(bytes).unwrap();
            let mut blocks: Vec<_> = (0..count).map_while(|_| self.reuse(class)).collect();
            let new = count - blocks.len();
            blocks.extend((0..new).map(|_| self.allocate_new(class).unwrap()));
            // SAFETY: nothing else has these blocks.
            blocks.into_iter().for_each(|block| unsafe { self.put(block) });
            new
        }
    }

    #[test]
    fn a_class_is_the_smallest_that_fits() {
        for bytes in (0..5000).chain([1 << 20, (1 << 20) + 1, 3 << 29]) {
            let class = class_of(bytes).unwrap();
            assert!(capacity(class) >= bytes && (class == 0 || capacity(class - 1) < bytes));
        }
        assert_eq!(class_of(usize::MAX), None);
    }

    #[test]
    fn trimming_frees_the_oldest_blocks_and_moves_no_others() {
        let mut cache = Cache::new();
        cache.cycle(10, 512);
        cache.cycle(10_000, 256);
        let newest = |cache: &Cache| std::ptr::from_ref(cache.idle[0].back().unwrap());
        let before = newest(&cache);
        cache.trim(100 * 256);
        assert_eq!((cache.idle_bytes, cache.idle[0].len()), (100 * 256, 100));
        // A list that closed the gap after each block would take quadratic time.
        assert_eq!(newest(&cache), before);
        cache.release();
    }

    #[test]
    fn a_spike_goes_back_while_the_program_waits() {
        let mut cache = Cache::new();
        cache.cycle(4, LARGE);
        assert!(cache.needs_timer() && !cache.needs_timer());
        let seconds = (0..100).take_while(|_| cache.pass_a_second()).count();
        assert_eq!((seconds, cache.idle_bytes), (9, 0));
        cache.cycle(1, LARGE);
        assert!(cache.needs_timer());
        cache.release();
    }

    #[test]
    fn a_loop_with_long_steps_soon_stops_asking_the_system() {
        let many_blocks =
            |cache: &mut Cache| (0..200_000).map(|_| cache.cycle(1, 4)).sum::<usize>();
        let a_minute = |cache: &mut Cache| {
            (0..60).for_each(|_| _ = cache.pass_a_second());
            0
        };
        for rest_of_step in [many_blocks, a_minute] {
            let mut cache = Cache::new();
            let step = |_| cache.cycle(3, LARGE) + rest_of_step(&mut cache);
            let asked: Vec<usize> = (0..6).map(step).collect();
            assert_eq!(asked[1..], [3, 0, 0, 0, 0]);
            cache.release();
        }
    }
}
