//! Softmax as a layer.

use crate::autodiff::Var;
use crate::element::Float;
use crate::error::Error;
use crate::module::Module;
use crate::ops::layers::loss::at_temperature;
use crate::shape::{HasAxis, resolve_axis};
use crate::tensor::{Device, Tape, Tensor};

fn softmax(x: Var, axis: isize, temperature: f64, log: bool) -> Result<Var, Error> {
    let dtype = x.dtype();
    let axis = resolve_axis("softmax", axis, x.dims())?;
    Ok(at_temperature("softmax", x, temperature)?.softmax(axis, log).cast(dtype))
}

macro_rules! softmax_layer {
    ($(#[$doc:meta])* $Layer:ident, log: $log:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        #[non_exhaustive]
        pub struct $Layer<const AXIS: isize = -1> {
            /// Above 0, and 1 by default. A higher one evens the probabilities out.
            pub temperature: f64,
        }

        crate::non_trainable_module!(impl<const AXIS: isize> $Layer<AXIS>);

        impl<const AXIS: isize> $Layer<AXIS> {
            /// A layer at this temperature.
            pub fn new(temperature: f64) -> Self {
                Self { temperature }
            }

            pub(crate) fn run(&self, x: Var) -> Result<Var, Error> {
                softmax(x, AXIS, self.temperature, $log)
            }
        }

        impl<const AXIS: isize> Default for $Layer<AXIS> {
            fn default() -> Self {
                Self::new(1.0)
            }
        }

        impl<const AXIS: isize, S: HasAxis<AXIS>, E: Float, D: Device, T: Tape>
            Module<Tensor<S, E, D, T>> for $Layer<AXIS>
        {
            type Output = Tensor<S, E, D, T>;

            fn try_forward(&self, x: Tensor<S, E, D, T>) -> Result<Self::Output, Error> {
                x.try_apply(|x| self.run(x))
            }
        }
    };
}

softmax_layer!(
    /// The [softmax](Tensor::softmax) of `x / temperature` along `AXIS`.
    Softmax, log: false
);
softmax_layer!(
    /// The [log-softmax](Tensor::log_softmax) of `x / temperature` along `AXIS`.
    LogSoftmax, log: true
);
