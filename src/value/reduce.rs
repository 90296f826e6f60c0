//! Ops that fold an axis, or that work along one.

use super::promotion::{as_float, common_type, for_sum, summed, unify_as};
use super::{Leaf, Value};
use crate::autodiff::Var;
use crate::element::{DType, Generator};
use crate::error::Result;
use crate::kernel::Binary;
use crate::ops::{arithmetic, logic, reduce, sample, scan};
use crate::shape::Axes;
use crate::tensor::Device;

/// The sum of `leaves` over `divisor`, if there is one.
fn total(op: &str, leaves: Vec<Leaf>, divisor: Option<f64>) -> Result<Var> {
    let dtype = match common_type(&leaves) {
        dtype if divisor.is_some() && !dtype.is_float() => DType::F32,
        dtype => summed(dtype),
    };
    let mut terms = unify_as(op, leaves, dtype.working())?.into_iter();
    let first = terms.next().expect("the list is not empty");
    let sum = terms.try_fold(first, |sum, term| arithmetic::binary(Binary::Add, sum, term))?;
    Ok(divisor.into_iter().fold(sum, |sum, divisor| sum / divisor).cast(dtype))
}

macro_rules! reductions {
    ($($all:ident $along:ident $keep:ident($($setting:ident)?) = $op:path, $prepare:expr, $what:literal;)*) => {$(
        #[doc = concat!($what, ", over all the elements of each tensor.")]
        #[track_caller]
        pub fn $all(self $(, $setting: usize)?) -> Value {
            self.map(|x| {
                let axes = Axes::all(x.rank());
                Ok($op($prepare(x), axes $(, $setting)?)?.squeeze(axes))
            })
        }

        #[doc = concat!($what, ", along `axis`, which is removed.")]
        #[track_caller]
        pub fn $along(self, axis: isize $(, $setting: usize)?) -> Value {
            self.along(stringify!($along), axis, |x, axis| {
                Ok($op($prepare(x), Axes::one(axis) $(, $setting)?)?.squeeze(Axes::one(axis)))
            })
        }

        #[doc = concat!($what, ", along `axis`, which stays with size 1.")]
        #[track_caller]
        pub fn $keep(self, axis: isize $(, $setting: usize)?) -> Value {
            self.along(stringify!($keep), axis, |x, axis| {
                $op($prepare(x), Axes::one(axis) $(, $setting)?)
            })
        }
    )*};
}

impl Value {
    reductions! {
        sum sum_axis sum_keep() = reduce::sum, for_sum, "The sum, which is `i64` for integers and `bool`s";
        mean mean_axis mean_keep() = reduce::mean, as_float, "The mean, as floats";
        max max_axis max_keep() = reduce::max, Var::from, "The largest";
        min min_axis min_keep() = reduce::min, Var::from, "The smallest";
        prod prod_axis prod_keep() = reduce::prod, for_sum, "The product, which is `i64` for integers and `bool`s";
        logsumexp logsumexp_axis logsumexp_keep() = reduce::logsumexp, as_float, "`ln Σ eˣ`, as floats";
        var var_axis var_keep(correction) = reduce::var, as_float, "The variance `Σ (x − mean)² / (n − correction)`, as floats";
        std std_axis std_keep(correction) = reduce::std, as_float, "The square root of the variance, as floats";
        norm norm_axis norm_keep() = reduce::norm, as_float, "The Euclidean length, as floats";
        all all_axis all_keep() = logic::all, Var::from, "Whether none is zero or `false`";
        any any_axis any_keep() = logic::any, Var::from, "Whether any is not zero or `false`";
    }

    /// The sum of the items of a list that is not empty. They broadcast together.
    #[track_caller]
    pub fn sum_list(self) -> Value {
        Self::combine_all("sum_list", self.into_iter().collect(), |leaves| {
            total("sum_list", leaves, None)
        })
    }

    /// The mean of the items of a list that is not empty, as floats. They broadcast together.
    #[track_caller]
    pub fn mean_list(self) -> Value {
        let count = Some(self.len() as f64);
        Self::combine_all("mean_list", self.into_iter().collect(), |leaves| {
            total("mean_list", leaves, count)
        })
    }

    /// The untraced `i64` position of the first largest element along `axis`, which is removed.
    #[track_caller]
    pub fn argmax(self, axis: isize) -> Value {
        self.along("argmax", axis, |x, axis| reduce::arg_extreme(&x, axis, true))
    }

    /// The same for the smallest.
    #[track_caller]
    pub fn argmin(self, axis: isize) -> Value {
        self.along("argmin", axis, |x, axis| reduce::arg_extreme(&x, axis, false))
    }

    /// `eˣ / Σ eˣ` along `axis`.
    #[track_caller]
    pub fn softmax(self, axis: isize) -> Value {
        self.along("softmax", axis, |x, axis| Ok(as_float(x).softmax(axis, false)))
    }

    /// `x − ln Σ eˣ` along `axis`.
    #[track_caller]
    pub fn log_softmax(self, axis: isize) -> Value {
        self.along("log_softmax", axis, |x, axis| Ok(as_float(x).softmax(axis, true)))
    }

    /// The running sum along `axis`, which is `i64` for integers and `bool`s.
    #[track_caller]
    pub fn cumsum(self, axis: isize) -> Value {
        self.along("cumsum", axis, |x, axis| Ok(for_sum(x).cumsum(axis)))
    }

    /// `y[i] = x[i] + gamma * y[i + 1]` along `axis`, as floats, for a `gamma` from 0 to 1.
    #[track_caller]
    pub fn discounted_sum(self, axis: isize, gamma: f64) -> Value {
        self.along("discounted_sum", axis, |x, axis| scan::discounted_sum(as_float(x), axis, gamma))
    }

    /// Sets to −∞ each logit that is below the `k`th largest along `axis`.
    #[track_caller]
    pub fn keep_top_k(self, axis: isize, k: usize) -> Value {
        self.along("keep_top_k", axis, |x, axis| sample::keep_top_k(as_float(x), axis, k))
    }

    /// Keeps the fewest logits along `axis` whose probabilities add up to at least `p`, and sets
    /// those below them to −∞.
    #[track_caller]
    pub fn keep_top_p(self, axis: isize, p: f64) -> Value {
        self.along("keep_top_p", axis, |x, axis| sample::keep_top_p(as_float(x), axis, p))
    }

    /// Draws an `i64` class along `axis`, which is removed, with the probabilities
    /// `softmax(self / temperature)`, from `device`'s stream. Temperature 0 takes the largest.
    #[track_caller]
    pub fn sample_logits(&self, axis: isize, temperature: f64, device: &impl Device) -> Value {
        self.draw_from_logits(axis, temperature, device.generator())
    }

    #[track_caller]
    pub(crate) fn draw_from_logits(
        &self,
        axis: isize,
        temperature: f64,
        stream: &Generator,
    ) -> Value {
        let draw = |x, axis| sample::from_logits(&x, axis, temperature, stream);
        self.clone().along("sample_logits", axis, draw)
    }

    /// The same with probabilities in proportion to these weights, which are not negative.
    #[track_caller]
    pub fn sample_weights(&self, axis: isize, device: &impl Device) -> Value {
        let draw = |x, axis| sample::from_weights(&x, axis, device.generator());
        self.clone().along("sample_weights", axis, draw)
    }
}
