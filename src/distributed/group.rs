//! The processes of a job, and the handshake that keeps them from waiting on each other for ever.
//!
//! MPI hangs, or mixes up buffers, when ranks disagree about the next collective. So each one starts
//! with a roll call of fixed size, in which every rank says what it is about to do, or that it is
//! leaving.

use super::cores;
use super::transport::{Transport, all_gather_text};
use crate::error::{Error, Result};
use crate::graph::hooks;
use mpi::environment::{Threading, Universe};
use mpi::traits::{Communicator, CommunicatorCollectives};
use std::cell::Cell;
use std::fmt::{self, Debug};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::panic::UnwindSafe;
use std::rc::Rc;

/// The digest of a rank that is leaving. Every other is odd.
const LEAVING: u64 = 0;
/// The exit code of a Rust program that panics.
const PANICKED: i32 = 101;

/// All processes of one job. Started without a launcher, a program is a group of one.
///
/// Every rank must call the same methods in the same order. Where they do not, or where one has
/// left, as by returning an error from `main`, all get an error and none hangs. A panic ends the
/// whole job. A rank leaves when the thread that made its group ends, so by then `main` has printed
/// its error.
///
/// ```no_run
/// # use shapegrad::prelude::*;
/// let group = ProcessGroup::init()?;
/// let dev = Cpu::seeded(1);
/// let mut model: Linear<4, 1> = dev.build();
/// let mut sgd = Sgd::new(&model, SgdConfig::default());
/// let data = (dev.sample_normal::<Rank2<256, 4>, f32>(), dev.zeros::<Rank2<256, 1>, f32>());
///
/// group.synchronize(&dev, &mut model)?;
/// for batch in Batches::new(data, 16)?.shuffled(1).shard(group.rank(), group.size())? {
///     let (x, y) = batch?;
///     let mut gradients = mse_loss(model.forward_mut(x.traced()), &y).backward();
///     group.average_gradients(&mut gradients, &model, y.dims()[0])?;
///     sgd.update(&mut model, &gradients)?;
/// }
/// # Ok::<(), Error>(())
/// ```
pub struct ProcessGroup {
    member: Rc<Member>,
    local_rank: usize,
}

// A panic leaves nothing half changed.
impl UnwindSafe for ProcessGroup {}

/// A process's place in the job, which it leaves on drop.
struct Member {
    transport: Transport,
    /// The first rank that is known to have left.
    departed: Cell<Option<usize>>,
    /// Dropped last, because that ends MPI.
    universe: Cell<Option<Universe>>,
}

/// Keeps a rank in the job until its thread ends. A failing `main` drops its group first and prints
/// its error after, and once the others know that it has left, they may end the job.
struct UntilExit(Rc<Member>);

thread_local! {
    static UNTIL_EXIT: Cell<Option<UntilExit>> = const { Cell::new(None) };
}

/// The two numbers that a rank adds to a roll call, for the collective's own use.
pub(super) type Remarks = [u64; 2];

impl ProcessGroup {
    /// Joins the job. Call it first in `main`, and keep the result to the end.
    ///
    /// It also gives rayon this rank's share of the host's cores, unless `RAYON_NUM_THREADS` is set
    /// or rayon's pool is running already. MPI starts once in a process, so a second call is an
    /// error.
    pub fn init() -> Result<Self, Error> {
        let (universe, _) = mpi::initialize_with_threading(Threading::Funneled)
            .ok_or_else(|| Error::Device("MPI has already been started in this process".into()))?;
        let world = universe.world();
        let host = world.split_shared(world.rank());
        cores::share(&host);
        let (transport, local_rank) = (Transport::new(world), host.rank() as usize);
        let member = Rc::new(Member {
            transport,
            departed: Cell::new(None),
            universe: Cell::new(Some(universe)),
        });
        // musl does not drop the main thread's locals, so MPI would never be ended.
        if !cfg!(target_env = "musl") {
            UNTIL_EXIT.set(Some(UntilExit(Rc::clone(&member))));
        }
        Ok(Self { member, local_rank })
    }

