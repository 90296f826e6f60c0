//! A thread that makes batches before they are asked for.

use super::order::{Order, Plan, Position};
use crate::error::{Error, Result};
use std::sync::mpsc::{Receiver, sync_channel};
use std::sync::{Mutex, PoisonError};
use std::thread::{self, JoinHandle};

/// A batch or the end of an epoch, and the position after it.
type Step<T> = (Option<Result<T>>, Position);

pub(super) struct Worker<T> {
    /// The plan, and the position that the next step in the queue starts at.
    expects: (Plan, Position),
    /// Never locked: the mutex only makes the queue `Sync`.
    queue: Option<Mutex<Receiver<Step<T>>>>,
    thread: Option<JoinHandle<()>>,
}

impl<T> Worker<T> {
    /// Starts to make up to `depth` batches ahead of `at`.
    pub fn spawn(
        plan: Plan,
        mut at: Position,
        depth: usize,
        fetch: impl Fn(&[usize]) -> Result<T> + Send + 'static,
    ) -> Result<Self>
    where
        T: Send + 'static,
    {
        // One more waits in the sender's hands.
        let ((sender, queue), expects) = (sync_channel(depth - 1), (plan, at));
        let work = move || {
            let mut order = Order::default();
            loop {
                let batch = order.advance(&plan, &mut at).map(|indices| fetch(&indices?));
                if sender.send((batch, at)).is_err() {
                    return;
                }
            }
        };
        let thread = thread::Builder::new().name("prefetch".into()).spawn(work);
        let thread = thread.map_err(|reason| Error::Other(format!("prefetch: {reason}")))?;
        Ok(Self { expects, queue: Some(Mutex::new(queue)), thread: Some(thread) })
    }

    /// Whether its next batch is the one at `at`. It is not after a load.
    pub fn is_at(&self, plan: Plan, at: Position) -> bool {
        self.thread.is_some() && self.expects == (plan, at)
    }

    /// The next step. A panic in the dataset goes on in the caller's thread.
    pub fn receive(&mut self) -> Step<T> {
        let queue = self.queue.as_mut().expect("it is there until the drop");
        let Ok(step) = queue.get_mut().unwrap_or_else(PoisonError::into_inner).recv() else {
            let outcome = self.thread.take().expect("`is_at` was true").join();
            std::panic::resume_unwind(outcome.expect_err("only a panic stops the thread early"));
        };
        self.expects.1 = step.1;
        step
    }
}

impl<T> Drop for Worker<T> {
    fn drop(&mut self) {
        // With the queue gone, the thread stops at its next batch. Nobody asked for that batch, so
        // a panic in it is not passed on.
        self.queue = None;
        drop(self.thread.take().map(JoinHandle::join));
    }
}
