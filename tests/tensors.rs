//! Making, reading, converting and printing tensors, and the edges of the ops on them.

mod common;

use common::{assert_close, assert_fails, assert_panics};
use shapegrad::prelude::*;

mod making {
    use super::*;

    #[test]
    fn from_arrays_vectors_and_fills() -> Result<(), Error> {
        let dev = Cpu::default();
        assert!(dev.tensor(true).item());
        assert_eq!(dev.tensor([[[[[[[[1u8, 2]]]]]]]]).dims(), [1, 1, 1, 1, 1, 1, 1, 2]);
        assert_eq!(
            dev.tensor_from_vec(vec![1, 2, 3, 4], (Const::<2>, Const::<2>))?.array(),
            [[1, 2], [3, 4]]
        );
        assert_eq!(dev.zeros::<Rank1<2>, bool>().array(), [false; 2]);
        assert_eq!(dev.ones::<Rank1<2>, bf16>().array(), [bf16::ONE; 2]);
        assert_eq!(dev.full::<Rank1<2>, _>(i64::MAX).array(), [i64::MAX; 2]);
        assert_eq!(dev.arange::<3, f32>().array(), [0.0, 1.0, 2.0]);

        let x = dev.arange_shaped::<_, i16>((2,))?;
        assert_eq!(
            [x.zeros_like().to_vec(), x.ones_like().to_vec(), x.full_like(7).to_vec()],
            [[0; 2], [1; 2], [7; 2]]
        );
        Ok(())
    }

    #[test]
    fn a_write_changes_one_element_of_one_handle() {
        let mut x = Cpu::default().tensor([1, 2]).broadcast::<Rank2<2, 2>>();
        let before = x.clone();
        x.set([1, 0], 9);
        assert_eq!((x.array(), x.get([1, 0]), x.id()), ([[1, 2], [9, 2]], 9, before.id()));
        assert_eq!(before.array(), [[1, 2]; 2]);
        assert_panics(&["[0, 2]", "[2, 2]"], || x.get([0, 2]));
        assert_panics(&["[0]", "[2, 2]"], || x.set([0], 0));
    }

    #[test]
    fn impossible_sizes_are_errors_with_the_numbers() {
        let dev = Cpu::default();
        assert_fails(&["[2, 3]", "6", "5"], dev.tensor_from_vec(vec![0.0f32; 5], (2, 3)));
        let (huge, name) = (1usize << 62, (1usize << 62).to_string());
        assert_fails(&[&name, "overflows"], dev.zeros_shaped::<_, u8>((huge, 8)));
        assert_fails(&[&name, "overflows"], dev.tensor_from_vec(vec![0u8; 0], (huge, 0, 4)));
        assert_fails(&[&name], dev.zeros_shaped::<_, f64>((huge,)));
        assert_fails(&[&name], dev.arange_shaped::<_, u8>((huge,)));
        assert_fails(&[&name], dev.sample_shaped::<_, f32>((huge,), Distribution::Bernoulli(0.5)));

        let endless = dev.tensor(1u8).broadcast_shaped((huge,));
        assert_panics(&[&name], || endless.to_vec());
        assert_panics(&[&name], || &endless + 1);
        assert_panics(&["overflows"], || endless.clone().pad_shaped::<0>(usize::MAX, 1, 0));
        assert_panics(&[&name, "parts"], || endless.clone().unstack::<0>());
    }

    #[test]
    fn run_time_and_const_axes_convert_both_ways() -> Result<(), Error> {
        let x = Cpu::default().tensor([[1.0f32, 2.0, 3.0]]);
        let loose = x.trace().realize::<(usize, usize)>()?;
        assert_fails(&["[_, 4]", "[1, 3]"], loose.clone().realize_axis::<1, Const<4>>());
        let stretchy = loose.realize::<(One, Const<3>)>()?.broadcast::<Rank2<2, 3>>();
        assert_eq!(stretchy.sum().backward().get(&x).array(), [[2.0; 3]]);
        Ok(())
    }
}

