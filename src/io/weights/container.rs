//! A safetensors file: the length of its header, the header in JSON, and the tensors' bytes.
//!
//! The `safetensors` crate defines and validates the header. The data is streamed here, because
//! that crate wants the whole file in memory.

use crate::array::Array;
use crate::element::DType;
use crate::error::Result;
use crate::io::stream::{self, check_length};
use crate::io::{Fault, about};
use safetensors::tensor::{Dtype, Metadata, TensorInfo};
use serde_json::json;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Cursor, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

/// The version of our names and layouts, and its key in the metadata.
const VERSION: u64 = 1;
const VERSION_KEY: &str = "shapegrad.format";
pub(super) const METADATA_KEY: &str = "__metadata__";
/// The most bytes in a header or an index. The format's own readers have the same limit.
pub(super) const HEADER_LIMIT: u64 = 100_000_000;
/// What errors call a file that has no path.
pub(super) const IN_MEMORY: &str = "safetensors bytes";

const DTYPES: [(DType, Dtype); 10] = [
    (DType::F64, Dtype::F64),
    (DType::F32, Dtype::F32),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::I64, Dtype::I64),
    (DType::I32, Dtype::I32),
    (DType::I16, Dtype::I16),
    (DType::I8, Dtype::I8),
    (DType::U8, Dtype::U8),
    (DType::Bool, Dtype::BOOL),
];

pub(super) fn write(
    tensors: &[(String, Array)],
    metadata: &BTreeMap<String, String>,
    sink: &mut dyn Write,
) -> Result<(), Fault> {
    // With the widest elements first, each tensor is aligned for a reader that maps the file.
    let mut tensors: Vec<_> = tensors.iter().collect();
    tensors.sort_by_key(|(_, array)| Reverse(array.dtype().size()));

    let mut metadata = metadata.clone();
    metadata.entry("format".into()).or_insert("pt".into()); // transformers asks for this
    metadata.insert(VERSION_KEY.into(), VERSION.to_string());
    // A sorted map, so that the same state always gives the same bytes.
    let mut header = BTreeMap::from([(METADATA_KEY, json!(metadata))]);
    let mut end = 0;
    for (name, array) in &tensors {
        let (_, dtype) =
            *DTYPES.iter().find(|pair| pair.0 == array.dtype()).expect("all are listed");
        let start = end;
        end += array.count() * array.dtype().size();
        let info = TensorInfo { dtype, shape: array.dims().to_vec(), data_offsets: (start, end) };
        header.insert(name, json!(info));
    }
    let mut header = serde_json::to_vec(&header).map_err(Fault::format)?;
    header.resize(header.len().next_multiple_of(8), b' ');
    if header.len() as u64 > HEADER_LIMIT {
        let message = format!("the names and metadata pass the limit of {HEADER_LIMIT} bytes");
        return Err(Fault::format(message));
    }
    sink.write_all(&(header.len() as u64).to_le_bytes())?;
    sink.write_all(&header)?;
    tensors.iter().try_for_each(|(_, array)| stream::write(array, sink))
}

pub(super) trait Source: Read + Seek {}
impl<T: Read + Seek> Source for T {}

/// One tensor in an [`Archive`].
pub(super) struct Record {
    pub info: TensorInfo,
    file: usize,
    start: u64,
}

impl Record {
    /// `None` for a type that no tensor of ours can have.
    pub fn dtype(&self) -> Option<DType> {
        DTYPES.iter().find(|pair| pair.1 == self.info.dtype).map(|pair| pair.0)
    }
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
        let (header, data) = read_header(&mut *source)?;
        self.metadata.extend(header.metadata().clone().unwrap_or_default());
        if let Some(version) = self.metadata.get(VERSION_KEY)
            && !version.parse().is_ok_and(|version| (1..=VERSION).contains(&version))
        {
            return Err(Fault::format(format!(
                "the file has format version {version}, and this shapegrad reads up to {VERSION}; \
                 update shapegrad"
            )));
        }
        for (name, info) in header.tensors() {
            if self.records.contains_key(&name) {
                return Err(Fault::format(format!("`{name}` is in another shard too")));
            }
            let (file, start) = (self.files.0.len(), data + info.data_offsets.0 as u64);
            self.records.insert(name, Record { info: info.clone(), file, start });
        }
        self.files.0.push((path.into(), source));
        Ok(())
    }
}

/// The header, and where the data starts. The header's tensors cover the rest of the file exactly.
fn read_header(source: &mut dyn Source) -> Result<(Metadata, u64), Fault> {
    let mut first = [0; 8];
    source.read_exact(&mut first)?;
    let (length, rest) =
        (u64::from_le_bytes(first), source.seek(SeekFrom::End(0))?.saturating_sub(8));
    if length > rest.min(HEADER_LIMIT) {
        return Err(Fault::format(match &first {
            [b'P', b'K', 3, 4, ..] => "this is a zip archive, as from `torch.save`, and not a \
                safetensors file; write it with `safetensors.torch.save_file`"
                .into(),
            b"version " => "this is a Git LFS pointer; `git lfs pull` fetches the file".into(),
            _ if length > HEADER_LIMIT => format!(
                "not a safetensors file: its header would have {length} bytes, past the limit of \
                 {HEADER_LIMIT}"
            ),
            _ => format!("the file is cut short: its header has {rest} of {length} bytes"),
        }));
    }
    let mut json = vec![0; length as usize];
    source.seek(SeekFrom::Start(8))?;
    source.read_exact(&mut json)?;
    let header: Metadata = serde_json::from_slice(&json)
        .map_err(|error| Fault::format(format!("the safetensors header is damaged: {error}")))?;
    let data = header.tensors().values().map(|info| info.data_offsets.1).max().unwrap_or(0);
    check_length(data as u128, rest - length)?;
    Ok((header, 8 + length))
}
