//! The element types: casts, integer arithmetic and the half types.

use super::*;

#[test]
fn casts_out_of_range_follow_their_table() {
    let dev = Cpu::default();
    let x = dev.tensor([f64::NAN, f64::NEG_INFINITY, -1.9, -0.0, 300.7, 1e300]);
    assert_eq!(x.cast::<u8>().array(), [0, 0, 0, 0, 255, 255]);
    assert_eq!(x.cast::<i64>().array(), [0, i64::MIN, -1, 0, 300, i64::MAX]);
    assert_eq!(x.cast::<bool>().array(), [true, true, true, false, true, true]);
    assert_eq!(x.cast::<f16>().get([5]), f16::INFINITY);
    assert_eq!(dev.tensor([300, -1, 256]).cast::<u8>().array(), [44, 255, 0]);
    assert_eq!(dev.tensor([256, 0]).cast::<bool>().cast::<f32>().array(), [1.0, 0.0]);
}

#[test]
fn a_tensor_casts_as_its_elements_do() {
    fn check<E: Element, F: Element>() {
        let floats = [f64::NAN, f64::INFINITY, -3e38, -70_000.0, -128.5, -0.75, 1e-9, 2.5, 255.9];
        let integers = [i64::MIN, -129, 0, 1, 257, 2049, (1 << 24) + 1, (1 << 53) + 1, i64::MAX];
        let values: Vec<E> =
            [floats.map(Element::to), integers.map(Element::to)].concat().repeat(2);
        let expected: Vec<F> = values.iter().map(|x| x.to()).collect();
        let found = Cpu::default().tensor_from_vec(values, (36,)).unwrap().cast::<F>().to_vec();
        assert_eq!(format!("{found:?}"), format!("{expected:?}"), "from {}", E::DTYPE);
    }
    macro_rules! pairs {
        ($($E:ty),*) => {
            fn from<E: Element>() {
                $(check::<E, $E>();)*
            }
            $(from::<$E>();)*
        };
    }
    pairs!(f64, f32, f16, bf16, i64, i32, i16, i8, u8, bool);
}

#[test]
fn each_type_knows_its_precision() {
    use Precision::*;
    let found = [f64::PRECISION, f32::PRECISION, f16::PRECISION, bf16::PRECISION, u8::PRECISION];
    assert_eq!(found, [Double, Full, Half, Half, Other]);
}

/// Against `i128`, which holds every result before it wraps.
fn integers_wrap<E: Int>(least: i64, most: i64) {
    let edges = [least, -127, -7, -1, 0, 1, 2, 7, most - 1, most].map(|x| x.max(least));
    let wide = edges.map(i128::from);
    let x = Cpu::default().tensor(edges.map(Element::to::<E>));
    let check = |name: &str, found: Vec<E>, expected: &dyn Fn(i128) -> i128| {
        assert_eq!(found, wide.map(|a| (expected(a) as i64).to::<E>()), "{name} in {}", E::DTYPE);
    };
    check("neg", (-&x).to_vec(), &|a| -a);
    check("abs", x.clone().abs().to_vec(), &i128::abs);
    check("sign", x.clone().sign().to_vec(), &i128::signum);
    check("square", x.clone().square().to_vec(), &|a| a * a);
    check("clamp", x.clone().clamp(-1, 300).to_vec(), &|a| a.clamp(-1, 300));
    check("maximum", x.clone().maximum(-300).to_vec(), &|a| a.max(-300));
    check("minimum", x.clone().minimum(300).to_vec(), &|a| a.min(300));
    check("lt", x.lt(300).cast().to_vec(), &|a| (a < 300).into());
    for b in wide {
        let y = Cpu::default().tensor((b as i64).to::<E>());
        let floor = |a: i128| (a * b.signum()).div_euclid(b.abs());
        check("add", (&x + &y).to_vec(), &|a| a + b);
        check("sub", (&x - b as i64).to_vec(), &|a| a - b);
        check("mul", (&x * &y).to_vec(), &|a| a * b);
        check("ge", x.ge(&y).cast().to_vec(), &|a| (a >= b).into());
        check("eq", x.eq(b as i64).cast().to_vec(), &|a| (a == b).into());
        if b != 0 {
            check("div", (&x / &y).to_vec(), &floor);
            check("rem", (&x % b as i64).to_vec(), &|a| a - b * floor(a));
        }
    }
    let total = edges.into_iter().fold(0, i64::wrapping_add).to::<E>();
    assert_eq!([x.clone().sum().item(), x.clone().cumsum::<0>().get([9])], [total; 2]);
    assert_eq!(x.clone().slice::<0>(5..9).prod().item(), (most - 1).wrapping_mul(14).to());
    assert_eq!([x.clone().min().item(), x.clone().max().item()], [least.to(), most.to()]);
    assert_eq!(x.clone().argmax::<0>().item(), 9);
    assert_eq!(x.clone().flip::<0>().sort::<0>().0.array(), x.array());
}

