//! The median and other quantiles. The axis stays, with size 1. A line with a NaN gives NaN.

use super::index::gather;
use super::special::lerp;
use crate::autodiff::Var;
use crate::element::DType;
use crate::error::{Error, Result};
use crate::graph::hooks;
use crate::kernel::{Binary, Op};
use crate::shape::Axes;

/// The lines of `x` along an axis, with as much of their order as one quantile needs.
struct Ranking {
    x: Var,
    axis: usize,
    order: Var,
    /// Where the quantile lies in that order, as an `f64` constant that need not be whole.
    rank: Var,
}

impl Ranking {
    fn new(op: &str, x: Var, axis: usize, q: f64) -> Result<Self> {
        let len = x.dims()[axis];
        if len == 0 {
            return Err(Error::Shape(format!("{op} of no elements: the shape is {:?}", x.dims())));
        }
        // A file serves every size, so it sorts whole lines, and works out the rank as it runs.
        let needed = (q * (len - 1) as f64).ceil() as usize + 1;
        let count = if hooks::is_exporting() { len } else { needed.min(len) };
        let sort = Op::ArgSort { axis, descending: false, count };
        let order = Var::from(sort.try_run([x.array().into()])?);
        let rank = (order.scalar_like(len as i64).cast(DType::F64) - 1.0) * q;
        Ok(Self { x, axis, order, rank })
    }

    /// The element of each line that has this whole `rank`.
    fn at(&self, rank: Var) -> Result<Var> {
        let rank = rank.cast(DType::I64).broadcast(self.x.dims().with(self.axis, 1));
        gather(self.x.clone(), &gather(self.order.clone(), &rank, self.axis)?, self.axis)
    }

    /// `y`, or NaN for a line that has one.
    fn unless_nan(&self, y: Var) -> Var {
        if !y.dtype().is_float() {
            return y;
        }
        // Unlike a maximum, a sum keeps a NaN in every runtime. No other sum of sizes makes one.
        let total = self.x.detach().abs().sum(Axes::one(self.axis));
        total.is_nan().fill_where(y, f64::NAN)
    }
}

/// The middle element, or the lower of the two.
pub fn median(x: Var, axis: usize) -> Result<Var> {
    let ranking = Ranking::new("median", x, axis, 0.5)?;
    Ok(ranking.unless_nan(ranking.at(ranking.rank.clone().floor())?))
}

/// The number that a share `q` of the floats lie below, by linear interpolation between two of them.
pub fn quantile(x: Var, axis: usize, q: f64) -> Result<Var> {
    if !(0.0..=1.0).contains(&q) {
        return Err(Error::Argument(format!("quantile: q is {q}, which is outside 0 to 1")));
    }
    let working = x.dtype().working();
    let ranking = Ranking::new("quantile", x, axis, q)?;
    let (below, above) = (ranking.rank.clone().floor(), ranking.rank.clone().ceil());
    let weight = ranking.rank.clone().binary(Binary::Sub, below.clone()).cast(working);
    Ok(ranking.unless_nan(lerp(ranking.at(below)?, ranking.at(above)?, weight)?))
}
