//! Saving and loading anything with [`Params`], as safetensors.

mod container;
mod header;
mod load;
mod misfit;
mod placement;
mod reader;
mod save;
mod shards;
mod undrawn;

pub use reader::{SafetensorsReader, StoredTensor};

use super::stream::Order;
use crate::error::{Error, Result};
use crate::module::{ParamInfo, Params};
use crate::shape::Dims;
use container::Archive;
use std::{collections::BTreeMap, fmt, path::Path, sync::Arc};

/// Saving and loading, for a tensor, a model, or a tuple of all that a run needs to resume.
///
/// Files are safetensors with PyTorch's names and layouts. [`Safetensors`] has the options.
///
/// ```
/// # use shapegrad::prelude::*;
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("run.safetensors");
/// let mut dev = Cpu::seeded(1);
/// let mut model: Linear<4, 2> = dev.build();
/// let mut adam = Adam::new(&model, AdamConfig::default());
///
/// (&dev, &model, &adam).save(&path)?;
/// (&mut dev, &mut model, &mut adam).load(&path)?;
/// # Ok::<(), Error>(())
/// ```
pub trait Save: Params {
    /// Writes a file. Once this returns the file is on the disk, and until then any old file at
    /// `path` stays whole.
    fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        Safetensors::new().save(self, path)
    }

    /// Takes every value from a file, and keeps the ids. Float types convert.
    ///
    /// On an error nothing has changed. It lists the tensors that are missing, extra, or of the
    /// wrong shape or type; where there are many, the first few and their number.
    fn load(&mut self, path: impl AsRef<Path>) -> Result<(), Error> {
        Safetensors::new().load(self, path).map(drop)
    }

    /// The bytes that [`save`](Self::save) would write.
    fn save_bytes(&self) -> Result<Vec<u8>, Error> {
        Safetensors::new().save_bytes(self)
    }

    /// [`load`](Self::load), from the bytes of a file.
    fn load_bytes(&mut self, bytes: &[u8]) -> Result<(), Error> {
        Safetensors::new().load_bytes(self, bytes).map(drop)
    }
}

impl<P: Params + ?Sized> Save for P {}

type Rule<T> = Arc<dyn Fn(&str) -> T + Send + Sync>;

/// How a model lies in a safetensors file. One value serves both saving and loading.
///
/// A path that ends in `.json`, such as `model.safetensors.index.json`, is the index of a set of
/// shards beside it.
///
/// ```
/// # use shapegrad::prelude::*;
/// let dev = Cpu::default();
/// let mut model: Linear<4, 2> = dev.build();
///
/// // As Flax has it: `dense.kernel` is [4, 2].
/// let flax = Safetensors::new()
///     .prefix("dense")
///     .rename(|path| path.replace("weight", "kernel"))
///     .transpose(|path| path == "weight");
/// let bytes = flax.clone().metadata("epoch", 3).save_bytes(&model)?;
/// assert_eq!(flax.load_bytes(&mut model, &bytes)?.metadata["epoch"], "3");
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use = "the options do nothing until they save or load"]
pub struct Safetensors {
    prefix: String,
    renames: Vec<Rule<String>>,
    transposes: Vec<Rule<bool>>,
    permutations: Vec<(Rule<bool>, Vec<usize>)>,
    ignores: Vec<Rule<bool>>,
    picks: Vec<Arc<dyn Fn(&ParamInfo) -> bool + Send + Sync>>,
    separate_qkv: bool,
    lenient: bool,
    ties_once: bool,
    shard_size: Option<u64>,
    metadata: BTreeMap<String, String>,
}

/// What a load found, besides the values.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoadReport {
    /// The names that the file lacks, in the model's order. Their tensors are as they were.
    pub missing: Vec<String>,
    /// The names in the file that the model has no place for, sorted.
    pub extra: Vec<String>,
    /// The file's metadata.
    pub metadata: BTreeMap<String, String>,
}

