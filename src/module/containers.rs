//! Arrays and `Vec`s repeat a module, `Option` makes one optional, and pointers pass through.

use super::{AsModel, Build, Convert, Converter, Differentiable, Mapping, Module, Params};
use super::{Visitor, VisitorMut};
use crate::error::Result;
use std::{array, marker::PhantomData, sync::Arc};

macro_rules! sequence {
    ([$($generics:tt)*] $Type:ty) => {
        impl<M: Params, $($generics)*> Params for $Type {
            fn visit<'a>(&'a self, visitor: &mut Visitor<'a>) {
                self.iter().enumerate().for_each(|(n, item)| visitor.field(n, item));
            }

            fn visit_mut<'a>(&'a mut self, visitor: &mut VisitorMut<'a>) {
                self.iter_mut().enumerate().for_each(|(n, item)| visitor.field(n, item));
            }
        }

        impl<M: Params, $($generics)*> Differentiable for $Type {
            type Role = AsModel;
        }

        impl<X, M: Module<X, Output = X>, $($generics)*> Module<X> for $Type {
            type Output = X;

            fn try_forward(&self, x: X) -> Result<X> {
                self.iter().try_fold(x, |x, layer| layer.try_forward(x))
            }
        }
    };
}
sequence!([const N: usize] [M; N]);
sequence!([] Vec<M>);
sequence!([][M]);

impl<D, M: Build<D>, const N: usize> Build<D> for [M; N] {
    fn build(device: &D) -> Self {
        array::from_fn(|_| M::build(device))
    }
}

impl<M: Convert, const N: usize> Convert for [M; N] {
    type To<Map: Mapping> = [M::To<Map>; N];

    fn convert<Map: Mapping>(&self, converter: &mut Converter<Map>) -> Self::To<Map> {
        self.each_ref().map(|item| item.convert(converter))
    }
}

impl<M: Convert> Convert for Vec<M> {
    type To<Map: Mapping> = Vec<M::To<Map>>;

    fn convert<Map: Mapping>(&self, converter: &mut Converter<Map>) -> Self::To<Map> {
        self.iter().map(|item| item.convert(converter)).collect()
    }
}

impl<M: Params> Params for Option<M> {
    fn visit<'a>(&'a self, visitor: &mut Visitor<'a>) {
        self.iter().for_each(|item| item.visit(visitor));
    }

    fn visit_mut<'a>(&'a mut self, visitor: &mut VisitorMut<'a>) {
        self.iter_mut().for_each(|item| item.visit_mut(visitor));
    }
}

impl<M: Params> Differentiable for Option<M> {
    type Role = AsModel;
}

/// `None` passes its input through.
impl<X, M: Module<X, Output = X>> Module<X> for Option<M> {
    type Output = X;

    fn try_forward(&self, x: X) -> Result<X> {
        self.as_slice().try_forward(x)
    }
}

impl<M: Convert> Convert for Option<M> {
    type To<Map: Mapping> = Option<M::To<Map>>;

    fn convert<Map: Mapping>(&self, converter: &mut Converter<Map>) -> Self::To<Map> {
        self.as_ref().map(|item| item.convert(converter))
    }
}

macro_rules! pointer {
    ($Type:ty, |$this:ident, $visitor:ident| $visit_mut:expr) => {
        impl<M: Params + ?Sized> Params for $Type {
            fn visit<'a>(&'a self, visitor: &mut Visitor<'a>) {
                (**self).visit(visitor);
            }

            fn visit_mut<'a>(&'a mut self, $visitor: &mut VisitorMut<'a>) {
                let $this = self;
                $visit_mut;
            }
        }

        #[diagnostic::do_not_recommend]
        impl<X, M: Module<X> + ?Sized> Module<X> for $Type {
            type Output = M::Output;

            fn try_forward(&self, x: X) -> Result<M::Output> {
                (**self).try_forward(x)
            }
        }
    };
}
pointer!(Box<M>, |this, visitor| (**this).visit_mut(visitor));
pointer!(&mut M, |this, visitor| (**this).visit_mut(visitor));
// A tuple of shared references can be saved and evaluated. Changing it is an error.
pointer!(&M, |_this, visitor| visitor.borrowed = true);

impl<M: Params + ?Sized> Differentiable for Box<M> {
    type Role = AsModel;
}

impl<D, M: Build<D>> Build<D> for Box<M> {
    fn build(device: &D) -> Self {
        Box::new(M::build(device))
    }
}

impl<M: Convert> Convert for Box<M> {
    type To<Map: Mapping> = Box<M::To<Map>>;

    fn convert<Map: Mapping>(&self, converter: &mut Converter<Map>) -> Self::To<Map> {
        Box::new((**self).convert(converter))
    }
}

/// To change it, or to train with it, is to [`Arc::make_mut`] it. So an `Arc` acts as a `clone` does:
/// its other owners keep the old values. `arc.deep_copy()` gives an `Arc` too; for the model itself,
/// write `(*arc).deep_copy()`.
impl<M: Params + Clone> Params for Arc<M> {
    fn visit<'a>(&'a self, visitor: &mut Visitor<'a>) {
        (**self).visit(visitor);
    }

    fn visit_mut<'a>(&'a mut self, visitor: &mut VisitorMut<'a>) {
        Arc::make_mut(self).visit_mut(visitor);
    }
}

#[diagnostic::do_not_recommend]
impl<X, M: Module<X> + Clone> Module<X> for Arc<M> {
    type Output = M::Output;

    fn try_forward(&self, x: X) -> Result<M::Output> {
        (**self).try_forward(x)
    }
}

impl<M: Params + Clone> Differentiable for Arc<M> {
    type Role = AsModel;
}

impl<D, M: Build<D>> Build<D> for Arc<M> {
    fn build(device: &D) -> Self {
        Arc::new(M::build(device))
    }
}

crate::non_trainable_module!(impl<T> PhantomData<T>);
