//! Layers that end a tuple which takes a [`Value`]: reductions, sampling and losses.

use crate::element::Generator;
use crate::error::{Error, OrPanic};
use crate::loss::CrossEntropy;
use crate::module::{Build, Convert, Converter, Mapping, Module};
use crate::ops::sample::check_temperature;
use crate::tensor::Device;
use crate::value::{LossOutput, Value, ValueShape};

/// [`Value::sum`] as a layer.
#[derive(Clone, Copy, Debug, Default)]
pub struct SumAll;

/// [`Value::mean`] as a layer.
#[derive(Clone, Copy, Debug, Default)]
pub struct MeanAll;

/// [`Value::sum_axis`] as a layer.
#[derive(Clone, Copy, Debug, Default)]
pub struct SumAxis<const AXIS: isize = -1>;

/// [`Value::mean_axis`] as a layer.
#[derive(Clone, Copy, Debug, Default)]
pub struct MeanAxis<const AXIS: isize = -1>;

/// [`Value::discounted_sum`] as a layer.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct DiscountedSum<const AXIS: isize = -1> {
    /// From 0 to 1, and 0.99 by default.
    pub gamma: f64,
}

impl<const AXIS: isize> DiscountedSum<AXIS> {
    /// A layer with this discount.
    pub fn new(gamma: f64) -> Self {
        Self { gamma }
    }
}

impl<const AXIS: isize> Default for DiscountedSum<AXIS> {
    fn default() -> Self {
        Self::new(0.99)
    }
}

/// [`Value::sample_logits`] as a layer. It draws from the stream of the device that made it, in
/// evaluation too.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SampleLogits<const AXIS: isize = -1> {
    /// At least 0, and 1 when it is built.
    pub temperature: f64,
    generator: Generator,
}

impl<const AXIS: isize> SampleLogits<AXIS> {
    /// A layer at this temperature.
    pub fn new(device: &impl Device, temperature: f64) -> Result<Self, Error> {
        check_temperature(temperature)?;
        Ok(Self { temperature, generator: device.generator().clone() })
    }
}

crate::__params!([const AXIS: isize] [SampleLogits<AXIS>] [] AsConstant {});

impl<const AXIS: isize, D: Device> Build<D> for SampleLogits<AXIS> {
    fn build(device: &D) -> Self {
        Self::new(device, 1.0).or_panic()
    }
}

impl<const AXIS: isize> Convert for SampleLogits<AXIS> {
    type To<M: Mapping> = Self;

    fn convert<M: Mapping>(&self, converter: &mut Converter<M>) -> Self {
        Self { temperature: self.temperature, generator: self.generator.convert(converter) }
    }
}

takes_values! {
    [] SumAll = |_, x| x.sum();
    [] MeanAll = |_, x| x.mean();
    [const AXIS: isize] SumAxis<AXIS> = |_, x| x.sum_axis(AXIS);
    [const AXIS: isize] MeanAxis<AXIS> = |_, x| x.mean_axis(AXIS);
    [const AXIS: isize] DiscountedSum<AXIS> = |layer, x| x.discounted_sum(AXIS, layer.gamma);
    [const AXIS: isize] SampleLogits<AXIS> =
        |layer, x| x.draw_from_logits(AXIS, layer.temperature, &layer.generator);
}

/// The mean of [`Value::squared_error`] over all elements, as a layer. It takes `(output, target)`.
/// So does a tuple that ends in it, whose other layers pass the target along.
///
/// ```
/// # use shapegrad::prelude::*;
/// let model: (Linear<2, 1>, Tanh, SquaredErrorLoss) = Cpu::default().build();
/// let (x, target) = (Value::from(vec![1.0, 2.0]), Value::from(vec![0.5]));
/// let LossOutput { loss, output, .. } = model.forward((x.trace(), target));
/// assert_eq!(output.dims(), Some(&[1][..]));
/// assert_eq!(loss.backward_for(&model)?.len(), 2);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct SquaredErrorLoss;

impl Module<(Value, Value)> for SquaredErrorLoss {
    type Output = LossOutput;

    fn try_forward(&self, (output, target): (Value, Value)) -> Result<LossOutput, Error> {
        Ok(LossOutput::new(overall(output.clone().squared_error(&target)), output, target))
    }
}

/// The mean of [`Value::cross_entropy`] along `AXIS` over all rows, as a layer. It takes
/// `(output, target)`, as [`SquaredErrorLoss`] does.
#[derive(Clone, Debug, Default)]
pub struct CrossEntropyLoss<const AXIS: isize = -1>(CrossEntropy);

impl<const AXIS: isize> CrossEntropyLoss<AXIS> {
    /// For logits at this temperature, which is above 0. By default it is 1.
    pub fn new(temperature: f64) -> Self {
        Self(CrossEntropy::new().temperature(temperature))
    }

    /// For scores that are probabilities, as after a [`Softmax`](crate::nn::Softmax).
    pub fn from_probabilities() -> Self {
        Self(CrossEntropy::from_probabilities())
    }
}

impl<const AXIS: isize> Module<(Value, Value)> for CrossEntropyLoss<AXIS> {
    type Output = LossOutput;

    fn try_forward(&self, (output, target): (Value, Value)) -> Result<LossOutput, Error> {
        let losses = output.clone().cross_entropy_with(AXIS, &target, &self.0);
        Ok(LossOutput::new(overall(losses), output, target))
    }
}

/// One mean of all the elements, however they are spread over lists.
fn overall(losses: Value) -> Value {
    let count = losses.num_elements();
    losses.rebuild(&ValueShape::Tensor(vec![count])).mean()
}

crate::non_trainable_module!(SumAll);
crate::non_trainable_module!(MeanAll);
crate::non_trainable_module!(SquaredErrorLoss);
crate::non_trainable_module!(impl<const AXIS: isize> SumAxis<AXIS>);
crate::non_trainable_module!(impl<const AXIS: isize> MeanAxis<AXIS>);
crate::non_trainable_module!(impl<const AXIS: isize> DiscountedSum<AXIS>);
crate::non_trainable_module!(impl<const AXIS: isize> CrossEntropyLoss<AXIS>);
