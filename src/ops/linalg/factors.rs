//! The Cholesky and QR decompositions, and least squares.

use super::matrices::{diagonal, matrices, or_zeros, run, sizes, squares, symmetric_part};
use super::systems::{Solver, for_right_hand_side};
use crate::autodiff::{Record, Save, Var, share_tape};
use crate::element::DType;
use crate::error::Result;
use crate::kernel::{Linalg, Triangle};
use crate::ops::host::all;
use crate::ops::slicing::tril;

const LOWER: Solver = Solver::Triangular(Triangle::Lower);
const UPPER: Solver = Solver::Triangular(Triangle::Upper);

/// The lower triangle, with half of the diagonal.
fn lower_half(a: Var) -> Result<Var> {
    tril(diagonal(&a, sizes(&a)[0]).select(a.clone() * 0.5, a), 0)
}

/// The lower triangular `l` with `l lᵀ = (a + aᵀ) / 2`.
pub fn cholesky(a: Var) -> Result<Var> {
    let (a, dtype) = squares("cholesky", a)?;
    let l = run("cholesky", Linalg::Cholesky, &a, &[&sizes(&a)])?;
    let [l] = all(Record::of("cholesky", [&a], Save::Output).finish_many(l, |cx, dls| {
        let [Some(dl)] = all(dls) else { unreachable!("the only output has a gradient") };
        // da = l⁻ᵀ lower_half(lᵀ dl) l⁻¹, made symmetric
        let lt = cx.output().transposed();
        let middle = lower_half(lt.clone().matmul(tril(dl, 0)?))?;
        let left = UPPER.solve("cholesky", lt.clone(), middle)?;
        Ok(vec![Some(symmetric_part(UPPER.solve("cholesky", lt, left.transposed())?))])
    }));
    Ok(l.cast(dtype))
}

/// `[q, r]`, with as many columns of `q` as the shorter side has.
pub fn qr(a: Var) -> Result<[Var; 2]> {
    let (a, dtype) = matrices("qr", a)?;
    Ok(householder("qr", a, dtype)?.map(|factor| factor.cast(dtype)))
}

/// `qr` in `f64`, for matrices that were rounded to `dtype`.
fn householder(op: &'static str, a: Var, dtype: DType) -> Result<[Var; 2]> {
    let [m, n] = sizes(&a);
    let (k, last) = (m.min(n), a.rank() - 1);
    let rounding = if dtype == DType::F64 { 1e-14 } else { 4.0 * f64::from(f32::EPSILON) };
    let factors = run(op, Linalg::Qr { rounding }, &a, &[&[m, k], &[k, n]])?;
    Ok(all(Record::of(op, [&a], Save::Output).finish_many(factors, move |cx, gradients| {
        let (q, r, [dq, dr]) = (cx.nth_output(0), cx.nth_output(1), all(gradients));
        let (dq, dr) = (or_zeros(dq, &q), or_zeros(dr, &r));
        if k == n {
            return Ok(vec![Some(qr_gradient(q, r, dq, dr)?)]);
        }
        // The first `k` columns of a wide matrix decide `q`. The others are `q` times those of `r`.
        let [[r, rest], [dr, drest]] = [r, dr].map(|x| all(x.split(last, &[k, n - k])));
        let dq = dq + q.clone().matmul(rest.matmul(drest.clone().transposed()));
        let parts = vec![qr_gradient(q.clone(), r, dq, dr)?, q.matmul(drest)];
        Ok(vec![Some(Var::concat(parts, last))])
    })))
}

/// For a square `r`: `(dq + q m) r⁻ᵀ`, where `m` is symmetric, with the lower triangle of `r drᵀ - dqᵀ q`.
fn qr_gradient(q: Var, r: Var, dq: Var, dr: Var) -> Result<Var> {
    let m = r.clone().matmul(tril(dr.transposed(), 0)?) - dq.clone().transposed().matmul(q.clone());
    let m = lower_half(m)?;
    let sum = dq + q.matmul(m.clone() + m.transposed());
    Ok(UPPER.solve("the gradient of qr", r, sum.transposed())?.transposed())
}

/// The `x` that makes `a x - b` shortest, and of those the shortest.
pub fn lstsq(a: Var, b: Var) -> Result<Var> {
    let [a, b] = share_tape("lstsq", [a, b]);
    let (a, dtype) = matrices("lstsq", a)?;
    for_right_hand_side("lstsq", a, b, |a, b| {
        let [rows, columns] = sizes(&a);
        if rows >= columns {
            let [q, r] = householder("lstsq", a, dtype)?;
            UPPER.solve("lstsq", r, q.transposed().matmul(b))
        } else {
            let [q, r] = householder("lstsq", a.transposed(), dtype)?;
            Ok(q.matmul(LOWER.solve("lstsq", r.transposed(), b)?))
        }
    })
}
