//! The programs on small random models, and (opt-in) on the real ones beside their Python peers.
//!
//! The opt-in tests download the models, and need a Python with the packages that they name:
//! `SHAPEGRAD_PYTHON=python3 cargo test --release -p pretrained -- --ignored`

mod encoders;
mod hub;
mod images;
mod peers;
mod speech;
mod tables;
mod texts;

use serde_json::{Map, Value, json};
use shapegrad::prelude::*;
use std::{fmt::Display, fs, process::Command};
use tempfile::TempDir;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

const CLASSIFY: &str = env!("CARGO_BIN_EXE_classify");
const EMBED: &str = env!("CARGO_BIN_EXE_embed");
const EXPORT: &str = env!("CARGO_BIN_EXE_export");
const FINETUNE: &str = env!("CARGO_BIN_EXE_finetune");
const GENERATE: &str = env!("CARGO_BIN_EXE_generate");
const LABEL: &str = env!("CARGO_BIN_EXE_label");
const LORA: &str = env!("CARGO_BIN_EXE_lora");
const TRANSCRIBE: &str = env!("CARGO_BIN_EXE_transcribe");

fn fixture(name: &str) -> String {
    format!("{}/tests/models/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// The standard output, or else the standard error of a program that fails.
fn output(command: &mut Command) -> Outcome<String> {
    let output = command.output()?;
    match output.status.success() {
        true => Ok(String::from_utf8(output.stdout)?),
        false => Err(String::from_utf8(output.stderr)?.into()),
    }
}

fn run(program: &str, arguments: &[&str]) -> Outcome<String> {
    output(Command::new(program).args(arguments))
}

#[track_caller]
fn assert_fails<T>(outcome: Result<T, impl Display>, cause: &str) {
    let error = outcome.err().unwrap_or_else(|| panic!("no error, where `{cause}` was due"));
    assert!(error.to_string().contains(cause), "`{cause}` is not in: {error}");
}

/// The largest difference, which is NaN if any is.
#[track_caller]
fn distance<S: Shape>(a: &Tensor<S>, b: &Tensor<S>) -> f32 {
    assert_eq!(a.dims(), b.dims());
    let gaps = a.to_vec().into_iter().zip(b.to_vec()).map(|(a, b)| (a - b).abs());
    gaps.max_by(f32::total_cmp).expect("there are elements")
}

/// A temporary folder, whose paths are text.
struct Folder(TempDir);

impl Folder {
    fn new() -> Outcome<Self> {
        Ok(Self(tempfile::tempdir()?))
    }

    fn root(&self) -> &str {
        self.0.path().to_str().expect("the path is text")
    }

    fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.root())
    }

    fn write(&self, name: &str, contents: impl Display) -> Outcome {
        Ok(fs::write(self.path(name), contents.to_string())?)
    }

    /// Sets one key of a JSON file.
    fn set(&self, name: &str, key: &str, value: Value) -> Outcome {
        let mut settings: Value = serde_json::from_slice(&fs::read(self.path(name))?)?;
        settings[key] = value;
        self.write(name, settings)
    }
}

/// The `tokenizer.json` in which each of `words` is a token, and the first stands for all others.
fn tokenizer(words: &[&str]) -> Value {
    let ids: Map<_, _> =
        words.iter().zip(0..).map(|(&word, id)| (word.into(), json!(id))).collect();
    json!({
        "pre_tokenizer": { "type": "Whitespace" },
        "model": { "type": "WordLevel", "vocab": ids, "unk_token": words[0] },
    })
}
