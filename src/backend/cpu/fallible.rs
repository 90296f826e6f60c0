//! Vectors whose length follows the user's data. A plain `Vec` aborts the process when it is refused
//! memory. These ask again after the allocator's idle blocks have gone back, and then give an error.

use super::allocator;
use crate::error::{Error, Result};
use std::io::{self, ErrorKind, Read};

/// Makes room for `more` elements in `vector`, with the usual amortized growth.
#[inline]
pub fn reserve<T>(vector: &mut Vec<T>, more: usize) -> Result<()> {
    match vector.capacity() - vector.len() >= more {
        true => Ok(()),
        false => grow(vector.len(), more, size_of::<T>(), &mut || vector.try_reserve(more).is_ok()),
    }
}

/// Tries `reserve` twice, for `more` elements of `size` bytes after `len`.
#[inline(never)]
fn grow(len: usize, more: usize, size: usize, reserve: &mut dyn FnMut() -> bool) -> Result<()> {
    if reserve() {
        return Ok(());
    }
    allocator::release();
    reserve().then_some(()).ok_or_else(|| {
        let bytes = (len as u128 + more as u128) * size as u128;
        Error::Allocation(format!("cannot allocate {bytes} bytes"))
    })
}

#[inline]
pub fn with_capacity<T>(capacity: usize) -> Result<Vec<T>> {
    let mut vector = Vec::new();
    reserve(&mut vector, capacity).map(|()| vector)
}

pub fn push<T>(vector: &mut Vec<T>, item: T) -> Result<()> {
    reserve(vector, 1).map(|()| vector.push(item))
}

/// The `items`, or the first error among them.
pub fn try_collect<T>(items: impl Iterator<Item = Result<T>>) -> Result<Vec<T>> {
    let mut vector = with_capacity(items.size_hint().0)?;
    for item in items {
        push(&mut vector, item?)?;
    }
    Ok(vector)
}

pub fn collect<T>(items: impl Iterator<Item = T>) -> Result<Vec<T>> {
    try_collect(items.map(Ok))
}

/// The rest of `source`, which is known to have `known` bytes. Past those, the vector grows only
/// with what really comes.
pub fn read_to_end(mut source: impl Read, known: u64) -> io::Result<Vec<u8>> {
    const PIECE: usize = 8 << 10;
    let mut bytes = Vec::new();
    let mut more = usize::try_from(known).unwrap_or(usize::MAX).saturating_add(PIECE);
    loop {
        reserve(&mut bytes, more).map_err(|_| ErrorKind::OutOfMemory)?;
        // The standard library gets only the room that there is, since its own growth can abort.
        let room = bytes.capacity() - bytes.len();
        if source.by_ref().take(room as u64).read_to_end(&mut bytes)? < room {
            return Ok(bytes);
        }
        more = PIECE;
    }
}
