//! Elements between a byte stream and an array, with no second copy of a large array on the way.

use super::Fault;
use crate::array::{Array, Place};
use crate::backend::fallible;
use crate::element::DType;
use crate::error::{Error, Result};
use crate::shape::{Dims, Layout};
use std::io::{self, Read, Write};

/// The most elements that are converted at a time.
const PIECE: usize = 1 << 16;

/// The most bytes that one compressed array may inflate to.
const INFLATION_LIMIT: u64 = 4 << 30;

/// The order of a file's axes, compared with those of the array.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Order {
    RowMajor,
    /// The last two are swapped.
    Transposed,
    /// Axis `n` of the file is the array's axis `axes[n]`.
    Permuted {
        axes: Dims,
    },
    /// All are reversed, as in Fortran.
    #[cfg(feature = "npy")]
    ColumnMajor,
}

impl Order {
    /// The view of `layout` whose row-major order is the file's.
    pub fn view(self, layout: &Layout) -> Layout {
        match (self, layout.dims.len()) {
            (Self::Transposed, rank @ 2..) => layout.transposed(rank - 2, rank - 1),
            (Self::Permuted { axes }, _) => layout.permuted(&axes),
            #[cfg(feature = "npy")]
            (Self::ColumnMajor, rank) => layout.permuted(&Vec::from_iter((0..rank).rev())),
            _ => *layout,
        }
    }
}

/// How a file stores the elements of one array.
#[derive(Clone, Copy)]
pub(super) struct Encoding {
    pub dtype: DType,
    pub big_endian: bool,
    pub order: Order,
}

/// How much is left of a stream.
#[derive(Clone, Copy)]
pub(super) enum Rest {
    Bytes(u64),
    /// It is compressed, so only reading it tells.
    Unknown,
}

/// Whether a stored type may be read as a wanted one. Only floats convert.
pub(super) fn converts(stored: DType, wanted: DType) -> bool {
    stored == wanted || (stored.is_float() && wanted.is_float())
}

/// Keeps the error of a stream, which the callback of a backend cannot return.
fn bridge<T>(work: impl FnOnce(&mut io::Result<()>) -> Result<T>) -> Result<T, Fault> {
    let mut outcome = Ok(());
    let value = work(&mut outcome)?;
    Ok(outcome.map(|()| value)?)
}

/// Calls `each` on parts of `layout` that have at most `PIECE` elements, in row-major order.
fn pieces(layout: Layout, each: &mut dyn FnMut(Layout) -> Result<(), Fault>) -> Result<(), Fault> {
    let count = layout.dims.count();
    let Some(axis) = layout.dims.iter().position(|&size| size > 1).filter(|_| count > PIECE) else {
        return each(layout);
    };
    let size = layout.dims[axis];
    let step = (PIECE / (count / size)).max(1);
    let part = |start: usize| layout.sliced(axis, start, step.min(size - start), 1);
    (0..size).step_by(step).try_for_each(|start| pieces(part(start), each))
}

impl Encoding {
    fn is_swapped(self) -> bool {
        self.big_endian != cfg!(target_endian = "big")
    }

    /// The next elements of `source`, in their stored type and order.
    fn next(self, source: &mut dyn Read, dims: Dims, place: Place) -> Result<Array, Fault> {
        bridge(|outcome| {
            Array::upload(place, dims, self.dtype, &mut |bytes| {
                *outcome = source.read_exact(bytes);
                if self.dtype == DType::Bool {
                    bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
                } else if self.is_swapped() {
                    bytes.chunks_exact_mut(self.dtype.size()).for_each(<[u8]>::reverse);
                }
                Ok(())
            })
        })
    }

    /// [`read`](Self::read), from a `source` that must hold that array and nothing more.
    pub fn read_all(
        self,
        source: &mut dyn Read,
        rest: Rest,
        dims: Dims,
        dtype: DType,
        place: Place,
    ) -> Result<Array, Fault> {
        let promised = dims.count() as u128 * self.dtype.size() as u128;
        match rest {
            Rest::Bytes(present) => {
                check_length(promised, present)?;
                self.read(source, dims, dtype, place)
            }
            Rest::Unknown => self.read(&mut &*inflate(source, promised)?, dims, dtype, place),
        }
    }

    /// A contiguous array of `dtype`. The caller has seen that `source` is long enough.
    pub fn read(
        self,
        source: &mut dyn Read,
        dims: Dims,
        dtype: DType,
        place: Place,
    ) -> Result<Array, Fault> {
        if !converts(self.dtype, dtype) {
            return Err(Error::Type(format!("the elements are {}, not {dtype}", self.dtype)).into());
        }
        if self.dtype == dtype && self.order == Order::RowMajor {
            return self.next(source, dims, place);
        }
        let layout = Layout::contiguous(dims);
        let mut array = Array::empty(place, layout, dtype)?;
        pieces(self.order.view(&layout), &mut |piece| {
            array.write(piece, self.next(source, piece.dims, place)?);
            Ok(())
        })?;
        Ok(array)
    }

    /// Whether reading `source` would give the bits of `array`.
    pub fn matches(self, source: &mut dyn Read, array: &Array) -> Result<bool, Fault> {
        let mut same = true;
        pieces(self.order.view(array.layout()), &mut |piece| {
            let stored = self.next(source, piece.dims, Place::Cpu)?.cast(array.dtype());
            Ok(array.clone().view(piece).read_bytes(&mut |held| {
                stored.read_bytes(&mut |stored| {
                    same &= stored == held;
                    Ok(())
                })
            })?)
        })?;
        Ok(same)
    }
}

/// Writes the elements of `array` in row-major order, little-endian.
pub(super) fn write(array: &Array, sink: &mut dyn Write) -> Result<(), Fault> {
    pieces(*array.layout(), &mut |piece| {
        bridge(|outcome| {
            array.clone().view(piece).read_bytes(&mut |bytes| {
                *outcome = if cfg!(target_endian = "big") {
                    let elements = bytes.chunks_exact(array.dtype().size());
                    sink.write_all(
                        &elements.flat_map(|e| e.iter().rev()).copied().collect::<Vec<_>>(),
                    )
                } else {
                    sink.write_all(bytes)
                };
                Ok(())
            })
        })
    })
}

/// Refuses a file whose header `promised` another number of bytes than it has.
pub(super) fn check_length(promised: u128, present: u64) -> Result<(), Fault> {
    let cause = match promised.cmp(&present.into()) {
        std::cmp::Ordering::Equal => return Ok(()),
        std::cmp::Ordering::Greater => "the file is cut short",
        std::cmp::Ordering::Less => "the file is too long",
    };
    Err(Fault::format(format!(
        "{cause}: its header promises {promised} bytes of data, not {present}"
    )))
}

/// The rest of a compressed `source`, which should be the `promised` bytes. Memory grows only with
/// what really comes, so a header that lies costs nothing.
fn inflate(source: &mut dyn Read, promised: u128) -> Result<Vec<u8>, Fault> {
    if promised > INFLATION_LIMIT.into() {
        return Err(Fault::format(format!(
            "an array would inflate to {promised} bytes, past the limit of {INFLATION_LIMIT}; \
             store it uncompressed"
        )));
    }
    // Asking for one more reaches the end of the stream, where its checksum is compared.
    let bytes = fallible::read_to_end(source.take(promised as u64 + 1), 0)?;
    if bytes.len() as u128 > promised {
        let message =
            format!("the data inflates past the {promised} bytes that its header promises");
        return Err(Fault::format(message));
    }
    check_length(promised, bytes.len() as u64).map(|()| bytes)
}
