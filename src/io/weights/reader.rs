//! A safetensors file by its own names, with no model.

use super::container::Archive;
use super::{load, shards};
use crate::array::Place;
use crate::autodiff::Var;
use crate::element::DType;
use crate::error::Error;
use crate::io::Fault;
use crate::io::stream::{Encoding, Order};
use crate::shape::Dims;
use crate::value::Value;
use std::{collections::BTreeMap, fmt, path::Path};

/// An open safetensors file, or set of shards. Only the headers are read at first.
///
/// ```
/// # use shapegrad::prelude::*;
/// let bytes = Cpu::default().build::<Linear<4, 2>>().save_bytes()?;
/// let mut file = SafetensorsReader::from_bytes(&bytes)?;
/// let weight = &file.list()[1];
/// assert_eq!((&*weight.name, &*weight.dims), ("weight", &[2, 4][..]));
/// assert_eq!(file.read("bias")?.to_vec::<f32>()?.len(), 2);
/// # Ok::<(), Error>(())
/// ```
pub struct SafetensorsReader<'a>(Archive<'a>);

/// One tensor of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoredTensor {
    /// Its full name.
    pub name: String,
    /// The size of each axis.
    pub dims: Vec<usize>,
    /// The element type, or the name of one that no tensor can have, such as `c64`.
    pub dtype: Result<DType, String>,
}

impl<'a> SafetensorsReader<'a> {
    /// Opens a file, or all the shards of an index whose path ends in `.json`.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        shards::open(path.as_ref()).map(Self)
    }

    /// The same, for the bytes of a file.
    pub fn from_bytes(bytes: &'a [u8]) -> Result<Self, Error> {
        Archive::of_bytes(bytes).map(Self)
    }

    /// Each tensor, sorted by name.
    pub fn list(&self) -> Vec<StoredTensor> {
        let records = self.0.records.iter();
        records
            .map(|(name, record)| StoredTensor {
                name: name.clone(),
                dims: record.shape.clone(),
                dtype: record.dtype.clone(),
            })
            .collect()
    }

    /// The file's metadata.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        &self.0.metadata
    }

    /// The tensor called `name`, on the CPU and in its stored type. A tied tensor that was saved
    /// once has all its names.
    pub fn read(&mut self, name: &str) -> Result<Value, Error> {
        let Archive { path, records, metadata, files } = &mut self.0;
        let Some((_, record)) = load::find(records, metadata, name) else {
            return Err(Fault::format(format!("`{name}` is missing from the file")).at(path));
        };
        let array = files.read(record, |source| {
            let unknown =
                |stored| Error::Type(format!("`{name}` is {stored}, as no tensor can be"));
            let dtype = record.dtype.as_ref().copied().map_err(unknown)?;
            let encoding = Encoding { dtype, big_endian: false, order: Order::RowMajor };
            encoding.read(source, Dims::checked(&record.shape)?, dtype, Place::Cpu)
        })?;
        Ok(Value::of_var(Var::leaf(array, false)))
    }
}

impl fmt::Debug for SafetensorsReader<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SafetensorsReader of {} tensors in {:?}", self.0.records.len(), self.0.path)
    }
}
