//! Ops that fold axes. The reduced axes stay, with size 1, until `squeeze` removes them.

use crate::autodiff::{Record, Save, Var};
use crate::error::{Error, Result};
use crate::graph::{Summary, hooks};
use crate::kernel::{Binary, Op, Reduction};
use crate::shape::{Axes, Dims};

/// How many elements fold into each result.
pub fn terms(dims: &Dims, axes: Axes) -> usize {
    (0..dims.len()).filter(|&axis| axes.contains(axis)).map(|axis| dims[axis]).product()
}

fn not_empty(op: &str, x: &Var, axes: Axes) -> Result<()> {
    match terms(x.dims(), axes) {
        0 => Err(Error::Shape(format!("{op} of no elements: the shape is {:?}", x.dims()))),
        _ => Ok(()),
    }
}

pub fn sum(x: Var, axes: Axes) -> Result<Var> {
    Ok(x.sum(axes))
}

pub fn mean(x: Var, axes: Axes) -> Result<Var> {
    Ok(x.mean(axes))
}

pub fn max(x: Var, axes: Axes) -> Result<Var> {
    not_empty("max", &x, axes).map(|()| x.extreme(Reduction::Max, axes))
}

pub fn min(x: Var, axes: Axes) -> Result<Var> {
    not_empty("min", &x, axes).map(|()| x.extreme(Reduction::Min, axes))
}

/// A tree of products, so its derivatives of every order are exact at zeros.
pub fn prod(x: Var, axes: Axes) -> Result<Var> {
    let dtype = x.dtype();
    if terms(x.dims(), axes) == 0 {
        return Ok(x.sum(axes).with_scalar(Binary::Add, 1.into()));
    }
    let summarize = hooks::summarize(Summary::Product(axes), &[x.array()]);
    let mut x = x.alias().widen();
    for axis in (0..x.rank()).filter(|&axis| axes.contains(axis)) {
        while x.dims()[axis] > 1 {
            let (half, odd) = (x.dims()[axis] / 2, x.dims()[axis] % 2);
            let parts = x.split(axis, &[half, half, odd]);
            let pairs = parts[0].clone() * parts[1].clone();
            x = if odd == 0 { pairs } else { Var::concat(vec![pairs, parts[2].clone()], axis) };
        }
    }
    let y = x.cast(dtype);
    summarize(&[y.array()]);
    Ok(y)
}

pub fn logsumexp(x: Var, axes: Axes) -> Result<Var> {
    Ok(x.logsumexp(axes))
}

/// `Σ (x − mean)² / (terms − correction)`
pub fn var(x: Var, axes: Axes, correction: usize) -> Result<Var> {
    let (dtype, freedom) = (x.dtype(), terms(x.dims(), axes).saturating_sub(correction));
    let x = x.widen();
    Ok(((x.clone() - x.mean(axes)).square().sum(axes) / freedom as f64).cast(dtype))
}

/// The square root, with a gradient of 0 at 0 and not NaN.
fn root(x: Var) -> Var {
    let flat = x.is_zero();
    flat.clone().fill_where(flat.fill_where(x, 1).sqrt(), 0)
}

pub fn std(x: Var, axes: Axes, correction: usize) -> Result<Var> {
    let dtype = x.dtype();
    Ok(root(var(x.widen(), axes, correction)?).cast(dtype))
}

pub fn norm(x: Var, axes: Axes) -> Result<Var> {
    let dtype = x.dtype();
    Ok(root(x.widen().square().sum(axes)).cast(dtype))
}

/// Untraced `i64` positions, without `axis`.
pub fn arg_extreme(x: &Var, axis: usize, largest: bool) -> Result<Var> {
    not_empty(if largest { "argmax" } else { "argmin" }, x, Axes::one(axis))?;
    let positions = Op::ArgExtreme { axis, largest }.try_run([x.array().into()])?;
    Ok(Var::from(positions).squeeze(Axes::one(axis)))
}

impl Var {
    pub fn sum(self, axes: Axes) -> Var {
        let (record, dims) = (Record::of("sum", [&self], Save::Nothing), *self.dims());
        let y = self.array().reduce(Reduction::Sum, axes);
        record.finish(y, move |_, dy| [Some(dy.broadcast(dims))])
    }

    pub fn mean(self, axes: Axes) -> Var {
        let (dtype, terms) = (self.dtype(), terms(self.dims(), axes));
        (self.widen().sum(axes) / terms as f64).cast(dtype)
    }

    /// The maximum or minimum. Ties share the gradient equally.
    pub fn extreme(self, reduction: Reduction, axes: Axes) -> Var {
        let name = if reduction == Reduction::Max { "max" } else { "min" };
        let record = Record::of(name, [&self], Save::InputsAndOutput);
        record.finish(self.array().reduce(reduction, axes), move |cx, dy| {
            let dtype = dy.dtype();
            let winners = cx.input(0).binary(Binary::Equal, cx.output()).cast(dtype.working());
            [Some((dy.widen() / winners.clone().sum(axes) * winners).cast(dtype))]
        })
    }

    /// Sums over the axes that a broadcast from `dims` would have made or stretched.
    pub fn sum_to(self, dims: Dims) -> Var {
        if *self.dims() == dims {
            return self;
        }
        let added = self.rank() - dims.len();
        let axes =
            (0..self.rank()).filter(|&axis| axis < added || dims[axis - added] == 1).collect();
        self.sum(axes).reshape(dims)
    }
}
