//! The metrics file: CSV with one value a row, so that a metric can first appear at any step.

use crate::error::{Error, Result};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

const HEADER: &str = "step,metric,value";

pub(super) fn io_error(path: &Path) -> impl Fn(io::Error) -> Error {
    |source| Error::Io { path: path.into(), source: source.into() }
}

#[derive(Debug)]
pub(super) struct MetricsFile {
    path: PathBuf,
    file: File,
}

impl MetricsFile {
    /// Keeps the rows of the first `done` steps, shows them to `kept`, and cuts off the rest.
    pub fn open(path: &Path, done: usize, kept: &mut dyn FnMut(usize, &str, f64)) -> Result<Self> {
        let failed = io_error(path);
        let mut file =
            File::options().read(true).append(true).create(true).open(path).map_err(&failed)?;
        let (length, ends_line) =
            if done == 0 { (0, true) } else { replay(&file, path, done, kept)? };
        if length != file.metadata().map_err(&failed)?.len() {
            file.set_len(length).map_err(&failed)?;
        }
        if length == 0 {
            writeln!(file, "{HEADER}").map_err(&failed)?;
        } else if !ends_line {
            writeln!(file).map_err(&failed)?;
        }
        Ok(Self { path: path.into(), file })
    }

    /// One write for a row, so that a killed run leaves every row that it recorded.
    pub fn write(&mut self, step: usize, name: &str, value: f64) -> Result<()> {
        // Most metrics are `f32`s, and their further digits as `f64`s are noise.
        let short = value as f32;
        let value: &dyn std::fmt::Debug = if f64::from(short) == value { &short } else { &value };
        let row = format!("{step},{},{value:?}\n", quoted(name));
        self.file.write_all(row.as_bytes()).map_err(io_error(&self.path))
    }
}

/// Shows `kept` the rows up to step `done`. Returns the bytes that they take, and whether those end
/// a line. A last row that was cut short is not kept.
fn replay(
    file: &File,
    path: &Path,
    done: usize,
    kept: &mut dyn FnMut(usize, &str, f64),
) -> Result<(u64, bool)> {
    let (mut reader, mut text, mut end) = (BufReader::new(file), String::new(), (0, true));
    for number in 1.. {
        text.clear();
        if reader.read_line(&mut text).map_err(io_error(path))? == 0 {
            break;
        }
        let (line, ends_line) = (text.trim_start_matches('\u{feff}').trim(), text.ends_with('\n'));
        match (number, row(line)) {
            (1, _) if line == HEADER => {}
            (2.., Some((step, name, value))) if step <= done => kept(step, &name, value),
            (2.., Some(_)) => break,
            (2.., None) if !ends_line => break,
            (2.., None) if line.is_empty() => {}
            _ => {
                let path = path.display();
                return Err(Error::Format(format!(
                    "{path}: line {number} does not fit `{HEADER}`"
                )));
            }
        }
        end = (end.0 + text.len() as u64, ends_line);
    }
    Ok(end)
}

fn row(line: &str) -> Option<(usize, String, f64)> {
    let (step, rest) = line.split_once(',')?;
    let (name, value) = rest.rsplit_once(',')?;
    Some((step.parse().ok()?, unquoted(name), value.parse().ok()?))
}

/// `name` as a field that a spreadsheet shows as text. A leading `'` is doubled, so that the guard
/// can be taken off again.
fn quoted(name: &str) -> String {
    let guard = if name.trim_start().starts_with(['=', '+', '-', '@', '\'']) { "'" } else { "" };
    format!("\"{guard}{}\"", name.replace('"', "\"\""))
}

fn unquoted(field: &str) -> String {
    let inside = field.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(field);
    inside.strip_prefix('\'').unwrap_or(inside).replace("\"\"", "\"")
}
