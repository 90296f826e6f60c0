//! Batch norm, and its running statistics.

use crate::array::Array;
use crate::autodiff::Var;
use crate::element::Float;
use crate::error::{Error, OrPanic};
use crate::kernel::{Binary, Formula};
use crate::module::{Build, Convert, Converter, Mapping, Mode, Module};
use crate::ops::layers::norm::{BatchStatistics, batch_norm, batch_norm_by};
use crate::shape::{Axis, Const, Dim, Dims, Feeds, HasAxis, StaticAxis, assertions, resolve_axis};
use crate::tensor::{Cpu, Device, Tape, Tensor};
use shapegrad_derive::Params;

/// `(x - mean) / √(variance + eps) * weight + bias` for each channel, where the channels are
/// axis `AXIS` and the statistics are over all the others.
///
/// Training uses the batch's own statistics, and moves the running ones toward them; it needs
/// more than one value a channel. Evaluation uses the running ones. A channel whose batch has an
/// infinity or a NaN keeps its running statistics, so a step that overflows leaves no trace.
///
/// ```
/// # use shapegrad::prelude::*;
/// let dev = Cpu::default();
/// let mut norm: BatchNorm1d<1> = dev.build();
/// let _ = norm.forward_mut(dev.tensor([[2.0], [6.0]]));
/// assert_eq!(norm.running_mean.array(), [0.4]);
/// ```
#[derive(Clone, Debug, Params)]
#[non_exhaustive]
pub struct BatchNorm<C: Dim, const AXIS: isize = 1, E: Float = f32, D: Device = Cpu> {
    /// `[channels]`
    pub weight: Tensor<(C,), E, D>,
    /// `[channels]`
    pub bias: Tensor<(C,), E, D>,
    /// Zeros at first. A half-type layer keeps it in `f32`.
    #[shapegrad(buffer)]
    pub running_mean: Tensor<(C,), E::Working, D>,
    /// Ones at first. It follows each batch's unbiased variance.
    #[shapegrad(buffer)]
    pub running_var: Tensor<(C,), E::Working, D>,
    /// How many batches it has trained on.
    pub num_batches_tracked: Tensor<(), i64, D>,
    /// The share of each new batch in the running statistics, from 0 to 1; `0.1` at first.
    #[shapegrad(skip)]
    pub momentum: f64,
    /// Added to the variance; `1e-5` at first.
    #[shapegrad(skip)]
    pub eps: f64,
    mode: Mode,
}

/// A [`BatchNorm`] for `[batch, C]` or `[batch, C, length]`.
pub type BatchNorm1d<const C: usize, E = f32, D = Cpu> = BatchNorm<Const<C>, 1, E, D>;

/// A [`BatchNorm`] for `[.., C, height, width]`.
pub type BatchNorm2d<const C: usize, E = f32, D = Cpu> = BatchNorm<Const<C>, -3, E, D>;

/// A [`BatchNorm`] for `[.., C, depth, height, width]`.
pub type BatchNorm3d<const C: usize, E = f32, D = Cpu> = BatchNorm<Const<C>, -4, E, D>;

impl<C: Dim, const AXIS: isize, E: Float, D: Device> BatchNorm<C, AXIS, E, D> {
    /// A layer with this many channels, which may be a run-time number.
    pub fn new(device: &D, channels: C) -> Result<Self, Error> {
        Ok(Self {
            weight: device.ones_shaped((channels,))?.trainable(),
            bias: device.zeros_shaped((channels,))?.trainable(),
            running_mean: device.zeros_shaped((channels,))?,
            running_var: device.ones_shaped((channels,))?,
            num_batches_tracked: device.zeros_shaped(())?,
            momentum: 0.1,
            eps: super::EPSILON,
            mode: Mode::default(),
        })
    }

    pub(crate) fn run(&self, x: Var) -> Result<Var, Error> {
        let pass = ErasedBatchNorm {
            weight: &self.weight.var,
            bias: &self.bias.var,
            running_mean: &self.running_mean.var,
            running_variance: &self.running_var.var,
            batches: &self.num_batches_tracked.var,
            momentum: self.momentum,
            eps: self.eps,
            mode: &self.mode,
        };
        pass.along(x, AXIS)
    }
}

