//! The ops that no reference case reaches give what `Tensor`'s do.

use crate::{assert_carries, floats, list, ones};
use shapegrad::prelude::*;

#[track_caller]
fn same(value: Value, typed: impl Into<Value>) {
    assert_eq!(format!("{value:?}"), format!("{:?}", typed.into()));
}

#[test]
fn each_op_gives_what_the_typed_one_does() {
    let dev = Cpu::seeded(1);
    let typed: Tensor<Rank3<2, 3, 4>> = dev.sample_normal();
    let (x, v) = (|| typed.clone(), || Value::from(&typed));
    same(v().norm_keep(1), x().norm_keep::<1>());
    same(v().std(1), x().std(1));
    same(v().flatten(1), x().flatten::<1>());
    same(v().permute(&[-1, 0, 1]), x().permute::<2, 0, 1>());
    same(v().split_heads(2), x().split_heads::<2>());
    same(v().split_heads(2).merge_heads(), x());
    same(v().select(1, 2), x().select::<1>(2));
    same(v().slice_step(-1, 1.., 2), x().slice_step::<-1>(1.., 2));
    same(v().split_at(1, 1).1, x().split_at::<1, 1>().1);
    same(v().chunk(-1, 2), Value::from_iter(x().chunk::<-1, 2>()));
    same(v().unstack(1).stack(1), x());
    same(v().sort_descending(1).1, x().sort_descending::<1>().1);
    same(v().pick(1, v().argmax(1)), x().max_axis::<1>());
    same(v().argmax(1).one_hot(3), x().argmax::<1>().one_hot::<3, i64>());
    same(v().ln().nan_to_num(9.0), x().ln().nan_to_num(9.0));
    same(v().ln().is_nan() | v().gt(1), x().lt(0.0) | x().gt(1.0));
    same(v().ln().is_finite() & v().lt(1) ^ true, !(x().gt(0.0) & x().lt(1.0)));
    same(v().full_like(2) - v().ones_like(), x().ones_like());
    same(v().sample_normal_like(&Cpu::seeded(1)), x());
    same(v().prelu(vec![0.5f32]), x().leaky_relu(0.5));
    same(v().min_pool(Window::new(2).square()), x().min_pool(Window::new(2).square()));
    same(v().global_max_pool(), x().global_max_pool());
    same(v().adaptive_max_pool((2, 2)), x().adaptive_max_pool((2, 2)));
    same(
        v().broadcast(&[5, 1, 2, 3, 4]).global_avg_pool().select(0, 4),
        x().global_avg_pool().unsqueeze::<0>(),
    );

    let mut sum = v();
    sum += 1;
    sum *= v();
    same(sum, (x() + 1.0) * x());
}

#[test]
fn both_results_of_an_op_follow_a_list() {
    let (values, positions) = list([floats([3.0, 1.0]), list([floats([2.0])])]).sort(0);
    assert_eq!([values, positions].map(|x| x.to_string()), ["([1. 3.], ([2.]))", "([1 0], ([0]))"]);

    let (values, positions) = list([floats([3.0, 1.0]), floats([2.0])]).topk(0, 2);
    assert_carries(&["topk", "2", "1"], values);
    assert_carries(&["topk", "2", "1"], positions);
}

/// What the types of a `Tensor` rule out.
#[test]
fn a_wrong_rank_or_kind_is_an_error() {
    let (vector, heads) = (|| ones(&[4]), || ones(&[1, 1, 2, 2]));
    let (window, options) = (Window::new(1).square(), AttentionOptions::default);
    assert_carries(&["split_heads", "[4]"], vector().split_heads(2));
    assert_carries(&["split_heads", "2 to 7"], ones(&[1; 8]).split_heads(1));
    assert_carries(&["merge_heads", "[4]"], vector().merge_heads());
    assert_carries(&["permute", "once"], vector().permute(&[0; 9]));
    assert_carries(&["tril", "[4]"], vector().tril(0));
    assert_carries(&["one_hot", "Int"], vector().one_hot(2));
    assert_carries(&["and", "Bool", "f32"], vector() & true);
    assert_carries(&["pool", "[4]"], vector().global_avg_pool());
    assert_carries(&["conv", "[4]"], heads().conv(vector(), None, window, 1));
    assert_carries(&["prelu", "[]"], vector().prelu(0.5));
    assert_carries(&["attention", "[4]"], vector().attention_with(heads(), heads(), options()));
    let two = list([heads(), heads()]);
    assert_carries(&["attention_with", "lists"], two.attention_with(heads(), heads(), options()));

    let flags = Value::from(vec![false, true]).scatter_add(0, vec![0i64, 1], vec![true, true]);
    assert_eq!(flags.to_vec::<bool>().unwrap(), [true, true]);
}
