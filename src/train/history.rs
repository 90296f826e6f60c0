//! Reading the metrics file of a run that resumes. A spreadsheet or pandas may have saved it since.

use crate::backend::fallible;
use crate::error::{Error, Result};
use csv::{ByteRecord, Reader, ReaderBuilder};
use std::collections::HashMap;
use std::ops::Range;

pub(super) const COLUMNS: [&str; 3] = ["step", "metric", "value"];
/// The header is looked for in this many bytes, so a large file of another kind is not parsed.
const HEADER_LIMIT: usize = 1 << 16;

/// Where each of [`COLUMNS`] is, among `count` columns, and what stands between them.
#[derive(Clone, Copy, Debug)]
pub(super) struct Columns {
    pub step: usize,
    pub metric: usize,
    pub value: usize,
    pub count: usize,
    pub separator: char,
}

struct Row<'a> {
    step: usize,
    name: &'a str,
    value: f64,
}

impl Columns {
    /// From the header of `text`. With no text, they are those of a new file.
    fn of(text: &[u8]) -> Result<Self> {
        let split_at = |separator: char| {
            let start = &text[..text.len().min(HEADER_LIMIT)];
            let Some(header) = reader(start, separator).into_byte_records().next() else {
                return Some(Self {
                    step: 0,
                    metric: 1,
                    value: 2,
                    count: COLUMNS.len(),
                    separator,
                });
            };
            let header = header.ok()?;
            let [step, metric, value] = COLUMNS.map(str::as_bytes).map(|name| {
                header.iter().position(|field| field.trim_ascii().eq_ignore_ascii_case(name))
            });
            Some(Self {
                step: step?,
                metric: metric?,
                value: value?,
                count: header.len(),
                separator,
            })
        };
        [',', ';', '\t'].into_iter().find_map(split_at).ok_or_else(|| {
            Error::Format(format!(
                "line 1 is not the header `{}`; if this is a metrics file, save it as CSV in \
                 UTF-8, with the header first",
                COLUMNS.join(",")
            ))
        })
    }

    /// The row in `record`, unless its step is after `done`. The error says what is wrong with it.
    fn row(self, record: &ByteRecord, done: usize) -> Result<Option<Row<'_>>, String> {
        let field = |column: usize| match record.get(column).map(str::from_utf8) {
            Some(Ok(text)) => Ok(text),
            Some(Err(_)) => Err("the text is not UTF-8; save the file as UTF-8".to_string()),
            None => Err(format!("there are {} fields, and not {}", record.len(), self.count)),
        };
        // pandas writes `1.0` for a step once its column has had a gap, and nothing for a NaN.
        let step = field(self.step)?.trim();
        let step = (step.strip_suffix(".0").unwrap_or(step).parse())
            .map_err(|_| format!("the step {step:?} is not a whole number"))?;
        if step > done {
            return Ok(None);
        }
        if !record.iter().skip(self.count).all(is_blank) {
            return Err(format!("there are {} fields, and not {}", record.len(), self.count));
        }
        let value = match field(self.value)?.trim() {
            "" => f64::NAN,
            text => text.parse().map_err(|_| {
                format!("the value {text:?} is not a plain number, such as 1234.5 or 1e-3")
            })?,
        };
        // A name keeps its spaces, unless the row has them after each separator.
        let name = match field(self.metric)? {
            name if field(self.value)?.starts_with(' ') => name.trim().trim_matches('"'),
            name => name,
        };
        Ok(Some(Row { step, name: name.strip_prefix('\'').unwrap_or(name), value }))
    }
}

fn reader(text: &[u8], separator: char) -> Reader<&[u8]> {
    ReaderBuilder::new()
        .delimiter(separator as u8)
        .has_headers(false)
        .flexible(true)
        .from_reader(text)
}

fn is_blank(field: &[u8]) -> bool {
    field.trim_ascii().is_empty()
}

fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\r' | b'\n')
}

/// What a metrics file has of the steps that are done.
pub(super) struct History {
    pub columns: Columns,
    /// The bytes of the header and of those steps' rows. A file with no header has none.
    pub kept: Vec<Range<usize>>,
    /// Each metric's steps and values, in the order of the steps.
    pub metrics: Vec<(String, Vec<(usize, f64)>)>,
}

impl History {
    /// The rows of `text` up to step `done`, wherever they stand. A last row that was cut short is
    /// left out, and any other that cannot be read is an error.
    pub fn read(text: &[u8], done: usize) -> Result<Self> {
        let columns = Columns::of(text)?;
        let mut history = Self { columns, kept: Vec::new(), metrics: Vec::new() };
        let mut reader = reader(text, columns.separator);
        let (mut record, mut positions) = (ByteRecord::new(), HashMap::new());
        let ends_in_a_gap = text.ends_with(&[columns.separator as u8]);
        let mut end = 0;
        while reader.read_byte_record(&mut record).map_err(|why| Error::Format(why.to_string()))? {
            // A row's bytes take in the empty lines after it.
            let (start, last) = (end, reader.position().byte() as usize);
            end = last + text[last..].iter().take_while(|byte| is_line_end(byte)).count();
            let refuse = |cause: String| {
                let line = 1 + text[..start].iter().filter(|&&byte| byte == b'\n').count();
                Error::Format(format!("line {line}: {cause}"))
            };
            let is_header = start == 0;
            if !is_header && !record.iter().all(is_blank) {
                let is_unfinished = !text[start..].iter().any(is_line_end);
                let name = record.get(columns.metric).unwrap_or_default();
                match columns.row(&record, done) {
                    Ok(Some(row)) if is_unfinished && row.value.is_nan() && ends_in_a_gap => break,
                    Ok(Some(row)) => history.add(row, &mut positions)?,
                    Ok(None) if !name.iter().any(is_line_end) => continue,
                    // An open quote takes in the rows that follow, and those may be ones to keep.
                    Ok(None) => return Err(refuse("a quote is not closed".into())),
                    Err(_) if is_unfinished => break,
                    Err(cause) => return Err(refuse(cause)),
                }
            }
            match history.kept.last_mut() {
                Some(previous) if previous.end == start => previous.end = end,
                _ => fallible::push(&mut history.kept, start..end)?,
            }
        }
        for (_, values) in &mut history.metrics {
            values.sort_unstable_by_key(|&(step, _)| step);
        }
        Ok(history)
    }

    /// `positions` has the place of each name in `metrics`.
    fn add(&mut self, row: Row<'_>, positions: &mut HashMap<String, usize>) -> Result<()> {
        let position = *positions.entry(row.name.into()).or_insert(self.metrics.len());
        if position == self.metrics.len() {
            fallible::push(&mut self.metrics, (row.name.into(), Vec::new()))?;
        }
        fallible::push(&mut self.metrics[position].1, (row.step, row.value))
    }
}