mod elements {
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
            let floats =
                [f64::NAN, f64::INFINITY, -3e38, -70_000.0, -128.5, -0.75, 1e-9, 2.5, 255.9];
            let integers =
                [i64::MIN, -129, 0, 1, 257, 2049, (1 << 24) + 1, (1 << 53) + 1, i64::MAX];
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
        let found =
            [f64::PRECISION, f32::PRECISION, f16::PRECISION, bf16::PRECISION, u8::PRECISION];
        assert_eq!(found, [Double, Full, Half, Half, Other]);
    }

    /// Against `i128`, which holds every result before it wraps.
    fn integers_wrap<E: Int>(least: i64, most: i64) {
        let edges = [least, -127, -7, -1, 0, 1, 2, 7, most - 1, most].map(|x| x.max(least));
        let wide = edges.map(i128::from);
        let x = Cpu::default().tensor(edges.map(Element::to::<E>));
        let check = |name: &str, found: Vec<E>, expected: &dyn Fn(i128) -> i128| {
            assert_eq!(
                found,
                wide.map(|a| (expected(a) as i64).to::<E>()),
                "{name} in {}",
                E::DTYPE
            );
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
}

mod sampling {
    use super::*;

    const DRAWS: usize = 20_000;
    /// Four standard errors of the mean of that many draws with variance 1.
    const NOISE: f64 = 0.03;

    fn moments<E: Element>(x: Tensor<Rank1<DRAWS>, E>) -> [f64; 2] {
        [x.cast::<f64>().mean().item(), x.cast::<f64>().std(1).item()]
    }

    #[test]
    fn each_distribution_has_its_moments() -> Result<(), Error> {
        let dev = Cpu::seeded(1);
        assert_close(&moments::<f32>(dev.sample_normal()), &[0.0, 1.0], NOISE);
        assert_close(
            &moments::<f64>(dev.sample_uniform()),
            &[0.5, 12f64.sqrt().recip()],
            NOISE / 3.0,
        );
        assert_close(
            &moments::<bool>(dev.sample(Distribution::Bernoulli(0.2))),
            &[0.2, 0.4],
            NOISE / 2.0,
        );
        let waits = dev.sample_from::<_, f32, f64>((Const::<DRAWS>,), rand_distr::Exp1)?;
        assert_close(&moments(waits), &[1.0, 1.0], 1.5 * NOISE);

        assert!(dev.sample_uniform::<Rank1<DRAWS>, bf16>().max().item() < bf16::ONE);
        let dice: Tensor<Rank1<DRAWS>, i8> =
            dev.sample(Distribution::Uniform { low: -3.0, high: 3.0 });
        assert_eq!([dice.clone().min().item(), dice.max().item()], [-3, 2]);
        assert_fails(&["1.5"], dev.sample_shaped::<_, f32>((2,), Distribution::Bernoulli(1.5)));
        Ok(())
    }

    #[test]
    fn a_seed_names_a_stream_that_clones_share() {
        let draw = |dev: &Cpu| dev.sample_uniform::<Rank1<4>, f32>().array();
        let (dev, twin) = (Cpu::default(), Cpu::seeded(0));
        let stream = [draw(&dev), draw(&dev.clone()), draw(&dev)];
        assert_eq!(stream, [(); 3].map(|()| draw(&twin)));
        for other in [stream[1], draw(&Cpu::seeded(1)), draw(&Cpu::default().fork())] {
            assert_ne!(other, stream[0]);
        }
    }

    #[test]
    fn classes_are_drawn_with_their_chances() {
        let shares = |classes: Tensor<Rank1<DRAWS>, i64>| {
            classes.one_hot::<4, f64>().mean_axis::<0>().array()
        };
        let weights =
            || Cpu::seeded(2).tensor([0.0f32, 1.0, 3.0, 0.0]).broadcast::<Rank2<DRAWS, 4>>();
        let logits = weights().ln();
        for (classes, likeliest) in [
            (weights().sample_weights::<1>(), 0.75),
            (weights().cast::<u8>().transpose::<0, 1>().sample_weights::<0>(), 0.75),
            (logits.sample_logits::<-1>(1.0), 0.75),
            (logits.sample_logits::<-1>(0.5), 0.9),
            (logits.sample_logits::<-1>(1e-300), 1.0),
            (logits.sample_logits::<-1>(0.0), 1.0),
        ] {
            let [first, second, third, last] = shares(classes);
            assert_eq!([first, last], [0.0; 2]);
            assert_close(&[second, third], &[1.0 - likeliest, likeliest], NOISE / 2.0);
        }
        let draw = |x: &Tensor2D<DRAWS, 4>| x.sample_weights::<1>().to_vec();
        assert!(draw(&weights()) == draw(&weights()));
        let reused = weights();
        assert!(draw(&reused) != draw(&reused));
    }

    #[test]
    fn chances_that_make_no_sense_are_refused() {
        let dev = Cpu::default();
        for weights in
            [[0.0, 0.0], [2.0, -1.0], [-1.0, -2.0], [1.0, f32::NAN], [1.0, f32::INFINITY]]
        {
            assert_panics(&["weights must be"], || dev.tensor(weights).sample_weights::<0>());
        }
        for logits in [[f32::NEG_INFINITY; 2], [0.0, f32::NAN], [0.0, f32::INFINITY]] {
            assert_panics(&["logit"], || dev.tensor(logits).sample_logits::<0>(1.0));
        }
        assert_panics(&["temperature -1"], || dev.tensor([0.0f32]).sample_logits::<0>(-1.0));
        assert_panics(&["no class"], || dev.tensor([0.0f32; 0]).sample_logits::<0>(1.0));
    }
}

mod printing {
    use super::*;

    #[test]
    fn numbers_line_up_as_in_numpy() {
        let dev = Cpu::default();
        assert_eq!(dev.tensor([0.1f32, -2.0, f32::NAN]).to_string(), "[ 0.1 -2.   nan]");
        assert_eq!(dev.tensor([1e-5, 150.0]).to_string(), "[1.0e-05 1.5e+02]");
        assert_eq!(dev.tensor([1.0 / 3.0]).to_string(), "[0.33333333]");
        assert_eq!(dev.tensor([0.1, 3.0]).cast::<bf16>().to_string(), "[0.1 3. ]");
        assert_eq!(format!("{:.2}", dev.tensor([0.126f32, 2.0])), "[0.13 2.  ]");
        assert_eq!(dev.tensor([true, false]).to_string(), "[ true false]");
        assert_eq!(dev.tensor([[[1, 20]], [[-3, 4]]]).to_string(), "[[[ 1 20]]\n\n [[-3  4]]]");
        assert_eq!(dev.tensor([[0u8; 0]; 2]).to_string(), "[]");
    }

    #[test]
    fn a_scalar_prints_as_a_number() {
        let dev = Cpu::default();
        assert_eq!(
            format!("{} {:.2} {:>4}", dev.tensor(2.0f32), dev.tensor(0.5), dev.tensor(7)),
            "2.0 0.50    7"
        );
    }

    #[test]
    fn debug_adds_the_shape_and_the_type() {
        let x = Cpu::default().tensor([[1.0f32, 2.5], [3.0, 4.0]]);
        assert_eq!(
            format!("{x:?}"),
            "Tensor([[1. , 2.5],\n        [3. , 4. ]], shape=[2, 2], dtype=f32)"
        );
    }

    #[test]
    fn long_rows_wrap_and_large_tensors_are_abbreviated() {
        let dev = Cpu::default();
        let wrapped =
            "[ 0  1  2  3  4  5  6  7  8  9 10 11 12 13 14 15 16 17 18 19 20 21 22 23\n 24 25]";
        assert_eq!(dev.arange::<26, i32>().to_string(), wrapped);

        let large = dev.arange::<1400, i32>().reshape::<Rank2<7, 200>>();
        let lines = [
            "[[   0    1    2 ...  197  198  199]",
            " [ 200  201  202 ...  397  398  399]",
            " [ 400  401  402 ...  597  598  599]",
            " ...",
            " [ 800  801  802 ...  997  998  999]",
            " [1000 1001 1002 ... 1197 1198 1199]",
            " [1200 1201 1202 ... 1397 1398 1399]]",
        ];
        assert_eq!(large.to_string(), lines.join("\n"));
        assert_eq!(
            dev.tensor(1).broadcast_shaped((1usize << 60,)).to_string(),
            "[1 1 1 ... 1 1 1]"
        );
    }
}

mod ops {
    use super::*;

    #[test]
    fn compound_assignment_is_the_plain_operator() {
        let dev = Cpu::default();
        let x = dev.tensor([1.0f32, 2.0]);
        let mut y = x.trace();
        y *= &x;
        y += dev.tensor(2.0);
        y /= 2.0;
        y -= x.trace();
        assert_eq!(y.array(), [0.5, 1.0]);
        assert_eq!(y.sum().backward().get(&x).array(), [0.0, 1.0]);
    }

    #[test]
    fn masks_combine() {
        let dev = Cpu::default();
        let (a, b) = (dev.tensor([false, true]).unsqueeze::<1>(), dev.tensor([false, true]));
        assert_eq!((&a & &b).array(), [[false, false], [false, true]]);
        assert_eq!((&a | &b).array(), [[false, true], [true, true]]);
        assert_eq!((!(a ^ b)).array(), [[true, false], [false, true]]);
    }

    #[test]
    fn reductions_of_nothing_give_their_identity() {
        let nothing = || Cpu::default().zeros::<Rank1<0>, f32>();
        assert_eq!(
            [nothing().prod().item(), nothing().logsumexp().item()],
            [1.0, f32::NEG_INFINITY]
        );
        assert_eq!(
            [nothing().is_nan().all().item(), nothing().is_nan().any().item()],
            [true, false]
        );
        assert!(nothing().mean().item().is_nan() && nothing().var(1).item().is_nan());
        assert_panics(&["max of no elements"], || nothing().max());
        assert_panics(&["argmin of no elements"], || nothing().argmin::<0>());
    }

    #[test]
    fn sorting_is_stable_and_puts_nan_last() {
        let x = Cpu::default().tensor([2.0, f32::NAN, 1.0, 2.0]);
        assert_eq!(x.clone().sort::<0>().1.array(), [2, 0, 3, 1]);
        assert_eq!(x.clone().sort_descending::<0>().1.array(), [1, 0, 3, 2]);
        assert_eq!(x.topk::<0, 2>().1.array(), [1, 0]);
    }

    #[test]
    fn an_axis_is_cut_and_joined_with_its_sizes_worked_out() {
        let x = Cpu::default().tensor([[1, 2, 3, 4], [5, 6, 7, 8]]);
        let (head, tail) = x.clone().split_at::<1, 1>();
        assert_eq!((head.squeeze::<1>().array(), tail.array()), ([1, 5], [[2, 3, 4], [6, 7, 8]]));
        assert_eq!(
            x.clone().chunk::<1, 2>().concat::<0>().array(),
            [[1, 2], [5, 6], [3, 4], [7, 8]]
        );
        assert_eq!(x.clone().narrow::<1, 2>(1).pad::<1, 1, 0>(0).array(), [[0, 2, 3], [0, 6, 7]]);
        assert_eq!(x.clone().slice_step::<1>(1.., 2).to_vec(), [2, 4, 6, 8]);
        assert_eq!(x.clone().split::<1>(&[3, 0, 1])[2].to_vec(), [4, 8]);
        assert_eq!(x.clone().unstack::<1>().stack::<0>().to_vec(), [1, 5, 2, 6, 3, 7, 4, 8]);
        assert_eq!(x.clone().flatten::<0>().array(), [1, 2, 3, 4, 5, 6, 7, 8]);

        let heads = x.clone().unsqueeze::<0>().split_heads::<2>();
        assert_eq!(
            (heads.dims(), heads.to_vec()),
            (&[1, 2, 2, 2][..], vec![1, 2, 5, 6, 3, 4, 7, 8])
        );
        assert_eq!(heads.merge_heads().array(), [x.array()]);
    }

    #[test]
    fn generic_code_cuts_a_scaled_axis_without_bounds() {
        fn gate<B: Axis, const C: usize, E: Float, D: Device, T: Tape>(
            x: Tensor<(B, Scaled<3, C>), E, D, T>,
        ) -> Tensor<(B, Const<C>), E, D, T> {
            let [a, b, c] = x.chunk::<-1, 3>();
            let mut y = (a * 2.0).maximum(0.0) * &b - c;
            y += b.clone().mask_fill(b.gt(3.0), 0.0);
            y
        }
        let x = Cpu::default().tensor([[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0]]);
        assert_eq!(gate::<Const<1>, 2, _, _, _>(x.realize().unwrap()).array(), [[4.0, 10.0]]);
    }

    #[test]
    fn positions_out_of_range_are_named() {
        let dev = Cpu::default();
        let x = || dev.zeros_shaped::<_, f32>((2, 5)).unwrap();
        assert_panics(&["index 5", "size 5"], || x().select::<1>(5));
        assert_panics(&["4..6", "size 5"], || x().narrow::<1, 2>(4));
        assert_panics(&["6..5", "size 5"], || x().slice::<1>(6..));
        assert_panics(&["step is 0"], || x().slice_step::<1>(.., 0));
        assert_panics(&["[2, 2]", "size 5"], || x().split::<1>(&[2, 2]));
        assert_panics(&["6", "size 5"], || x().split_at::<1, 6>());
        assert_panics(&["size 5", "2 parts"], || x().chunk::<1, 2>());
        assert_panics(&["6", "size 5"], || x().topk::<1, 6>());
        assert_panics(&["axis 0", "[2, 5]"], || x().squeeze::<0>());
        assert_panics(&["10", "9"], || x().reshape::<Rank1<9>>());
        assert_panics(&["gamma 1.5"], || x().discounted_sum::<1>(1.5));
        assert_panics(&["index 5", "size 5"], || x().pick::<1>(dev.tensor([0, 5])));
        assert_panics(&["index -1", "size 2"], || x().index_select::<0>(dev.tensor([-1i8])));
        assert_panics(&["index 3", "size 3"], || dev.tensor([3u8]).one_hot::<3, bool>());
        assert_panics(&["[2, 5]", "[2, 4]"], || {
            [x().slice::<1>(..), x().slice::<1>(1..)].stack::<0>()
        });
        assert_panics(&["no tensors"], || Vec::<Tensor1D<2>>::new().concat::<0>());
        assert_eq!(x().slice::<1>(5..).dims(), [2, 0]);
    }
}
