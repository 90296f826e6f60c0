//! Runs the tasks of one kernel on rayon's threads.
//!
//! Waking a sleeping thread takes tens of microseconds, as long as many kernels do. So the calling
//! thread works too, and the helpers that it spawns on the current rayon pool linger a moment for
//! the next kernel. The caller never waits for a helper to start, so a busy pool only costs speed.
//! A helper also leaves after a few milliseconds of work, so that the pool's other jobs get a turn.

use std::any::Any;
use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::{Deref, Range};
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{hint, ptr, slice, thread};

/// Elements to a task. Below this, a pass over memory is done before a second thread could join.
pub const PIECE: usize = 1 << 14;

/// The same for a cheap pass down strips of columns. Neighbouring strips share a cache line in each
/// row, for which two threads would compete.
pub const STRIPS_TASK: usize = 16 * PIECE;

/// How long an idle helper stays before it gives its thread back to rayon.
const LINGER: Duration = Duration::from_micros(500);
/// How long a busy helper stays. The next kernel spawns another, which queues behind other jobs.
const STAY: Duration = Duration::from_millis(4);
/// Spins between offers of the core to another thread.
const SPINS: usize = 256;
const MAX_SEATS: usize = u64::BITS as usize;

/// On a cache line of its own.
#[repr(align(64))]
#[derive(Default)]
struct Padded<T>(T);

impl<T> Deref for Padded<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// What one thread does with the tasks that it claims.
type Worker<'a> = &'a (dyn Fn(&mut dyn Iterator<Item = usize>) + Sync);

struct Job<'a> {
    worker: Worker<'a>,
    tasks: usize,
    /// For each seat, how many tasks of its share have been claimed.
    claimed: &'a [Padded<AtomicUsize>],
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Job<'_> {
    /// Does the share of `seat`, then what is left of the others'. A seat has the same part of
    /// every array, which is then likely to be in its cache.
    fn work(&self, seat: usize) {
        let seats = self.claimed.len();
        let mut claims = (seat..seat + seats).map(|owner| owner % seats).flat_map(|owner| {
            let share = self.tasks * owner / seats..self.tasks * (owner + 1) / seats;
            let claim = move || share.start + self.claimed[owner].fetch_add(1, Relaxed);
            std::iter::repeat_with(claim).take_while(move |&n| n < share.end)
        });
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| (self.worker)(&mut claims)));
        if let (Err(payload), Ok(mut slot)) = (outcome, self.panic.lock()) {
            *slot = Some(payload);
        }
    }
}

/// One calling thread, in seat 0, and its helpers.
#[derive(Default)]
struct Team {
    /// Null between jobs.
    job: AtomicPtr<Job<'static>>,
    jobs_posted: AtomicU64,
    /// Helpers that may be looking at `job`.
    inside: Padded<AtomicUsize>,
    /// A bit for each seat whose helper has been spawned and has not left.
    seated: Padded<AtomicU64>,
}

thread_local! {
    static TEAM: Arc<Team> = Arc::default();
    /// Whether this thread is running a task, and so must not start a job of its own.
    static BUSY: Cell<bool> = const { Cell::new(false) };
}

fn spin_until(done: impl Fn() -> bool, give_up: impl Fn() -> bool) -> bool {
    loop {
        for _ in 0..SPINS {
            if done() {
                return true;
            }
            hint::spin_loop();
        }
        if give_up() {
            return false;
        }
        thread::yield_now();
    }
}

impl Team {
    fn lead(self: &Arc<Self>, job: &Job<'_>) {
        self.job.store(ptr::from_ref(job).cast_mut().cast(), SeqCst);
        self.jobs_posted.fetch_add(1, SeqCst);
        let seated = self.seated.load(Relaxed);
        for seat in (1..job.claimed.len()).filter(|seat| seated >> seat & 1 == 0) {
            self.seated.fetch_or(1 << seat, Relaxed);
            let team = Arc::clone(self);
            rayon::spawn(move || team.help(seat));
        }
        job.work(0);
        self.job.store(ptr::null_mut(), SeqCst);
        spin_until(|| self.inside.load(SeqCst) == 0, || false);
    }

