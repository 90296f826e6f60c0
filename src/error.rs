//! The one error type.

use std::{cell::Cell, fmt, io, panic, path::PathBuf, sync::Arc};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong with data, a file, a device or a model. The text names the cause.
#[derive(Clone)]
#[non_exhaustive]
pub enum Error {
    /// Sizes or ranks that do not fit each other.
    Shape(String),
    /// An element type that the operation does not take.
    Type(String),
    /// An index, label or axis that is out of range.
    Index(String),
    /// A setting outside its range, or an integer division by zero.
    Argument(String),
    /// A size that overflows, or memory that cannot be had.
    Allocation(String),
    /// A gradient that would be missing or wrong.
    Gradient(String),
    /// A file whose contents are damaged, or do not fit what it is loaded into.
    Format(String),
    /// A device or process group that is missing or has failed.
    Device(String),
    /// A file that cannot be read or written.
    Io {
        /// The file. It is empty for an error that was made from an [`io::Error`] alone.
        path: PathBuf,
        /// What the operating system said.
        source: Arc<io::Error>,
    },
    /// An error made from a string.
    Other(String),
}

impl Error {
    /// Two shapes that `op` cannot combine.
    #[cold]
    pub(crate) fn mismatch(op: &str, left: &[usize], right: &[usize]) -> Self {
        Self::Shape(format!("{op}: shapes {left:?} and {right:?} do not fit"))
    }

    /// Misuse, reported at the line of the outermost `#[track_caller]` function's caller.
    #[cold]
    #[track_caller]
    pub(crate) fn panic(self) -> ! {
        // Where panics abort, nothing is caught, and only `panic!` tells the cause.
        if CATCHING.get() && cfg!(panic = "unwind") {
            panic::resume_unwind(Box::new(self));
        }
        panic!("{self}")
    }
}

thread_local! {
    /// Whether this thread is inside [`catch`].
    static CATCHING: Cell<bool> = const { Cell::new(false) };
}

/// Runs `code`, and returns an error that it would have panicked with, such as a failed allocation
/// deep in a kernel. Any other panic is a bug, and goes on.
pub(crate) fn catch<T>(code: impl FnOnce() -> Result<T>) -> Result<T> {
    let outer = CATCHING.replace(true);
    let outcome = panic::catch_unwind(panic::AssertUnwindSafe(code));
    CATCHING.set(outer);
    outcome.unwrap_or_else(|payload| match payload.downcast::<Error>() {
        Ok(error) => Err(*error),
        Err(payload) => panic::resume_unwind(payload),
    })
}

/// The same, and any other panic is an error too, with its message.
pub(crate) fn catch_all<T>(code: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(panic::AssertUnwindSafe(|| catch(code))).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Err(Error::Other(format!("the function panicked: {text}")))
    })
}

/// Turns an error into a panic at the user's line.
pub(crate) trait OrPanic<T> {
    #[track_caller]
    fn or_panic(self) -> T;
}

impl<T> OrPanic<T> for Result<T> {
    #[inline]
    fn or_panic(self) -> T {
        match self {
            Ok(value) => value,
            Err(error) => error.panic(),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shape(message)
            | Self::Type(message)
            | Self::Index(message)
            | Self::Argument(message)
            | Self::Allocation(message)
            | Self::Gradient(message)
            | Self::Format(message)
            | Self::Device(message)
            | Self::Other(message) => f.write_str(message),
            Self::Io { path, source } if path.as_os_str().is_empty() => write!(f, "{source}"),
            Self::Io { path, source } => write!(f, "{}: {source}", path.display()),
        }
    }
}

/// The same as `Display`, because this is what `unwrap` and a failing `main` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Io { path: PathBuf::new(), source: Arc::new(error) }
    }
}

impl From<String> for Error {
    fn from(message: String) -> Self {
        Self::Other(message)
    }
}

impl From<&str> for Error {
    fn from(message: &str) -> Self {
        Self::Other(message.to_string())
    }
}
