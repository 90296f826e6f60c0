//! The cases for `Tensor`'s own methods, and for `Linear`.

use super::Call;
use crate::erased::{Any, Dyn1, Dyn2, Dyn3, Dyn4, Dyn8, Traced, padded};
use crate::{Dev, device};
use shapegrad::prelude::*;

/// The result of `call`, if its op is one of these.
pub fn apply<E: Float>(call: &Call<E>) -> Option<Any> {
    if call.args["axis"].is_null() {
        return [unary, binary, others].iter().find_map(|family| family(call));
    }
    // The inputs are given rank 3, so that one instance of each op serves an axis at any rank.
    let (rank, axis) = (call.dims(0).len() as isize, call.integer("axis"));
    let stacked = isize::from(call.op == "stack");
    let result = match if axis < 0 { axis } else { axis - rank - stacked } {
        -1 => along_last(call),
        -2 => along_middle(call),
        _ => along_first(call),
    };
    Some(result?.unpadded((3 - rank - stacked) as usize))
}

fn unary<E: Float>(call: &Call<E>) -> Option<Any> {
    let x = call.get::<Dyn8>(0);
    macro_rules! by_name {
        ($($(#[$doc:meta])* fn $method:ident($($parameter:ident),*) for $Bound:ident as $Name:ident $body:tt)*) => {
            match call.op {
                $(stringify!($method) => x.$method($(call.number(stringify!($parameter))),*),)*
                "expm1" => x.exp_m1(),
                "neg" => -x,
                "powi" => x.powi(call.integer("exponent") as i32),
                "tril" => x.tril(call.integer("diagonal")),
                "triu" => x.triu(call.integer("diagonal")),
                _ => return None,
            }
        };
    }
    Some(Any::from(shapegrad::with_pointwise_ops!(by_name)).unpadded(8 - call.dims(0).len()))
}

fn binary<E: Float>(call: &Call<E>) -> Option<Any> {
    let ops = "add sub mul div rem pow maximum minimum lt le eq ne gt ge";
    ops.split(' ').find(|&op| op == call.op)?;
    if call.dtype(0) == DType::I64 {
        let operand = |n| call.constant::<Dyn1, i64>(n).traced();
        return Some(arithmetic(call.op, operand(0), operand(1)));
    }
    // Only `One` stretches, so each way to broadcast has its own types.
    Some(match (call.dims(0), call.dims(1)) {
        (&[], &[_]) => arithmetic(call.op, call.get::<()>(0), call.get::<Dyn1>(1)),
        (&[_, _, _], &[_]) => arithmetic(call.op, call.get::<Dyn3>(0), call.get::<Dyn1>(1)),
        (&[_, 1, _], &[_, 1]) => {
            arithmetic(call.op, call.get::<(usize, One, usize)>(0), call.get::<(usize, One)>(1))
        }
        (dims, _) => {
            let (a, b) = (call.get::<Dyn2>(0), call.get::<Dyn2>(1));
            let result = if call.op == "pow" { a.pow(b).into() } else { arithmetic(call.op, a, b) };
            result.unpadded(2 - dims.len())
        }
    })
}

fn arithmetic<S: Shape + Broadcast<R>, R: Shape, E: Number>(
    op: &str,
    a: Traced<S, E>,
    b: Traced<R, E>,
) -> Any {
    match op {
        "add" => (a + b).into(),
        "sub" => (a - b).into(),
        "mul" => (a * b).into(),
        "div" => (a / b).into(),
        "rem" => (a % b).into(),
        "maximum" => a.maximum(b).into(),
        "minimum" => a.minimum(b).into(),
        "lt" => a.lt(b).into(),
        "le" => a.le(b).into(),
        "eq" => a.eq(b).into(),
        "ne" => a.ne(b).into(),
        "gt" => a.gt(b).into(),
        "ge" => a.ge(b).into(),
        _ => panic!("no `{op}` for these shapes"),
    }
}

macro_rules! along {
    ($($name:ident $axis:literal)*) => {$(
        fn $name<E: Float>(call: &Call<E>) -> Option<Any> {
            const I: isize = $axis;
            let (x, index) = (call.get::<Dyn3>(0), || call.constant::<Dyn3, i64>(1));
            let size = |name| call.size(name);
            Some(match call.op {
                "sum" if call.dtype(0) == DType::I64 => call.constant::<Dyn3, i64>(0).sum_axis::<I>().into(),
                "sum" => x.sum_axis::<I>().into(),
                "mean" => x.mean_axis::<I>().into(),
                "max" => x.max_axis::<I>().into(),
                "min" => x.min_axis::<I>().into(),
                "prod" => x.prod_axis::<I>().into(),
                "logsumexp" => x.logsumexp_axis::<I>().into(),
                "var" => x.var_axis::<I>(size("correction")).into(),
                "std" => x.std_axis::<I>(size("correction")).into(),
                "all" => call.constant::<Dyn3, bool>(0).all_axis::<I>().into(),
                "any" => call.constant::<Dyn3, bool>(0).any_axis::<I>().into(),
                "argmax" => x.argmax::<I>().into(),
                "argmin" => x.argmin::<I>().into(),
                "cumsum" => x.cumsum::<I>().into(),
                "discounted_sum" => x.discounted_sum::<I>(call.number("gamma")).into(),
                "softmax" => x.softmax::<I>().into(),
                "log_softmax" => x.log_softmax::<I>().into(),
                "topk" => x.topk_shaped::<I>(size("k")).0.into(),
                "topk_indices" => x.topk_shaped::<I>(size("k")).1.into(),
                "sort" => x.sort::<I>().0.into(),
                "concat" => each::<Dyn3, E>(call).concat::<I>().into(),
                "stack" => each::<Dyn2, E>(call).stack::<I>().into(),
                "narrow" => x.slice::<I>(size("start")..size("start") + size("len")).into(),
                "flip" => x.flip::<I>().into(),
                "roll" => x.roll::<I>(call.integer("by")).into(),
                "shift" => x.shift::<I>(call.integer("by"), call.number("value")).into(),
                "pad" => x.pad_shaped::<I>(size("before"), size("after"), call.number("value")).into(),
                "index_select" => x.index_select::<I>(call.constant::<Dyn1, i64>(1)).into(),
                "gather" => x.gather::<I>(index()).into(),
                "scatter_add" => x.scatter_add::<I>(index(), call.get::<Dyn3>(2)).into(),
                _ => return None,
            })
        }
    )*};
}
along!(along_last -1 along_middle -2 along_first -3);

fn each<S: Shape, E: Float>(call: &Call<E>) -> Vec<Traced<S, E>> {
    (0..call.count()).map(|n| call.get(n)).collect()
}

fn others<E: Float>(call: &Call<E>) -> Option<Any> {
    Some(match call.op {
        "where" => {
            call.constant::<Dyn2, bool>(0).choose(call.get::<Dyn2>(1), call.get::<Dyn2>(2)).into()
        }
        "mask_fill" => call
            .get::<Dyn2>(0)
            .mask_fill(call.constant::<Dyn1, bool>(1), call.number("value"))
            .into(),
        "reshape" => {
            call.get::<Dyn3>(0).reshape_shaped(padded::<Dyn2>(&call.sizes("shape"))).into()
        }
        "broadcast" => call
            .get::<(usize, One)>(0)
            .broadcast_shaped(padded::<Dyn3>(&call.sizes("shape")))
            .into(),
        "permute" => match call.sizes("axes")[..] {
            [2, 0, 3, 1] => call.get::<Dyn4>(0).permute::<2, 0, 3, 1>().into(),
            [7, 0, 6, 1, 5, 2, 4, 3] => {
                call.get::<Dyn8>(0).permute::<7, 0, 6, 1, 5, 2, 4, 3>().into()
            }
            _ => return None,
        },
        "matmul" => matmul(call)?,
        "linear" => {
            let sizes = (call.dims(1)[1], call.dims(1)[0]);
            let mut layer = Dense::<usize, usize, E, Dev>::new(&device(), sizes).expect("it fits");
            (layer.weight, layer.bias) = (call.parameter(1), call.parameter(2));
            layer.forward(call.get::<Dyn3>(0)).into()
        }
        _ => return None,
    })
}

fn matmul<E: Float>(call: &Call<E>) -> Option<Any> {
    Some(match (call.dims(0).len(), call.dims(1).len()) {
        (1, 1) => call.get::<Dyn1>(0).matmul(call.get::<Dyn1>(1)).into(),
        (1, 2) => call.get::<Dyn1>(0).matmul(call.get::<Dyn2>(1)).into(),
        (2, 1) => call.get::<Dyn2>(0).matmul(call.get::<Dyn1>(1)).into(),
        (2, 2) => call.get::<Dyn2>(0).matmul(call.get::<Dyn2>(1)).into(),
        (3, 2) => call.get::<Dyn3>(0).matmul(call.get::<Dyn2>(1)).into(),
        (3, 3) => call.get::<Dyn3>(0).matmul(call.get::<Dyn3>(1)).into(),
        (4, 4) => call.get::<Dyn4>(0).matmul(call.get::<Dyn4>(1)).into(),
        _ => return None,
    })
}
