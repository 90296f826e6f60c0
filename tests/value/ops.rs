//! Promotion, errors, conversions and gradients.

use crate::common::{assert_close, assert_fails};
use crate::{assert_carries, floats, list, ones};
use DType::*;
use shapegrad::prelude::*;

#[test]
fn types_promote_as_in_pytorch() {
    let (vector, scalar) = (|dtype| ones(&[2]).cast_to(dtype), |dtype| ones(&[]).cast_to(dtype));
    for (a, b, expected) in [
        (vector(Bool), vector(Bool), Bool),
        (vector(Bool), vector(U8), U8),
        (vector(U8), vector(I8), I16),
        (vector(I64), vector(F16), F16),
        (vector(F16), vector(BF16), F32),
        (vector(F32), vector(F64), F64),
        (vector(F16), scalar(F64), F16),
        (vector(I8), scalar(I64), I8),
        (vector(I8), scalar(F64), F64),
        (scalar(F16), 0.5.into(), F16),
        (vector(I8), 1.into(), I8),
        (vector(I64), 0.5.into(), F32),
        (vector(Bool), 1.into(), I64),
    ] {
        assert_eq!([(&a + &b).dtype(), (&b * &a).dtype()], [Some(expected); 2], "{a:?}, {b:?}");
    }
    assert_eq!([vector(U8).sum(), vector(Bool).sum()].map(|x| x.dtype()), [Some(I64); 2]);
    assert_eq!([vector(I8).mean(), vector(I8).exp()].map(|x| x.dtype()), [Some(F32); 2]);
    assert_eq!([vector(I8).floor(), vector(I8).relu()].map(|x| x.dtype()), [Some(I8); 2]);

    let (a, b) = scalar(I8).promote(ones(&[2, 3]));
    assert_eq!((a.dims(), a.kind(), b.rank()), (Some(&[1, 1][..]), ValueKind::Float, Some(2)));
}

#[test]
fn operators_take_numbers_and_references() -> Result<(), Error> {
    let x = Value::from(vec![-7i64, 7]);
    assert_eq!(
        [&x / 2, &x % 2, 1 - &x, -&x].map(|y| y.to_string()),
        ["[-4  3]", "[1 1]", "[ 8 -6]", "[ 7 -7]"]
    );
    assert_eq!((14.0 / &x + 0.5f32).to_vec::<f32>()?, [-1.5, 2.5]);
    assert_eq!((!x.gt(0)).choose(0.5, &x).to_vec::<f32>()?, [0.5, 7.0]);
    assert_eq!(x.clone().matmul(&x).item::<i64>()?, 98);
    assert_eq!((ones(&[]).cast::<f16>() * 0.5 * 100_000.0).item::<f32>()?, 49_984.0);
    assert_eq!(x.zeros_like().to_string(), "[0 0]");
    Ok(())
}

#[test]
fn mistakes_are_named_and_carried() {
    let x = ones(&[2, 3]);
    assert_carries(&["matmul", "[2, 3]"], (x.clone().matmul(&x) + 1).softmax(0).sum());
    assert_carries(&["sum_axis", "-3", "[2, 3]"], x.clone().sum_axis(-3));
    assert_carries(&["8 axes"], ones(&[1; 8]).unsqueeze(0));
    assert_carries(&["division by zero"], Value::from(vec![1i32]) % vec![0i32]);
    assert_carries(&["mask_fill", "Bool", "f32"], x.clone().mask_fill(&x, 0));
    assert_carries(&["gather", "Int", "f32"], x.clone().gather(0, &x));
    assert_carries(&["3"], x.clone().index_select(1, 3));
    assert_carries(&["2^53"], Value::from(vec![1i64 << 27]).matmul(vec![1i64 << 27]));
    assert_carries(&["[2, 3]", "[3]"], x.clone().squared_error(ones(&[3])));
    assert_carries(&["axis 0", "[2, 3]", "[2]"], x.clone().cross_entropy(0, vec![0i64, 0], 1.0));
    assert_carries(&["6", "5"], Value::from_slice(&[0u8; 5], &[2, 3]));
    assert_eq!(list([x, Value::error("mine")]).exp().to_string(), "error: mine");
}

#[test]
fn a_result_too_large_for_memory_is_an_error() {
    let (column, row) = (ones(&[1 << 25, 1]), ones(&[1 << 25]));
    assert_carries(&["cannot allocate"], &column + &row);
    assert_carries(&["cannot allocate"], column.matmul(row.unsqueeze(0)));
    let huge = ones(&[1 << 25, 1 << 25]);
    for result in
        [huge.clone().exp(), huge.zeros_like(), huge.cast::<u8>(), huge.clone().shift(0, 1, 0)]
    {
        assert_carries(&["cannot allocate"], result);
    }
    assert_carries(&["cannot allocate"], ones(&[0, 1 << 50]).sum_axis(0));
    assert_carries(&["overflows"], ones(&[1 << 40, 1]) * ones(&[1 << 40]));
    assert_fails(&["cannot allocate"], huge.to_vec::<f32>());
    assert!(huge.to_string().len() < 1000);
}

