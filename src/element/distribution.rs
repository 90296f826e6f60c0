//! The distributions whose draws are a function of a key and an index.

use super::dtype::DType;
use super::random::Key;
use super::table::with_element;
use super::traits::Element;
use crate::error::{Error, Result};
use std::f64::consts::TAU;

/// The distributions that every device draws from by itself.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Distribution {
    /// Even over `low..high`. An integer element is the draw rounded down. A float is the nearest
    /// value of its type, or the one below that if the nearest is not under `high`.
    Uniform {
        /// The lower bound.
        low: f64,
        /// The upper bound.
        high: f64,
    },
    /// The bell curve.
    Normal {
        /// Its centre.
        mean: f64,
        /// Its standard deviation.
        std: f64,
    },
    /// One with this probability, and otherwise zero.
    Bernoulli(f64),
}

impl Distribution {
    pub(crate) fn checked(self) -> Result<Self> {
        let (valid, rule) = match self {
            Self::Uniform { low, high } => {
                (low <= high && (high - low).is_finite(), "finite bounds with low <= high")
            }
            Self::Normal { mean, std } => {
                (std >= 0.0 && (mean + std).is_finite(), "a finite mean and std, with std >= 0")
            }
            Self::Bernoulli(probability) => {
                ((0.0..=1.0).contains(&probability), "a probability from 0 to 1")
            }
        };
        valid.then_some(self).ok_or_else(|| Error::Argument(format!("{self:?} needs {rule}")))
    }

    /// The most that a draw for an element of `dtype` may be, so that rounding cannot carry it up to
    /// the upper bound. It is infinite where there is no bound, or the type has no room under it.
    pub(crate) fn ceiling(self, dtype: DType) -> f64 {
        let Self::Uniform { low, high } = self else { return f64::INFINITY };
        // An integer is drawn as an `f64`, and then rounded down.
        let dtype = if dtype.is_float() { dtype } else { DType::F64 };
        let round = |x: f64| with_element!(dtype, E => x.to::<E>().to::<f64>());
        let nearest = round(high);
        if nearest.is_infinite() {
            return f64::INFINITY;
        }
        // The step starts at about half of the gap between neighbouring values.
        let mut step =
            (nearest.abs() / (1u64 << dtype.fraction_bits()) as f64).max(f64::MIN_POSITIVE);
        let mut below = nearest;
        while below >= high {
            below = round(nearest - step);
            step *= 2.0;
        }
        if low < high && below >= round(low) { below } else { f64::INFINITY }
    }

    /// Element `index` of a draw. A uniform fraction has only `bits` digits, so that a type with
    /// no more than those cannot round it up to 1.
    #[inline(always)]
    pub(crate) fn at(self, key: Key, index: u64, bits: u32) -> f64 {
        match self {
            Self::Uniform { low, high } => low + (high - low) * key.fraction(index, bits),
            Self::Bernoulli(probability) => {
                // `fraction < probability`, in integers, which vectorise.
                let bar = (probability * (1u64 << 53) as f64).ceil() as i64;
                f64::from(((key.word(index) >> 11) as i64) < bar)
            }
            Self::Normal { mean, std } => {
                // Box and Muller's transform.
                let [far, turn] = key.pair(index);
                mean + std * (-2.0 * (1.0 - far).ln()).sqrt() * (TAU * turn).cos()
            }
        }
    }
}

impl rand::distr::Distribution<f64> for Distribution {
    fn sample<R: rand::Rng + ?Sized>(&self, rng: &mut R) -> f64 {
        self.at(Key(rng.next_u64()), 0, f64::MANTISSA_DIGITS).min(self.ceiling(DType::F64))
    }
}
