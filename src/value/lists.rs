//! Making lists, taking them apart, and regrouping them.

use super::mapping::{attempt, columns};
use super::{Content, Value};
use crate::backend::fallible;
use crate::error::{Error, Result};
use crate::shape::Dims;
use std::{slice, vec};

/// The structure of a [`Value`], down to the sizes of its tensors.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ValueShape {
    /// A tensor with these sizes.
    Tensor(Vec<usize>),
    /// A list with items of these shapes.
    List(Vec<ValueShape>),
}

pub(super) fn too_deep() -> Error {
    Error::Argument(format!("lists are nested more than {} deep", Value::MAX_DEPTH))
}

impl ValueShape {
    /// Adds the number of elements in each tensor to `counts`. Lists may nest `room` deep.
    fn count(&self, room: usize, counts: &mut Vec<usize>) -> Result<()> {
        match self {
            Self::Tensor(dims) => Dims::checked(dims).map(|dims| counts.push(dims.count())),
            Self::List(items) => {
                let room = room.checked_sub(1).ok_or_else(too_deep)?;
                items.iter().try_for_each(|item| item.count(room, counts))
            }
        }
    }

    fn fill(&self, parts: &mut vec::IntoIter<Value>) -> Value {
        match self {
            Self::Tensor(dims) => parts.next().unwrap_or_default().reshape(dims),
            Self::List(items) => items.iter().map(|item| item.fill(parts)).collect(),
        }
    }
}

/// A list, or the first error among the items.
impl From<Vec<Value>> for Value {
    fn from(items: Vec<Value>) -> Self {
        let mut depth = 1;
        for item in &items {
            match &item.0 {
                Content::Tensor(_) => {}
                Content::List { depth: inner, .. } => depth = depth.max(inner + 1),
                Content::Error(_) => return item.clone(),
            }
        }
        match depth <= Self::MAX_DEPTH {
            true => Self(Content::List { items, depth }),
            false => Self::error(too_deep()),
        }
    }
}

/// A list, or the first error among the items.
impl<V: Into<Value>> FromIterator<V> for Value {
    fn from_iter<I: IntoIterator<Item = V>>(items: I) -> Self {
        fallible::collect(items.into_iter().map(Into::into)).map_or_else(Self::error, Self::from)
    }
}

/// The items of a list. A tensor or an error gives itself, once.
impl IntoIterator for Value {
    type Item = Value;
    type IntoIter = vec::IntoIter<Value>;

    fn into_iter(self) -> Self::IntoIter {
        match self.0 {
            Content::List { items, .. } => items.into_iter(),
            _ => vec![self].into_iter(),
        }
    }
}

impl<'a> IntoIterator for &'a Value {
    type Item = &'a Value;
    type IntoIter = slice::Iter<'a, Value>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

/// Lists. To these methods a tensor is a list of one.
impl Value {
    /// The items. A tensor or an error gives itself, once.
    pub fn iter(&self) -> slice::Iter<'_, Value> {
        match &self.0 {
            Content::List { items, .. } => items.iter(),
            _ => slice::from_ref(self).iter(),
        }
    }

    /// The number of items that [`iter`](Self::iter) gives.
    pub fn len(&self) -> usize {
        self.iter().len()
    }

    /// Whether it is the empty list.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The number of tensors, at any depth. An error has none.
    pub fn num_tensors(&self) -> usize {
        self.leaves().map_or(0, |leaves| leaves.len())
    }

    /// The number of elements in all the tensors. An error has none.
    pub fn num_elements(&self) -> usize {
        let counts =
            self.leaves().unwrap_or_default().into_iter().map(|leaf| leaf.var.dims().count());
        counts.fold(0, usize::saturating_add)
    }

    /// The structure and the sizes, or the error that it carries.
    pub fn shape(&self) -> Result<ValueShape, Error> {
        match &self.0 {
            Content::Tensor(leaf) => Ok(ValueShape::Tensor(leaf.var.dims().to_vec())),
            Content::List { items, .. } => {
                items.iter().map(Self::shape).collect::<Result<_>>().map(ValueShape::List)
            }
            Content::Error(error) => Err(error.clone()),
        }
    }

    /// One list of these items and then those of `other`. It takes time for those alone.
    pub fn merge(self, other: impl Into<Value>) -> Value {
        let parts = |value: Value| match value.0 {
            Content::List { items, depth } => Ok((items, depth)),
            Content::Tensor(_) => Ok((vec![value], 1)),
            Content::Error(error) => Err(error),
        };
        let other = other.into();
        attempt(|| {
            let (mut items, depth) = parts(self)?;
            let (more, other_depth) = parts(other)?;
            fallible::reserve(&mut items, more.len())?;
            items.extend(more);
            Ok(Self(Content::List { items, depth: depth.max(other_depth) }))
        })
    }

    /// One list of all the tensors, depth first.
    pub fn flatten_list(self) -> Value {
        let tensor = |leaf: &super::Leaf| Self(Content::Tensor(leaf.clone()));
        self.leaves().map_or_else(Self::error, |leaves| leaves.into_iter().map(tensor).collect())
    }

    /// Swaps the two outer levels: item `j` of item `i` becomes item `i` of item `j`. The inner
    /// lists pair up as in any op.
    pub fn zip(self) -> Value {
        match columns("zip", self.into_iter().collect()) {
            Ok(Ok(columns)) => columns.into_iter().collect(),
            Ok(Err(tensors)) if tensors.is_empty() => Self::default(),
            Ok(Err(tensors)) => [tensors].into_iter().collect(),
            Err(error) => Self::error(error),
        }
    }

    /// Regroups the items into lists of `size`. The last may be shorter.
    #[track_caller]
    pub fn chunks(self, size: usize) -> Value {
        attempt(|| match (self.into_result()?, size) {
            (_, 0) => Err(Error::Argument("chunks: the size is 0".into())),
            (list, _) => Ok(list.iter().as_slice().chunks(size).map(<[Value]>::to_vec).collect()),
        })
    }

    /// All the elements, in order and in their common type, as a value of this `shape`. Gradients
    /// flow through.
    ///
    /// ```
    /// # use shapegrad::prelude::*;
    /// let ragged: Value = [vec![1.0f32], vec![2.0, 3.0]].into_iter().collect();
    /// let flat = ragged.clone().rebuild(&ValueShape::Tensor(vec![3]));
    /// assert_eq!(flat.rebuild(&ragged.shape()?).to_string(), "([1.], [2. 3.])");
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn rebuild(self, shape: &ValueShape) -> Value {
        attempt(|| {
            let value = self.into_result()?;
            let mut counts = Vec::new();
            shape.count(Self::MAX_DEPTH, &mut counts)?;
            let needed = counts.iter().fold(0usize, |total, &count| total.saturating_add(count));
            if needed != value.num_elements() {
                let message = format!(
                    "rebuild: {} elements do not fill a shape of {needed}",
                    value.num_elements()
                );
                return Err(Error::Shape(message));
            }
            let tensors = value.flatten_list();
            let tensors = if tensors.is_empty() { Self::from(Vec::<f32>::new()) } else { tensors };
            let traced = tensors.is_traced();
            let lines = tensors.map(|x| {
                Ok(crate::ops::movement::flatten(x.traced_if(traced, "rebuild", "a tensor"), 0))
            });
            Ok(shape.fill(&mut lines.concat(0).split(0, &counts).into_result()?.into_iter()))
        })
    }
}