#[test]
fn a_typed_tensor_comes_back_as_it_went() -> Result<(), Error> {
    let dev = Cpu::seeded(5);
    let x = dev.tensor([[1.0f32, 2.0]]);
    let back: Tensor<(usize, Const<2>)> = Value::from(&x).try_into()?;
    assert_eq!(back.id(), x.id());
    let draw = |dev: &Cpu| dev.sample_normal::<(), f32>().item();
    assert_eq!(draw(back.device()), draw(&Cpu::seeded(5)));

    assert_fails(&["[2, 1]", "[1, 2]"], Tensor2D::<2, 1>::try_from(Value::from(&x)));
    assert_fails(&["f64", "f32"], Tensor::<Rank2<1, 2>, f64>::try_from(Value::from(&x)));
    assert_fails(&["traced"], Tensor2D::<1, 2>::try_from(Value::from(x.trace())));
    assert_fails(&["list"], Tensor0D::<NoneTape>::try_from(Value::default()));

    let loss: Tensor0D<OwnedTape> = Value::from(x.trace()).square().sum().try_into()?;
    assert_eq!(loss.backward().get(&x).array(), [[2.0, 4.0]]);
    Ok(())
}

#[test]
fn gradients_follow_lists_and_promotion() -> Result<(), Error> {
    let (x, weight) =
        (list([floats([1.0]), floats([2.0, 3.0])]), floats([2.0]).cast::<f16>().trainable());
    let loss = (x.trace().powi(3) * &weight).sum().sum_list();
    let slope = loss.grad(&x);
    assert_eq!(slope.to_string(), "([6.], [24. 54.])");
    let gradients = slope.sum().sum_list().backward()?;
    assert_eq!(gradients.get_value(&x).to_vec::<f32>()?, [12.0, 24.0, 36.0]);
    assert_eq!(gradients.get_value(&weight).item::<f32>()?, 42.0);
    Ok(())
}

#[test]
fn a_search_does_not_wrap_an_integer_to_the_other_side_s_type() -> Result<(), Error> {
    let sorted = Value::from(vec![10u8, 100, 200]);
    for (number, expected) in [(300i64, 3), (-1, 0), (101, 2)] {
        assert_eq!(sorted.searchsorted(number).item::<i64>()?, expected);
        assert_eq!(sorted.searchsorted_right(number).item::<i64>()?, expected);
        assert_eq!(sorted.searchsorted(Value::from_slice(&[number], &[])).item::<i64>()?, expected);
    }
    Ok(())
}

#[test]
fn a_plain_number_is_a_tensor_to_the_tape() -> Result<(), Error> {
    let (x, late) = (Value::from(3.0), Value::from(2.0));
    let gradients = (x.trace() * &x * &late + late.trace()).backward()?;
    assert_eq!(gradients.get_value(&x).item::<f64>()?, 12.0);
    assert_carries(&["before it was traced"], gradients.get_value(&late));
    Ok(())
}

#[test]
fn a_gradient_that_would_be_lost_is_an_error_value() -> Result<(), Error> {
    let (x, weight) = (floats([1.0]), floats([2.0]).trainable());
    assert_carries(&["off the tape"], x.trace() + weight.clone().square());
    assert_carries(&["off the tape"], (&weight * 2).traced());
    assert_carries(&["no gradient"], x.trace().sum().backward()?.get_value(&weight));
    assert_carries(&["lose its tape"], x.trace().to_device(&Cpu::default()));
    assert_fails(&["not traced"], x.clone().sum().backward());
    assert_fails(&["scalar", "[1]"], x.trace().backward());
    assert!(x.trace().squared_error(weight.square().detach()).is_traced());
    Ok(())
}

#[test]
fn cross_entropy_works_along_any_axis() -> Result<(), Error> {
    let chances = Value::from_slice(&[0.25, 0.5, 0.75, 0.5], &[2, 1, 2]);
    let (labels, expected) = (Value::from_slice(&[1i64, 0], &[1, 2]), [-0.75f64.ln(), 2f64.ln()]);
    let one_hot = Value::from_slice(&[0.0, 1.0, 1.0, 0.0], &[2, 1, 2]);
    for loss in [
        (chances.clone().ln() * 2).cross_entropy(0, &labels, 2.0),
        chances.clone().ln().cross_entropy(-3, one_hot, 1.0),
        chances.cross_entropy_of_probabilities(0, &labels),
    ] {
        assert_eq!(loss.dims(), Some(&[1, 2][..]));
        assert_close(&loss.to_vec::<f64>()?, &expected, 1e-12);
    }
    Ok(())
}

#[test]
fn classes_are_drawn_as_by_a_typed_tensor() -> Result<(), Error> {
    let logits = || Cpu::seeded(2).sample_uniform::<Rank2<32, 4>, f32>();
    let (typed, erased) = (logits(), logits());
    let (value, dev) = (Value::from(&erased), erased.device());
    assert_eq!(
        value.sample_logits(-1, 0.5, dev).to_vec::<i64>()?,
        typed.sample_logits::<-1>(0.5).to_vec()
    );
    assert_eq!(value.sample_weights(0, dev).to_vec::<i64>()?, typed.sample_weights::<0>().to_vec());
    Ok(())
}

#[test]
fn tensors_that_come_from_untyped_values_draw_fresh_noise() {
    let noise = || {
        let x: Tensor1D<2> = floats([0.0, 0.0]).try_into().unwrap();
        x.sample_normal_like().array()
    };
    let own = Cpu::default().zeros::<Rank1<2>, f32>().sample_normal_like().array();
    let on_a_thread = || std::thread::spawn(noise).join().unwrap();
    let draws = [own, noise(), noise(), on_a_thread(), on_a_thread()];
    assert!((1..draws.len()).all(|n| !draws[..n].contains(&draws[n])), "{draws:?}");
}
