//! Products, lengths, angles and distances of vectors, which lie along the last axis.

use super::checks::{broadcast_dims, same_device};
use super::{reduce, slicing::roll};
use crate::autodiff::{Record, Save, Var, share_tape};
use crate::error::{Error, Result};
use crate::graph::hooks;
use crate::kernel::Binary;
use crate::shape::{Axes, Dims};

/// `y[i, j] = a[i] * b[j]`
pub fn outer(a: Var, b: Var) -> Result<Var> {
    same_device("outer", &a, &b)?;
    let (&[rows], &[columns]) = (&a.dims()[..], &b.dims()[..]) else {
        let (a, b) = (a.dims(), b.dims());
        return Err(Error::Shape(format!("outer needs two vectors, not shapes {a:?} and {b:?}")));
    };
    Dims::checked(&[rows, columns])?;
    let [a, b] = share_tape("outer", [a, b]);
    Ok(a.unsqueeze(1) * b)
}

/// The cross product of vectors of 3. The other axes broadcast.
pub fn cross(a: Var, b: Var) -> Result<Var> {
    if a.dims().last() != Some(&3) || b.dims().last() != Some(&3) {
        let (a, b) = (a.dims(), b.dims());
        let message = format!("cross: shapes {a:?} and {b:?} do not both end in an axis of size 3");
        return Err(Error::Shape(message));
    }
    broadcast_dims("cross", &a, &b)?;
    let dtype = a.dtype();
    let [a, b] = share_tape("cross", [a, b]).map(Var::widen);
    let ahead = |x: &Var, by: isize| roll(x.clone(), x.rank() - 1, -by);
    Ok((ahead(&a, 1) * ahead(&b, 2) - ahead(&a, 2) * ahead(&b, 1)).cast(dtype))
}

/// `x / max(‖x‖, least)` along `axis`, in the working type.
fn direction(x: Var, axis: usize, least: f64) -> Result<Var> {
    let x = x.widen();
    let length = reduce::norm(x.clone(), Axes::one(axis))?;
    Ok(x / length.with_scalar(Binary::Maximum, least.into()))
}

/// `x / max(‖x‖, 1e-12)` along `axis`.
pub fn normalize(x: Var, axis: usize) -> Result<Var> {
    let dtype = x.dtype();
    Ok(direction(x, axis, 1e-12)?.cast(dtype))
}

/// The cosine of the angle between vectors, whose axis goes. The other axes broadcast. A length
/// counts as at least 1e-8.
pub fn cosine_similarity(a: Var, b: Var) -> Result<Var> {
    const OP: &str = "cosine_similarity";
    if a.rank() == 0 || a.dims().last() != b.dims().last() {
        return Err(Error::mismatch(OP, a.dims(), b.dims()));
    }
    let last = Axes::one(broadcast_dims(OP, &a, &b)?.len() - 1);
    let dtype = a.dtype();
    let [a, b] = share_tape(OP, [a, b]).map(|x| {
        let axis = x.rank() - 1;
        direction(x, axis, 1e-8)
    });
    Ok((a? * b?).sum(last).squeeze(last).cast(dtype))
}

/// The Euclidean distance from each of the points `[.., m, d]` to each of `[.., n, d]`, as
/// `[.., m, n]`. The leading axes broadcast.
///
/// It subtracts the points. The faster `‖a‖² + ‖b‖² − 2 a·b` loses half the digits of a short
/// distance, and does not give 0 from a point to itself.
pub fn cdist(a: Var, b: Var) -> Result<Var> {
    same_device("cdist", &a, &b)?;
    let (left, right) = (*a.dims(), *b.dims());
    let mismatch = || Error::mismatch("cdist", &left, &right);
    let ([a_batch @ .., m, d], [b_batch @ .., n, b_d]) = (&left[..], &right[..]) else {
        return Err(mismatch());
    };
    let batch = Dims::new(a_batch).broadcast(&Dims::new(b_batch));
    let batch = batch.filter(|_| d == b_d).ok_or_else(mismatch)?;
    let in_batch = |sizes: &[usize]| Dims::checked(&[&batch[..], sizes].concat());
    let dims = in_batch(&[*m, *n])?;
    Dims::checked(&[batch.count(), *m, *n, *d])?;

    let dtype = a.dtype();
    let [a, b] = share_tape("cdist", [a, b]);
    let flat = |x: Var, points: usize| -> Result<Var> {
        let x = x.widen().broadcast(in_batch(&[points, *d])?);
        Ok(x.reshape(Dims::new(&[batch.count(), points, *d])))
    };
    Ok(distances(flat(a, *m)?, flat(b, *n)?).reshape(dims).cast(dtype))
}

/// The most differences that `distances` holds at a time, unless one point alone has more.
const BLOCK: usize = 1 << 17;

/// `a − b` as `[batch, m, d, n]`, for a few of the `m` points at a time, each with its first point
/// and their number. With `n` last, the kernels get long runs even where `d` is 2 or 3.
fn differences(a: Var, b: Var) -> impl Iterator<Item = (usize, usize, Var)> {
    let points = a.dims()[1];
    let step = if hooks::is_exporting() { points } else { BLOCK / b.dims().count().max(1) }.max(1);
    let b = b.transposed();
    let copy = b.array().clone().contiguous();
    let b = Record::of("copy", [&b], Save::Nothing).finish(copy, |_, dy| [Some(dy)]).unsqueeze(1);
    (0..points.max(1)).step_by(step).map(move |start| {
        let len = step.min(points - start);
        (start, len, a.clone().slice(1, start, len, 1).unsqueeze(3) - b.clone())
    })
}

/// `cdist` of `[batch, m, d]` and `[batch, n, d]`. It saves no differences, and makes them again for
/// the gradient.
fn distances(a: Var, b: Var) -> Var {
    let record = Record::of("cdist", [&a, &b], Save::InputsAndOutput);
    let blocks = differences(a.detach(), b.detach()).map(|(.., x)| x.square().sum(Axes::one(2)));
    let y = Var::concat(blocks.collect(), 1).squeeze(Axes::one(2)).sqrt();
    record.finish(y.into_array(), |cx, dy| {
        // The slope is `(a − b) / y`, and 0 where the points coincide.
        let coincide = cx.output().is_zero();
        let divisor = coincide.clone().fill_where(cx.output(), 1);
        let weights = coincide.fill_where(dy / divisor, 0).unsqueeze(2);
        let (mut da, mut db) = (Vec::new(), None::<Var>);
        for (start, len, difference) in differences(cx.input(0), cx.input(1)) {
            let terms = difference * weights.clone().slice(1, start, len, 1);
            if cx.wants(0) {
                da.push(terms.clone().sum(Axes::one(3)));
            }
            if cx.wants(1) {
                let part = terms.sum(Axes::one(1));
                db = Some(if let Some(sum) = db { sum + part } else { part });
            }
        }
        [
            cx.wants(0).then(|| Var::concat(da, 1).squeeze(Axes::one(3))),
            db.map(|sum| -sum.squeeze(Axes::one(1)).transposed()),
        ]
    })
}
