//! Softmax and its relatives.

use crate::autodiff::{Record, Save, Var};
use crate::kernel::{Binary, Op, Reduction};
use crate::shape::Axes;

impl Var {
    /// A constant to subtract before `exp`: the maximum, or 0 where that is not finite.
    fn peak(&self, axes: Axes) -> Var {
        if self.dims().count() == 0 {
            return self.scalar_like(0);
        }
        let peak = self.detach().extreme(Reduction::Max, axes);
        peak.clone().abs().with_scalar(Binary::Equal, f64::INFINITY.into()).fill_where(peak, 0)
    }

    /// `ln Σ eˣ`. The axes stay, with size 1. Where every term is −∞, no term gets a gradient.
    pub fn logsumexp(self, axes: Axes) -> Var {
        let (dtype, x) = (self.dtype(), self.widen());
        let peak = x.peak(axes);
        let total = (x - peak.clone()).exp().sum(axes);
        // The slope of `ln` at 0 is infinite, and would meet the terms' slopes of 0.
        let impossible = total.is_zero();
        let y = impossible.clone().fill_where(total, 1).ln() + peak;
        impossible.fill_where(y, f64::NEG_INFINITY).cast(dtype)
    }

    /// The softmax along `axis`, or with `log` its logarithm.
    pub fn softmax(self, axis: usize, log: bool) -> Var {
        let last = self.rank() - 1;
        if axis != last {
            return self.transpose(axis, last).softmax(last, log).transpose(axis, last);
        }
        let (axes, dtype) = (Axes::one(last), self.dtype());
        let Some([y]) = Op::Softmax { log }.fused([self.array().into()]) else {
            let x = self.widen();
            let x = x.clone() - x.peak(axes);
            let total = x.clone().exp().sum(axes);
            return if log { x - total.ln() } else { x.exp() / total }.cast(dtype);
        };
        Record::of("softmax", [&self], Save::Output).finish(y, move |cx, dy| {
            let y = cx.output();
            if !cx.is_recording()
                && let Some([dx]) =
                    (Op::SoftmaxGradient { log }).fused([dy.array().into(), y.array().into()])
            {
                return [Some(dx.into())];
            }
            let (y, dy) = (y.widen(), dy.widen());
            let dx = match log {
                true => dy.clone() - y.exp() * dy.sum(axes),
                false => (dy.clone() - (dy * y.clone()).sum(axes)) * y,
            };
            [Some(dx.cast(dtype))]
        })
    }
}