#[test]
fn every_integer_type_wraps_and_rounds_down() {
    integers_wrap::<i64>(i64::MIN, i64::MAX);
    integers_wrap::<i32>(i32::MIN.into(), i32::MAX.into());
    integers_wrap::<i16>(i16::MIN.into(), i16::MAX.into());
    integers_wrap::<i8>(i8::MIN.into(), i8::MAX.into());
    integers_wrap::<u8>(0, u8::MAX.into());
}

#[test]
fn integer_division_by_zero_is_named() {
    let x = Cpu::default().tensor([1, 0]);
    assert_panics(&["div", "division by zero"], || &x / &x);
    assert_panics(&["rem", "division by zero"], || &x % 0);
    assert_eq!((x.cast::<f32>() / 0.0).get([0]), f32::INFINITY);
}

#[test]
fn a_number_keeps_its_meaning_beside_a_half_type() {
    let x = Cpu::default().tensor([0.0, 0.1, f64::INFINITY]).cast::<f16>();
    assert_eq!(x.eq(0.1).array(), [false, true, false]);
    assert_eq!(x.gt(0.1).array(), [false, false, true]);
    assert_eq!(x.lt(1e-10).array(), [true, false, false]);
    assert_eq!(x.gt(1e6).array(), [false, false, true]);

    // 100,000 is no `f16`, but each result is.
    let small = x.select::<0>(1);
    assert_close(&(&small * 1e5).to_vec(), &[1e4], 1e-3);
    assert_close(&(1e5 / (&small * 1e3)).to_vec(), &[1e3], 1e-3);
    assert_close(&(small * 0.0 - 1.0).pow(4097.0).to_vec(), &[-1.0], 0.0);
}

/// Each product needs 15 bits, and all but the last of them cancel.
#[test]
fn a_half_type_gradient_is_rounded_after_its_sum() {
    let dev = Cpu::default();
    let [x, dy] = [[129.0, 130.0], [129.0, -128.0]].map(|x| dev.tensor(x).cast::<bf16>());
    let w = dev.tensor(bf16::ONE);
    let slope = |y: Tensor<_, _, _, OwnedTape>| (y * &dy).sum().backward().get(&w).item();
    assert_eq!([slope(&x * w.trace()), slope(&x / w.trace())], [bf16::ONE, -bf16::ONE]);
}

#[test]
fn numbers_that_are_not_finite_are_found_and_replaced() {
    let x = Cpu::default().tensor([f32::NAN, f32::NEG_INFINITY, 1.0]);
    assert_eq!(
        (x.is_nan().array(), x.is_finite().array()),
        ([true, false, false], [false, false, true])
    );
    assert_eq!(x.cast::<f16>().nan_to_num(2.0).cast::<f32>().array(), [2.0, -65504.0, 1.0]);
    let replaced = x.trace().nan_to_num(0.0);
    assert_eq!(replaced.array(), [0.0, f32::MIN, 1.0]);
    assert_eq!(replaced.sum().backward().get(&x).array(), [0.0, 0.0, 1.0]);
}
