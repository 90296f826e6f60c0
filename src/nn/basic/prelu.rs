//! The rectifier whose slope is learnt.

use crate::autodiff::{Var, share_tape};
use crate::element::Float;
use crate::error::Error;
use crate::kernel::Binary;
use crate::module::{Build, Module};
use crate::ops::checks::same_device;
use crate::shape::{Axes, Axis, Rank1, Shape, assertions};
use crate::tensor::{Cpu, Device, IntoTensor, Merge, Merged, Tape, Tensor};
use crate::value::{Value, as_floats};
use shapegrad_derive::{Convert, Params};

fn prelu(x: Var, slopes: Var) -> Result<Var, Error> {
    same_device("prelu", &x, &slopes)?;
    let mut dims = x.dims().reduced(Axes::all(x.rank()));
    match slopes.dims()[..] {
        [1] => {}
        [channels] if x.dims().get(1) == Some(&channels) => dims[1] = channels,
        _ => return Err(Error::mismatch("prelu", x.dims(), slopes.dims())),
    }
    let [x, slopes] = share_tape("prelu", [x, slopes]);
    let dtype = x.dtype();
    let x = x.widen();
    // At 0 the value is the same for any slope, and PyTorch's mixed second derivative is 0.
    let slopes = slopes.widen().reshape(dims);
    let leaked = x.clone() * x.is_zero().select(slopes.detach(), slopes);
    Ok(x.clone().with_scalar(Binary::LessOrEqual, 0.into()).select(leaked, x).cast(dtype))
}

const fn check_channels<S: Shape>(slopes: Option<usize>) {
    if !matches!(slopes, Some(1)) {
        assertions::feeds(if S::SIZES.len() > 1 { S::SIZES[1] } else { Some(1) }, slopes);
    }
}

impl<S: Shape, E: Float, D: Device, T: Tape> Tensor<S, E, D, T> {
    /// `x` where it is positive, and `slope * x` elsewhere. There is one slope for all elements,
    /// or one for each position of axis 1.
    #[track_caller]
    pub fn prelu<C: Axis, Y>(self, slopes: Y) -> Tensor<S, E, D, Merged<T, Y::Tape>>
    where
        Y: IntoTensor<Shape = (C,), Element = E, Device = D>,
        T: Merge<Y::Tape>,
    {
        const { check_channels::<S>(C::SIZE) };
        self.apply(|x| prelu(x, slopes.into_tensor().var))
    }
}

impl Value {
    /// [`Tensor::prelu`], as floats.
    #[track_caller]
    pub fn prelu(self, slopes: impl Into<Value>) -> Value {
        Self::combine("prelu", [self, slopes.into()], |leaves| {
            let [x, slopes] = as_floats("prelu", leaves)?;
            prelu(x, slopes)
        })
    }
}

/// [`Tensor::prelu`] with `C` slopes to learn: one for all, or one for each channel on axis 1.
#[derive(Clone, Debug, Params, Convert)]
#[non_exhaustive]
pub struct PReLU<const C: usize = 1, E: Float = f32, D: Device = Cpu> {
    /// The slopes, which start at 0.25.
    pub weight: Tensor<Rank1<C>, E, D>,
}

impl<const C: usize, E: Float, D: Device> PReLU<C, E, D> {
    pub(crate) fn run(&self, x: Var) -> Result<Var, Error> {
        prelu(x, self.weight.var.clone())
    }
}

impl<const C: usize, E: Float, D: Device> Build<D> for PReLU<C, E, D> {
    fn build(device: &D) -> Self {
        Self { weight: device.full(crate::element::Element::to(0.25f32)).trainable() }
    }
}

impl<const C: usize, S: Shape, E: Float, D: Device, T: Tape> Module<Tensor<S, E, D, T>>
    for PReLU<C, E, D>
{
    type Output = Tensor<S, E, D, T>;

    fn try_forward(&self, x: Tensor<S, E, D, T>) -> Result<Self::Output, Error> {
        const { check_channels::<S>(Some(C)) };
        x.try_apply(|x| self.run(x))
    }
}
