//! What a compiled step takes and returns.

use crate::autodiff::Var;
use crate::element::{Element, Generator};
use crate::nn::KeyValueCache;
use crate::shape::Shape;
use crate::tensor::{Device, OnPlace, Tensor};

/// One thing in a step's inputs or outputs.
#[cfg_attr(not(feature = "onnx"), allow(dead_code))]
pub enum Part<'a> {
    /// With the sizes that its type gives its axes.
    Tensor(&'a mut Var, &'a mut Generator, &'static [Option<usize>]),
    /// The length of a `Vec` or an `Option`, before its items.
    Length(usize),
    /// A cache, which the step writes in place and returns longer.
    Growing,
}

pub(crate) mod sealed {
    pub trait Parts {
        fn parts<'a>(&'a mut self, visit: &mut dyn FnMut(super::Part<'a>));
    }
}
use sealed::Parts;

/// What a compiled step takes and returns: an untraced tensor, or a tuple of up to twelve, an array, a
/// `Vec` or an `Option` of these. A [`KeyValueCache`] is one too. It has another length in each run, so a
/// step that takes or returns one is called each time, and never replayed.
///
/// A plain number is not one, because the plan would keep its first value. Pass a scalar tensor.
#[diagnostic::on_unimplemented(
    message = "a compiled step cannot take or return `{Self}`",
    label = "expected untraced tensors, or tuples, arrays, `Vec`s or `Option`s of them",
    note = "`detach` a traced tensor, and pass a number as a scalar tensor"
)]
pub trait StepTensors: Parts + Clone {}

impl<S: Shape, E: Element, D: Device> StepTensors for Tensor<S, E, D> {}
impl<S: Shape, E: Element, D: Device> Parts for Tensor<S, E, D> {
    fn parts<'a>(&'a mut self, visit: &mut dyn FnMut(Part<'a>)) {
        visit(Part::Tensor(&mut self.var, OnPlace::generator_mut(&mut self.device), S::SIZES));
    }
}

impl StepTensors for KeyValueCache {}
impl Parts for KeyValueCache {
    fn parts<'a>(&'a mut self, visit: &mut dyn FnMut(Part<'a>)) {
        self.detach();
        visit(Part::Growing);
    }
}

impl<T: StepTensors, const N: usize> StepTensors for [T; N] {}
impl<T: StepTensors, const N: usize> Parts for [T; N] {
    fn parts<'a>(&'a mut self, visit: &mut dyn FnMut(Part<'a>)) {
        self.iter_mut().for_each(|item| item.parts(visit));
    }
}

macro_rules! lists {
    ($($List:ident)*) => {$(
        impl<T: StepTensors> StepTensors for $List<T> {}
        impl<T: StepTensors> Parts for $List<T> {
            fn parts<'a>(&'a mut self, visit: &mut dyn FnMut(Part<'a>)) {
                visit(Part::Length(self.iter().len()));
                self.iter_mut().for_each(|item| item.parts(visit));
            }
        }
    )*};
}
lists!(Vec Option);

macro_rules! tuples {
    ($($T:ident $item:ident)*) => {
        impl<$($T: StepTensors),*> StepTensors for ($($T,)*) {}
        impl<$($T: StepTensors),*> Parts for ($($T,)*) {
            fn parts<'a>(&'a mut self, _visit: &mut dyn FnMut(Part<'a>)) {
                let ($($item,)*) = self;
                $($item.parts(_visit);)*
            }
        }
        tuples!(@shorter $($T $item)*);
    };
    (@shorter) => {};
    (@shorter $First:ident $first:ident $($rest:tt)*) => { tuples!($($rest)*); };
}
tuples!(A a B b C c D d E e F f G g H h I i J j K k L l);

/// Shows `visit` each tensor of `value`, with its device's generator.
pub fn each_tensor<'a>(
    value: &'a mut dyn Parts,
    mut visit: impl FnMut(&'a mut Var, &'a mut Generator),
) {
    value.parts(&mut |part| {
        if let Part::Tensor(var, generator, _) = part {
            visit(var, generator);
        }
    });
}
