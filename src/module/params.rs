//! The one traversal of a model's tensors.

use super::{Paths, Slot, Visitor, VisitorMut, entries};
use crate::autodiff::{Id, IdSet, Var};
use crate::element::{DType, Generator};
use crate::tensor::{Cpu, Tensor};

/// What a model's tensor is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// An optimizer updates it.
    Trainable,
    /// A parameter that stays as it is: inside `Frozen`, or after `freeze`.
    Frozen,
    /// State that is saved but has no gradient: running statistics, and every integer tensor.
    Buffer,
}

/// One tensor of a model.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ParamInfo {
    /// The dotted path, as in PyTorch: `0.weight`.
    pub path: String,
    /// What it is for.
    pub kind: Kind,
    /// The size of each axis.
    pub dims: Vec<usize>,
    /// The element type.
    pub dtype: DType,
    /// The id, which tied tensors share.
    pub id: Id,
}

/// Anything that holds tensors: a model, an optimizer, a device's generator, or a tuple of them.
///
/// Optimizers, saving, clipping and counting all go through it. Derive it, or use
/// [`trainable_module!`](crate::trainable_module). By hand, make both methods show the same fields in
/// the same order, and add [`Differentiable`](super::Differentiable) if `grad` is to take it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be part of a model",
    label = "it does not implement `Params`",
    note = "add `#[derive(Params)]` to it, or `#[shapegrad(skip)]` to the field"
)]
pub trait Params {
    /// Shows each field to `visitor`.
    fn visit<'a>(&'a self, visitor: &mut Visitor<'a>);

    /// The same, for writing.
    fn visit_mut<'a>(&'a mut self, visitor: &mut VisitorMut<'a>);

    /// Each tensor, in order.
    fn params(&self) -> Vec<ParamInfo> {
        let describe = |super::Entry { path, kind, slot, .. }| match slot {
            Slot::Tensor(var) => Some(ParamInfo::of(path, kind, var)),
            Slot::State(_) => None,
        };
        entries(self, Paths::Named).into_iter().filter_map(describe).collect()
    }

    /// The number of trainable and frozen numbers. A tied tensor counts once.
    fn num_params(&self) -> usize {
        let mut seen = IdSet::default();
        let params =
            self.params().into_iter().filter(|p| p.kind != Kind::Buffer && seen.insert(p.id));
        params.map(|param| param.dims.iter().product::<usize>()).sum()
    }
}

impl ParamInfo {
    pub(crate) fn of(path: String, kind: Kind, var: &Var) -> Self {
        Self { path, kind, dims: var.dims().to_vec(), dtype: var.dtype(), id: var.id() }
    }
}

/// Each trainable tensor once, under its first path, in the model's order.
pub(crate) fn trainables(model: &dyn Params, paths: Paths) -> impl Iterator<Item = (String, &Var)> {
    let mut seen = IdSet::default();
    entries(model, paths).into_iter().filter_map(move |entry| {
        let var = *entry.trainable().filter(|var| seen.insert(var.id()))?;
        Some((entry.path, var))
    })
}

pub(crate) fn trainable_ids(model: &(impl Params + ?Sized)) -> IdSet {
    let entries = entries(model, Paths::Unnamed);
    let mut ids = IdSet::with_capacity_and_hasher(entries.len(), Default::default());
    ids.extend(entries.iter().filter_map(|entry| Some(entry.trainable()?.id())));
    ids
}

#[doc(hidden)]
impl Params for Var {
    fn visit<'a>(&'a self, visitor: &mut Visitor<'a>) {
        visitor.tensor(self);
    }

    fn visit_mut<'a>(&'a mut self, visitor: &mut VisitorMut<'a>) {
        visitor.tensor(self);
    }
}

impl<S, E, D> Params for Tensor<S, E, D> {
    fn visit<'a>(&'a self, visitor: &mut Visitor<'a>) {
        self.var.visit(visitor);
    }

    fn visit_mut<'a>(&'a mut self, visitor: &mut VisitorMut<'a>) {
        self.var.visit_mut(visitor);
    }
}

impl Params for Generator {
    fn visit<'a>(&'a self, visitor: &mut Visitor<'a>) {
        visitor.state("generator", self);
    }

    fn visit_mut<'a>(&'a mut self, visitor: &mut VisitorMut<'a>) {
        visitor.state("generator", self);
    }
}

crate::__params!([] [Cpu] [] AsConstant { inline 0 "" });
