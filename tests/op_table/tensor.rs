//! The rows for `Tensor`'s own methods, and for `Linear`.

use super::table::{Input, Table, index, mask, positive, real};
use crate::Dev;
use crate::erased::{Any, Dyn1, Dyn2, Dyn3, Dyn4};
use shapegrad::prelude::*;

pub fn rows<E: Float>(table: &mut Table<E>) {
    pointwise(table);
    arithmetic(table);
    reductions(table);
    movement(table);
    indexing(table);
    products(table);
}

fn matrix(n: usize) -> Vec<Input> {
    vec![real(&[2, n])]
}

fn positive_matrix(n: usize) -> Vec<Input> {
    vec![positive(&[2, n])]
}

fn cube(n: usize) -> Vec<Input> {
    vec![real(&[2, 3, n])]
}

/// Adds one op for each `"name" => expression`, with the inputs bound as the header says.
macro_rules! ops {
    ($table:ident, $inputs:expr, $bindings:tt $(, at_least $least:literal)? { $($rows:tt)* }) => {
        ops!(@each $table, $inputs, $bindings, 0 $(+ $least)?, $($rows)*)
    };
    (@each $table:ident, $inputs:expr, $bindings:tt, $least:expr, $($name:literal => $op:expr,)*) => {
        $($table.op($name, $inputs, |given| { ops!(@bind given, $bindings); Any::from($op) }).at_least($least);)*
    };
    (@bind $given:ident, ($($x:ident: $S:ty),*)) => {
        let mut positions = 0..;
        $(let $x = $given.get::<$S>(positions.next().expect("they never end"));)*
    };
}

/// The value that the rows give each parameter in the source's table of pointwise ops.
#[allow(non_upper_case_globals)] // they have the parameters' names
mod settings {
    pub const min: f64 = -0.5;
    pub const max: f64 = 1.0;
    pub const exponent: f64 = 1.5;
    pub const slope: f64 = 0.2;
}

/// Any numbers if `op` is finite for those that are not positive, and otherwise positive ones.
fn domain(op: fn(Tensor1D<2>) -> Tensor1D<2>) -> fn(usize) -> Vec<Input> {
    let samples = op(Cpu::default().tensor([-2.0, 0.0])).array();
    if samples.iter().all(|y| y.is_finite()) { matrix } else { positive_matrix }
}

