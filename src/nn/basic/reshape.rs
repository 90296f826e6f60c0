//! Layers that change the shape of each item in a batch.

use crate::autodiff::Var;
use crate::element::Element;
use crate::error::Error;
use crate::module::Module;
use crate::ops::movement::reshape;
use crate::shape::{Axis, Extent, HasAxis, Join, Shape, StaticShape, Times, assertions};
use crate::tensor::{Device, Tape, Tensor};

/// Keeps axis 0, and gives the others the sizes `item`.
fn reshape_items(op: &str, x: Var, item: &[usize]) -> Result<Var, Error> {
    match x.dims().first() {
        Some(&batch) => reshape(x, &[&[batch], item].concat()),
        None => Err(Error::Shape(format!("{op}: shape [] has no batch axis"))),
    }
}

/// Keeps the batch axis and merges the others: `[B, C, H, W]` to `[B, C·H·W]`. It takes ranks 2
/// to 5, and the compiler works out the product.
#[derive(Clone, Copy, Debug, Default)]
pub struct Flatten;

crate::non_trainable_module!(Flatten);

impl Flatten {
    pub(crate) fn run(&self, x: Var) -> Result<Var, Error> {
        let features = x.dims().iter().skip(1).product();
        reshape_items("flatten", x, &[features])
    }
}

macro_rules! flatten {
    ($($($A:ident)* => $Product:ty;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<B: Axis, $($A: Extent,)* E: Element, D: Device, T: Tape>
            Module<Tensor<(B, $($A),*), E, D, T>> for Flatten
        {
            type Output = Tensor<(B, $Product), E, D, T>;

            fn try_forward(&self, x: Tensor<(B, $($A),*), E, D, T>) -> Result<Self::Output, Error> {
                x.try_apply(|x| self.run(x))
            }
        }
    )*};
}

flatten! {
    C => C;
    C W => Times<C, W>;
    C H W => Times<C, Times<H, W>>;
    C Z H W => Times<C, Times<Z, Times<H, W>>>;
}

/// Keeps the batch axis and gives each item the shape `R`, so it can undo [`Flatten`]. Static
/// element counts are compared by `cargo build`.
///
/// ```
/// # use shapegrad::prelude::*;
/// let dev = Cpu::default();
/// let layer: Reshape<Rank3<2, 4, 4>> = dev.build();
/// let images: Tensor<Rank4<5, 2, 4, 4>> = layer.forward(dev.zeros::<Rank2<5, 32>, f32>());
/// ```
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Reshape<R> {
    /// The shape of one item.
    pub shape: R,
}

crate::non_trainable_module!(impl<R> Reshape<R>);

impl<R: Shape> Reshape<R> {
    /// A layer for this shape, which may have run-time sizes.
    pub fn new(shape: R) -> Self {
        Self { shape }
    }

    pub(crate) fn run(&self, x: Var) -> Result<Var, Error> {
        reshape_items("reshape", x, &self.shape.to_dims())
    }
}

impl<R: StaticShape> Default for Reshape<R> {
    fn default() -> Self {
        Self::new(R::default())
    }
}

impl<R: Shape, S: HasAxis<0>, E: Element, D: Device, T: Tape> Module<Tensor<S, E, D, T>>
    for Reshape<R>
where
    (S::At,): Join<R>,
{
    type Output = Tensor<<(S::At,) as Join<R>>::Output, E, D, T>;

    fn try_forward(&self, x: Tensor<S, E, D, T>) -> Result<Self::Output, Error> {
        const {
            let given = assertions::count::<S::Without>();
            let needed = assertions::count::<R>();
            assertions::equal("cannot reshape items of # elements into #", given, needed);
        }
        x.try_apply(|x| self.run(x))
    }
}
