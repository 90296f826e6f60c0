//! The Cholesky, QR, singular value and eigenvalue decompositions.

use super::matrix::{
    Matrix, from_fn, normalize, require_finite, scratch, store, symmetrize, zeros,
};
use super::systems::CANCELLED;
use crate::backend::cpu::host::batch::Fault;
use faer::dyn_stack::MemStack;
use faer::linalg::cholesky::llt::factor as llt;
use faer::linalg::qr::no_pivoting::factor as householder_qr;
use faer::linalg::{evd, householder, svd};
use faer::{Conj, Par};

const NO_CONVERGENCE: Fault = "made the iteration fail to converge";

pub fn cholesky(mut a: Matrix, l: &mut [f64]) -> Result<(), Fault> {
    require_finite(a.as_ref())?;
    symmetrize(&mut a);
    let n = a.nrows();
    let diagonal: Vec<f64> = (0..n).map(|k| a[(k, k)]).collect();
    let mut memory =
        scratch(llt::cholesky_in_place_scratch::<f64>(n, Par::Seq, Default::default()));
    let stack = MemStack::new(&mut memory);
    let outcome =
        llt::cholesky_in_place(a.as_mut(), Default::default(), Par::Seq, stack, Default::default());
    if outcome.is_err() || (0..n).any(|k| a[(k, k)].powi(2) <= CANCELLED * diagonal[k]) {
        return Err("is not positive definite");
    }
    store(l, n, |i, j| if j <= i { a[(i, j)] } else { 0.0 });
    Ok(())
}

pub fn qr(mut a: Matrix, rounding: f64, outputs: &mut [&mut [f64]]) -> Result<(), Fault> {
    let unit = normalize(&mut a)?;
    let (m, n) = a.shape();
    let (k, block) = (m.min(n), householder_qr::recommended_block_size::<f64>(m, n));
    let lengths: Vec<f64> = (0..k).map(|j| a.col(j).norm_l2()).collect();

    let to_factor = householder_qr::qr_in_place_scratch::<f64>;
    let to_apply =
        householder::apply_block_householder_sequence_on_the_left_in_place_scratch::<f64>;
    let mut memory =
        scratch(to_factor(m, n, block, Par::Seq, Default::default()).or(to_apply(m, block, k)));
    let stack = MemStack::new(&mut memory);
    let mut blocks = zeros(block, k);
    householder_qr::qr_in_place(a.as_mut(), blocks.as_mut(), Par::Seq, stack, Default::default());
    let mut q = from_fn(m, k, |i, j| f64::from(i == j));
    householder::apply_block_householder_sequence_on_the_left_in_place_with_conj(
        a.as_ref().subcols(0, k),
        blocks.as_ref(),
        Conj::No,
        q.as_mut(),
        Par::Seq,
        stack,
    );

    for j in 0..k {
        if a[(j, j)].abs() <= rounding * lengths[j] {
            a[(j, j)] = 0.0;
        }
    }
    let signs: Vec<f64> = (0..k).map(|j| a[(j, j)].signum()).collect();
    store(outputs[0], k, |i, j| q[(i, j)] * signs[j]);
    store(outputs[1], n, |i, j| if i <= j { a[(i, j)] * signs[i] * unit } else { 0.0 });
    Ok(())
}

pub fn svd(mut a: Matrix, outputs: &mut [&mut [f64]]) -> Result<(), Fault> {
    let unit = normalize(&mut a)?;
    let (m, n) = a.shape();
    let (k, thin) = (m.min(n), svd::ComputeSvdVectors::Thin);
    let (mut u, mut values, mut v) = (zeros(m, k), zeros(k, 1), zeros(n, k));
    let mut memory =
        scratch(svd::svd_scratch::<f64>(m, n, thin, thin, Par::Seq, Default::default()));
    svd::svd(
        a.as_ref(),
        values.col_mut(0).as_diagonal_mut(),
        Some(u.as_mut()),
        Some(v.as_mut()),
        Par::Seq,
        MemStack::new(&mut memory),
        Default::default(),
    )
    .map_err(|_| NO_CONVERGENCE)?;
    let signs = column_signs(&u);
    store(outputs[0], k, |i, j| u[(i, j)] * signs[j]);
    store(outputs[1], 1, |i, _| values[(i, 0)] * unit);
    store(outputs[2], n, |i, j| v[(j, i)] * signs[i]);
    Ok(())
}

pub fn eigh(mut a: Matrix, outputs: &mut [&mut [f64]]) -> Result<(), Fault> {
    let unit = normalize(&mut a)?;
    symmetrize(&mut a);
    let (n, wanted) = (a.nrows(), evd::ComputeEigenvectors::Yes);
    let (mut values, mut vectors) = (zeros(n, 1), zeros(n, n));
    let mut memory =
        scratch(evd::self_adjoint_evd_scratch::<f64>(n, wanted, Par::Seq, Default::default()));
    evd::self_adjoint_evd(
        a.as_ref(),
        values.col_mut(0).as_diagonal_mut(),
        Some(vectors.as_mut()),
        Par::Seq,
        MemStack::new(&mut memory),
        Default::default(),
    )
    .map_err(|_| NO_CONVERGENCE)?;
    let signs = column_signs(&vectors);
    store(outputs[0], 1, |i, _| values[(i, 0)] * unit);
    store(outputs[1], n, |i, j| vectors[(i, j)] * signs[j]);
    Ok(())
}

/// For each column, the sign of its first element that is at least 0.9 times as large as any. The very
/// largest would not do: rounding would choose the sign of a vector such as `[1, -1] / √2`.
fn column_signs(vectors: &Matrix) -> Vec<f64> {
    let sign = |j: usize| {
        let (column, largest) = (vectors.col_as_slice(j), vectors.col(j).norm_max());
        column.iter().find(|x| x.abs() >= 0.9 * largest).map_or(1.0, |x| x.signum())
    };
    (0..vectors.ncols()).map(sign).collect()
}
