//! A safetensors file: the length of its header, the header in JSON, and the tensors' bytes.
//!
//! The data is streamed here, because the `safetensors` crate wants the whole file in memory.

use super::header::{HEADER_LIMIT, Header, METADATA_KEY, Source};
use crate::array::Array;
use crate::backend::fallible;
use crate::element::DType;
use crate::error::{Error, Result};
use crate::io::{Fault, about, stream};
use safetensors::tensor::TensorInfo;
use serde_json::json;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Cursor, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

/// The version of our names and layouts, and its key in the metadata.
const VERSION: u64 = 1;
const VERSION_KEY: &str = "shapegrad.format";
/// What errors call a file that has no path.
pub(super) const IN_MEMORY: &str = "safetensors bytes";

/// A file that is ready to be written.
pub(super) struct Contents<'a> {
    header: Vec<u8>,
    arrays: Vec<&'a Array>,
    data_bytes: usize,
}

impl<'a> Contents<'a> {
    pub fn new(
        tensors: &'a [(String, Array)],
        metadata: &BTreeMap<String, String>,
    ) -> Result<Self, Fault> {
        // With the widest elements first, each tensor is aligned for a reader that maps the file.
        let mut tensors: Vec<_> = tensors.iter().collect();
        tensors.sort_by_key(|(_, array)| Reverse(array.dtype().size()));

        let mut metadata = metadata.clone();
        metadata.entry("format".into()).or_insert("pt".into()); // transformers asks for this
        metadata.insert(VERSION_KEY.into(), VERSION.to_string());
        // A sorted map, so that the same state always gives the same bytes.
        let mut header = BTreeMap::from([(METADATA_KEY, json!(metadata))]);
        let mut end = 0usize;
        for (name, array) in &tensors {
            let dtype = array.dtype().in_safetensors();
            let start = end;
            let bytes = array.count().checked_mul(array.dtype().size());
            end = (bytes.and_then(|bytes| start.checked_add(bytes))).ok_or_else(|| {
                Error::Allocation(format!("the file's size overflows at `{name}`"))
            })?;
            let info =
                TensorInfo { dtype, shape: array.dims().to_vec(), data_offsets: (start, end) };
            header.insert(name, json!(info));
        }
        let mut header = serde_json::to_vec(&header).map_err(Fault::format)?;
        header.resize(header.len().next_multiple_of(8), b' ');
        if header.len() as u64 > HEADER_LIMIT {
            let message = format!("the names and metadata pass the limit of {HEADER_LIMIT} bytes");
            return Err(Fault::format(message));
        }
        let arrays = tensors.into_iter().map(|(_, array)| array).collect();
        Ok(Self { header, arrays, data_bytes: end })
    }

    pub fn write(&self, sink: &mut dyn Write) -> Result<(), Fault> {
        sink.write_all(&(self.header.len() as u64).to_le_bytes())?;
        sink.write_all(&self.header)?;
        self.arrays.iter().try_for_each(|array| stream::write(array, sink))
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>, Fault> {
        let mut bytes =
            fallible::with_capacity(self.data_bytes.saturating_add(8 + self.header.len()))?;
        self.write(&mut bytes).map(|()| bytes)
    }
}

/// One tensor in an [`Archive`].
pub(super) struct Record {
    pub shape: Vec<usize>,
    /// The element type, or the name of one that no tensor of ours can have.
    pub dtype: Result<DType, String>,
    file: usize,
    start: u64,
}

/// The open files of an [`Archive`].
#[derive(Default)]
pub(super) struct Files<'a>(Vec<(PathBuf, Box<dyn Source + 'a>)>);

impl Files<'_> {
    /// Gives `read` the stream that starts at the first byte of `record`.
    pub fn read<T>(
        &mut self,
        record: &Record,
        read: impl FnOnce(&mut dyn Read) -> Result<T, Fault>,
    ) -> Result<T> {
        let (path, source) = &mut self.0[record.file];
        about(path, || {
            source.seek(SeekFrom::Start(record.start))?;
            read(source)
        })
    }
}

/// One file or a set of shards, with the headers read and checked.
#[derive(Default)]
pub(super) struct Archive<'a> {
    pub path: PathBuf,
    pub records: BTreeMap<String, Record>,
    pub metadata: BTreeMap<String, String>,
    pub files: Files<'a>,
}

impl<'a> Archive<'a> {
    pub fn new(path: &Path) -> Self {
        Self { path: path.into(), ..Self::default() }
    }

    pub fn of_bytes(bytes: &'a [u8]) -> Result<Self> {
        let path = Path::new(IN_MEMORY);
        let mut archive = Self::new(path);
        about(path, || archive.add(path, Box::new(Cursor::new(bytes))))?;
        Ok(archive)
    }

    pub fn add_file(&mut self, path: &Path) -> Result<()> {
        about(path, || self.add(path, Box::new(File::open(path)?)))
    }

    fn add(&mut self, path: &Path, mut source: Box<dyn Source + 'a>) -> Result<(), Fault> {
        let Header { contents, mut unknown_types, data_start } = Header::read(&mut *source)?;
        self.metadata.extend(contents.metadata().clone().unwrap_or_default());
        if let Some(version) = self.metadata.get(VERSION_KEY)
            && !version.parse::<u64>().is_ok_and(|version| (1..=VERSION).contains(&version))
        {
            return Err(Fault::format(format!(
                "the file has format version {version}, and this shapegrad reads up to {VERSION}; \
                 update shapegrad"
            )));
        }
        for (name, info) in contents.tensors() {
            if self.records.contains_key(&name) {
                return Err(Fault::format(format!("`{name}` is in another shard too")));
            }
            let ours = DType::ALL.iter().find(|dtype| dtype.in_safetensors() == info.dtype);
            let dtype = match (unknown_types.remove(&name), ours) {
                (None, Some(&dtype)) => Ok(dtype),
                (unknown, _) => Err(unknown.unwrap_or(info.dtype.to_string()).to_lowercase()),
            };
            let (file, start) = (self.files.0.len(), data_start + info.data_offsets.0 as u64);
            self.records.insert(name, Record { shape: info.shape.clone(), dtype, file, start });
        }
        self.files.0.push((path.into(), source));
        Ok(())
    }
}
