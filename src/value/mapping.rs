//! How an op on tensors becomes an op on values: it maps over lists, and its errors are carried.

use super::{Content, Leaf, Value};
use crate::autodiff::Var;
use crate::error::{Error, Result, catch};
use crate::shape::resolve_axis;
use crate::user_line::note_caller;

/// What `code` makes, or else its error as a value.
#[track_caller]
pub(super) fn attempt(code: impl FnOnce() -> Result<Value>) -> Value {
    let _line = note_caller();
    catch(code).unwrap_or_else(Value::error)
}

/// The items of `values` position by position, or the values back if none is a list. A tensor or a
/// list of one stands at every position.
pub(super) fn columns(op: &str, values: Vec<Value>) -> Result<Result<Vec<Vec<Value>>, Vec<Value>>> {
    let mut length = None;
    for value in &values {
        match (&value.0, length) {
            (Content::Error(error), _) => return Err(error.clone()),
            (Content::List { items, .. }, None | Some(1)) => length = Some(items.len()),
            (Content::List { items, .. }, Some(length)) if ![1, length].contains(&items.len()) => {
                let message = format!("{op}: lists of {length} and {} do not pair up", items.len());
                return Err(Error::Shape(message));
            }
            _ => {}
        }
    }
    let Some(length) = length else { return Ok(Err(values)) };
    let mut columns = vec![Vec::new(); length];
    for value in values {
        let mut items: Vec<Value> = value.into_iter().collect();
        if items.len() != length {
            items = vec![items.remove(0); length];
        }
        columns.iter_mut().zip(items).for_each(|(column, item)| column.push(item));
    }
    Ok(Ok(columns))
}

/// `apply` to the tensors that stand at the same place in each of `values`.
fn pair_up(
    op: &str,
    values: Vec<Value>,
    apply: &dyn Fn(Vec<Leaf>) -> Result<Value>,
) -> Result<Value> {
    match columns(op, values)? {
        Ok(columns) => {
            let mut items = Vec::with_capacity(columns.len());
            for column in columns {
                items.push(pair_up(op, column, apply)?);
            }
            Value::from(items).into_result()
        }
        Err(tensors) => apply(tensors.into_iter().map(|x| x.into_leaf(op)).collect::<Result<_>>()?),
    }
}

impl Value {
    /// An op of one or more operands.
    #[track_caller]
    pub(crate) fn combine_all(
        op: &str,
        operands: Vec<Value>,
        apply: impl Fn(Vec<Leaf>) -> Result<Var>,
    ) -> Value {
        let apply = |leaves: Vec<Leaf>| {
            let device = leaves.iter().find_map(|leaf| leaf.device.clone());
            Leaf { device, ..Leaf::new(apply(leaves)?) }.published()
        };
        attempt(|| match operands.is_empty() {
            true => Err(Error::Shape(format!("{op}: the list is empty"))),
            false => pair_up(op, operands, &apply),
        })
    }

    /// An op of `N` operands.
    #[track_caller]
    pub(crate) fn combine<const N: usize>(
        op: &str,
        operands: [Value; N],
        apply: impl Fn([Leaf; N]) -> Result<Var>,
    ) -> Value {
        Self::combine_all(op, operands.into(), |leaves| {
            apply(leaves.try_into().ok().expect("one for each operand"))
        })
    }

    /// An op that makes a value of each tensor.
    #[track_caller]
    pub(crate) fn map_leaves(self, apply: impl Fn(Leaf) -> Result<Value>) -> Value {
        attempt(|| pair_up("", vec![self], &|mut leaves| apply(leaves.remove(0))))
    }

    /// An op of one operand.
    #[track_caller]
    pub(crate) fn map(self, apply: impl Fn(Var) -> Result<Var>) -> Value {
        self.map_leaves(|leaf| Leaf { var: apply(leaf.var)?, number: None, ..leaf }.published())
    }

    /// An op of one operand, which is given the position of `axis`.
    #[track_caller]
    pub(super) fn along(
        self,
        op: &str,
        axis: isize,
        apply: impl Fn(Var, usize) -> Result<Var>,
    ) -> Value {
        self.map(|x| {
            let axis = resolve_axis(op, axis, x.dims())?;
            apply(x, axis)
        })
    }
}
