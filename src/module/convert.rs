//! Copies of a model: in another float type, or on another device.

use super::Mode;
use super::successors::Successors;
use crate::array::{Array, Place};
use crate::autodiff::Var;
use crate::element::{
    BoolKind, DType, Element, Float, FloatKind, Generator, IntKind, with_element,
};
use crate::error::{OrPanic, Result};
use crate::shape::Shape;
use crate::tensor::{Device, OnPlace, Tensor};
use std::marker::PhantomData;

mod sealed {
    use super::{Element, Float, Mapping};

    pub trait Sealed {}

    /// What becomes of the element type `E`, which is of this kind.
    pub trait MapsKind<E> {
        type To<M: Mapping>: Element;
    }

    impl<E: Float> MapsKind<E> for super::FloatKind {
        type To<M: Mapping> = M::Float<E>;
    }
}

impl<E: Element> sealed::MapsKind<E> for IntKind {
    type To<M: Mapping> = E;
}

impl<E: Element> sealed::MapsKind<E> for BoolKind {
    type To<M: Mapping> = E;
}

/// A change to the type parameters of a model: [`ToElement`] or [`ToDevice`].
pub trait Mapping: sealed::Sealed {
    /// What the float type `E` becomes.
    type Float<E: Float>: Float;
    /// What the device `D` becomes.
    type Device<D: Device>: Device;

    #[doc(hidden)]
    fn device<D: Device>(&self, old: &D) -> Self::Device<D>;
    #[doc(hidden)]
    fn generator(&self, old: &Generator) -> Generator;
    /// Where everything goes, if it moves.
    #[doc(hidden)]
    fn place(&self) -> Option<Place>;
}

/// The mapping of [`Convert::cast`].
#[derive(Debug)]
pub struct ToElement<F>(PhantomData<F>);

/// The mapping of [`Convert::to_device`].
#[derive(Debug)]
pub struct ToDevice<N>(N);

impl<F> sealed::Sealed for ToElement<F> {}
impl<F: Float> Mapping for ToElement<F> {
    type Float<E: Float> = F;
    type Device<D: Device> = D;

    fn device<D: Device>(&self, old: &D) -> D {
        old.clone()
    }

    fn generator(&self, old: &Generator) -> Generator {
        old.clone()
    }

    fn place(&self) -> Option<Place> {
        None
    }
}

impl<N> sealed::Sealed for ToDevice<N> {}
impl<N: Device> Mapping for ToDevice<N> {
    type Float<E: Float> = E;
    type Device<D: Device> = N;

    fn device<D: Device>(&self, _: &D) -> N {
        self.0.clone()
    }

    fn generator(&self, _: &Generator) -> Generator {
        self.0.generator().clone()
    }

    fn place(&self) -> Option<Place> {
        Some(self.0.place())
    }
}

/// One conversion in progress. It remembers the tensors that it has made, so ties are kept.
pub struct Converter<M> {
    pub(crate) mapping: M,
    made: Successors,
}

impl<M: Mapping> Converter<M> {
    /// What becomes of the element type `old`.
    pub(crate) fn dtype(old: DType) -> DType {
        with_element!(old, E => <<E as Element>::Kind as sealed::MapsKind<E>>::To::<M>::DTYPE)
    }

    /// A fresh leaf with the values and the kind of `old`.
    pub(crate) fn leaf(&mut self, old: &Var, dtype: DType, place: Place) -> Result<Var> {
        let copy = |array: &Array| array.clone().cast(dtype).to_place(place);
        let mut new = self.made.of(old, old.is_parameter(), copy)?;
        if old.is_frozen() {
            new.freeze();
        }
        new.note_detached(old.how_detached());
        Ok(new)
    }

    /// An untyped tensor on the new device, in the working type of what its own becomes.
    pub(crate) fn widened(&mut self, old: &Var) -> Var {
        let place = self.mapping.place().unwrap_or(old.array().place());
        self.leaf(old, Self::dtype(old.dtype()).working(), place).or_panic()
    }

    /// The tensor on the new device, with the element type `F` whatever the mapping. Running
    /// statistics use it to stay in `f32`.
    pub(crate) fn tensor<S: Shape, E, F: Element, D: Device>(
        &mut self,
        old: &Tensor<S, E, D>,
    ) -> Tensor<S, F, M::Device<D>> {
        let device = self.mapping.device(&old.device);
        Tensor::wrap(self.leaf(&old.var, F::DTYPE, device.place()), device)
    }
}

/// A model that can be copied to another float type or device. Derive it.
///
/// The copy's tensors are fresh leaves with new ids. Each keeps its kind, ties are kept, and
/// integer tensors keep their type.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be converted",
    note = "add `#[derive(Convert)]` to it, or `#[shapegrad(skip)]` to the field"
)]
pub trait Convert {
    /// The type of the copy.
    type To<M: Mapping>;

    /// Converts each field.
    fn convert<M: Mapping>(&self, converter: &mut Converter<M>) -> Self::To<M>;

    /// A copy whose floats are `F`.
    fn cast<F: Float>(&self) -> Self::To<ToElement<F>> {
        self.convert(&mut Converter {
            mapping: ToElement(PhantomData),
            made: Successors::default(),
        })
    }

    /// A copy on `device`, whose dropout draws from that device's stream.
    fn to_device<N: Device>(&self, device: &N) -> Self::To<ToDevice<N>> {
        self.convert(&mut Converter {
            mapping: ToDevice(device.clone()),
            made: Successors::default(),
        })
    }
}

impl<S: Shape, E: Element<Kind: sealed::MapsKind<E>>, D: Device> Convert for Tensor<S, E, D> {
    type To<M: Mapping> = Tensor<S, <E::Kind as sealed::MapsKind<E>>::To<M>, M::Device<D>>;

    fn convert<M: Mapping>(&self, converter: &mut Converter<M>) -> Self::To<M> {
        converter.tensor(self)
    }
}

impl Convert for Generator {
    type To<M: Mapping> = Self;

    fn convert<M: Mapping>(&self, converter: &mut Converter<M>) -> Self {
        converter.mapping.generator(self)
    }
}

impl Convert for Mode {
    type To<M: Mapping> = Self;

    fn convert<M: Mapping>(&self, _: &mut Converter<M>) -> Self {
        Self::default()
    }
}
