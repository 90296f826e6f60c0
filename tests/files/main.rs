//! Files: what is saved comes back, what other programs wrote loads, and what is damaged is refused.

#[cfg(feature = "ndarray")]
mod arrays;
#[path = "../common/mod.rs"]
mod common;
mod damaged;
mod foreign;
mod idx;
mod memory;
#[cfg(feature = "npy")]
mod numpy;
mod options;
mod saving;
mod version1;

use common::{Outcome, assert_close, assert_fails};
use shapegrad::prelude::*;
use std::path::{Path, PathBuf};

/// A file under `fixtures/`, most of which `make_fixtures.py` writes.
fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files/fixtures").join(name)
}

fn file_names(folder: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(folder).unwrap();
    let mut names: Vec<_> =
        entries.map(|e| e.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}
