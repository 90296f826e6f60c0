//! The metrics file: CSV with one value a row, so that a metric can first appear at any step.

use super::history::{COLUMNS, Columns, History};
use crate::backend::fallible;
use crate::error::{Error, Result};
use crate::io::{about, atomic};
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub(super) fn io_error(path: &Path) -> impl Fn(io::Error) -> Error {
    |source| Error::Io { path: path.into(), source: source.into() }
}

#[derive(Debug)]
pub(super) struct MetricsFile {
    path: PathBuf,
    file: File,
    columns: Columns,
}

impl MetricsFile {
    /// Keeps the rows of the first `done` steps, shows them to `kept`, and removes the others.
    pub fn open(path: &Path, done: usize, kept: &mut dyn FnMut(usize, &str, f64)) -> Result<Self> {
        about(path, || {
            let open = || File::options().append(true).create(true).open(path);
            let mut file = open()?;
            let length = file.metadata()?.len();
            let text = match done > 0 && length > 0 {
                true => fallible::read_to_end(File::open(path)?, length)?,
                false => Vec::new(),
            };
            let history = History::read(&text, done)?;
            match &history.kept[..] {
                [] if length == 0 => {}
                [] => file.set_len(0)?,
                [start] if start.start == 0 => file.set_len(start.end as u64)?,
                // The rows are not in the order of their steps.
                parts => {
                    atomic::replace(path, |new| {
                        Ok(parts.iter().try_for_each(|part| new.write_all(&text[part.clone()]))?)
                    })?;
                    file = open()?;
                }
            }
            match history.kept.last() {
                None => writeln!(file, "{}", COLUMNS.join(","))?,
                Some(last) if text[last.end - 1] != b'\n' => writeln!(file)?,
                Some(_) => {}
            }
            for (name, values) in &history.metrics {
                values.iter().for_each(|&(step, value)| kept(step, name, value));
            }
            Ok(Self { path: path.into(), file, columns: history.columns })
        })
    }

    /// One write for a row, so that a killed run leaves every row that it recorded. If the value
    /// was given as an `f32`, it is written with the digits of one.
    pub fn write(&mut self, step: usize, name: &str, value: f64, was_f32: bool) -> Result<()> {
        let mut fields = vec![String::new(); self.columns.count];
        fields[self.columns.step] = step.to_string();
        fields[self.columns.metric] = quoted(name);
        // A count keeps all its digits: the shortest form of an `f32` would round 2²⁴ or more.
        fields[self.columns.value] = match was_f32 && value.fract() != 0.0 {
            true => format!("{:?}", value as f32),
            false => format!("{value:?}"),
        };
        let row = fields.join(&self.columns.separator.to_string()) + "\n";
        self.file.write_all(row.as_bytes()).map_err(io_error(&self.path))
    }
}

/// `name` as a field that a spreadsheet shows as text. A leading `'` is doubled, so that the guard
/// can be taken off again.
fn quoted(name: &str) -> String {
    let guard = if name.trim_start().starts_with(['=', '+', '-', '@', '\'']) { "'" } else { "" };
    format!("\"{guard}{}\"", name.replace('"', "\"\""))
}
