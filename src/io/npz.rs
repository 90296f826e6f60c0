//! NumPy's `.npz`: a zip archive of `.npy` files.

use super::stream::Rest;
use super::{Fault, about, atomic, npy, signature};
use crate::array::{Array, Place};
use crate::element::{DType, Element};
use crate::error::{Error, Result};
use crate::shape::Shape;
use crate::tensor::{Device, Tape, Tensor};
use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter, result::ZipError};

const SUFFIX: &str = ".npy";

impl From<ZipError> for Fault {
    fn from(error: ZipError) -> Self {
        match error {
            ZipError::Io(error) => Self::Io(error),
            error => Self::format(format!("not a whole .npz archive: {error}")),
        }
    }
}

/// An open `.npz` file, from `numpy.savez` or `numpy.savez_compressed`. An array is read only when
/// it is asked for.
///
/// ```
/// # use shapegrad::prelude::*;
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("data.npz");
/// let dev = Cpu::default();
/// let (x, y) = (dev.tensor([[0.5f32, 1.5]]), dev.tensor([7i64]));
/// NpzWriter::new().with("x", &x).with("y", &y).compressed().save(&path)?;
///
/// let mut file = NpzReader::open(&path)?;
/// assert_eq!(file.names(), ["x", "y"]);
/// let labels: Tensor<(usize,), i64> = file.load(&dev, "y")?;
/// assert_eq!(labels.to_vec(), [7]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug)]
pub struct NpzReader {
    path: PathBuf,
    archive: ZipArchive<BufReader<File>>,
}

impl NpzReader {
    /// Reads the list of arrays.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let archive = about(path, || {
            ZipArchive::new(BufReader::new(File::open(path)?)).or_else(|error| {
                match signature::advice_for(&mut File::open(path)?) {
                    None | Some(signature::ZIP) => Err(error.into()),
                    Some(advice) => Err(Fault::format(format!("not an .npz archive: {advice}"))),
                }
            })
        })?;
        Ok(Self { path: path.into(), archive })
    }

    /// The names of the arrays, in the file's order.
    pub fn names(&self) -> Vec<String> {
        let members = self.archive.file_names().flatten();
        members.filter_map(|member| member.strip_suffix(SUFFIX).map(String::from)).collect()
    }

    /// The array `name`, by the rules of [`load_npy`](super::load_npy). Its checksum must match,
    /// and if it is compressed it may inflate to at most 4 GiB.
    pub fn load<S: Shape, E: Element, D: Device>(
        &mut self,
        device: &D,
        name: &str,
    ) -> Result<Tensor<S, E, D>, Error> {
        let member = PathBuf::from(format!("{}[{name:?}]", self.path.display()));
        about(&member, || {
            Ok(Tensor::from_array(Ok(self.read(name, E::DTYPE, device.place())?), device)?)
        })
    }

    fn read(&mut self, name: &str, dtype: DType, place: Place) -> Result<Array, Fault> {
        let Some(index) = self.archive.index_for_name(&format!("{name}{SUFFIX}")) else {
            return Err(Fault::format(match self.names() {
                names if names.is_empty() && !self.archive.is_empty() => signature::ZIP.into(),
                names => format!("no such array; there are {names:?}"),
            }));
        };
        let whole = self.path.metadata()?.len();
        let mut member = self.archive.by_index(index)?;
        let rest = match member.compression() {
            CompressionMethod::Stored => Rest::Bytes(member.compressed_size().min(whole)),
            _ => Rest::Unknown,
        };
        let array = npy::read(&mut member, rest, dtype, place)?;
        // The checksum is compared at the end of the stream.
        io::copy(&mut member, &mut io::sink())?;
        Ok(array)
    }
}

/// Named tensors to write as an `.npz` file. [`NpzReader`] has an example.
#[derive(Clone, Debug, Default)]
#[must_use = "nothing is written until `save`"]
pub struct NpzWriter {
    arrays: Vec<(String, Array)>,
    compressed: bool,
}

impl NpzWriter {
    /// No arrays, and no compression.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds `tensor` under `name`, in place of any earlier one of that name.
    pub fn with<S: Shape, E: Element, D: Device, T: Tape>(
        mut self,
        name: &str,
        tensor: &Tensor<S, E, D, T>,
    ) -> Self {
        self.arrays.retain(|(earlier, _)| earlier != name);
        self.arrays.push((name.into(), tensor.var.array().clone()));
        self
    }

    /// Deflates each array, as `numpy.savez_compressed` does.
    pub fn compressed(self) -> Self {
        Self { compressed: true, ..self }
    }

    /// Writes the file, by the rules of [`Tensor::save_npy`].
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        self.write(path.as_ref())
    }

    fn write(&self, path: &Path) -> Result<()> {
        let method =
            if self.compressed { CompressionMethod::Deflated } else { CompressionMethod::Stored };
        let options = SimpleFileOptions::default().compression_method(method).large_file(true);
        atomic::replace(path, |file| {
            let mut archive = ZipWriter::new(file);
            for (name, array) in &self.arrays {
                archive.start_file(format!("{name}{SUFFIX}"), options)?;
                npy::write(array, &mut archive)?;
            }
            Ok(archive.finish().map(drop)?)
        })
    }
}
