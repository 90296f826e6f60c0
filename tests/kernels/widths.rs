//! The kernels that keep each type in its own width, against `i64` and `f64` loops.

use crate::{Cases, properties};
use shapegrad::prelude::*;

const INTEGERS: [DType; 5] = [DType::U8, DType::I8, DType::I16, DType::I32, DType::I64];

/// Numbers from the whole range of `dtype`, many of them equal.
fn integers(cases: &Cases, dims: [usize; 2], dtype: DType) -> Value {
    let draw = |_| (cases.size(0, 40) as i64 - 20).wrapping_mul(0x1357_9bdf_2468_ace1);
    Value::from_slice(&Vec::from_iter((0..dims[0] * dims[1]).map(draw)), &dims).cast_to(dtype)
}

fn numbers(x: Value) -> Vec<i64> {
    x.to_vec().unwrap()
}

fn bits(x: Value) -> Vec<u64> {
    x.to_vec::<f64>().unwrap().into_iter().map(f64::to_bits).collect()
}

properties! {
    fn integer_and_mask_ops_are_those_of_i64(cases; 5) {
        let dims = cases.pick(&[[3, 5], [7, 100], [131, 131]]);
        for dtype in INTEGERS {
            let (a, b) = (integers(&cases, dims, dtype), integers(&cases, [dims[1], dims[0]], dtype).transpose(0, 1));
            let (left, right) = (numbers(a.clone()), numbers(b.clone()));
            let check = |found: Value, formula: fn(i64, i64) -> i64| {
                let exact = Vec::from_iter(left.iter().zip(&right).map(|(&a, &b)| formula(a, b)));
                assert_eq!(numbers(found), numbers(Value::from(exact).cast_to(dtype)), "{dtype}");
            };
            check(&a + &b, i64::wrapping_add);
            check(&a - &b, i64::wrapping_sub);
            check((&a + 1) * &b, |a, b| a.wrapping_add(1).wrapping_mul(b));
            check(a.clone().maximum(&b), i64::max);
            check(a.clone().minimum(&b), i64::min);
            check(a.clone().le(&b), |a, b| (a <= b).into());
            check(a.clone().eq(&b), |a, b| (a == b).into());
            check(a.clone().lt(&b).choose(&b, &a), i64::max);
            check(a.clone().lt(200) & b.clone().gt(-3), |a, b| (a < 200 && b > -3).into());
            check(a.clone().lt(9) | b.clone().ne(0), |a, b| (a < 9 || b != 0).into());
            check(a.clone().lt(9) ^ !b.clone().lt(9), |a, b| ((a < 9) == (b < 9)).into());
        }
    }

    fn integer_extremes_are_those_of_a_loop(cases; 4) {
        for (dtype, [rows, columns]) in INTEGERS.map(|dtype| (dtype, cases.pick(&[[3, 5], [140, 37], [2, 1100], [1, 70_000]]))) {
            let mut values = numbers(integers(&cases, [rows, columns], dtype));
            values[rows * columns - 1] = cases.pick(&[i64::MAX, i64::MIN, 127, -128]);
            let x = Value::from_slice(&values, &[rows, columns]).cast_to(dtype);
            let values = numbers(x.clone());
            let column = |n: usize| values[n..].iter().step_by(columns).copied();
            let lines = || values.chunks(columns).map(|row| row.iter().copied());
            assert_eq!(numbers(x.clone().max_axis(1)), Vec::from_iter(lines().flat_map(Iterator::max)));
            assert_eq!(numbers(x.clone().min_axis(1)), Vec::from_iter(lines().flat_map(Iterator::min)));
            assert_eq!(numbers(x.clone().max_axis(0)), Vec::from_iter((0..columns).flat_map(|n| column(n).max())));
            assert_eq!(numbers(x.min_axis(0)), Vec::from_iter((0..columns).flat_map(|n| column(n).min())));
        }
    }

    fn half_arithmetic_rounds_that_of_f32(cases; 6) {
        let dims = (cases.size(1, 9), cases.size(1, 130));
        for dtype in [DType::F16, DType::BF16] {
            let [a, b] = [(); 2].map(|()| Value::from(cases.normal(dims)).cast_to(dtype));
            let ops: [fn(Value, Value) -> Value; 6] =
                [|a, b| a + b, |a, b| a - b, |a, b| a * b, |a, b| a / b, |a, _| a * 0.5, |a, _| a * 0.1];
            for op in ops {
                let expected = op(a.cast::<f32>(), b.cast::<f32>()).cast_to(dtype);
                assert_eq!(bits(op(a.clone(), b.clone())), bits(expected));
            }
        }
    }

    fn flips_and_triangles_move_the_right_elements(cases; 10) {
        let [batch, rows, columns] = cases.pick(&[[2, 3, 5], [3, 70, 90], [1, 1, 20_001], [2, 9, 1]]);
        let x = Value::from(cases.any_layout([1, batch, rows, columns]) * 30.0);
        let x = x.cast_to(cases.pick(&[DType::I8, DType::BF16, DType::F32, DType::F64]));
        let (values, diagonal) = (bits(x.clone()), cases.size(0, 12) as isize - 6);
        let expected = |element: &dyn Fn(usize, usize) -> Option<(usize, usize)>| {
            Vec::from_iter((0..values.len()).map(|n| {
                let first = n - n % (rows * columns);
                element(n / columns % rows, n % columns).map_or(0, |(row, column)| values[first + row * columns + column])
            }))
        };
        let above = |row: usize, column: usize| column as isize - row as isize;
        assert_eq!(bits(x.clone().flip(3)), expected(&|row, column| Some((row, columns - 1 - column))));
        assert_eq!(bits(x.clone().flip(2)), expected(&|row, column| Some((rows - 1 - row, column))));
        assert_eq!(bits(x.clone().tril(diagonal)), expected(&|r, c| (above(r, c) <= diagonal).then_some((r, c))));
        assert_eq!(bits(x.triu(diagonal)), expected(&|r, c| (above(r, c) >= diagonal).then_some((r, c))));
    }
}
