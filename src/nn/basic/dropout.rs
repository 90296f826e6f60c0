//! Dropout and drop path as layers.

use crate::autodiff::Var;
use crate::element::{Float, Generator};
use crate::error::{Error, OrPanic};
use crate::module::{Build, Convert, Converter, Mapping, Mode, Module};
use crate::ops::layers::dropout::{check_rate, drop_path, dropout};
use crate::shape::{HasAxis, Shape, assertions};
use crate::tensor::{Device, Tape, Tensor};

macro_rules! dropout {
    ($(#[$doc:meta])* $Layer:ident<$percent:literal> = $op:ident, for $Shape:path) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        #[non_exhaustive]
        pub struct $Layer<const PERCENT: usize = $percent> {
            /// From 0 to 1.
            pub rate: f64,
            mode: Mode,
            generator: Generator,
        }

        crate::__params!([const PERCENT: usize] [$Layer<PERCENT>] [] AsModel { inline mode "" });

        impl<const PERCENT: usize> $Layer<PERCENT> {
            /// A layer with this rate, from 0 to 1, whatever `PERCENT` is.
            pub fn new(device: &impl Device, rate: f64) -> Result<Self, Error> {
                check_rate(rate)?;
                Ok(Self { rate, mode: Mode::default(), generator: device.generator().clone() })
            }

            pub(crate) fn run(&self, x: Var) -> Result<Var, Error> {
                match self.mode.is_training() {
                    true => $op(x, self.rate, &self.generator),
                    false => check_rate(self.rate).map(|()| x),
                }
            }
        }

        impl<const PERCENT: usize, D: Device> Build<D> for $Layer<PERCENT> {
            fn build(device: &D) -> Self {
                const {
                    if PERCENT > 100 {
                        assertions::fail("a dropout rate of # percent is outside 0 to 100", &[PERCENT]);
                    }
                }
                Self::new(device, PERCENT as f64 / 100.0).or_panic()
            }
        }

        impl<const PERCENT: usize> Convert for $Layer<PERCENT> {
            type To<M: Mapping> = Self;

            fn convert<M: Mapping>(&self, converter: &mut Converter<M>) -> Self {
                let mode = self.mode.convert(converter);
                let generator = self.generator.convert(converter);
                Self { rate: self.rate, mode, generator }
            }
        }

        impl<const PERCENT: usize, S: $Shape, E: Float, D: Device, T: Tape> Module<Tensor<S, E, D, T>>
            for $Layer<PERCENT>
        {
            type Output = Tensor<S, E, D, T>;

            fn try_forward(&self, x: Tensor<S, E, D, T>) -> Result<Self::Output, Error> {
                x.try_apply(|x| self.run(x))
            }
        }
    };
}

dropout!(
    /// In training, zeroes each element with the probability `rate`, and divides the others by `1 − rate`.
    /// In evaluation it does nothing. `PERCENT` is only the rate that `build` starts with.
    ///
    /// It draws from the stream of the device that made it. That stream is saved with the device and
    /// not with the layer, so a model's file has the same keys as in PyTorch.
    ///
    /// ```
    /// # use shapegrad::prelude::*;
    /// let dev = Cpu::default();
    /// let mut dropout: Dropout<75> = dev.build();
    /// let x: Tensor<Rank1<32>> = dev.ones();
    /// assert_eq!(dropout.forward(x.clone()).array(), [1.0; 32]);
    /// assert!(dropout.forward_mut(x).array().iter().all(|&y| y == 0.0 || y == 4.0));
    /// ```
    Dropout<50> = dropout, for Shape
);
dropout!(
    /// Stochastic depth: a [`Dropout`] of whole samples, which lie along the first axis. It ends
    /// the branch of a residual block, as in `Residual<(Block, DropPath<10>)>`.
    DropPath<10> = drop_path, for HasAxis<0>
);

impl<const PERCENT: usize> Dropout<PERCENT> {
    /// The rate and the stream, in training.
    pub(crate) fn active(&self) -> Option<(f64, Generator)> {
        self.mode.is_training().then(|| (self.rate, self.generator.clone()))
    }
}