impl Safetensors {
    /// The options of [`Save`]: strict, with each tensor under its path.
    pub fn new() -> Self {
        Self::default()
    }

    /// Puts `prefix` and a dot before each name. A load passes over the names outside it, so the
    /// prefix `1` takes just the model from a file of `(device, model, optimizer)`.
    pub fn prefix(mut self, prefix: &str) -> Self {
        self.prefix = prefix.trim_end_matches('.').into();
        self
    }

    /// Turns each path in the model into its name in the file, before the prefix is added. Several
    /// calls apply in order.
    pub fn rename(mut self, name: impl Fn(&str) -> String + Send + Sync + 'static) -> Self {
        self.renames.push(Arc::new(name));
        self
    }

    /// Picks the tensors, by their path in the model, whose last two axes are swapped in the file.
    /// It leaves vectors and scalars alone.
    pub fn transpose(mut self, pick: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        self.transposes.push(Arc::new(pick));
        self
    }

    /// Picks the tensors, by their path in the model, whose axes lie in another order in the file:
    /// its axis `n` is the model's axis `axes[n]`. So a convolution's `[out, in, height, width]`
    /// is Flax's `[height, width, in, out]` with `[2, 3, 1, 0]`.
    ///
    /// It leaves tensors of another rank alone. The first call that fits a tensor decides, ahead of
    /// any [`transpose`](Self::transpose). Unless `axes` has each axis once, saving and loading fail.
    pub fn permute(
        mut self,
        pick: impl Fn(&str) -> bool + Send + Sync + 'static,
        axes: impl AsRef<[usize]>,
    ) -> Self {
        self.permutations.push((Arc::new(pick), axes.as_ref().into()));
        self
    }

    /// Picks the tensors, by their full name in the file, that a load does not count as extra.
    pub fn ignore(mut self, pick: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        self.ignores.push(Arc::new(pick));
        self
    }

    /// Saves and loads only the tensors that `pick` chooses, such as the trainable ones. A load
    /// passes over the others, in the model and in the file. A counter or a generator is shown as a
    /// buffer.
    ///
    /// With several calls, a tensor must be picked by each. If none is, saving and loading fail.
    pub fn only(mut self, pick: impl Fn(&ParamInfo) -> bool + Send + Sync + 'static) -> Self {
        self.picks.push(Arc::new(pick));
        self
    }

    /// The file has the queries', keys' and values' projections of the stock
    /// [attention](crate::nn::MultiHead) as tensors of their own.
    ///
    /// `in_proj_weight` becomes `q_proj.weight`, `k_proj.weight` and `v_proj.weight`, and
    /// `in_proj_bias` likewise. The other options see those paths, so [`rename`](Self::rename) gives
    /// them other names.
    pub fn separate_qkv(mut self) -> Self {
        self.separate_qkv = true;
        self
    }

    /// With `false`, missing and extra tensors go in the [`LoadReport`] and are no error. A wrong
    /// shape or type still is one.
    pub fn strict(mut self, strict: bool) -> Self {
        self.lenient = !strict;
        self
    }

    /// Saves a tied tensor under one name, and maps its other names to that one in the metadata,
    /// as Python's `safetensors.torch.save_model` does. Otherwise each name has a copy, as in a
    /// `state_dict`. A load takes both forms.
    pub fn ties_once(mut self) -> Self {
        self.ties_once = true;
        self
    }

    /// The most bytes of data in a shard, unless one tensor is larger; 5 GB if not set. Saving
    /// then needs the path of an index.
    pub fn shard_size(mut self, bytes: u64) -> Self {
        self.shard_size = Some(bytes);
        self
    }

    /// Saves `value` under `key` in the file's metadata.
    pub fn metadata(mut self, key: &str, value: impl ToString) -> Self {
        self.metadata.insert(key.into(), value.to_string());
        self
    }

    /// [`Save::save`] with these options.
    pub fn save(
        &self,
        value: &(impl Params + ?Sized),
        path: impl AsRef<Path>,
    ) -> Result<(), Error> {
        save::to_path(self, &value, path.as_ref())
    }

