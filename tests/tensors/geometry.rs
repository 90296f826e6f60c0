//! The types, errors and accuracy of `einsum`, distances and the tensors that a device makes.

use crate::{assert_close, assert_fails, assert_panics};
use shapegrad::prelude::*;

fn ones(dims: &[usize]) -> Value {
    Value::from(1.0f32).broadcast(dims)
}

#[test]
fn einsum_works_out_its_type() {
    fn project<S: Split, J: Axis, T: Tape>(
        x: Tensor<S, f32, Cpu, T>,
        weight: &Tensor<(S::Last, J)>,
    ) -> Tensor<WithLast<S, J>, f32, Cpu, T> {
        einsum!("...i,ij->...j", x, weight)
    }
    let dev = Cpu::default();
    let x = dev.ones_shaped::<_, f32>((5, Const::<2>, 3)).unwrap();
    let weight = dev.ones::<Rank2<3, 4>, f32>().trainable();
    let y: Tensor<(Const<4>, usize, Const<2>), _, _, OwnedTape> =
        einsum!("b...j,jk->kb...", x.trace(), &weight);
    assert_eq!(y.sum().backward().get(&weight).array(), [[10.0; 4]; 3]);
    assert_eq!(project(dev.ones::<Rank1<3>, f32>(), &weight).array(), [3.0; 4]);

    // A run-time size of 1 does not stretch.
    let thin = dev.ones_shaped::<_, f32>((1,)).unwrap();
    assert_panics(&["`j` is 1 in [1], but 3 in [3, 4]"], || einsum!("j,jk", thin, &weight));
}

#[test]
fn einsum_names_what_is_wrong_with_an_equation() {
    for (equation, cause) in [
        ("ij", "names 1 operands, but 2"),
        ("ijk,jk", "`ijk` does not have a label for each axis of [2, 3]"),
        ("ij,kj", "`j` is 3 in [2, 3], but 4 in [3, 4]"),
        ("...,...", "an axis of `...` is 2 in [2, 3], but 3"),
        ("ii,jk", "`i` names axes of different sizes in [2, 3]"),
        ("ij,jk->iz", "`z` is in the result, but in no operand"),
        ("ij,jk->ii", "`i` is in the result twice"),
        ("i1,jk", "`1` is not a letter"),
        ("i..,jk", "dots"),
        ("ij,jk->i->k", "`-` is not a letter"),
    ] {
        let result = Value::from(vec![ones(&[2, 3]), ones(&[3, 4])]).einsum(equation);
        assert_fails(&["einsum", equation, cause], result.into_result());
    }
    let wide = Value::from(vec![ones(&[1; 5]), ones(&[1; 5])]).einsum("abcde,fghij");
    assert_fails(&["einsum", "8 axes"], wide.into_result());
}

/// From left to right, the first product would have 2⁴⁰ elements.
#[test]
fn einsum_multiplies_the_cheapest_pair_first() -> Result<(), Error> {
    const N: usize = 1 << 20;
    let operands = Value::from(vec![ones(&[N, 2]), ones(&[2, N]), ones(&[N])]);
    assert_eq!(operands.einsum("ij,jk,k->i").max().item::<f32>()?, 2.0 * N as f32);

    let integers = Value::from(vec![Value::from(vec![(1i64 << 26) + 1]); 2]).einsum("i,i");
    assert_eq!(integers.item::<i64>()?, (1 << 52) + (1 << 27) + 1);
    Ok(())
}

#[test]
fn cdist_keeps_the_digits_of_near_points() {
    let gap = 1000f32.next_up() - 1000.0;
    let points = Cpu::default().tensor([[1000.0, -500.0], [1000.0 + gap, -500.0]]);
    let distances = points.trace().cdist(&points);
    assert_eq!(distances.array(), [[0.0, gap], [gap, 0.0]]);
    assert_eq!(distances.sum().backward().get(&points).array(), [[-2.0, 0.0], [2.0, 0.0]]);
}

#[test]
fn cdist_in_several_blocks_equals_its_definition() {
    let dev = Cpu::seeded(3);
    let a: Tensor<Rank2<7, 8>, f64> = dev.sample_normal();
    let b: Tensor<Rank2<5000, 8>, f64> = dev.sample_normal();
    let results = |y: Tensor<Rank2<7, 5000>, f64, Cpu, OwnedTape>| {
        let gradients = y.clone().sin().sum().backward();
        [y.to_vec(), gradients.get(&a).to_vec(), gradients.get(&b).to_vec()].concat()
    };
    let defined = (a.trace().unsqueeze::<1>() - b.trace()).norm_axis::<-1>();
    assert_close(&results(a.trace().cdist(b.trace())), &results(defined), 1e-12);
}

#[test]
fn a_vector_of_zeros_has_a_finite_gradient() {
    let dev = Cpu::default();
    let (zeros, other) = (dev.tensor([0.0f64, 0.0]), dev.tensor([0.0, 2.0]));
    let slope = |y: Tensor<(), f64, Cpu, OwnedTape>| y.backward().get(&zeros).to_vec();
    assert_close(&slope(zeros.trace().normalize::<0>().sum()), &[1e12, 1e12], 1e-12);
    assert_close(&slope(zeros.trace().cosine_similarity(other)), &[0.0, 1e8], 1e-12);
}

#[test]
fn linspace_has_exact_ends() {
    let dev = Cpu::default();
    let points = dev.linspace::<7, f64>(0.1, 0.7).array();
    assert_eq!((points[0], points[6]), (0.1, 0.7));
    assert_eq!(dev.linspace::<3, f64>(-f64::MAX, f64::MAX).array(), [-f64::MAX, 0.0, f64::MAX]);
    assert_fails(&["linspace", "NaN"], dev.linspace_shaped::<_, f32>((2,), 0.0, f64::NAN));
    assert_fails(&["overflows"], dev.eye_shaped::<_, _, f32>((usize::MAX, 2)));
}

#[test]
fn randperm_draws_each_order_equally_often_and_afresh_in_a_replay() -> Result<(), Error> {
    let dev = Cpu::seeded(0);
    let mut step = compile((), |(), x: Tensor<Rank1<3>, i64>| {
        let order = x.device().randperm::<3>();
        Ok(x.index_select::<0>(order))
    });
    let mut counts = std::collections::BTreeMap::new();
    for _ in 0..1200 {
        *counts.entry(step.run(dev.arange())?.array()).or_insert(0) += 1;
    }
    assert!(counts.len() == 6 && counts.values().all(|n| (150..250).contains(n)), "{counts:?}");
    Ok(())
}

#[test]
fn a_wrong_shape_is_an_error() {
    let (vector, matrix) = (|| ones(&[2]), || ones(&[2, 3]));
    for (op, result) in [
        ("outer", matrix().outer(vector())),
        ("cross", vector().cross(vector())),
        ("cdist", vector().cdist(vector())),
        ("cdist", matrix().cdist(ones(&[2, 2]))),
        ("cosine_similarity", matrix().cosine_similarity(ones(&[1]))),
        ("diagonal", vector().diagonal()),
        ("diag_embed", ones(&[]).diag_embed()),
        ("diag needs", ones(&[2, 2, 2]).diag()),
        ("tile", vector().tile(0, usize::MAX)),
        ("meshgrid", Value::from(vec![vector(), matrix()]).meshgrid()),
    ] {
        assert_fails(&[op], result.into_result());
    }
    let wide = Cpu::default().zeros_shaped::<_, f32>((2, 3)).unwrap();
    assert_panics(&["[2, 3]", "not square", "diagonal_at"], || wide.diagonal());
}
