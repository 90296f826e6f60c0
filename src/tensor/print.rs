//! An array as text, laid out as NumPy does.

use crate::array::Array;
use crate::element::{DType, Element, with_element};
use crate::error::Result;
use crate::shape::Layout;
use std::fmt;

/// An array of more elements than this is abbreviated.
const THRESHOLD: usize = 1000;
/// The positions that an abbreviated axis shows at each end.
const EDGE: usize = 3;
const LINE_WIDTH: usize = 75;
/// The most digits after the point, unless the format asks for another number.
const PRECISION: usize = 8;

/// NumPy's `str`: `[1.  2.5]`. A scalar is written as a Rust number is, with all of its format.
pub fn display(array: &Array, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    if array.rank() > 0 {
        return f.write_str(&text(array, "", 0, f.precision()));
    }
    with_element!(array.dtype(), E => match array.item::<E>() {
        Ok(number) => fmt::Debug::fmt(&number, f),
        Err(error) => write!(f, "<{error}>"),
    })
}

/// NumPy's `repr`: `name([1. , 2.5], shape=[2], dtype=f32)`
pub fn debug(name: &str, array: &Array, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let elements = text(array, ",", name.len() + 1, f.precision());
    write!(f, "{name}({elements}, shape={:?}, dtype={})", array.dims(), array.dtype())
}

fn text(array: &Array, comma: &str, indent: usize, precision: Option<usize>) -> String {
    if array.count() == 0 {
        return "[]".into();
    }
    let abbreviate = array.count() > THRESHOLD;
    match words(array, abbreviate, precision.unwrap_or(PRECISION)) {
        Ok(words) => {
            let mut page =
                Page { text: String::new(), words: words.into_iter(), comma, abbreviate };
            page.block(array.dims(), indent);
            page.text
        }
        Err(error) => format!("<{error}>"),
    }
}

/// The positions to show along an axis. `None` is the gap.
fn shown(size: usize, abbreviate: bool) -> Vec<Option<usize>> {
    match abbreviate && size > 2 * EDGE {
        true => (0..EDGE).map(Some).chain([None]).chain((size - EDGE..size).map(Some)).collect(),
        false => (0..size).map(Some).collect(),
    }
}

/// Only the elements that are shown leave the device.
fn read<E: Element>(array: &Array, part: Layout, abbreviate: bool) -> Result<Vec<E>> {
    if !abbreviate || part.dims.iter().all(|&size| size <= 2 * EDGE) {
        return array.clone().view(part).to_vec();
    }
    let axis = part.dims.iter().position(|&size| size > 1).expect("one axis is long");
    let mut values = Vec::new();
    for position in shown(part.dims[axis], true).into_iter().flatten() {
        values.extend(read::<E>(array, part.sliced(axis, position, 1, 1), true)?);
    }
    Ok(values)
}

/// The elements that are shown, all at one width.
fn words(array: &Array, abbreviate: bool, precision: usize) -> Result<Vec<String>> {
    fn plain(values: Vec<impl ToString>) -> Vec<String> {
        values.iter().map(ToString::to_string).collect()
    }
    let whole = *array.layout();
    let words = match array.dtype() {
        dtype if dtype.is_float() => floats(&read(array, whole, abbreviate)?, dtype, precision),
        DType::Bool => plain(read::<bool>(array, whole, abbreviate)?),
        _ => plain(read::<i64>(array, whole, abbreviate)?),
    };
    let width = words.iter().map(String::len).max().unwrap_or(0);
    Ok(words.iter().map(|word| format!("{word:>width$}")).collect())
}

/// With their points in line, and no more digits than tell each from its neighbours in `dtype`.
fn floats(values: &[f64], dtype: DType, precision: usize) -> Vec<String> {
    let sizes = || values.iter().map(|x| x.abs()).filter(|x| x.is_finite() && *x > 0.0);
    let least = sizes().fold(f64::INFINITY, f64::min);
    let most = sizes().fold(0.0, f64::max);
    let scientific = most >= 1e8 || least < 1e-4 || most / least > 1e3;
    let write = |x: f64, digits: usize| match scientific {
        true => format!("{x:.digits$e}"),
        false => format!("{x:.digits$}"),
    };
    let read =
        |word: String| word.parse().map(|x: f64| with_element!(dtype, E => x.to::<E>().to()));
    let needed = |x: f64| {
        let rounded: Result<f64, _> = read(write(x, precision));
        (0..precision).find(|&digits| read(write(x, digits)) == rounded).unwrap_or(precision)
    };
    let finite = values.iter().filter(|x| x.is_finite());
    let longest = finite.map(|&x| needed(x)).max().unwrap_or(0);
    let word = |&x: &f64| {
        if !x.is_finite() {
            return x.to_string().to_lowercase();
        }
        let digits = if scientific { longest } else { needed(x) };
        let word = write(x, digits);
        let point = if digits == 0 { "." } else { "" };
        match word.split_once('e') {
            Some((mantissa, exponent)) => {
                let exponent: i32 = exponent.parse().expect("an exponent is an integer");
                format!("{mantissa}{point}e{exponent:+03}")
            }
            None => format!("{word}{point}{}", " ".repeat(longest - digits)),
        }
    };
    values.iter().map(word).collect()
}

struct Page<'a> {
    text: String,
    words: std::vec::IntoIter<String>,
    comma: &'a str,
    abbreviate: bool,
}

impl Page<'_> {
    /// Writes the next block of `dims`, whose bracket stands in column `indent`.
    fn block(&mut self, dims: &[usize], indent: usize) {
        let Some((&size, inner)) = dims.split_first() else {
            return self.text.extend(self.words.next());
        };
        self.text.push('[');
        let mut column = indent + 1;
        for (n, position) in shown(size, self.abbreviate).into_iter().enumerate() {
            let next = position.and(self.words.as_slice().first());
            let width = next.map_or("...".len(), String::len) + self.comma.len() + 1;
            if n > 0 {
                self.text += self.comma;
                // Rows go on lines of their own, and each further axis adds a blank line.
                let breaks = inner.len().max((column + width > LINE_WIDTH).into());
                if breaks > 0 {
                    column = indent + 1;
                    self.text.truncate(self.text.trim_end().len());
                    self.text += &("\n".repeat(breaks) + &" ".repeat(indent));
                }
                self.text.push(' ');
            }
            match position {
                Some(_) => self.block(inner, indent + 1),
                None => self.text += "...",
            }
            column += width;
        }
        self.text.push(']');
    }
}