    /// [`Save::save_bytes`] with these options.
    pub fn save_bytes(&self, value: &(impl Params + ?Sized)) -> Result<Vec<u8>, Error> {
        save::to_bytes(self, &value)
    }

    /// [`Save::load`] with these options.
    pub fn load(
        &self,
        mut value: &mut (impl Params + ?Sized),
        path: impl AsRef<Path>,
    ) -> Result<LoadReport, Error> {
        load::load(self, &mut value, shards::open(path.as_ref())?, &|_| false)
    }

    /// [`Save::load_bytes`] with these options.
    pub fn load_bytes(
        &self,
        mut value: &mut (impl Params + ?Sized),
        bytes: &[u8],
    ) -> Result<LoadReport, Error> {
        load::load(self, &mut value, Archive::of_bytes(bytes)?, &|_| false)
    }

    /// What `build` followed by [`load`](Self::load) gives, without the time and the memory for the
    /// random weights that the file replaces.
    ///
    /// A draw is still made if the file lacks its tensor, or if `build` computes with it. To find
    /// that out, `build` may be called more than once, and sees zeros in the calls before the last.
    ///
    /// ```
    /// # use shapegrad::prelude::*;
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("model.safetensors");
    /// let dev = Cpu::default();
    /// # dev.build::<Linear<4, 2>>().save(&path)?;
    /// let build = || Dense::<usize, usize>::new(&dev, (4, 2));
    /// let (model, _report) = Safetensors::new().load_new(&path, build)?;
    /// # assert_eq!(model.save_bytes()?, std::fs::read(&path).unwrap());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn load_new<M: Params>(
        &self,
        path: impl AsRef<Path>,
        build: impl FnMut() -> Result<M, Error>,
    ) -> Result<(M, LoadReport), Error> {
        undrawn::load_new(self, shards::open(path.as_ref())?, build)
    }

    /// [`load_new`](Self::load_new), from the bytes of a file.
    pub fn load_new_bytes<M: Params>(
        &self,
        bytes: &[u8],
        build: impl FnMut() -> Result<M, Error>,
    ) -> Result<(M, LoadReport), Error> {
        undrawn::load_new(self, Archive::of_bytes(bytes)?, build)
    }

    /// The name in the file of the tensor at `path`.
    fn name(&self, path: &str) -> String {
        let name = self.renames.iter().fold(path.to_string(), |name, rename| rename(&name));
        match (self.prefix.as_str(), name.as_str()) {
            ("", "") => "tensor".into(),
            ("", only) | (only, "") => only.into(),
            (prefix, name) => format!("{prefix}.{name}"),
        }
    }

    /// The order in the file of the axes of the tensor at `path`.
    fn order(&self, path: &str, rank: usize) -> Result<Order> {
        for (pick, axes) in &self.permutations {
            if !(0..axes.len()).all(|axis| axes.contains(&axis)) {
                let last = axes.len() - 1;
                let message =
                    format!("permute: {axes:?} must have each axis from 0 to {last} once");
                return Err(Error::Argument(message));
            }
            if axes.len() == rank && pick(path) {
                return Ok(Order::Permuted { axes: Dims::new(axes) });
            }
        }
        let transposed = self.transposes.iter().any(|pick| pick(path));
        Ok(if transposed { Order::Transposed } else { Order::RowMajor })
    }

    /// Whether the model should have a place for the file's tensor `name`.
    fn expects(&self, name: &str) -> bool {
        let inside =
            |rest: &str| self.prefix.is_empty() || rest.is_empty() || rest.starts_with('.');
        name.strip_prefix(&self.prefix).is_some_and(inside)
            && !self.ignores.iter().any(|pick| pick(name))
    }
}

impl fmt::Debug for Safetensors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Safetensors");
        fields.field("prefix", &self.prefix).field("strict", &!self.lenient).finish_non_exhaustive()
    }
}
