//! A table of a model's tensors.

use crate::autodiff::IdMap;
use crate::module::{Kind, ParamInfo, Params};
use std::fmt;

/// Prints as a table of a model's tensors, with totals in which a tied tensor counts once.
///
/// ```
/// # use shapegrad::prelude::*;
/// let model: Linear<784, 10> = Cpu::default().build();
/// let table = "\
/// tensor  shape      type  count  kind
/// weight  [10, 784]  f32   7,840  trainable
/// bias    [10]       f32      10  trainable
/// 7,850 trainable, 0 frozen, 0 in buffers; 31,400 bytes";
/// assert_eq!(Summary::of(&model).to_string(), table);
/// ```
#[derive(Clone, Debug)]
pub struct Summary(Vec<ParamInfo>);

impl Summary {
    /// The summary of `model` as it is now.
    pub fn of(model: &(impl Params + ?Sized)) -> Self {
        Self(model.params())
    }
}

/// `1,234,567`
fn grouped(number: usize) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", grouped(thousands), number % 1000),
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = vec![["tensor", "shape", "type", "count", "kind"].map(String::from)];
        let (mut first_paths, mut totals, mut bytes) = (IdMap::default(), [0; 3], 0);
        for ParamInfo { path, kind, dims, dtype, id } in &self.0 {
            let (path, count) = (path.escape_debug().to_string(), dims.iter().product());
            let (total, name) = match kind {
                Kind::Trainable => (&mut totals[0], "trainable"),
                Kind::Frozen => (&mut totals[1], "frozen"),
                Kind::Buffer => (&mut totals[2], "buffer"),
            };
            let kind = first_paths.get(id).map(|first| format!("same as {first}"));
            let kind = kind.unwrap_or_else(|| {
                first_paths.insert(*id, path.clone());
                (*total, bytes) = (*total + count, bytes + count * dtype.size());
                name.into()
            });
            rows.push([path, format!("{dims:?}"), dtype.to_string(), grouped(count), kind]);
        }
        let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
        let [w0, w1, w2, w3] = [0, 1, 2, 3].map(|column| width(column).unwrap_or(0));
        for [path, shape, dtype, count, kind] in &rows {
            writeln!(f, "{path:w0$}  {shape:w1$}  {dtype:w2$}  {count:>w3$}  {kind}")?;
        }
        let ([trainable, frozen, buffers], bytes) = (totals.map(grouped), grouped(bytes));
        write!(f, "{trainable} trainable, {frozen} frozen, {buffers} in buffers; {bytes} bytes")
    }
}