    /// This process's number, from 0.
    pub fn rank(&self) -> usize {
        self.member.transport.world.rank() as usize
    }

    /// The number of processes.
    pub fn size(&self) -> usize {
        self.member.transport.world.size() as usize
    }

    /// This process's number among those on its host, which is the GPU that it should take.
    pub fn local_rank(&self) -> usize {
        self.local_rank
    }

    /// Waits until every rank has got here.
    pub fn barrier(&self) -> Result<(), Error> {
        self.agree("barrier", &[(); 0], Remarks::default()).map(drop)
    }

    /// Checks that all ranks are about to do `op` on equal `terms`, and gives each one's remarks.
    pub(super) fn agree<T: Hash + Debug>(
        &self,
        op: &str,
        terms: &[T],
        remarks: Remarks,
    ) -> Result<Vec<Remarks>> {
        if hooks::is_recording() {
            hooks::refuse(&format!(
                "uses the collective `{op}`. Compile the parts before and after that"
            ));
        }
        let left = |rank| Error::Device(format!("{op}: rank {rank} has left the group"));
        if let Some(rank) = self.member.departed.get() {
            return Err(left(rank));
        }
        let mut hasher = DefaultHasher::new();
        (op, terms).hash(&mut hasher);
        let answers = self.member.roll_call(hasher.finish() | 1, remarks);
        self.member.departed.set(answers.iter().position(|answer| answer[0] == LEAVING));
        if let Some(rank) = self.member.departed.get() {
            return Err(left(rank));
        }
        if answers.iter().any(|answer| answer[0] != answers[0][0]) {
            let lines = terms.iter().map(|term| format!("\n{term:?}")).collect::<String>();
            compare(op, &all_gather_text(&self.member.transport.world, &format!("`{op}`{lines}")))?;
        }
        Ok(answers.into_iter().map(|[_, remarks @ ..]| remarks).collect())
    }

    /// Runs the transfers of a collective that all have agreed on. If this rank fails part of the
    /// way, the others are waiting inside MPI, and only ending the job frees them.
    pub(super) fn transfer<T>(&self, work: impl FnOnce(&Transport) -> Result<T>) -> T {
        work(&self.member.transport).unwrap_or_else(|error| {
            drop(writeln!(io::stderr(), "rank {}: {error}", self.rank()));
            self.member.transport.world.abort(1)
        })
    }
}

/// Names the first line in which some rank's account differs from rank 0's.
fn compare(op: &str, accounts: &[String]) -> Result<()> {
    let Some(rank) = accounts.iter().position(|account| *account != accounts[0]) else {
        // Builds by two versions of Rust may hash the same terms differently.
        return Ok(());
    };
    let lines = |rank: usize| accounts[rank].lines().chain(["nothing more"]);
    let (first, other) = lines(0).zip(lines(rank)).find(|(a, b)| a != b).unwrap_or_default();
    Err(Error::Device(format!(
        "{op}: the ranks differ. Rank 0 has {first}, where rank {rank} has {other}"
    )))
}

impl Member {
    /// Each rank's digest and remarks.
    fn roll_call(&self, digest: u64, [first, second]: Remarks) -> Vec<[u64; 3]> {
        let mut answers = vec![[0; 3]; self.transport.world.size() as usize];
        let own = [digest, first, second];
        self.transport.world.all_gather_into(&own[..], answers.as_flattened_mut());
        answers
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        if self.departed.get().is_none() {
            self.roll_call(LEAVING, Remarks::default());
        }
    }
}

impl Drop for UntilExit {
    fn drop(&mut self) {
        // After `process::exit` the group is never dropped, and a rank that has left waits for this.
        if Rc::strong_count(&self.0) > 1 && self.0.departed.get().is_some() {
            drop(self.0.universe.take());
        }
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        // Once a rank has left, all know it and none waits in a collective. That one is ending MPI,
        // and an abort in the middle of that can hang Open MPI's launcher.
        if std::thread::panicking() && self.size() > 1 && self.member.departed.get().is_none() {
            self.member.transport.world.abort(PANICKED);
        }
    }
}

impl Debug for ProcessGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {} of {}", self.rank(), self.size())
    }
}
