//! The errors of the ops that count and route, and those whose size depends on the data.

use crate::{assert_fails, assert_panics};
use shapegrad::prelude::*;

type Ids = Tensor<(usize,), i64>;

fn ids(values: &[i64]) -> Ids {
    Cpu::default().tensor_from_slice(values, (values.len(),)).unwrap()
}

#[test]
fn a_size_that_depends_on_the_data_cannot_be_recorded() {
    let ops: [(&str, fn(Ids) -> Ids); 4] = [
        ("`nonzero_static`", |x| x.nonzero().select::<1>(0)),
        ("`masked_select_static`", |x| x.clone().masked_select(x.gt(0))),
        ("`bincount_static`", |x| x.bincount()),
        ("`repeat_interleave_by_static`", |x| x.clone().repeat_interleave_by::<0>(x)),
    ];
    for (cure, op) in ops {
        let words = ["depends on the data", cure, "routing.rs"];
        let mut step = compile((), |(), x| Ok(op(x)));
        assert_fails(&words, (0..3).try_for_each(|_| step.run(ids(&[1, 0, 2])).map(drop)));
        assert_panics(&words[..2], || vmap([ids(&[1, 0]), ids(&[0, 1])].stack::<0>(), op));
    }
}

#[test]
fn a_replay_still_checks_the_data() -> Result<(), Error> {
    let mut largest = compile((), |(), x: Ids| Ok(x.clone().segment_max(x, 3)));
    let mut repeated =
        compile((), |(), x: Ids| Ok(x.clone().repeat_interleave_by_static::<0>(x, 3)));
    for _ in 0..4 {
        assert_eq!(largest.run(ids(&[2, 1]))?.to_vec(), [0, 1, 2]);
        assert_eq!(repeated.run(ids(&[2, 1]))?.to_vec(), [2, 2, 1]);
    }
    assert_fails(&["index 3", "size 3"], largest.run(ids(&[3, 1])));
    assert_fails(&["do not add up"], repeated.run(ids(&[3, 1])));
    Ok(())
}

#[test]
fn bad_ids_counts_and_shapes_are_named() {
    let x = || Value::from(vec![1.0f32, 2.0]);
    let (line, square) = (|| Value::from(vec![0i64, 2]), || x().tile(0, 2).reshape(&[2, 2]));
    for (words, result) in [
        (["segment_sum", "index 2"], x().segment_sum(line(), 2)),
        (["segment_mean", "index -2"], x().segment_mean(-line(), 3)),
        (["segment_max", "size 0"], x().segment_max(line(), 0)),
        (["segment_softmax", "index 2"], x().segment_softmax(line(), 1)),
        (["segment_sum", "an id for each row"], x().segment_sum(vec![0i64], 2)),
        (["segment_sum", "Int"], x().segment_sum(x(), 2)),
        (["index 2", "size 2"], x().scatter(0, line(), x())),
        (["index_add", "[2, 2]"], x().index_add(0, line(), square())),
        (["bincount", "index -2"], (-line()).bincount()),
        (["bincount", "index 2"], line().bincount_static(2)),
        (["allocate", ""], (line() * (1i64 << 50)).bincount()),
        (["repeat_interleave_by", "negative"], x().repeat_interleave_by(0, -line())),
        (["repeat_interleave_by", "overflows"], x().repeat_interleave_by(0, vec![i64::MAX; 2])),
        (["masked_select", "[3]"], x().masked_select(vec![true; 3])),
        (["searchsorted", "[2, 2]"], square().searchsorted(x())),
    ] {
        assert_fails(&words, result.into_result());
    }
    assert!(x().nonzero_static(usize::MAX).into_result().is_err());
}

#[test]
fn narrow_types_and_scalars_work() {
    let dev = Cpu::default();
    let bytes = dev.tensor([-128i8, -5, -7]);
    assert_eq!(bytes.segment_max(dev.tensor([0u8, 2, 2]), Const::<3>).array(), [-128, 0, -5]);
    assert_eq!(dev.full::<Rank1<300>, u8>(255).bincount().get([255]), 300);
    assert_eq!([3, 0].map(|n| dev.tensor(n).nonzero().shape()), [(1, 0), (0, 0)]);
    let flags =
        dev.tensor([true, true]).scatter::<0>(dev.tensor([1, 1]), dev.tensor([true, false]));
    assert_eq!(flags.array(), [true, false]);

    // A half type cannot count this far, or add up this much.
    let (many, ids) = (dev.full::<Rank1<5000>, f16>(100.0.to()), dev.zeros::<Rank1<5000>, i32>());
    assert_eq!(many.segment_mean(ids, Const::<1>).array(), [100.0.to()]);
}
