//! A [`Value`] as a part of a model.

use crate::error::Error;
use crate::module::{AsModel, Convert, Converter, Differentiable, Mapping, Params};
use crate::module::{Visitor, VisitorMut};
use crate::tensor::Cpu;
use crate::value::{Content, Leaf, Value};
use std::{cell::RefCell, sync::Arc};

/// The items of a list have the paths `0`, `1` and so on. An error has no tensors.
impl Params for Value {
    fn visit<'a>(&'a self, visitor: &mut Visitor<'a>) {
        match &self.0 {
            Content::Tensor(leaf) => leaf.var.visit(visitor),
            Content::List { items, .. } => items.visit(visitor),
            Content::Error(_) => {}
        }
    }

    fn visit_mut<'a>(&'a mut self, visitor: &mut VisitorMut<'a>) {
        match &mut self.0 {
            Content::Tensor(leaf) => {
                // It may be written, and is then no longer the number that it was made from.
                leaf.number = None;
                leaf.var.visit_mut(visitor);
            }
            Content::List { items, .. } => items.visit_mut(visitor),
            Content::Error(_) => {}
        }
    }
}

impl Differentiable for Value {
    type Role = AsModel;
}

/// The copy is made of new leaves, so a traced value gives an error.
impl Convert for Value {
    type To<M: Mapping> = Self;

    fn convert<M: Mapping>(&self, converter: &mut Converter<M>) -> Self {
        let place = converter.mapping.place();
        let device = converter.mapping.device(&Cpu::default());
        let converter = RefCell::new(converter);
        self.clone().map_leaves(|Leaf { var: old, device: home, .. }| {
            if old.is_traced() {
                let message = "a converted value would lose its tape; `detach` it first";
                return Err(Error::Gradient(message.into()));
            }
            let device = if place.is_some() { Some(Arc::new(device.clone()) as _) } else { home };
            let dtype = Converter::<M>::dtype(old.dtype());
            let place = place.unwrap_or(old.array().place());
            Leaf { var: converter.borrow_mut().leaf(&old, dtype, place)?, device, number: None }
                .published()
        })
    }
}
