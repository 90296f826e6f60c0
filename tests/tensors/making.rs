//! Making tensors, writing to them, and changing the types of their axes.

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