fn pointwise<E: Float>(table: &mut Table<E>) {
    macro_rules! rows {
        ($($(#[$doc:meta])* fn $method:ident($($parameter:ident),*) for $Bound:ident as $Name:ident $body:tt)*) => {$(
            let inputs = domain(|x| x.$method($(settings::$parameter),*));
            table.op(stringify!($method), inputs, |x| x.get::<Dyn2>(0).$method($(settings::$parameter),*).into());
        )*};
    }
    shapegrad::with_pointwise_ops!(rows);
    ops!(table, matrix, (x: Dyn2) {
        "neg" => -x,
        "powi 0" => x.powi(0),
        "powi 1" => x.powi(1),
        "powi 5" => x.powi(5),
        "nan_to_num" => x.clone().mask_fill(x.lt(0.0), f64::NAN).nan_to_num(1.0),
        "cast" => x.cast::<f64>().exp().cast::<E>(),
    });
    ops!(table, positive_matrix, (x: Dyn2) {
        "powi -2" => x.powi(-2),
    });
}

fn arithmetic<E: Float>(table: &mut Table<E>) {
    macro_rules! each_op {
        ($inputs:expr, $A:ty, $B:ty, $($suffix:literal)?) => {
            let first = table.rows.len();
            ops!(table, $inputs, (a: $A, b: $B) {
                "add" => a + b,
                "sub" => a - b,
                "mul" => a * b,
                "div" => a / b,
                "rem" => a % b,
                "pow" => a.pow(b),
                "maximum" => a.maximum(b),
                "minimum" => a.minimum(b),
                "choose" => a.gt(1.0).choose(a, b),
            });
            table.rows[first..].iter_mut().for_each(|row| row.name += concat!($($suffix)?));
        };
    }
    each_op!(|n| vec![positive(&[2, n]); 2], Dyn2, Dyn2,);
    each_op!(
        |n| vec![positive(&[2, 1, n]), positive(&[3, 1])],
        (usize, One, usize),
        (usize, One),
        ", broadcast"
    );
    ops!(table, positive_matrix, (x: Dyn2) {
        "add a number" => x + 0.5,
        "sub a number" => x - 0.5,
        "sub from a number" => 0.5 - x,
        "mul by a number" => x * 1.5,
        "div by a number" => x / 1.5,
        "div into a number" => 1.5 / x,
        "rem by a number" => x % 0.75,
        "rem of a number" => 4.0 % x,
        "pow by a number" => x.pow(2.5),
        "maximum with a number" => x.maximum(1.0),
        "minimum with a number" => x.minimum(1.0),
        "choose a number" => x.gt(1.0).choose(x, 0.5),
    });
    table.op(
        "mask_fill",
        |n| vec![real(&[2, n]), mask(&[n])],
        |x| x.get::<Dyn2>(0).mask_fill(x.constant::<Dyn1, bool>(1), 0.5).into(),
    );
}

fn reductions<E: Float>(table: &mut Table<E>) {
    ops!(table, cube, (x: Dyn3) {
        "sum" => x.sum(),
        "sum_axis" => x.sum_axis::<-1>(),
        "sum_keep" => x.sum_keep::<1>(),
        "mean_axis 0" => x.mean_axis::<0>(),
        "max_keep" => x.max_keep::<0>(),
        "prod_axis" => x.tanh().prod_axis::<-1>(),
        "prod_keep" => x.prod_keep::<1>(),
        "logsumexp_keep" => x.logsumexp_keep::<1>(),
        "var_keep" => x.var_keep::<1>(1),
        "softmax" => x.softmax::<-1>(),
        "softmax 0" => x.softmax::<0>(),
        "log_softmax" => x.log_softmax::<-1>(),
        "log_softmax 1" => x.log_softmax::<1>(),
        "cumsum" => x.cumsum::<-1>(),
        "discounted_sum" => x.discounted_sum::<1>(0.9),
        "sort" => x.sort::<-1>().0,
        "sort_descending" => x.sort_descending::<1>().0,
        "topk" => x.topk::<1, 2>().0,
        "norm_axis" => x.norm_axis::<1>(),
        "std_keep" => x.std_keep::<1>(0),
    });
    ops!(table, cube, (x: Dyn3), at_least 1 {
        "mean" => x.mean(),
        "mean_keep" => x.mean_keep::<-1>(),
        "max" => x.max(),
        "max_axis" => x.max_axis::<-1>(),
        "min_axis" => x.min_axis::<-1>(),
        "prod" => (x * 0.1 + 1.0).prod(),
        "logsumexp" => x.logsumexp(),
        "var_axis" => x.var_axis::<-1>(0),
        "std" => x.std(1),
    });
}

fn movement<E: Float>(table: &mut Table<E>) {
    ops!(table, cube, (x: Dyn3) {
        "reshape" => x.clone().reshape_shaped((x.dims()[2], 6)),
        "transpose" => x.transpose::<0, 2>(),
        "permute" => x.permute::<2, 0, 1>(),
        "broadcast" => x.clone().unsqueeze::<1>().broadcast_shaped((2, 4, 3, x.dims()[2])),
        "squeeze" => x.sum_keep::<0>().squeeze::<0>(),
        "flatten" => x.flatten::<1>(),
        "select" => x.select::<1>(2),
        "narrow" => x.narrow::<1, 2>(1),
        "slice_step" => x.slice_step::<-1>(.., 2),
        "split, one part unused" => x.split::<1>(&[1, 0, 2]).remove(2),
        "split_at" => { let (head, tail) = x.split_at::<1, 1>(); tail.concat::<1>(head.sin()) },
        "chunk" => { let [a, b, c] = x.chunk::<1, 3>(); a * b - c },
        "unstack" => x.unstack::<0>().stack::<-1>(),
        "pad" => x.pad::<-1, 1, 2>(0.5),
        "flip" => x.flip::<-1>(),
        "roll" => x.roll::<-1>(-4),
        "shift" => x.shift::<-1>(2, 0.5),
        "tril" => x.tril(1),
        "triu" => x.triu(-1),
    });
    ops!(table, |n| vec![real(&[2, n, 6])], (x: Dyn3) {
        "split_heads" => x.split_heads::<2>(),
    });
    ops!(table, |n| vec![real(&[2, 2, n, 3])], (x: Dyn4) {
        "merge_heads" => x.merge_heads(),
    });
    ops!(table, |n| vec![real(&[2, n]); 2], (a: Dyn2, b: Dyn2) {
        "concat" => a.concat::<-1>(b),
        "concat of many" => [&a, &b, &a].concat::<0>(),
        "stack" => [a, b].stack::<1>(),
    });
}

fn indexing<E: Float>(table: &mut Table<E>) {
    table.op(
        "index_select",
        |n| vec![real(&[3, n]), index(3, &[2, 2])],
        |x| x.get::<Dyn2>(0).index_select::<0>(x.constant::<Dyn2, i64>(1)).into(),
    );
    table.op(
        "index_select, last axis",
        |n| vec![real(&[2, n]), index(n, &[n])],
        |x| x.get::<Dyn2>(0).index_select::<1>(x.constant::<Dyn1, u8>(1)).into(),
    );
    table.op(
        "gather",
        |n| vec![real(&[2, n]), index(n, &[2, 2 * n])],
        |x| x.get::<Dyn2>(0).gather::<1>(x.constant::<Dyn2, i32>(1)).into(),
    );
    table.op(
        "pick",
        |n| vec![real(&[n, 3]), index(3, &[n])],
        |x| x.get::<Dyn2>(0).pick::<1>(x.constant::<Dyn1, i64>(1)).into(),
    );
    table.op(
        "scatter_add",
        |n| vec![real(&[2, n]), index(n, &[2, n]), real(&[2, n])],
        |x| x.get::<Dyn2>(0).scatter_add::<1>(x.constant::<Dyn2, i64>(1), x.get::<Dyn2>(2)).into(),
    );
}

fn products<E: Float>(table: &mut Table<E>) {
    macro_rules! matmul {
        ($($name:literal: |$n:ident| $a:tt $A:ty, $b:tt $B:ty;)*) => {$(
            ops!(table, |$n| vec![real(&$a), real(&$b)], (a: $A, b: $B) { $name => a.matmul(b), });
        )*};
    }
    matmul! {
        "matmul, vectors": |n| [n] Dyn1, [n] Dyn1;
        "matmul, vector by matrix": |n| [3] Dyn1, [3, n] Dyn2;
        "matmul, vector by matrices": |n| [n] Dyn1, [2, n, 3] Dyn3;
        "matmul, matrix by vector": |n| [n, 3] Dyn2, [3] Dyn1;
        "matmul, square": |n| [n, n] Dyn2, [n, n] Dyn2;
        "matmul, long inside": |n| [2, n] Dyn2, [n, 3] Dyn2;
        "matmul, matrices by one": |n| [2, n, 3] Dyn3, [3, n] Dyn2;
        "matmul, one by matrices": |n| [n, 3] Dyn2, [2, 3, n] Dyn3;
        "matmul, batched": |n| [2, 3, n] Dyn3, [2, n, 2] Dyn3;
        "matmul, broadcast batches": |n| [2, 1, 2, n] (usize, One, usize, usize), [3, n, 2] Dyn3;
    }
    table.op(
        "linear, any width",
        |n| vec![real(&[2, 3, n]), real(&[n, n]), real(&[n])],
        |x| {
            let sizes = (x.dims(2)[0], x.dims(2)[0]);
            let mut layer =
                Dense::<usize, usize, E, Dev>::new(&crate::device(), sizes).expect("it fits");
            (layer.weight, layer.bias) = (x.parameter(1), x.parameter(2));
            layer.forward(x.get::<Dyn3>(0)).into()
        },
    );
    table.layer(
        "Linear",
        |n| vec![real(&[n, 3])],
        |dev| dev.build::<(Linear<3, 5, E, Dev>, LinearNoBias<5, 2, E, Dev>)>(),
        |model, x| model.forward_mut(x.get::<Dyn2>(0)).into(),
    );
}
