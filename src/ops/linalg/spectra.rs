//! Eigenvalues and singular values, with their vectors.
//!
//! The vectors' derivative divides by the gaps between the values. Where two values are equal but for
//! rounding, the quotient would be a finite number with no right digit, so it is made NaN. That holds
//! even if those two vectors get a gradient of 0: the true quotient is then 0 / 0, and may be anything.

use super::matrices::{as_row, diagonal, largest, matrices, or_zeros, run, sizes, squares};
use super::matrices::{skew_part, symmetric_part};
use crate::autodiff::{Record, Save, Var};
use crate::element::DType;
use crate::error::Result;
use crate::kernel::{Binary, Linalg};
use crate::ops::host::all;
use crate::shape::Axes;

/// `[values, vectors]` of `(a + aᵀ) / 2`, in ascending order. The vectors are columns.
pub fn eigh(a: Var) -> Result<[Var; 2]> {
    let (a, dtype) = squares("eigh", a)?;
    let [n, _] = sizes(&a);
    let results = run("eigh", Linalg::Eigh, &a, &[&[n], &[n, n]])?;
    let results = Record::of("eigh", [&a], Save::Output).finish_many(results, move |cx, dys| {
        let (w, v, [dw, dv]) = (cx.nth_output(0), cx.nth_output(1), all(dys));
        let dw = as_row(or_zeros(dw, &w));
        // da = v (diag(dw) + skew(vᵀ dv) / gaps) vᵀ
        let left = match dv {
            None => v.clone() * dw,
            Some(dv) => {
                let gaps = Spectrum::new(w, usage(&dw) + usage(&dv), dtype).gaps();
                let turn = skew_part(v.clone().transposed().matmul(dv)) / gaps;
                v.clone().matmul(diagonal(&v, n).select(dw, turn))
            }
        };
        Ok(vec![Some(symmetric_part(left.matmul(v.transposed())))])
    });
    Ok(all(results).map(|y| y.cast(dtype)))
}

/// `[u, s, vᵀ]`, with as many values as the shorter side has, in descending order.
pub fn svd(a: Var) -> Result<[Var; 3]> {
    let (a, dtype) = matrices("svd", a)?;
    let [m, n] = sizes(&a);
    let k = m.min(n);
    let results = run("svd", Linalg::Svd, &a, &[&[m, k], &[k], &[k, n]])?;
    let results = Record::of("svd", [&a], Save::Output).finish_many(results, move |cx, dys| {
        let ([u, s, vt], [du, ds, dvt]) = ([0, 1, 2].map(|n| cx.nth_output(n)), all(dys));
        let ds = as_row(or_zeros(ds, &s));
        if du.is_none() && dvt.is_none() {
            return Ok(vec![Some((u * ds).matmul(vt))]);
        }
        let (u_leaves_span, v_leaves_span) = (du.is_some() && m > k, dvt.is_some() && n > k);
        let (v, du, dv) =
            (vt.clone().transposed(), or_zeros(du, &u), or_zeros(dvt, &vt).transposed());
        let spectrum = Spectrum::new(s, usage(&ds) + usage(&du) + usage(&dv), dtype);
        let along_u = u.clone().transposed().matmul(du.clone());
        let along_v = vt.clone().matmul(dv.clone());
        let turn = skew_part(along_u.clone() + along_v.clone()) / spectrum.gaps()
            + skew_part(along_u.clone() - along_v.clone()) / spectrum.sums();
        let mut left = u.clone().matmul(diagonal(&u, k).select(ds, turn));
        // On the longer side, a vector can also turn out of the span of them all.
        if u_leaves_span {
            left = left + (du - u.clone().matmul(along_u)) / spectrum.divisors();
        }
        let mut da = left.matmul(vt);
        if v_leaves_span {
            da = da + u.matmul(((dv - v.matmul(along_v)) / spectrum.divisors()).transposed());
        }
        Ok(vec![Some(da)])
    });
    Ok(all(results).map(|y| y.cast(dtype)))
}

/// `[.., 1, k]`, which is 0 for each column of `gradient` that is.
fn usage(gradient: &Var) -> Var {
    gradient.detach().abs().sum(Axes::one(gradient.rank() - 2))
}

/// The share of the largest value within which two values cannot be told apart, if they and the
/// gradients of their vectors are rounded to `dtype`.
fn resolution(dtype: DType) -> f64 {
    match dtype {
        DType::F64 => 1e-12,
        DType::F32 => 2e-6,
        _ => 8e-3,
    }
}

/// The values, and what a derivative divides by.
struct Spectrum {
    /// `[.., 1, k]`, as is `usage`.
    values: Var,
    usage: Var,
    /// The type that the user has them in.
    dtype: DType,
}

impl Spectrum {
    fn new(values: Var, usage: Var, dtype: DType) -> Self {
        Self { values: as_row(values), usage, dtype }
    }

    /// `values[j] - values[i]` at `[i, j]`, and 1 on the diagonal.
    fn gaps(&self) -> Var {
        let gaps = self.values.clone() - self.values.clone().transposed();
        self.off_diagonal(self.resolved(gaps, self.usage.clone() + self.usage.clone().transposed()))
    }

    /// The same with `values[j] + values[i]`.
    fn sums(&self) -> Var {
        self.off_diagonal(self.values.clone() + self.values.clone().transposed())
    }

    /// The values themselves, as a row.
    fn divisors(&self) -> Var {
        self.resolved(self.values.clone(), self.usage.clone())
    }

    fn off_diagonal(&self, x: Var) -> Var {
        diagonal(&x, sizes(&self.values)[1]).fill_where(x, 1)
    }

    /// `divisor`, with NaN where it is lost in rounding. Where neither a value nor its vectors get a
    /// gradient, `usage` is 0, and only the rounding of `f64` counts.
    fn resolved(&self, divisor: Var, usage: Var) -> Var {
        let [fine, coarse] = [DType::F64, self.dtype].map(|it| usage.scalar_like(resolution(it)));
        let least = usage.is_zero().select(fine, coarse) * largest(&self.values);
        divisor.detach().abs().binary(Binary::LessOrEqual, least).fill_where(divisor, f64::NAN)
    }
}
