//! IDX, the format of MNIST and Fashion-MNIST.

use super::stream::{Encoding, Order, Rest};
use super::{Fault, about, signature};
use crate::array::{Array, Place};
use crate::element::{DType, Element};
use crate::error::{Error, Result};
use crate::shape::{Dims, Shape};
use crate::tensor::{Device, Tensor};
use flate2::bufread::MultiGzDecoder;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek};
use std::path::Path;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Reads an IDX file, gzipped or not, whatever its name.
///
/// The file's shape must fit `S`, and its elements must be `E`, except that floats convert. A
/// gzipped file may inflate to at most 4 GiB.
///
/// ```no_run
/// # use shapegrad::prelude::*;
/// let dev = Cpu::default();
/// let images: Tensor<(usize, Const<28>, Const<28>), u8> =
///     load_idx(&dev, "train-images-idx3-ubyte.gz")?;
/// # Ok::<(), Error>(())
/// ```
pub fn load_idx<S: Shape, E: Element, D: Device>(
    device: &D,
    path: impl AsRef<Path>,
) -> Result<Tensor<S, E, D>, Error> {
    let path = path.as_ref();
    about(path, || Ok(Tensor::from_array(Ok(read(path, E::DTYPE, device.place())?), device)?))
}

fn read(path: &Path, dtype: DType, place: Place) -> Result<Array, Fault> {
    let mut file = BufReader::new(File::open(path)?);
    if file.fill_buf()?.starts_with(&GZIP_MAGIC) {
        let mut source = MultiGzDecoder::new(file);
        let (encoding, dims) = header(&mut source)?;
        return encoding.read_all(&mut source, Rest::Unknown, dims, dtype, place);
    }
    let (encoding, dims) = header(&mut file).map_err(|fault| {
        let advice = signature::advice_for(&mut file);
        advice.map_or(fault, |advice| Fault::format(format!("not an IDX file: {advice}")))
    })?;
    let rest = file.get_ref().metadata()?.len().saturating_sub(file.stream_position()?);
    encoding.read_all(&mut file, Rest::Bytes(rest), dims, dtype, place)
}

/// Two zero bytes, a code for the type, the rank, and a big-endian `u32` for each axis.
fn header(source: &mut dyn Read) -> Result<(Encoding, Dims), Fault> {
    let mut word = || {
        let mut bytes = [0; 4];
        source.read_exact(&mut bytes).map(|()| bytes)
    };
    let magic @ [.., rank] = word()?;
    let dtype = match magic[..3] {
        [0, 0, 0x08] => DType::U8,
        [0, 0, 0x09] => DType::I8,
        [0, 0, 0x0b] => DType::I16,
        [0, 0, 0x0c] => DType::I32,
        [0, 0, 0x0d] => DType::F32,
        [0, 0, 0x0e] => DType::F64,
        _ => return Err(Fault::format(format!("not an IDX file: it starts with {magic:02x?}"))),
    };
    let sizes = (0..rank).map(|_| word().map(|bytes| u32::from_be_bytes(bytes) as usize));
    let dims = Dims::checked(&sizes.collect::<Result<Vec<_>, _>>()?).map_err(Fault::format)?;
    Ok((Encoding { dtype, big_endian: true, order: Order::RowMajor }, dims))
}
