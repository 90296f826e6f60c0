//! Files: safetensors for models and whole runs, NumPy's formats, and IDX.

pub(crate) mod atomic;
mod idx;
#[cfg(feature = "ndarray")]
mod ndarray;
#[cfg(feature = "npy")]
mod npy;
#[cfg(feature = "npy")]
mod npz;
mod signature;
mod stream;
mod weights;

pub use idx::load_idx;
#[cfg(feature = "ndarray")]
pub use ndarray::from_ndarray;
#[cfg(feature = "npy")]
pub use npy::load_npy;
#[cfg(feature = "npy")]
pub use npz::{NpzReader, NpzWriter};
pub use weights::{LoadReport, Safetensors, SafetensorsReader, Save, StoredTensor};

use crate::error::{Error, catch};
use std::{io, path::Path, sync::Arc};

/// What went wrong with a file, before the file's name is added.
pub(crate) enum Fault {
    Io(io::Error),
    Other(Error),
}

impl Fault {
    fn format(message: impl ToString) -> Self {
        Self::Other(Error::Format(message.to_string()))
    }

    /// The error for the user, which starts with `path`.
    fn at(self, path: &Path) -> Error {
        use io::ErrorKind::{InvalidData, InvalidInput, OutOfMemory, UnexpectedEof};
        let named = |message: &str| format!("{}: {message}", path.display());
        match self {
            Self::Io(error) => match (error.kind(), error.raw_os_error()) {
                (UnexpectedEof, _) => Error::Format(named("the file is cut short")),
                (OutOfMemory, None) => Error::Allocation(named("out of memory")),
                (InvalidData | InvalidInput, None) => Error::Format(named(&error.to_string())),
                _ => Error::Io { path: path.into(), source: Arc::new(error) },
            },
            Self::Other(Error::Format(message)) => Error::Format(named(&message)),
            Self::Other(Error::Shape(message)) => Error::Shape(named(&message)),
            Self::Other(Error::Type(message)) => Error::Type(named(&message)),
            Self::Other(Error::Allocation(message)) => Error::Allocation(named(&message)),
            Self::Other(error) => error,
        }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

/// Runs `work`, and names `path` in its error. Memory that a kernel is refused is an error too.
pub(crate) fn about<T>(path: &Path, work: impl FnOnce() -> Result<T, Fault>) -> Result<T, Error> {
    let outcome = catch(|| Ok(work())).unwrap_or_else(|error| Err(error.into()));
    outcome.map_err(|fault| fault.at(path))
}
