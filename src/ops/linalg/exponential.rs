//! The matrix exponential.

use super::matrices::{largest, run, sizes, squares};
use crate::autodiff::{Record, Save, Var};
use crate::error::Result;
use crate::kernel::Linalg;
use crate::ops::host::all;

/// `Σ aᵏ / k!`
pub fn matrix_exp(a: Var) -> Result<Var> {
    let (a, dtype) = squares("matrix_exp", a)?;
    let y = run("matrix_exp", Linalg::Exp, &a, &[&sizes(&a)])?;
    let [y] = all(Record::of("matrix_exp", [&a], Save::Inputs).finish_many(y, |cx, dys| {
        let [Some(dy)] = all(dys) else { unreachable!("the only output has a gradient") };
        // da is the upper right block of exp([[aᵀ, dy], [0, aᵀ]]). That is linear in dy, which is
        // scaled down to 1, since a large one would cost squarings and so digits.
        let (at, unit) = (cx.input(0).transposed(), largest(&dy));
        let unit = unit.is_zero().fill_where(unit, 1);
        let ([n, _], rows, columns) = (sizes(&at), at.rank() - 2, at.rank() - 1);
        let upper = Var::concat(vec![at.clone(), dy / unit.clone()], columns);
        let blocks = Var::concat(vec![upper, at.pad(columns, n, 1, 2 * n, 0)], rows);
        Ok(vec![Some(matrix_exp(blocks)?.slice(rows, 0, n, 1).slice(columns, n, n, 1) * unit)])
    }));
    Ok(y.cast(dtype))
}
