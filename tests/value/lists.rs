//! Lists: how ops map over them, and how they are regrouped.

use crate::common::on_a_stack_of;
use crate::{assert_carries, floats, list, nested, ones};
use shapegrad::prelude::*;

fn numbers(range: std::ops::Range<i64>) -> Value {
    range.collect()
}

#[test]
fn lists_pair_up_and_a_list_of_one_stretches() {
    assert_eq!((numbers(0..3) + numbers(3..6)).to_string(), "(3, 5, 7)");
    assert_eq!((numbers(10..11) - numbers(0..3)).to_string(), "(10, 9, 8)");
    assert_eq!(
        (list([numbers(0..2), numbers(5..6)]) * numbers(2..4)).to_string(),
        "((0, 2), (15))"
    );
    assert_eq!((Value::default() + numbers(0..1)).to_string(), "()");
    assert_carries(&["add", "2", "3"], numbers(0..2) + numbers(0..3));
}

#[test]
fn a_list_folds_joins_and_splits() -> Result<(), Error> {
    let rows = list([floats([1.0, 2.0]), vec![3i64, 6].into()]);
    assert_eq!(rows.clone().sum_list().to_vec::<f32>()?, [4.0, 8.0]);
    assert_eq!(rows.clone().mean_list().to_vec::<f32>()?, [2.0, 4.0]);
    assert_eq!(rows.clone().stack(-1).to_vec::<f32>()?, [1.0, 3.0, 2.0, 6.0]);
    assert_eq!(rows.concat(0).split(0, &[1, 3]).to_string(), "([1.], [2. 3. 6.])");
    assert_carries(&["concat", "empty"], Value::default().concat(0));
    Ok(())
}

#[test]
fn a_list_is_counted_and_regrouped() -> Result<(), Error> {
    let ragged = list([ones(&[2, 3]), list([ones(&[]), Value::default(), ones(&[4])])]);
    assert_eq!((ragged.len(), ragged.num_tensors(), ragged.num_elements()), (2, 3, 11));
    assert_eq!(
        (ragged.kind(), ragged.rank(), ragged.clone().flatten_list().len()),
        (ValueKind::List, None, 3)
    );
    assert!(Value::default().is_empty() && Value::default().zip().is_empty());

    let groups = numbers(0..2).merge(numbers(2..5)).merge(5).chunks(3);
    assert_eq!(groups.to_string(), "((0, 1, 2), (3, 4, 5))");
    assert_eq!(groups.zip().to_string(), "((0, 3), (1, 4), (2, 5))");
    assert_carries(&["zip", "3", "2"], numbers(0..5).chunks(3).zip());
    assert_carries(&["chunks", "0"], numbers(0..5).chunks(0));

    let rebuilt = numbers(0..11).rebuild(&ragged.shape()?);
    assert_eq!((rebuilt.shape()?, rebuilt.to_vec::<i64>()?), (ragged.shape()?, (0..11).collect()));
    assert_carries(&["10", "11"], numbers(0..10).rebuild(&ragged.shape()?));
    Ok(())
}

#[test]
fn nesting_has_a_limit_within_which_the_stack_is_safe() {
    on_a_stack_of(512 << 10, || {
        let deepest = nested(Value::MAX_DEPTH);
        let shape = deepest.shape().unwrap();
        assert_eq!((&deepest + &deepest).rebuild(&shape).item::<f32>().unwrap(), 2.0);
        assert_eq!(deepest.to_string().len(), 2 * Value::MAX_DEPTH + ones(&[]).to_string().len());
        assert_carries(&["128"], deepest.clone().unsqueeze(0).split(0, &[1]));
        assert_carries(&["128"], deepest.rebuild(&ValueShape::List(vec![shape])));
        assert_carries(&["128"], nested(100_000));
    });
}

#[test]
fn merging_into_a_list_moves_each_item_a_few_times() {
    let (mut list, mut moved) = (Value::default(), 0);
    for n in 0..5000i64 {
        let before = list.iter().as_slice().as_ptr();
        list = list.merge(n);
        moved += if list.iter().as_slice().as_ptr() == before { 0 } else { list.len() };
    }
    assert!(moved < 3 * 5000, "{moved} items were moved");
    assert_eq!(list.to_vec::<i64>().unwrap(), Vec::from_iter(0..5000));
}

#[test]
fn a_merge_keeps_the_depth_and_the_first_error() {
    for merged in [numbers(0..2).merge(nested(128)), nested(128).merge(numbers(0..2))] {
        assert_eq!(merged.len(), 3);
        assert_carries(&["128"], list([merged]));
    }
    assert_carries(&["first"], Value::error("first").merge(Value::error("second")));
    assert_carries(&["second"], numbers(0..2).merge(Value::error("second")));
}
