//! A part of a model that does not learn.

use crate::error::Error;
use crate::module::{
    AsModel, Build, Convert, Converter, Differentiable, Mapping, Module, Params, Paths, Visitor,
    VisitorMut, start_afresh, trainables,
};
use crate::user_line::note_caller;
use std::ops::Deref;

/// `M`, with parameters that get no gradient and that no optimizer changes. Gradients still flow
/// through it to its input.
///
/// It always evaluates, also under `forward_mut`: no dropout, and no new running statistics. It
/// is saved and loaded as usual, and adds no segment to a path.
///
/// ```
/// # use shapegrad::prelude::*;
/// let dev = Cpu::default();
/// let model = (Frozen::new(dev.build::<Linear<4, 8>>()), dev.build::<Linear<8, 2>>());
/// let gradients = model.forward(dev.tensor([1.0; 4]).traced()).sum().backward();
/// assert!(gradients.try_get(&model.0.weight).is_none());
/// assert!(gradients.try_get(&model.1.weight).is_some());
/// ```
#[derive(Clone, Debug)]
pub struct Frozen<M>(M);

impl<M: Params> Frozen<M> {
    /// Freezes `module`. Its tensors get new ids, so a clone made before can still be trained.
    /// A tie to a tensor outside `module` comes apart, with a [warning](crate::warnings).
    ///
    /// # Panics
    /// If `module` borrows a part with `&`.
    #[track_caller]
    pub fn new(mut module: M) -> Self {
        let _line = note_caller();
        start_afresh("Frozen::new", &mut module);
        Self(module)
    }

    /// The module, with parameters that learn again. They have new ids, so make a new optimizer.
    #[track_caller]
    pub fn thaw(self) -> M {
        let _line = note_caller();
        let Self(mut module) = self;
        start_afresh("thaw", &mut module);
        trainables(&module, Paths::Unnamed).for_each(|(_, var)| var.make_trainable());
        module
    }
}

impl<M> Deref for Frozen<M> {
    type Target = M;

    fn deref(&self) -> &M {
        &self.0
    }
}

impl<M: Params> Params for Frozen<M> {
    fn visit<'a>(&'a self, visitor: &mut Visitor<'a>) {
        visitor.frozen(&self.0);
    }

    fn visit_mut<'a>(&'a mut self, visitor: &mut VisitorMut<'a>) {
        visitor.frozen(&mut self.0);
    }
}

impl<M: Params> Differentiable for Frozen<M> {
    type Role = AsModel;
}

impl<D, M: Build<D> + Params> Build<D> for Frozen<M> {
    fn build(device: &D) -> Self {
        Self::new(M::build(device))
    }
}

impl<M: Convert> Convert for Frozen<M> {
    type To<Map: Mapping> = Frozen<M::To<Map>>;

    fn convert<Map: Mapping>(&self, converter: &mut Converter<Map>) -> Self::To<Map> {
        Frozen(self.0.convert(converter))
    }
}

impl<X, M: Module<X>> Module<X> for Frozen<M> {
    type Output = M::Output;

    fn try_forward(&self, x: X) -> Result<M::Output, Error> {
        self.0.try_forward(x)
    }
}
