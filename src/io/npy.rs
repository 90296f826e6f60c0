//! NumPy's `.npy`: one array. The `npyz` crate reads and writes the header.

use super::stream::{self, Encoding, Order, Rest};
use super::{Fault, about, atomic, signature};
use crate::array::{Array, Place};
use crate::element::{DType, Element};
use crate::error::{Error, Result};
use crate::shape::{Dims, Shape};
use crate::tensor::{Device, Tape, Tensor};
use npyz::{Endianness, NpyHeader, WriteOptions, WriterBuilder};
use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

/// The most bytes in a header, as in NumPy.
const HEADER_LIMIT: u32 = 10_000;
/// A plain array's header opens two brackets. Each one more can double the time to parse it.
const BRACKET_LIMIT: usize = 8;

/// NumPy has no `bf16`. The package ml_dtypes adds such types, which are saved as raw bytes.
fn is_raw(dtype: DType) -> bool {
    dtype.numpy_code().starts_with('V')
}

/// Reads a `.npy` file, in either byte order and in C or Fortran order.
///
/// The file's shape must fit `S`, and its elements must be `E`, except that floats convert. Object
/// arrays are refused, because reading a pickle runs code.
///
/// ```
/// # use shapegrad::prelude::*;
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("x.npy");
/// let dev = Cpu::default();
/// dev.tensor([[1.0f64, 2.0], [3.0, 4.0]]).save_npy(&path)?;
/// let x: Tensor<(usize, Const<2>)> = load_npy(&dev, &path)?;
/// assert_eq!(x.to_vec(), [1.0, 2.0, 3.0, 4.0]);
/// # Ok::<(), Error>(())
/// ```
pub fn load_npy<S: Shape, E: Element, D: Device>(
    device: &D,
    path: impl AsRef<Path>,
) -> Result<Tensor<S, E, D>, Error> {
    let path = path.as_ref();
    about(path, || {
        let mut file = File::open(path)?;
        let rest = Rest::Bytes(file.metadata()?.len());
        Ok(Tensor::from_array(Ok(read(&mut file, rest, E::DTYPE, device.place())?), device)?)
    })
}

impl<S: Shape, E: Element, D: Device, T: Tape> Tensor<S, E, D, T> {
    /// Writes a `.npy` file, as atomically as [`save`](super::Save::save) does. NumPy has no
    /// `bf16`, so that is written as `f32`, which loses nothing.
    pub fn save_npy(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        atomic::replace(path.as_ref(), |file| write(self.var.array(), file))
    }
}

pub(super) fn write(array: &Array, sink: &mut dyn Write) -> Result<(), Fault> {
    let dtype = if is_raw(array.dtype()) { array.dtype().working() } else { array.dtype() };
    let code = dtype.numpy_code();
    let byte_order = if dtype.size() == 1 { '|' } else { '<' };
    let descr = format!("{byte_order}{code}").parse().expect("npyz knows NumPy's codes");
    let shape: Vec<u64> = array.dims().iter().map(|&size| size as u64).collect();
    let header = WriteOptions::new_header_only().dtype(npyz::DType::Plain(descr)).shape(&shape);
    header.writer(&mut *sink).write_header_only()?;
    stream::write(&array.clone().cast(dtype), sink)
}

pub(super) fn read(
    source: &mut dyn Read,
    rest: Rest,
    dtype: DType,
    place: Place,
) -> Result<Array, Fault> {
    let bytes = header_bytes(source)?;
    let header = NpyHeader::from_reader(bytes.as_slice())?;
    let sizes = header.shape().iter().map(|&size| usize::try_from(size).unwrap_or(usize::MAX));
    let dims = Dims::checked(&sizes.collect::<Vec<_>>()).map_err(Fault::format)?;
    let rest = match rest {
        Rest::Bytes(whole) => Rest::Bytes(whole.saturating_sub(bytes.len() as u64)),
        Rest::Unknown => Rest::Unknown,
    };
    encoding(&header, dtype)?.read_all(source, rest, dims, dtype, place)
}

fn encoding(header: &NpyHeader, wanted: DType) -> Result<Encoding, Fault> {
    let refuse = |message: String| Fault::from(Error::Type(message));
    if header.uses_pickled_array() {
        let advice = "save an array of numbers instead";
        return Err(refuse(format!("an object array is a pickle, which can run code; {advice}")));
    }
    let npyz::DType::Plain(descr) = header.dtype() else {
        return Err(refuse("the array is structured; save each field as an array".into()));
    };
    let code = format!("{}{}", descr.type_char().to_str(), descr.size_field());
    let mut known = DType::ALL.iter().copied().filter(|dtype| dtype.numpy_code() == code);
    // Raw bytes could be anything, so they are `bf16` only for a caller who says so.
    let Some(dtype) = known.find(|&dtype| !is_raw(dtype) || wanted == dtype) else {
        return Err(refuse(format!(
            "the elements are '{descr}', not {wanted}; use `astype` first"
        )));
    };
    let order = match header.order() {
        npyz::Order::C => Order::RowMajor,
        npyz::Order::Fortran => Order::ColumnMajor,
    };
    Ok(Encoding { dtype, big_endian: descr.endianness() == Endianness::Big, order })
}

/// All that comes before the data. `npyz` trusts a header's length, its nesting and the product of
/// its sizes, so those are bounded here.
fn header_bytes(source: &mut dyn Read) -> Result<Vec<u8>, Fault> {
    let mut bytes = vec![0; 12];
    source.read_exact(&mut bytes)?;
    let (start, length) = match bytes[..] {
        [0x93, b'N', b'U', b'M', b'P', b'Y', major, _, a, b, c, d] => match major {
            1 => (10, u32::from_le_bytes([a, b, 0, 0])),
            _ => (12, u32::from_le_bytes([a, b, c, d])),
        },
        _ => {
            let advice = signature::advice(&bytes).unwrap_or("it starts with other bytes");
            return Err(Fault::format(format!("not an .npy file: {advice}")));
        }
    };
    if length > HEADER_LIMIT {
        let message = format!("the header has {length} bytes, past the limit of {HEADER_LIMIT}");
        return Err(Fault::format(message));
    }
    bytes.resize((start + length as usize).max(12), 0);
    source.read_exact(&mut bytes[12..])?;

    // Python 2 wrote a size as `3L`.
    for at in start + 1..bytes.len() {
        if bytes[at] == b'L' && bytes[at - 1].is_ascii_digit() {
            bytes[at] = b' ';
        }
    }

    let text = String::from_utf8_lossy(&bytes[start..]);
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
    let mut numbers = words.filter(|word| word.starts_with(|c: char| c.is_ascii_digit()));
    let is_decimal = |word: &str| word.bytes().all(|byte| byte.is_ascii_digit());
    if text.matches(['(', '[', '{']).count() > BRACKET_LIMIT || !numbers.clone().all(is_decimal) {
        return Err(Fault::format("the array is structured, or its header is damaged"));
    }
    let bound = numbers
        .try_fold(1u64, |bound, word| bound.checked_mul(word.parse::<u64>().ok()?.checked_add(1)?));
    bound.ok_or_else(|| Fault::format(format!("the header's sizes overflow: {}", text.trim())))?;
    Ok(bytes)
}
