//! The cases for writing by index, segments, and counting and looking up elements.

use super::Call;
use crate::erased::{Any, Dyn1, Dyn2, Dyn3};
use shapegrad::prelude::*;

/// The size that the case gives a result whose size would depend on the data.
fn given_size<E: Float>(call: &Call<E>) -> Option<usize> {
    call.args["size"].as_u64().map(|size| size as usize)
}

/// The result of `call`, if its op is one of these.
pub fn apply<E: Float>(call: &Call<E>) -> Option<Any> {
    let (matrix, cube) = (|n| call.get::<Dyn2>(n), |n| call.get::<Dyn3>(n));
    let (ids, index) = (|n| call.constant::<Dyn1, i64>(n), || call.constant::<Dyn3, i64>(1));
    let (segments, mask) = (|| call.size("segments"), || call.constant::<Dyn1, bool>(1));
    Some(match (call.op, given_size(call)) {
        ("index_add", _) if call.integer("axis") == 0 => {
            cube(0).index_add::<0>(ids(1), cube(2)).into()
        }
        ("index_add", _) => cube(0).index_add::<-1>(ids(1), cube(2)).into(),
        ("scatter", _) if call.integer("axis") == 0 => {
            cube(0).scatter::<0>(index(), cube(2)).into()
        }
        ("scatter", _) => cube(0).scatter::<-1>(index(), cube(2)).into(),
        ("segment_sum", _) => matrix(0).segment_sum(ids(1), segments()).into(),
        ("segment_mean", _) => matrix(0).segment_mean(ids(1), segments()).into(),
        ("segment_max", _) if call.dtype(0) == DType::I64 => {
            call.constant::<Dyn2, i64>(0).segment_max(ids(1), segments()).into()
        }
        ("segment_max", _) => matrix(0).segment_max(ids(1), segments()).into(),
        ("segment_softmax", _) => matrix(0).segment_softmax(ids(1), segments()).into(),
        ("nonzero", None) => cube(0).nonzero().into(),
        ("nonzero", Some(size)) => cube(0).nonzero_static(size).into(),
        ("masked_select", None) => matrix(0).masked_select(mask()).into(),
        ("masked_select", Some(size)) => {
            matrix(0).masked_select_static(mask(), size, call.number("fill")).into()
        }
        ("bincount", None) => ids(0).bincount().into(),
        ("bincount", Some(size)) => ids(0).bincount_static(size).into(),
        ("searchsorted", _) => match (call.dims(0).len(), call.flag("right")) {
            (1, false) => call.get::<Dyn1>(0).searchsorted(matrix(1)).into(),
            (1, true) => call.get::<Dyn1>(0).searchsorted_right(matrix(1)).into(),
            (_, false) => matrix(0).searchsorted(matrix(1)).into(),
            (_, true) => matrix(0).searchsorted_right(matrix(1)).into(),
        },
        _ => return None,
    })
}

/// The same through `Value`.
pub fn value<E: Float>(call: &Call<E>, inputs: &[Value]) -> Option<Value> {
    let (x, y, segments) = (inputs[0].clone(), || &inputs[1], || call.size("segments"));
    Some(match (call.op, given_size(call)) {
        ("index_add", _) => x.index_add(call.integer("axis"), y(), &inputs[2]),
        ("scatter", _) => x.scatter(call.integer("axis"), y(), &inputs[2]),
        ("segment_sum", _) => x.segment_sum(y(), segments()),
        ("segment_mean", _) => x.segment_mean(y(), segments()),
        ("segment_max", _) => x.segment_max(y(), segments()),
        ("segment_softmax", _) => x.segment_softmax(y(), segments()),
        ("nonzero", None) => x.nonzero(),
        ("nonzero", Some(size)) => x.nonzero_static(size),
        ("masked_select", None) => x.masked_select(y()),
        ("masked_select", Some(size)) => x.masked_select_static(y(), size, call.number("fill")),
        ("bincount", None) => x.bincount(),
        ("bincount", Some(size)) => x.bincount_static(size),
        ("searchsorted", _) if call.flag("right") => x.searchsorted_right(y()),
        ("searchsorted", _) => x.searchsorted(y()),
        _ => return None,
    })
}