/// The layer without its types, so that the pass is compiled once.
struct ErasedBatchNorm<'a> {
    weight: &'a Var,
    bias: &'a Var,
    running_mean: &'a Var,
    running_variance: &'a Var,
    batches: &'a Var,
    momentum: f64,
    eps: f64,
    mode: &'a Mode,
}

impl ErasedBatchNorm<'_> {
    fn along(&self, x: Var, axis: isize) -> Result<Var, Error> {
        let dims = *x.dims();
        let axis = resolve_axis("batch_norm", axis, &dims)?;
        if axis == 1 {
            return self.run(x);
        }
        let batch = dims[..axis].iter().product();
        let rest = dims[axis + 1..].iter().product();
        Ok(self.run(x.reshape(Dims::new(&[batch, dims[axis], rest])))?.reshape(dims))
    }

    fn run(&self, x: Var) -> Result<Var, Error> {
        let Self { weight, bias, running_mean, running_variance, momentum, .. } = *self;
        if !self.mode.is_training() {
            return batch_norm_by(x, weight, bias, [running_mean, running_variance], self.eps);
        }
        if !(0.0..=1.0).contains(&momentum) {
            let message = format!("batch_norm: the momentum must be from 0 to 1, not {momentum}");
            return Err(Error::Argument(message));
        }
        let (y, BatchStatistics { mean, variance, count }) = batch_norm(x, weight, bias, self.eps)?;
        if count > 0 {
            let finite = variance.clone().binary(Binary::Less, f64::INFINITY);
            self.blend(running_mean, mean, 1.0, &finite)?;
            self.blend(running_variance, variance, count as f64 / (count - 1) as f64, &finite)?;
        }
        self.mode.stage(self.batches, |batches| Ok(batches.binary(Binary::Add, 1)))?;
        Ok(y)
    }

    /// Moves `running` toward `batch * factor`, in the channels that are `finite`.
    fn blend(&self, running: &Var, batch: Array, factor: f64, finite: &Array) -> Result<(), Error> {
        let dtype = batch.dtype();
        let share = batch.binary(Binary::Mul, self.momentum * factor);
        self.mode.stage(running, |old| {
            let mut terms = [(&old).into(), (1.0 - self.momentum).into(), share.into()];
            let moved = Array::map(Formula::MulAdd, &mut terms, dtype, dtype);
            let mut choices = [finite.into(), moved.into(), (&old).into()];
            Ok(Array::map(Formula::Select, &mut choices, dtype, dtype))
        })
    }
}

impl<C: Dim + StaticAxis, const AXIS: isize, E: Float, D: Device> Build<D>
    for BatchNorm<C, AXIS, E, D>
{
    fn build(device: &D) -> Self {
        Self::new(device, C::default()).or_panic()
    }
}

/// By hand, because the running statistics never become a half type.
impl<C: Dim, const AXIS: isize, E: Float, D: Device> Convert for BatchNorm<C, AXIS, E, D> {
    type To<M: Mapping> = BatchNorm<C, AXIS, M::Float<E>, M::Device<D>>;

    fn convert<M: Mapping>(&self, converter: &mut Converter<M>) -> Self::To<M> {
        BatchNorm {
            weight: converter.tensor(&self.weight),
            bias: converter.tensor(&self.bias),
            running_mean: converter.tensor(&self.running_mean),
            running_var: converter.tensor(&self.running_var),
            num_batches_tracked: converter.tensor(&self.num_batches_tracked),
            momentum: self.momentum,
            eps: self.eps,
            mode: Mode::default(),
        }
    }
}

impl<C: Dim, const AXIS: isize, E: Float, D: Device, S: HasAxis<AXIS, At: Feeds<C>>, T: Tape>
    Module<Tensor<S, E, D, T>> for BatchNorm<C, AXIS, E, D>
{
    type Output = Tensor<S, E, D, T>;

    fn try_forward(&self, x: Self::Output) -> Result<Self::Output, Error> {
        const { assertions::feeds(<S::At as Axis>::SIZE, C::SIZE) };
        x.try_apply(|x| self.run(x))
    }
}
