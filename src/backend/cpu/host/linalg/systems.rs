//! The LU decomposition, and linear systems.

use super::matrix::{Matrix, NOT_FINITE, from_fn, require_finite, scratch, store};
use crate::backend::cpu::host::batch::Fault;
use crate::kernel::Triangle;
use faer::Par;
use faer::dyn_stack::MemStack;
use faer::linalg::lu::partial_pivoting::factor::{lu_in_place, lu_in_place_scratch};
use faer::linalg::triangular_solve as triangular;

/// A pivot that is at most this share of the terms that it is the difference of is only their rounding.
/// Unlike a share of the largest element, this does not take bad scaling for singularity.
pub const CANCELLED: f64 = 4.0 * f64::EPSILON;

const SINGULAR: Fault = "is singular: its rank is not full";

/// Overwrites `a` with `L` and `U`. Row `i` of their product is row `order[i]` of `a`; this returns
/// that order, and how many swaps make it.
pub fn factor(a: &mut Matrix) -> (Vec<usize>, usize) {
    let n = a.nrows();
    let (mut order, mut inverse) = (vec![0usize; n], vec![0usize; n]);
    let mut memory = scratch(lu_in_place_scratch::<usize, f64>(n, n, Par::Seq, Default::default()));
    let stack = MemStack::new(&mut memory);
    let (info, _) =
        lu_in_place(a.as_mut(), &mut order, &mut inverse, Par::Seq, stack, Default::default());
    (order, info.transposition_count)
}

/// `a⁻¹ b`, from what [`factor`] gives.
pub fn substitute(lu: &Matrix, order: &[usize], b: &Matrix) -> Matrix {
    let mut x = from_fn(b.nrows(), b.ncols(), |i, j| b[(order[i], j)]);
    triangular::solve_unit_lower_triangular_in_place(lu.as_ref(), x.as_mut(), Par::Seq);
    triangular::solve_upper_triangular_in_place(lu.as_ref(), x.as_mut(), Par::Seq);
    x
}

/// Whether elimination met a pivot of 0. What it computed after that means nothing.
fn is_singular(lu: &Matrix) -> Result<bool, Fault> {
    for k in 0..lu.nrows() {
        let rounding: f64 = (0..k).map(|j| CANCELLED * (lu[(k, j)] * lu[(j, k)]).abs()).sum();
        if !lu[(k, k)].is_finite() {
            return Err("has elements so large or so small that its factors overflow");
        }
        if lu[(k, k)].abs() <= rounding {
            return Ok(true);
        }
    }
    Ok(false)
}

pub fn lu(mut a: Matrix, refuse_singular: bool, outputs: &mut [&mut [f64]]) -> Result<(), Fault> {
    let [factors, rows, sign, log] = outputs else { unreachable!("it has four results") };
    require_finite(a.as_ref())?;
    let (order, swaps) = factor(&mut a);
    store(rows, 1, |i, _| order[i] as f64);
    if is_singular(&a)? {
        factors.fill(f64::NAN);
        (sign[0], log[0]) = (0.0, f64::NEG_INFINITY);
        return if refuse_singular { Err(SINGULAR) } else { Ok(()) };
    }
    store(factors, a.ncols(), |i, j| a[(i, j)]);
    let pivots = || (0..a.nrows()).map(|k| a[(k, k)]);
    let negations = swaps + pivots().filter(|&pivot| pivot < 0.0).count();
    sign[0] = if negations.is_multiple_of(2) { 1.0 } else { -1.0 };
    log[0] = pivots().map(|pivot| pivot.abs().ln()).sum();
    Ok(())
}

pub fn lu_solve(lu: &Matrix, order: &[f64], transposed: bool, mut b: Matrix, x: &mut [f64]) {
    let (order, columns) = (order.iter().map(|&row| row as usize).collect::<Vec<_>>(), b.ncols());
    if !transposed {
        let solution = substitute(lu, &order, &b);
        return store(x, columns, |i, j| solution[(i, j)]);
    }
    triangular::solve_lower_triangular_in_place(lu.transpose(), b.as_mut(), Par::Seq);
    triangular::solve_unit_upper_triangular_in_place(lu.transpose(), b.as_mut(), Par::Seq);
    for (i, row) in order.into_iter().enumerate() {
        store(&mut x[row * columns..][..columns], columns, |_, j| b[(i, j)]);
    }
}

pub fn triangular_solve(
    a: &Matrix,
    triangle: Triangle,
    mut b: Matrix,
    x: &mut [f64],
) -> Result<(), Fault> {
    let read = |j: usize| match triangle {
        Triangle::Lower => &a.col_as_slice(j)[j..],
        Triangle::Upper => &a.col_as_slice(j)[..=j],
    };
    if !(0..a.ncols()).flat_map(read).all(|element| element.is_finite()) {
        return Err(NOT_FINITE);
    }
    if (0..a.ncols()).any(|k| a[(k, k)] == 0.0) {
        return Err(SINGULAR);
    }
    let (a, target) = (a.as_ref(), b.as_mut());
    match triangle {
        Triangle::Lower => triangular::solve_lower_triangular_in_place(a, target, Par::Seq),
        Triangle::Upper => triangular::solve_upper_triangular_in_place(a, target, Par::Seq),
    }
    store(x, b.ncols(), |i, j| b[(i, j)]);
    Ok(())
}
