//! Texts from a CSV file or a plain one, as people and spreadsheets save them.

use crate::repository::at;
use csv::{ReaderBuilder, StringRecord, Trim};
use shapegrad::prelude::*;
use std::path::Path;

/// Spreadsheets use semicolons where the comma is the decimal mark.
const DELIMITERS: [u8; 3] = [b',', b';', b'\t'];

/// A text and the name of its class.
#[derive(Clone, Debug, PartialEq)]
pub struct Example {
    /// What is to be classified.
    pub text: String,
    /// The right answer.
    pub label: String,
}

/// The rows under the header that has the columns `text` and `label`, in upper or lower case.
/// Other columns, blank rows and a title above the header are passed over.
pub fn read(path: &Path, text: &str, label: &str) -> Result<Vec<Example>, Error> {
    parse(&read_text(path)?, [text, label]).map_err(at(path))
}

/// The contents of a file in UTF-8, or in UTF-16 with a byte order mark.
fn read_text(path: &Path) -> Result<String, Error> {
    let bytes = std::fs::read(path).map_err(at(path))?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.replace("\r\n", "\n")),
        _ => Err(at(path)("this is not Unicode text; save it as UTF-8")),
    }
}

/// `texts`, and after them each line of `file`. It is an error if that is none.
pub fn with_lines(mut texts: Vec<String>, file: Option<&Path>) -> Result<Vec<String>, Error> {
    if let Some(path) = file {
        texts.extend(read_text(path)?.lines().map(String::from));
    }
    if texts.is_empty() { Err("there is no text; give some, or a --file")? } else { Ok(texts) }
}

fn parse(contents: &str, names: [&str; 2]) -> Result<Vec<Example>, String> {
    let columns = |row: &StringRecord| {
        names.map(|name| row.iter().position(|cell| cell.to_lowercase() == name.to_lowercase()))
    };
    for delimiter in DELIMITERS {
        let mut rows = rows(contents, delimiter);
        while let Some(header) = rows.next() {
            if let [Some(text), Some(label)] = columns(&header) {
                return rows.map(|row| example(contents, &header, &row, [text, label])).collect();
            }
        }
    }
    let first_rows =
        DELIMITERS.into_iter().filter_map(|delimiter| rows(contents, delimiter).next());
    let header = first_rows.max_by_key(StringRecord::len).ok_or("the file is empty")?;
    let missing = names[usize::from(columns(&header)[0].is_some())];
    let found: Vec<&str> = header.iter().collect();
    Err(format!("there is no column `{missing}`; the first row has {found:?}"))
}

/// The rows that are not blank, with no spaces around their cells.
fn rows(contents: &str, delimiter: u8) -> impl Iterator<Item = StringRecord> {
    let mut reader = ReaderBuilder::new();
    reader.delimiter(delimiter).has_headers(false).flexible(true).trim(Trim::All);
    let rows = reader.from_reader(contents.as_bytes()).into_records();
    rows.map(|row| row.expect("text in memory can be read, and rows may have any length"))
        .filter(|row| !row.iter().all(str::is_empty))
}

fn example(
    contents: &str,
    header: &StringRecord,
    row: &StringRecord,
    [text, label]: [usize; 2],
) -> Result<Example, String> {
    // A row's position is before any empty lines above it.
    let line = row.position().map_or(0, |start| {
        let rest = contents.bytes().skip(start.byte() as usize);
        start.line() as usize + rest.take_while(|&byte| byte == b'\n').count()
    });
    if row.iter().skip(header.len()).any(|cell| !cell.is_empty()) {
        Err(format!("line {line} has more cells than the header; put its text in quotes"))?;
    }
    let cell = |column: usize| match row.get(column) {
        None | Some("") => Err(format!("line {line} has nothing under `{}`", &header[column])),
        Some(cell) => Ok(cell.to_string()),
    };
    // A quote that is never closed takes the rest of the file for its cell.
    let last = row.iter().next_back().unwrap_or_default();
    if last.contains('\n') && contents.trim_end().ends_with(last) {
        Err(format!("line {line} opens a quote that is never closed"))?;
    }
    Ok(Example { text: cell(text)?, label: cell(label)? })
}
