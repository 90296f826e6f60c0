//! Printing.

use super::{Content, Value};
use crate::tensor::print;
use std::fmt;

/// A tensor as in NumPy, a list as `(a, b)`, and an error as `error: ` and its message.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Content::Tensor(leaf) => print::display(leaf.var.array(), f),
            Content::List { items, .. } => {
                f.write_str("(")?;
                for (n, item) in items.iter().enumerate() {
                    f.write_str(if n == 0 { "" } else { ", " })?;
                    item.fmt(f)?;
                }
                f.write_str(")")
            }
            Content::Error(error) => write!(f, "error: {error}"),
        }
    }
}

/// With each tensor's shape and element type.
impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Content::Tensor(leaf) => print::debug("Value", leaf.var.array(), f),
            Content::List { items, .. } => f.debug_list().entries(items).finish(),
            Content::Error(error) => f.debug_tuple("Error").field(error).finish(),
        }
    }
}
