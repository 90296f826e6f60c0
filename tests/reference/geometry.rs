//! The cases for `einsum`, diagonals, vectors, repeats and the tensors that a device makes.

use super::Call;
use crate::device;
use crate::erased::{Any, Dyn1, Dyn2, Dyn3, Dyn4};
use shapegrad::prelude::*;

/// The result of `call`, if its op is one of these.
pub fn apply<E: Float>(call: &Call<E>) -> Option<Any> {
    let (vector, matrix, cube) =
        (|n| call.get::<Dyn1>(n), |n| call.get::<Dyn2>(n), |n| call.get::<Dyn3>(n));
    let (dev, rank) = (device(), call.dims(0).len());
    Some(match call.op {
        "einsum" => equations(call)?,
        "outer" => vector(0).outer(vector(1)).into(),
        "cross" if call.dims(1).len() == 1 => matrix(0).cross(vector(1)).into(),
        "cross" => matrix(0).cross(matrix(1)).into(),
        "cdist" if rank == 2 => matrix(0).cdist(matrix(1)).into(),
        "cdist" => call.get::<(usize, One, usize, usize)>(0).cdist(cube(1)).into(),
        "normalize" if call.integer("axis") == 0 => matrix(0).normalize::<0>().into(),
        "normalize" => matrix(0).normalize::<-1>().into(),
        "cosine_similarity" if rank == 2 => matrix(0).cosine_similarity(matrix(1)).into(),
        "cosine_similarity" => {
            call.get::<(usize, One, usize)>(0).cosine_similarity(matrix(1)).into()
        }
        "diag" if rank == 1 => vector(0).diag().into(),
        "diag" => matrix(0).diag().into(),
        "diag_embed" => matrix(0).diag_embed().into(),
        "diagonal" if call.integer("offset") == 0 => cube(0).diagonal().into(),
        "diagonal" => cube(0).diagonal_at(call.integer("offset")).into(),
        "tile" => cube(0).tile_shaped::<1>(call.size("times")).into(),
        "repeat_interleave" if call.count() == 1 => {
            cube(0).repeat_interleave_shaped::<1>(call.size("times")).into()
        }
        "repeat_interleave" => match (call.constant::<Dyn1, i64>(1), call.args["size"].as_u64()) {
            (counts, None) => cube(0).repeat_interleave_by::<1>(counts).into(),
            (counts, Some(n)) => {
                cube(0).repeat_interleave_by_static::<1>(counts, n as usize).into()
            }
        },
        "meshgrid" => {
            <[_; 3]>::from((vector(0), vector(1), vector(2)).meshgrid()).stack::<0>().into()
        }
        // These take only their sizes from the input.
        "eye" => dev.eye_shaped::<_, _, E>(matrix(0).shape()).ok()?.into(),
        "linspace" => {
            let (start, end) = (call.number("start"), call.number("end"));
            dev.linspace_shaped::<_, E>(vector(0).shape(), start, end).ok()?.into()
        }
        "randperm" => dev.randperm_shaped(vector(0).shape()).ok()?.sort::<0>().0.into(),
        _ => return None,
    })
}

fn equations<E: Float>(call: &Call<E>) -> Option<Any> {
    macro_rules! equations {
        ($($equation:literal: $($n:literal $S:ty),*;)*) => {
            match call.args["equation"].as_str()? {
                $($equation => einsum!($equation, $(call.get::<$S>($n)),*).into(),)*
                _ => return None,
            }
        };
    }
    Some(equations! {
        "ij,jk->ik": 0 Dyn2, 1 Dyn2;
        "bhqd,bhkd->bkhq": 0 Dyn4, 1 Dyn4;
        "ij,ij->i": 0 Dyn2, 1 Dyn2;
        "i,j->ji": 0 Dyn1, 1 Dyn1;
        "ijk,lkj->l": 0 Dyn3, 1 Dyn3;
        "ij,jk,kl,l->i": 0 Dyn2, 1 Dyn2, 2 Dyn2, 3 Dyn1;
        "bi,oij,bj->bo": 0 Dyn2, 1 Dyn3, 2 Dyn2;
        "ii": 0 Dyn2;
        "ijii,j->ij": 0 Dyn4, 1 Dyn1;
        "ca, bA": 0 Dyn2, 1 Dyn2;
        "...ij,...jk": 0 (usize, One, usize, usize), 1 Dyn3;
        "i...j,j->...": 0 Dyn4, 1 Dyn1;
        "...i,i->i": 0 Dyn3, 1 Dyn1;
        "ab,bc->ac": 0 (usize, One), 1 Dyn2;
        ",i->i": 0 (), 1 Dyn1;
    })
}

/// The same through `Value`.
pub fn value<E: Float>(call: &Call<E>, inputs: &[Value]) -> Option<Value> {
    let (x, y) = (inputs[0].clone(), || &inputs[1]);
    Some(match call.op {
        "einsum" => Value::from_iter(inputs).einsum(call.args["equation"].as_str()?),
        "outer" => x.outer(y()),
        "cross" => x.cross(y()),
        "cdist" => x.cdist(y()),
        "normalize" => x.normalize(call.integer("axis")),
        "cosine_similarity" => x.cosine_similarity(y()),
        "diag" => x.diag(),
        "diag_embed" => x.diag_embed(),
        "diagonal" if call.integer("offset") == 0 => x.diagonal(),
        "diagonal" => x.diagonal_at(call.integer("offset")),
        "tile" => x.tile(1, call.size("times")),
        "repeat_interleave" if inputs.len() == 1 => x.repeat_interleave(1, call.size("times")),
        "repeat_interleave" if call.args["size"].is_null() => x.repeat_interleave_by(1, y()),
        "repeat_interleave" => x.repeat_interleave_by_static(1, y(), call.size("size")),
        "meshgrid" => Value::from_iter(inputs).meshgrid().stack(0),
        // A device makes typed tensors, which convert.
        "eye" | "linspace" | "randperm" => {
            let made = apply(call)?;
            Value::from(made.values).reshape(&made.dims).cast_to(made.dtype)
        }
        _ => return None,
    })
}
