//! Rotary position embedding: pairs of features turn by an angle that grows with the position.

use crate::array::{Array, Place};
use crate::autodiff::{Record, Save, Var};
use crate::element::DType;
use crate::error::{Error, OrPanic, Result};
use crate::graph::hooks;
use crate::kernel::{Binary, Formula, Operand};
use crate::ops::index::index_select;
use std::ops::Range;

/// A table has at least this many positions, so that generation seldom makes a new one.
const AHEAD: usize = 256;

/// All that a table depends on, but its positions.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Settings {
    base: f64,
    interleaved: bool,
    width: usize,
    dtype: DType,
    place: Place,
}

/// `[positions, width]` factors, such that the rotation is `x * cos + partner(x) * sin`.
#[derive(Debug)]
pub struct Table {
    settings: Settings,
    positions: Range<usize>,
    cos: Array,
    sin: Array,
}

impl Settings {
    /// The angle by which each feature turns from one position to the next. The first of a pair has it
    /// negated, which gives its sine the minus sign.
    fn frequencies(self) -> Vec<f64> {
        let half = self.width / 2;
        let frequency = |feature: usize| {
            let (pair, side) = if self.interleaved {
                (feature / 2, feature % 2)
            } else {
                (feature % half, feature / half)
            };
            [-1.0, 1.0][side] * self.base.powf(-(pair as f64) / half as f64)
        };
        (0..self.width).map(frequency).collect()
    }
}

impl Table {
    /// The angles are worked out in `f64`, since `f32` would lose a late position's phase.
    fn new(settings: Settings, positions: Range<usize>) -> Result<Self> {
        let Settings { width, dtype, place, .. } = settings;
        let frequencies = settings.frequencies();
        let tabulate = |function: fn(f64) -> f64| {
            let entry = |n| function((positions.start + n / width) as f64 * frequencies[n % width]);
            Array::from_fn(place, &[positions.len(), width], entry).map(|table| table.cast(dtype))
        };
        Ok(Self { cos: tabulate(f64::cos)?, sin: tabulate(f64::sin)?, settings, positions })
    }
}

/// The definition, which needs no table and so holds for any number of positions.
fn composed(x: Var, offset: usize, settings: Settings) -> Result<Var> {
    let Settings { interleaved, width, dtype, place, .. } = settings;
    let (last, given) = (x.rank() - 1, x.dtype());
    let positions = x.arange(x.dims()[last - 1]).cast(DType::F64) + offset as f64;
    let frequencies = Array::from_slice(place, &[width], &settings.frequencies())?;
    let angles = positions.unsqueeze(1) * Var::from(frequencies);
    // Within one turn, `f32` keeps the phase.
    let angles = angles.with_scalar(Binary::Fmod, std::f64::consts::TAU.into()).cast(dtype);
    let partner = |n: usize| (if interleaved { n ^ 1 } else { (n + width / 2) % width }) as i64;
    let x = x.widen();
    let partners = index_select(x.clone(), Array::from_fn(place, &[width], partner)?.into(), last)?;
    Ok(x.mul_add(angles.clone().cos(), partners * angles.sin()).cast(given))
}

/// Rotates `[.., positions, width]`, whose first position is `offset`. `cache` keeps the table
/// from call to call.
pub fn rotary(
    x: Var,
    offset: usize,
    base: f64,
    interleaved: bool,
    cache: &mut Option<Table>,
) -> Result<Var> {
    let dims = *x.dims();
    let (len, width) = match dims[..] {
        [.., len, width] if width.is_multiple_of(2) => (len, width),
        _ => {
            let message = format!("rotary: shape {dims:?} must end in positions and an even width");
            return Err(Error::Shape(message));
        }
    };
    if !(base > 0.0 && base.is_finite()) {
        return Err(Error::Argument(format!("rotary: the base must be above 0, not {base}")));
    }
    let Some(end) = offset.checked_add(len.max(AHEAD)) else {
        return Err(Error::Argument(format!("rotary: the offset {offset} is too large")));
    };
    if dims.count() == 0 {
        return Ok(x);
    }
    let (dtype, place) = (x.dtype().working(), x.array().place());
    let settings = Settings { base, interleaved, width, dtype, place };
    if hooks::is_exporting() {
        return composed(x, offset, settings);
    }
    cache.take_if(|Table { settings: old, positions, .. }| {
        *old != settings || offset < positions.start || offset + len > positions.end
    });
    let table = match cache {
        Some(table) => table,
        None => cache.insert(Table::new(settings, offset..end)?),
    };
    let first = offset - table.positions.start;
    let [cos, sin] =
        [&table.cos, &table.sin].map(|factors| factors.clone().slice(0, first, len, 1));
    Ok(rotate(x, cos, sin, interleaved))
}

/// `x` in the working type, with the two features of each pair swapped.
fn partners(x: &Array, interleaved: bool) -> Array {
    let (last, layout) = (x.rank() - 1, x.layout().packed());
    let half = x.dims()[last] / 2;
    // From the first feature of a pair to the second, and from one pair to the next.
    let (gap, step) = if interleaved { (1, 2) } else { (half, 1) };
    let mut y = Array::empty(x.place(), layout, x.dtype().working()).or_panic();
    for (to, from) in [(0, gap), (gap, 0)] {
        y.write(layout.sliced(last, to, half, step), x.clone().slice(last, from, half, step));
    }
    y
}

/// A rotation's gradient is the rotation back.
fn rotate(x: Var, cos: Array, sin: Array, interleaved: bool) -> Var {
    let (record, dtype) = (Record::of("rotary", [&x], Save::Nothing), x.dtype());
    let across = partners(x.array(), interleaved).binary(Binary::Mul, sin.clone());
    let mut operands = [x.into_array(), cos.clone(), across].map(Operand::Owned);
    record.finish(Array::map(Formula::MulAdd, &mut operands, dtype, dtype), move |_, dy| {
        [Some(rotate(dy, cos.clone(), sin.clone().binary(Binary::Mul, -1), interleaved))]
    })
}
