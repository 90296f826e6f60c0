//! `Display` and `Debug`.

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
    assert_eq!(dev.tensor(1).broadcast_shaped((1usize << 60,)).to_string(), "[1 1 1 ... 1 1 1]");
}
