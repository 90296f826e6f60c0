//! The rows for linear algebra.

use super::table::{Input, Table, between, real};
use crate::device;
use crate::erased::{Any, Dyn1, Dyn2, Dyn3, Given, Traced};
use shapegrad::linalg::{Triangle, cholesky, eigh, inv, lstsq, matrix_exp, qr, slogdet};
use shapegrad::linalg::{solve, solve_triangular, svd};
use shapegrad::prelude::*;

fn noise(dims: &[usize]) -> Input {
    between(-0.25, 0.25, dims)
}

/// The first input with `2, 3, 4, ..` added to its diagonal, so that in any layout it is far from
/// singular and its eigenvalues lie apart.
fn matrices<E: Float>(given: &Given<E>) -> Traced<Dyn3, E> {
    let x = given.get::<Dyn3>(0);
    let (_, rows, columns) = x.shape();
    let count = |len| device().ones_shaped::<Dyn1, E>((len,)).unwrap().cumsum::<0>();
    let (row, column) = (count(rows).unsqueeze::<1>(), count(columns).unsqueeze::<0>());
    x + row.eq(&column).cast::<E>() * (column + 1.0)
}

fn joined<E: Float, const N: usize>(parts: [Traced<Dyn3, E>; N]) -> Any {
    Vec::from(parts.map(Tensor::flatten::<0>)).concat::<0>().into()
}

fn as_rows<E: Float>(values: Traced<Dyn2, E>) -> Traced<Dyn3, E> {
    let (batch, len) = values.shape();
    values.reshape_shaped((batch, 1, len))
}

fn qr_factors<E: Float>(given: &Given<E>) -> Any {
    joined(qr(matrices(given)).unwrap().into())
}

fn svd_factors<E: Float>(given: &Given<E>) -> Any {
    let (u, s, vh) = svd(matrices(given)).unwrap();
    joined([u, as_rows(s), vh])
}

fn least_squares<E: Float>(given: &Given<E>) -> Any {
    lstsq(matrices(given), given.get::<Dyn3>(1)).unwrap().into()
}

pub fn rows<E: Float>(table: &mut Table<E>) {
    let square = |n| vec![noise(&[1, n, n])];
    let batch = |n| vec![noise(&[n, 3, 3])];
    table.op("linalg: cholesky", square, |given| cholesky(matrices(given)).unwrap().into());
    table.op("linalg: inv", batch, |given| inv(matrices(given)).unwrap().into());
    table.op("linalg: slogdet", square, |given| slogdet(matrices(given)).unwrap().1.into());
    table.op("linalg: matrix_exp", batch, |given| matrix_exp(given.get::<Dyn3>(0)).unwrap().into());
    table.op("linalg: eigh", batch, |given| {
        let (values, vectors) = eigh(matrices(given)).unwrap();
        joined([as_rows(values), vectors])
    });
    table.op("linalg: eigh, values", square, |given| eigh(matrices(given)).unwrap().0.into());
    table.op("linalg: qr, tall", |n| vec![noise(&[1, n + 3, 2])], qr_factors);
    table.op("linalg: qr, wide", |n| vec![noise(&[n, 2, 3])], qr_factors);
    table.op("linalg: svd, tall", |n| vec![noise(&[n, 3, 2])], svd_factors);
    table.op("linalg: svd, wide", |n| vec![noise(&[1, 2, n + 3])], svd_factors);

    table.op(
        "linalg: solve, for a vector",
        |n| vec![noise(&[1, n, n]), real(&[n])],
        |given| solve(matrices(given), given.get::<Dyn1>(1)).unwrap().into(),
    );
    table.op(
        "linalg: solve, one matrix for a batch",
        |n| vec![noise(&[1, 3, 3]), real(&[n, 3, 2])],
        |given| solve(matrices(given).select::<0>(0), given.get::<Dyn3>(1)).unwrap().into(),
    );
    table.op(
        "linalg: solve_triangular",
        |n| vec![noise(&[2, 3, 3]), real(&[3, n])],
        |given| {
            solve_triangular(matrices(given), given.get::<Dyn2>(1), Triangle::Upper).unwrap().into()
        },
    );
    table.op("linalg: lstsq, tall", |n| vec![noise(&[n, 3, 2]), real(&[n, 3, 2])], least_squares);
    table.op("linalg: lstsq, wide", |n| vec![noise(&[n, 2, 3]), real(&[n, 2, 1])], least_squares);
}
