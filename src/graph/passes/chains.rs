//! Gathers pointwise tasks into chains, which a backend runs a block at a time while that is in
//! cache. A chain may follow a product as its epilogue, and may hold sums and weight updates.

use super::updates::Failures;
use crate::graph::program::{Program, Task};
use crate::kernel::{MOST_LINKS, MOST_PORTS};
use crate::kernel::{Op, Region, Role};

/// The tasks that will be one kernel.
struct Chain {
    tasks: Vec<Task>,
    /// The positions that each runs over, if more tasks can join.
    count: Option<usize>,
    /// No fewer than the regions that it reads from outside or writes.
    ports: usize,
}

/// What the pass knows of a storage.
#[derive(Clone, Copy, Default)]
struct Use {
    /// The chain that makes it,
    made: Option<usize>,
    /// and whether its positions are that chain's, so that a link can read it block by block.
    flows: bool,
    /// The latest chain that reads it,
    read: Option<usize>,
    /// and whether that one reads it other than block by block.
    read_whole: bool,
}

/// Whether `task` reads position `n` of the storage of `x` for its own position `n`.
pub fn is_aligned(task: &Task, x: &Region) -> bool {
    let call = task.call().expect("a link is a kernel");
    x.layout.offset == 0 && x.layout.steps_like(call.space())
}

fn is_sum(task: &Task) -> bool {
    matches!(task.op(), Some(Op::Reduce { .. }))
}

impl Chain {
    /// Whether the link `task` may join this chain, which is number `own`.
    fn takes(&self, own: usize, task: &Task, uses: &[Use]) -> bool {
        let count = task.call().expect("a link is a kernel").space().dims.count();
        let flows_in = |x: &Region| {
            uses[x.buffer].made != Some(own) || uses[x.buffer].flows && is_aligned(task, x)
        };
        let is_free = |x: &Region| {
            let Use { read, read_whole, .. } = uses[x.buffer];
            read != Some(own) || !read_whole && is_aligned(task, x)
        };
        self.count == Some(count)
            && self.tasks[0].outputs[0].place == task.outputs[0].place
            && self.tasks.len() < MOST_LINKS
            && self.ports + ports(task, own, uses) <= MOST_PORTS
            && task.reads().all(flows_in)
            && task.targets().all(is_free)
            // A sum's blocks are fixed, and those that a product finishes are not.
            && !(is_sum(task) && self.tasks[0].role() == Role::Head)
    }
}

/// The regions that `task` adds to those of chain number `own`.
fn ports(task: &Task, own: usize, uses: &[Use]) -> usize {
    task.reads().filter(|x| uses[x.buffer].made != Some(own)).count() + task.outputs.len()
}

/// The tasks of each kernel, in order.
pub fn fuse(program: &mut Program) -> Vec<Vec<Task>> {
    let mut chains: Vec<Chain> = Vec::new();
    let mut uses = vec![Use::default(); program.storages.len()];
    let mut failures = Failures::default();
    // The latest chain that may fail, and the latest that makes something large.
    let (mut last_failure, mut last_large) = (None, None);
    let last_reads = program.last_reads();
    for (position, task) in std::mem::take(&mut program.tasks).into_iter().enumerate() {
        let role = task.role();
        let is_large = !task.outputs.iter().all(|y| program.is_small(y));
        // The chain that it cannot come before.
        let mut ready = task.reads().filter_map(|x| uses[x.buffer].made).max();
        for target in task.targets() {
            ready = ready.max(uses[target.buffer].read).max(last_failure);
        }
        // A large result that is made early would take memory for longer, unless it replaces another.
        let replaces = |x: &Region| {
            let extent = |x: &Region| program.storages[x.buffer].extent;
            (uses[x.buffer].made, last_reads[x.buffer]) == (ready, Some(position))
                && uses[x.buffer].read <= ready
                && extent(x) == extent(&task.outputs[0])
        };
        let adds_memory = is_large && !task.reads().any(replaces);
        let earliest = if adds_memory { ready.max(last_large) } else { ready };
        let candidates = [earliest, chains.len().checked_sub(1)].into_iter().flatten();
        let mut candidates = candidates.filter(|_| role == Role::Link);
        let own = candidates.find(|&n| chains[n].takes(n, &task, &uses)).unwrap_or_else(|| {
            let space = task.call().filter(|_| matches!(role, Role::Link | Role::Head));
            let count = space.map(|call| call.space().dims.count());
            chains.push(Chain { tasks: Vec::new(), count, ports: 0 });
            chains.len() - 1
        });
        chains[own].ports += ports(&task, own, &uses);
        for x in task.reads() {
            let known = &mut uses[x.buffer];
            if known.read < Some(own) {
                (known.read, known.read_whole) = (Some(own), false);
            }
            known.read_whole |=
                known.read == Some(own) && !(role == Role::Link && is_aligned(&task, x));
        }
        for y in &task.outputs {
            let flows = chains[own].count.is_some() && !is_sum(&task) && is_aligned(&task, y);
            uses[y.buffer] = Use { made: Some(own), flows, ..Use::default() };
        }
        if failures.may_fail(&task) {
            last_failure = Some(own);
        }
        if is_large {
            last_large = last_large.max(Some(own));
        }
        chains[own].tasks.push(task);
    }
    chains.into_iter().map(|chain| chain.tasks).collect()
}