    fn help(&self, seat: usize) {
        let was_busy = BUSY.replace(true);
        let vacate = || self.seated.fetch_and(!(1 << seat), Relaxed);
        let arrived = Instant::now();
        let mut overdue = false;
        loop {
            let seen = self.jobs_posted.load(SeqCst);
            self.inside.fetch_add(1, SeqCst);
            // SAFETY: `lead` clears the pointer and then waits until nobody is inside, so a job
            // that is seen from inside outlives this use.
            if let Some(job) = unsafe { self.job.load(SeqCst).as_ref() } {
                job.work(seat);
                if overdue {
                    // From inside, so that the leader knows of it before it posts the next job.
                    vacate();
                    self.inside.fetch_sub(1, SeqCst);
                    break;
                }
            }
            self.inside.fetch_sub(1, SeqCst);
            let idle = Instant::now();
            overdue = idle - arrived > STAY;
            if !spin_until(|| self.jobs_posted.load(Relaxed) != seen, || idle.elapsed() > LINGER) {
                vacate();
                break;
            }
        }
        BUSY.set(was_busy);
    }
}

/// The threads that a job would have.
pub fn count() -> usize {
    // WebAssembly has no clock for the helpers, even where a program has given rayon threads.
    let is_alone = cfg!(target_arch = "wasm32") || BUSY.get();
    if is_alone { 1 } else { rayon::current_num_threads().min(MAX_SEATS) }
}

/// Calls `task(0)` to `task(tasks - 1)`, in any order and on any threads. One task never touches
/// the thread pool.
pub fn run(tasks: usize, task: &(dyn Fn(usize) + Sync)) {
    match tasks {
        1 => task(0),
        _ => share(tasks, &|claims| claims.for_each(task)),
    }
}

/// The same, for tasks that need something prepared once on each thread that takes part.
pub fn share(tasks: usize, worker: Worker<'_>) {
    let seats = if tasks <= 1 { 1 } else { count().min(tasks) };
    if seats == 1 {
        return worker(&mut (0..tasks));
    }
    let claimed: Vec<_> = (0..seats).map(|_| Padded::default()).collect();
    let job = Job { worker, tasks, claimed: &claimed, panic: Mutex::new(None) };
    BUSY.set(true);
    TEAM.with(|team| team.lead(&job));
    BUSY.set(false);
    if let Ok(Some(payload)) = job.panic.into_inner() {
        panic::resume_unwind(payload);
    }
}

/// Calls `task` on `0..len` in ranges of `piece`.
pub fn for_ranges(len: usize, piece: usize, task: impl Fn(Range<usize>) + Sync) {
    run(len.div_ceil(piece), &|n| task(n * piece..len.min((n + 1) * piece)));
}

/// Calls `task` with each `piece` elements of `values`, and the position that they start at.
pub fn for_pieces<T: Send>(values: &mut [T], piece: usize, task: impl Fn(usize, &mut [T]) + Sync) {
    let len = values.len();
    let values = Shared::of(values);
    for_ranges(len, piece, |range| {
        // SAFETY: the ranges are disjoint and inside `values`, which is borrowed meanwhile.
        task(range.start, unsafe { values.slice(range) });
    });
}

/// A borrowed output of which each task writes its own part.
pub struct Shared<'a, T> {
    start: *mut T,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: it is only an address. Each use of it says why no two tasks conflict.
unsafe impl<T: Send> Sync for Shared<'_, T> {}

impl<'a, T> Shared<'a, T> {
    pub fn of(values: &'a mut [T]) -> Self {
        Self { start: values.as_mut_ptr(), borrow: PhantomData }
    }

    #[inline(always)]
    pub fn at(&self, offset: usize) -> *mut T {
        self.start.wrapping_add(offset)
    }

    /// # Safety
    /// `range` is inside the output, and nothing else uses it while the slice lives.
    #[inline(always)]
    pub unsafe fn slice(&self, range: Range<usize>) -> &'a mut [T] {
        // SAFETY: the caller's promise.
        unsafe { slice::from_raw_parts_mut(self.at(range.start), range.len()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_helper_gives_its_thread_back_though_the_kernels_never_pause() {
        // Each job posts the next, so the helper is never idle. No machine does so many in `STAY`.
        const JOBS: u64 = 10_000_000;
        let team = Team::default();
        let post = |_: &mut dyn Iterator<Item = usize>| {
            if team.jobs_posted.load(SeqCst) < JOBS {
                team.jobs_posted.fetch_add(1, SeqCst);
            }
        };
        let claimed = [Padded::default(), Padded::default()];
        let job = Job { worker: &post, tasks: 0, claimed: &claimed, panic: Mutex::new(None) };
        team.job.store(ptr::from_ref(&job).cast_mut().cast(), SeqCst);
        team.seated.store(1 << 1, SeqCst);
        team.help(1);
        assert!((2..JOBS).contains(&team.jobs_posted.load(SeqCst)));
        assert_eq!((team.seated.load(SeqCst), team.inside.load(SeqCst)), (0, 0));
    }
}
