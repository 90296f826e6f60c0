//! Warnings about code that is allowed, but is probably a slip, such as a forgotten `trace`.
//!
//! A warning changes no result. It is printed on standard error, once for each place in your code,
//! with that file and line and the cure. The environment variable `SHAPEGRAD_STRICT=1` makes each a
//! panic, and [`set_policy`] lets the program choose.

use crate::error::Error;
use crate::user_line::{Line, user_line};
use std::collections::BTreeSet;
use std::io::{self, Write};
use std::panic::Location;
use std::sync::{Mutex, PoisonError};

/// What becomes of a warning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Policy {
    /// A panic, even in a call that returns a `Result`. An op of `Value` gives an error instead.
    /// It is the default if `SHAPEGRAD_STRICT` is set to anything but `0` or the empty string.
    Panic,
    /// One message on standard error for each place in your code. It is the default otherwise.
    Warn,
    /// Nothing.
    Quiet,
}

/// Chooses what becomes of warnings from here on, on every thread. It overrides `SHAPEGRAD_STRICT`.
///
/// ```
/// use shapegrad::warnings::{Policy, set_policy};
///
/// set_policy(Policy::Panic);
/// ```
pub fn set_policy(policy: Policy) {
    *POLICY.lock().unwrap_or_else(PoisonError::into_inner) = Some(policy);
}

/// `None` until it is set, or first needed.
static POLICY: Mutex<Option<Policy>> = Mutex::new(None);

/// The user's line of each warning that was printed, and the library's, which tells its kind.
static PRINTED: Mutex<BTreeSet<(Option<Line>, Line)>> = Mutex::new(BTreeSet::new());

fn policy() -> Policy {
    *POLICY.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert_with(|| {
        match std::env::var_os("SHAPEGRAD_STRICT") {
            Some(value) if !value.is_empty() && value != "0" => Policy::Panic,
            _ => Policy::Warn,
        }
    })
}

/// Warns at the [`user_line`]. `message` names the op, the cause and the cure, and is called only
/// if it will be shown. This may panic, so call it before anything is changed.
#[cold]
#[track_caller]
pub(crate) fn warn(message: impl Fn() -> String) {
    warn_at(user_line(), &message);
}

/// [`warn`] about another line than the one that is running.
#[cold]
#[track_caller]
pub(crate) fn warn_at(line: Option<Line>, message: &dyn Fn() -> String) {
    let text = || match line {
        Some(line) => format!("{line}: {}", message()),
        None => message(),
    };
    match policy() {
        Policy::Panic => Error::Gradient(format!("strict warning: {}", text())).panic(),
        Policy::Warn => {
            let place = (line, Location::caller());
            if PRINTED.lock().unwrap_or_else(PoisonError::into_inner).insert(place) {
                // A closed standard error is no reason to stop a program.
                let _ = writeln!(io::stderr(), "shapegrad warning: {}", text());
            }
        }
        Policy::Quiet => {}
    }
}
