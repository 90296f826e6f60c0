//! The rows for writing by index, segments, and counting and looking up elements. An op that gives
//! integers steers one that has a gradient.

use super::table::{Input, Table, index, mask, real};
use crate::erased::{Dyn1, Dyn2, Given};
use shapegrad::prelude::*;

/// Rows, and an id below 4 for each.
fn labelled_rows(n: usize) -> Vec<Input> {
    vec![real(&[n, 3]), index(4, &[n])]
}

fn ids<E: Float>(given: &Given<E>) -> Tensor<Dyn1, i64, crate::Dev> {
    given.constant(1)
}

pub fn rows<E: Float>(table: &mut Table<E>) {
    table.op("segment_sum", labelled_rows, |x| x.get::<Dyn2>(0).segment_sum(ids(x), 5).into());
    table.op("segment_mean", labelled_rows, |x| x.get::<Dyn2>(0).segment_mean(ids(x), 5).into());
    table.op("segment_max", labelled_rows, |x| x.get::<Dyn2>(0).segment_max(ids(x), 5).into());
    table.op("segment_softmax", labelled_rows, |x| {
        x.get::<Dyn2>(0).segment_softmax(ids(x), 5).into()
    });
    table.op(
        "index_add",
        |n| vec![real(&[2, 4]), index(4, &[n]), real(&[2, n])],
        |x| x.get::<Dyn2>(0).index_add::<1>(ids(x), x.get::<Dyn2>(2)).into(),
    );
    table.op(
        "scatter, overwriting",
        |n| vec![real(&[2, n]), index(n, &[2, n]), real(&[2, n])],
        |x| x.get::<Dyn2>(0).scatter::<1>(x.constant::<Dyn2, i64>(1), x.get::<Dyn2>(2)).into(),
    );
    table.op(
        "masked_select_static",
        |n| vec![real(&[2, n]), mask(&[n])],
        |x| x.get::<Dyn2>(0).masked_select_static(x.constant::<Dyn1, bool>(1), 6, 0.5).into(),
    );
    table.op(
        "nonzero_static",
        |n| vec![real(&[6, 2]), mask(&[2, n])],
        |x| (x.get::<Dyn2>(0) * x.constant::<Dyn2, bool>(1).nonzero_static(6).cast::<E>()).into(),
    );
    table.op(
        "bincount_static",
        |n| vec![real(&[4]), index(4, &[n])],
        |x| (x.get::<Dyn1>(0) * ids(x).bincount_static(4).cast::<E>()).into(),
    );
    table.op(
        "repeat_interleave_by_static",
        |n| vec![real(&[4, 2]), index(4, &[n])],
        |x| {
            let counts = ids(x).bincount_static(4);
            x.get::<Dyn2>(0).repeat_interleave_by_static::<0>(counts, x.dims(1)[0]).into()
        },
    );
    table.op(
        "searchsorted",
        |n| vec![real(&[2, 3]), index(3, &[n]), index(40, &[2, 3])],
        |x| {
            let positions = ids(x).cumsum::<0>().searchsorted(x.constant::<Dyn2, i64>(2));
            (x.get::<Dyn2>(0) * positions.cast::<E>()).into()
        },
    );
}
