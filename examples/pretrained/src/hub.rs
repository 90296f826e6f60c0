//! Where a model's files come from: a folder, or the Hugging Face hub.

use hf_hub::Cache;
use hf_hub::api::sync::{ApiBuilder, ApiRepo};
use serde_json::Value;
use shapegrad::prelude::*;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// How long a download may stay silent.
const PATIENCE: Duration = Duration::from_secs(300);

/// The files of one model.
pub struct Repository {
    name: String,
    /// `None` for a folder.
    hub: Option<ApiRepo>,
}

impl Repository {
    /// The folder `name` if there is one, and otherwise the model with that id on the hub.
    pub fn open(name: &str) -> Result<Self, Error> {
        if Path::new(name).is_dir() {
            return Ok(Self { name: name.into(), hub: None });
        }
        let is_word = |part: &str| part.starts_with(|c: char| c.is_ascii_alphanumeric());
        if name.split('/').count() > 2 || !name.split('/').all(is_word) {
            return Err(format!("`{name}` is neither a folder nor an id like `owner/model`").into());
        }
        let api = ApiBuilder::from_env().build().map_err(|error| error.to_string())?;
        Ok(Self { name: name.into(), hub: Some(api.model(name.into())) })
    }

    /// The path of `file`. It comes from Python's cache if that has it, and is otherwise downloaded
    /// on first use.
    pub fn file(&self, file: &str) -> Result<PathBuf, Error> {
        let name = &self.name;
        let Some(hub) = &self.hub else { return Ok(Path::new(name).join(file)) };
        let cache = Cache::from_env();
        let own = || cache.path().with_file_name("shapegrad").join(name).join(file);
        let path = cache.model(name.clone()).get(file).unwrap_or_else(own);
        if !path.exists() {
            drop(writeln!(io::stderr(), "downloading {}", path.display()));
            download(&hub.url(file), &path).map_err(|error| {
                format!("`{name}` is no folder, and the hub did not give its {file}: {error}")
            })?;
        }
        Ok(path)
    }

    /// The weights: one file, or in a folder also the index of several.
    pub fn weights(&self) -> Result<PathBuf, Error> {
        let index = Path::new(&self.name).join("model.safetensors.index.json");
        if index.exists() { Ok(index) } else { self.file("model.safetensors") }
    }

    /// The contents of `config.json`.
    pub fn config(&self) -> Result<Value, Error> {
        let path = self.file("config.json")?;
        let named = |error: &dyn std::fmt::Display| format!("{}: {error}", path.display());
        let bytes = std::fs::read(&path).map_err(|error| named(&error))?;
        Ok(serde_json::from_slice(&bytes).map_err(|error| named(&error))?)
    }
}

/// One plain request. hf-hub's own download needs an ETag on a ranged reply, which some mirrors omit.
fn download(url: &str, path: &Path) -> Result<(), Box<dyn std::error::Error>> {
    let agent = ureq::builder().try_proxy_from_env(true).timeout_read(PATIENCE).build();
    let mut body = agent.get(url).call()?.into_reader();
    let folder = path.parent().ok_or("the cache has no folder")?;
    std::fs::create_dir_all(folder)?;
    // Only a whole file gets the name.
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    io::copy(&mut body, &mut draft)?;
    Ok(draft.persist(path).map(drop)?)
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

/// The names and the metadata of a file of weights. To `()`, every tensor is extra.
pub fn contents(path: &Path) -> Result<LoadReport, Error> {
    Safetensors::new().strict(false).load(&mut (), path)
}
