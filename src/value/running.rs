//! Ops that carry a state along an axis, and quantiles.

use super::Value;
use super::promotion::as_float;
use crate::autodiff::Var;
use crate::element::DType;
use crate::error::Result;
use crate::ops::{movement, quantile, running};
use crate::shape::{Axes, resolve_axis};

fn median(x: Var, axis: usize) -> Result<Var> {
    Ok(quantile::median(x, axis)?.squeeze(Axes::one(axis)))
}

fn quantile(x: Var, axis: usize, q: f64) -> Result<Var> {
    Ok(quantile::quantile(as_float(x), axis, q)?.squeeze(Axes::one(axis)))
}

impl Value {
    /// The running product along `axis`, which is `i64` for integers and `bool`s.
    #[track_caller]
    pub fn cumprod(self, axis: isize) -> Value {
        self.along("cumprod", axis, |x, axis| {
            let x = if x.dtype().is_float() { x } else { x.cast(DType::I64) };
            Ok(running::cumprod(x, axis))
        })
    }

    /// The largest element so far along `axis`, and its untraced `i64` position.
    #[track_caller]
    pub fn cummax(self, axis: isize) -> (Value, Value) {
        self.along_to_pair("cummax", axis, &running::cummax)
    }

    #[track_caller]
    fn recur(self, axis: isize, decay: Value, reverse: bool) -> Value {
        Self::combine_floats("linear_scan", [self, decay], &|[x, decay]| {
            let axis = resolve_axis("linear_scan", axis, x.dims())?;
            running::linear_scan(x, decay, axis, reverse)
        })
    }

    /// `h[t] = decay[t] · h[t − 1] + self[t]` along `axis`, from 0. `decay` broadcasts to this shape.
    #[track_caller]
    pub fn linear_scan(self, axis: isize, decay: impl Into<Value>) -> Value {
        self.recur(axis, decay.into(), false)
    }

    /// The same with `h[t + 1]`, from the end of `axis`.
    #[track_caller]
    pub fn linear_scan_reversed(self, axis: isize, decay: impl Into<Value>) -> Value {
        self.recur(axis, decay.into(), true)
    }

    /// The middle element of each tensor, or the lower of the two.
    #[track_caller]
    pub fn median(self) -> Value {
        self.map(|x| median(movement::flatten(x, 0), 0))
    }

    /// The same along `axis`, which is removed.
    #[track_caller]
    pub fn median_axis(self, axis: isize) -> Value {
        self.along("median_axis", axis, median)
    }

    /// The same along `axis`, which stays with size 1.
    #[track_caller]
    pub fn median_keep(self, axis: isize) -> Value {
        self.along("median_keep", axis, quantile::median)
    }

    /// The number that a share `q` of each tensor's elements lie below, by linear interpolation.
    #[track_caller]
    pub fn quantile(self, q: f64) -> Value {
        self.map(|x| quantile(movement::flatten(x, 0), 0, q))
    }

    /// The same along `axis`, which is removed.
    #[track_caller]
    pub fn quantile_axis(self, axis: isize, q: f64) -> Value {
        self.along("quantile_axis", axis, |x, axis| quantile(x, axis, q))
    }

    /// The same along `axis`, which stays with size 1.
    #[track_caller]
    pub fn quantile_keep(self, axis: isize, q: f64) -> Value {
        self.along("quantile_keep", axis, |x, axis| quantile::quantile(as_float(x), axis, q))
    }
}
