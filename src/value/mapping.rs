//! How an op on tensors becomes an op on values: it maps over lists, and its errors are carried.

use super::{Content, Leaf, Value};
use crate::autodiff::Var;
use crate::error::{Error, Result, catch};
use crate::shape::resolve_axis;
use crate::user_line::note_caller;
use std::{cell::RefCell, collections::VecDeque};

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

// The bodies of the methods below, which are neither generic nor inlined, so that they are compiled once.

#[track_caller]
#[inline(never)]
fn combine_all(op: &str, operands: Vec<Value>, apply: &dyn Fn(Vec<Leaf>) -> Result<Var>) -> Value {
    let apply = |leaves: Vec<Leaf>| {
        let device = leaves.iter().find_map(|leaf| leaf.device.clone());
        Leaf { device, ..Leaf::new(apply(leaves)?) }.published()
    };
    attempt(|| match operands.is_empty() {
        true => Err(Error::Shape(format!("{op}: the list is empty"))),
        false => pair_up(op, operands, &apply),
    })
}

#[track_caller]
#[inline(never)]
fn map_leaves(x: Value, apply: &dyn Fn(Leaf) -> Result<Value>) -> Value {
    attempt(|| pair_up("", vec![x], &|mut leaves| apply(leaves.remove(0))))
}

#[track_caller]
#[inline(never)]
fn map(x: Value, apply: &dyn Fn(Var) -> Result<Var>) -> Value {
    map_leaves(x, &|leaf| Leaf { var: apply(leaf.var)?, number: None, ..leaf }.published())
}

#[track_caller]
#[inline(never)]
fn along(x: Value, op: &str, axis: isize, apply: &dyn Fn(Var, usize) -> Result<Var>) -> Value {
    map(x, &|x| resolve_axis(op, axis, x.dims()).and_then(|axis| apply(x, axis)))
}

impl Value {
    /// An op of one or more operands.
    #[track_caller]
    pub(crate) fn combine_all(
        op: &str,
        operands: Vec<Value>,
        apply: impl Fn(Vec<Leaf>) -> Result<Var>,
    ) -> Value {
        combine_all(op, operands, &apply)
    }

    /// An op of `N` operands.
    #[track_caller]
    pub(crate) fn combine<const N: usize>(
        op: &str,
        operands: [Value; N],
        apply: impl Fn([Leaf; N]) -> Result<Var>,
    ) -> Value {
        combine_all(op, operands.into(), &|leaves| {
            apply(leaves.try_into().ok().expect("one for each operand"))
        })
    }

    /// An op that makes a value of each tensor.
    #[track_caller]
    pub(crate) fn map_leaves(self, apply: impl Fn(Leaf) -> Result<Value>) -> Value {
        map_leaves(self, &apply)
    }

    /// An op of one operand.
    #[track_caller]
    pub(crate) fn map(self, apply: impl Fn(Var) -> Result<Var>) -> Value {
        map(self, &apply)
    }

    /// An op of one operand, which is given the position of `axis`.
    #[track_caller]
    pub(super) fn along(
        self,
        op: &str,
        axis: isize,
        apply: impl Fn(Var, usize) -> Result<Var>,
    ) -> Value {
        along(self, op, axis, &apply)
    }

    /// The same for an op of two results, each of which has the structure of this value.
    #[track_caller]
    pub(super) fn along_to_pair(
        self,
        op: &str,
        axis: isize,
        apply: &dyn Fn(Var, usize) -> Result<(Var, Var)>,
    ) -> (Value, Value) {
        let seconds = RefCell::new(VecDeque::new());
        let first = along(self, op, axis, &|x, axis| {
            let (first, second) = apply(x, axis)?;
            seconds.borrow_mut().push_back(second);
            Ok(first)
        });
        let next = |_| Ok(seconds.borrow_mut().pop_front().expect("each first has a second"));
        (first.clone(), map(first, &next))
    }
}
