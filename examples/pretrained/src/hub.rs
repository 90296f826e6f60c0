//! Files from the Hugging Face hub, in the cache that Python's `huggingface_hub` keeps.
//!
//! The `hf-hub` crate does not serve: 0.5 ignores most of the variables that are read here, and 1.0
//! ignores `HF_HUB_OFFLINE` and builds some 300 crates, AWS-LC among them.

use shapegrad::prelude::*;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;
use tempfile::NamedTempFile;

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

/// How long a download may stay silent.
const PATIENCE: Duration = Duration::from_secs(300);
const MAX_REDIRECTS: u32 = 5;

/// One model on the hub.
pub struct Remote {
    id: String,
    endpoint: String,
    token: Option<String>,
    offline: bool,
    /// The model's folder in the cache.
    cache: PathBuf,
}

impl Remote {
    /// The model `id`, with the settings of the environment.
    pub fn new(id: &str) -> Result<Self, Error> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
        let path = |name| std::env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
        let caches = path("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
        let home = path("HF_HOME").or_else(|| Some(caches?.join("huggingface")));
        let cache = path("HF_HUB_CACHE").or_else(|| Some(home.as_ref()?.join("hub")));
        let cache = cache.ok_or("there is no home folder for the cache; set HF_HOME")?;

        let token_file = path("HF_TOKEN_PATH").or_else(|| Some(home?.join("token")));
        let token = variable("HF_TOKEN").or_else(|| fs::read_to_string(token_file?).ok());
        let endpoint = variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
        let offline = variable("HF_HUB_OFFLINE").unwrap_or_default().to_uppercase();
        Ok(Self {
            id: id.into(),
            endpoint: endpoint.trim_end_matches('/').into(),
            token: token.map(|token| token.trim().to_string()).filter(|token| !token.is_empty()),
            offline: ["1", "ON", "YES", "TRUE"].contains(&offline.as_str()),
            cache: cache.join(format!("models--{}", id.replace('/', "--"))),
        })
    }

    /// Whether the network is forbidden, so that a file is missing unless the cache has it.
    pub fn is_offline(&self) -> bool {
        self.offline
    }

    /// The path of `file` in the cache, where it is downloaded on first use. It is `None` if the
    /// model has no such file.
    pub fn fetch(&self, file: &str) -> Outcome<Option<PathBuf>> {
        // All files come from the commit that the first did, so that they belong together.
        let reference = self.cache.join("refs/main");
        let known = fs::read_to_string(&reference).ok().filter(|commit| is_commit(commit));
        let commit = match &known {
            Some(commit) => commit.clone(),
            None if self.offline => return Ok(None),
            None => self.latest_commit()?,
        };
        let path = self.cache.join("snapshots").join(&commit).join(file);
        let absence = self.cache.join(".no_exist").join(&commit).join(file);
        if !path.exists() && !absence.exists() && !self.offline {
            let url = format!("{}/{}/resolve/{commit}/{file}", self.endpoint, self.id);
            match self.request("GET", &url, MAX_REDIRECTS)? {
                Some(reply) => download(reply, &path)?,
                None => drop(draft(&absence)?.persist(&absence)?),
            }
        }
        if known.is_none() && path.exists() {
            let mut draft = draft(&reference)?;
            draft.write_all(commit.as_bytes())?;
            draft.persist(&reference)?;
        }
        Ok(path.exists().then_some(path))
    }

    /// Whether the cache has noted that the model has no such `file`.
    pub fn lacks(&self, file: &str) -> bool {
        let commit = fs::read_to_string(self.cache.join("refs/main")).unwrap_or_default();
        self.cache.join(".no_exist").join(commit).join(file).exists()
    }

    /// The head of the main branch. The hub names it in its own reply, which may be a redirect, so
    /// only a redirect within the hub, as for a renamed model, is followed.
    fn latest_commit(&self) -> Outcome<String> {
        let mut url = format!("{}/{}/resolve/main/config.json", self.endpoint, self.id);
        for _ in 0..MAX_REDIRECTS {
            let reply = self.request("HEAD", &url, 0)?;
            let reply = reply.ok_or("it has no such model, or none with a config.json")?;
            match (reply.header("x-repo-commit"), reply.header("location")) {
                (Some(commit), _) if is_commit(commit) => return Ok(commit.into()),
                (_, Some(path)) if path.starts_with('/') => url = self.endpoint.clone() + path,
                _ => break,
            }
        }
        Err(format!("the reply from {url} is not the hub's; it may be a sign-in page"))?
    }

    /// The reply, or `None` for "not found".
    fn request(&self, method: &str, url: &str, redirects: u32) -> Outcome<Option<ureq::Response>> {
        let agent = ureq::builder()
            .try_proxy_from_env(true)
            .timeout_read(PATIENCE)
            .redirects(redirects)
            .redirect_auth_headers(ureq::RedirectAuthHeaders::SameHost)
            .build();
        let mut request = agent.request(method, url);
        if let Some(token) = &self.token {
            // ureq would refuse it too, but with the secret in its message.
            if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
                Err("the token has characters that no token has")?;
            }
            request = request.set("Authorization", &format!("Bearer {token}"));
        }
        match request.call() {
            Err(ureq::Error::Status(404, _)) => Ok(None),
            Err(error @ ureq::Error::Status(401 | 403, _)) => {
                Err(format!("{error}; check the id, or set HF_TOKEN for a private model"))?
            }
            reply => Ok(Some(reply?)),
        }
    }
}

fn is_commit(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Saves a JSON or safetensors file. It gets its name only once it has been read as what it should
/// be, since a server that gives no length can stop short without a sign.
fn download(reply: ureq::Response, path: &Path) -> Outcome<()> {
    if reply.content_type() == "text/html" {
        Err("the reply is a web page; it may be a sign-in page")?;
    }
    drop(writeln!(io::stderr(), "downloading {}", path.display()));
    let mut draft = draft(path)?;
    io::copy(&mut reply.into_reader(), &mut draft)?;
    let readable: Outcome<()> = if path.extension().is_some_and(|ending| ending == "json") {
        let bytes = fs::read(&draft)?;
        serde_json::from_slice::<serde::de::IgnoredAny>(&bytes).map(drop).map_err(Into::into)
    } else {
        SafetensorsReader::open(&draft).map(drop).map_err(Into::into)
    };
    readable.map_err(|error| format!("the download is damaged or cut short: {error}"))?;
    draft.as_file().sync_all()?;
    Ok(draft.persist(path).map(drop)?)
}

/// A file beside `path`, which is removed unless it is persisted. It has the usual permissions,
/// since people share caches.
fn draft(path: &Path) -> Outcome<NamedTempFile> {
    let folder = path.with_file_name("");
    let made = fs::create_dir_all(&folder)
        .and_then(|()| tempfile::Builder::new().make_in(&folder, |path| File::create_new(path)));
    Ok(made.map_err(|error| format!("{}: {error}", folder.display()))?)
}
