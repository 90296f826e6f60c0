//! The line of the user's code whose call into the library is running on this thread.
//!
//! `#[track_caller]` alone cannot give it: it stops at a closure and at `Module::try_forward`. So
//! each front-end function notes its caller for as long as it runs, unless that is the library too.

use std::cell::Cell;
use std::panic::Location;

/// A place in the user's source.
pub(crate) type Line = &'static Location<'static>;

thread_local! {
    static CURRENT: Cell<Option<Line>> = const { Cell::new(None) };
}

/// The innermost call from the user's code that has not returned. An op of a stock layer thus has
/// the line of `forward`, and an op of a backward pass the line of `backward`.
#[inline]
pub(crate) fn user_line() -> Option<Line> {
    CURRENT.get()
}

/// Makes the caller the [`user_line`] until the result is dropped. Each function between the user
/// and this one needs `#[track_caller]`.
#[inline]
#[track_caller]
pub(crate) fn note_caller() -> NotedCaller {
    let caller = Location::caller();
    let outer = CURRENT.get();
    if !is_in_library(caller.file()) {
        CURRENT.set(Some(caller));
    }
    NotedCaller { outer }
}

/// Restores the line of the enclosing call when it is dropped.
#[must_use = "the line is noted only while this lives"]
pub(crate) struct NotedCaller {
    outer: Option<Line>,
}

impl Drop for NotedCaller {
    #[inline]
    fn drop(&mut self) {
        CURRENT.set(self.outer);
    }
}

/// The compiler spells this crate's paths as `file!` does, except in generic code that another
/// crate instantiates, where they are absolute.
#[inline]
fn is_in_library(file: &str) -> bool {
    const SOURCES: &str = file!().split_at(file!().len() - "user_line.rs".len()).0;
    let in_package = file.strip_prefix(env!("CARGO_MANIFEST_DIR"));
    file.starts_with(SOURCES)
        || in_package.is_some_and(|path| path.starts_with("/src/") || path.starts_with("\\src\\"))
}
