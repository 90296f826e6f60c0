//! Vectors whose length follows the user's data. A plain `Vec` aborts the process when it is refused
//! memory, and these give an [`Error`].

use crate::error::{Error, Result};

/// Makes room for `more` elements in `vector`, with the usual amortized growth.
pub(crate) fn reserve<T>(vector: &mut Vec<T>, more: usize) -> Result<()> {
    vector.try_reserve(more).map_err(|_| {
        let bytes = (vector.len() as u128 + more as u128) * size_of::<T>() as u128;
        Error::Allocation(format!("cannot allocate {bytes} bytes"))
    })
}

pub(crate) fn with_capacity<T>(capacity: usize) -> Result<Vec<T>> {
    let mut vector = Vec::new();
    reserve(&mut vector, capacity).map(|()| vector)
}

pub(crate) fn push<T>(vector: &mut Vec<T>, item: T) -> Result<()> {
    reserve(vector, 1).map(|()| vector.push(item))
}

/// The `items`, or the first error among them.
pub(crate) fn try_collect<T>(items: impl Iterator<Item = Result<T>>) -> Result<Vec<T>> {
    let mut vector = with_capacity(items.size_hint().0)?;
    for item in items {
        push(&mut vector, item?)?;
    }
    Ok(vector)
}

pub(crate) fn collect<T>(items: impl Iterator<Item = T>) -> Result<Vec<T>> {
    try_collect(items.map(Ok))
}
