//! Recording the random draws of some code, and handing the same ones out again.

use super::random::{Key, Stream};
use crate::error::{Error, Result};
use crate::moment::Moment;
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

/// The draws of a stretch of code, from whichever streams, so that it can be run again alike.
#[derive(Default)]
pub(crate) struct Draws(Vec<Key>);

/// Each key that was handed out, and the stream that it advanced, if any.
type Log = Vec<(Option<Arc<Stream>>, Key)>;

/// What becomes of this thread's draws while some code runs.
#[derive(Default)]
struct Script {
    /// Keys to hand out in place of the streams' own.
    replay: Option<std::vec::IntoIter<Key>>,
    log: Log,
    listener: Option<Listener>,
}

/// Is told each key, and when its stream was seeded.
type Listener = Rc<dyn Fn(Key, Moment)>;

thread_local! {
    /// The scripts in progress, with the innermost last.
    static SCRIPTS: RefCell<Vec<Script>> = const { RefCell::new(Vec::new()) };
}

/// The key of `stream`'s next draw, as this thread's scripts have it.
pub(super) fn next_key(stream: &Arc<Stream>) -> Key {
    SCRIPTS.with_borrow_mut(|scripts| scripted(scripts, stream).0)
}

/// The next key, and whether `stream` advanced for it. Scripts outside a replay see nothing.
fn scripted(scripts: &mut [Script], stream: &Arc<Stream>) -> (Key, bool) {
    let Some((script, outer)) = scripts.split_last_mut() else {
        return (stream.advance(), true);
    };
    let replayed = script.replay.as_mut().and_then(Iterator::next);
    let (key, advanced) = replayed.map_or_else(|| scripted(outer, stream), |key| (key, false));
    script.log.push((advanced.then(|| stream.clone()), key));
    if let Some(listener) = &script.listener {
        listener(key, stream.position().seeded);
    }
    (key, advanced)
}

impl Script {
    /// Runs `code` under this script, which ends also if that panics, and returns the log.
    fn direct<R>(self, code: impl FnOnce() -> R) -> (R, Log) {
        struct Ends(usize);
        impl Drop for Ends {
            fn drop(&mut self) {
                SCRIPTS.with_borrow_mut(|scripts| scripts.truncate(self.0));
            }
        }
        let _ends = Ends(SCRIPTS.with_borrow(Vec::len));
        SCRIPTS.with_borrow_mut(|scripts| scripts.push(self));
        (code(), SCRIPTS.with_borrow_mut(Vec::pop).expect("it was pushed above").log)
    }
}

/// Runs `code`, and returns the log of its draws on this thread.
pub(super) fn logged<R>(code: impl FnOnce() -> R) -> (R, Log) {
    Script::default().direct(code)
}

/// Runs `code`, and tells `listener` of each draw on this thread but those that `code` replays.
pub(crate) fn listen<R>(listener: Listener, code: impl FnOnce() -> R) -> R {
    Script { listener: Some(listener), ..Script::default() }.direct(code).0
}

impl Draws {
    pub(crate) fn of(keys: &[Key]) -> Self {
        Self(keys.to_vec())
    }

    /// Runs `code`, and notes what it draws on this thread.
    pub(crate) fn record<R>(code: impl FnOnce() -> R) -> (R, Self) {
        let (result, log) = logged(code);
        (result, Self(log.into_iter().map(|(_, key)| key).collect()))
    }

    /// Whether this thread is inside [`replay`](Self::replay).
    pub(crate) fn is_replaying() -> bool {
        SCRIPTS.with_borrow(|scripts| scripts.iter().any(|script| script.replay.is_some()))
    }

    /// Runs `code` with these draws again. No stream advances.
    pub(crate) fn replay<R>(&self, op: &str, code: impl FnOnce() -> R) -> Result<R> {
        let script = Script { replay: Some(self.0.clone().into_iter()), ..Script::default() };
        let (result, log) = script.direct(code);
        let (first, again) = (self.0.len(), log.len());
        (first == again).then_some(result).ok_or_else(|| {
            Error::Gradient(format!(
                "{op}: the function made {first} random draws at first and {again} when it was run \
                 again, so it does not compute the same thing"
            ))
        })
    }
}
