//! The files of one model, from a folder or from the Hugging Face hub.

use crate::hub::Remote;
use serde::de::DeserializeOwned;
use serde_json::Value;
use shapegrad::prelude::*;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use tokenizers::Tokenizer;

/// A model's settings, weights and tokenizer.
pub struct Repository {
    name: String,
    /// `None` for a folder.
    remote: Option<Remote>,
}

impl Repository {
    /// The folder `name` if there is one, and otherwise the model with that id on the hub.
    pub fn open(name: &str) -> Result<Self, Error> {
        if Path::new(name).is_dir() {
            return Ok(Self { name: name.into(), remote: None });
        }
        let is_word = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        if name.split('/').count() > 2 || !name.split('/').all(is_word) {
            return Err(format!("`{name}` is neither a folder nor an id like `owner/model`").into());
        }
        Ok(Self { name: name.into(), remote: Some(Remote::new(name)?) })
    }

    /// The folder or id that it was opened with.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The path of `file`, if the model has it.
    pub fn find(&self, file: &str) -> Result<Option<PathBuf>, Error> {
        let name = &self.name;
        let Some(remote) = &self.remote else {
            return Ok(Some(Path::new(name).join(file)).filter(|path| path.exists()));
        };
        remote.fetch(file).map_err(|error| {
            format!("`{name}` is no folder, and the hub did not give its {file}: {error}").into()
        })
    }

    /// The path of a `file` that the model must have.
    pub fn file(&self, file: &str) -> Result<PathBuf, Error> {
        let offline = self.remote.as_ref().is_some_and(Remote::is_offline);
        let place = if offline { " in the cache, and HF_HUB_OFFLINE is set" } else { "" };
        self.find(file)?.ok_or_else(|| format!("`{}` has no {file}{place}", self.name).into())
    }

    /// The contents of a JSON `file`, if the model has it.
    pub fn settings<T: DeserializeOwned>(&self, file: &str) -> Result<Option<T>, Error> {
        self.find(file)?.map(|path| read_json(&path)).transpose()
    }

    /// [`settings`](Self::settings) that change the model's results. Offline, it is an error if the
    /// cache cannot tell whether the model has the file.
    pub fn vital_settings<T: DeserializeOwned>(&self, file: &str) -> Result<Option<T>, Error> {
        match &self.remote {
            Some(remote) if remote.is_offline() && !remote.lacks(file) => {
                read_json(&self.file(file)?).map(Some)
            }
            _ => self.settings(file),
        }
    }

    /// The contents of `config.json`.
    pub fn config<T: DeserializeOwned>(&self) -> Result<T, Error> {
        read_json(&self.file("config.json")?)
    }

    /// The weights: one file, or in a folder without it the index of several.
    pub fn weights(&self) -> Result<PathBuf, Error> {
        let [single, index] = ["model.safetensors", "model.safetensors.index.json"];
        let has = |file| Path::new(&self.name).join(file).exists();
        self.file(if has(index) && !has(single) { index } else { single })
    }

    /// The tokenizer. Its file remembers the padding and truncation of the last call before it was
    /// saved; as in transformers, they are not kept.
    pub fn tokenizer(&self) -> Result<Tokenizer, Error> {
        let path = self.file("tokenizer.json")?;
        let mut tokenizer = Tokenizer::from_file(&path).map_err(at(&path))?;
        tokenizer.with_padding(None).with_truncation(None).map_err(at(&path))?;
        Ok(tokenizer)
    }
}

/// Puts the name of a file before an error.
pub fn at<E: Display>(path: &Path) -> impl Fn(E) -> Error {
    move |error| format!("{}: {error}", path.display()).into()
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    serde_json::from_slice(&std::fs::read(path).map_err(at(path))?).map_err(at(path))
}

/// Refuses a `config` that gives a setting another value than the one that a model's type has
/// built in. Loading checks the sizes, so this is for what no shape shows.
pub fn require(config: &Value, built_in: Value) -> Result<(), Error> {
    for (key, wanted) in built_in.as_object().into_iter().flatten() {
        if let Some(found) = config.get(key).filter(|&found| found != wanted) {
            return Err(
                format!("config.json has {key} = {found}, but this model needs {wanted}").into()
            );
        }
    }
    Ok(())
}

/// A size that `config` must give.
pub fn size(config: &Value, key: &str) -> Result<usize, Error> {
    let size = config[key].as_u64().and_then(|size| size.try_into().ok()).filter(|&size| size > 0);
    size.ok_or_else(|| format!("config.json has {key} = {}, but needs a size", config[key]).into())
}

/// Whether a file of weights has a tensor with a name that `is_wanted`.
pub fn has_tensor(path: &Path, is_wanted: impl Fn(&str) -> bool) -> Result<bool, Error> {
    Ok(SafetensorsReader::open(path)?.list().iter().any(|tensor| is_wanted(&tensor.name)))
}
