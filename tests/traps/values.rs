//! Results that are easy to get wrong.

use super::*;

#[test]
fn a_running_sum_does_not_stall() {
    let dev = Cpu::default();
    assert_eq!(dev.ones::<Rank1<{ 1 << 25 }>, f32>().sum().item(), 33_554_432.0);
    assert_eq!(dev.ones::<Rank2<20_000_000, 2>, f32>().mean_axis::<0>().array(), [1.0, 1.0]);
    let halves = dev.ones::<Rank1<4096>, f16>();
    assert_eq!(halves.clone().sum().item().to_f32(), 4096.0);
    assert_eq!(halves.cumsum::<0>().get([4095]).to_f32(), 4096.0);
}

#[test]
fn reshape_ignores_memory_order() {
    let dev = Cpu::default();
    let parts = [dev.tensor([[1, 2], [3, 4]]), dev.tensor([[5, 6], [7, 8]])];
    let view = parts.clone().stack::<0>().permute::<1, 2, 0>();
    for stacked in [parts.stack::<-1>(), view] {
        assert_eq!(stacked.reshape::<Rank2<2, 4>>().array(), [[1, 5, 2, 6], [3, 7, 4, 8]]);
    }
}

#[test]
fn a_broadcast_operand_multiplies_as_its_copy_does() -> Result<(), Error> {
    let dev = Cpu::default();
    let right: Tensor3D<4, 3, 5> = dev.sample_normal();
    let batches = dev.sample_normal::<Rank2<2, 3>, f32>().broadcast::<Rank3<4, 2, 3>>();
    let rows = dev.sample_normal::<Rank1<3>, f32>().broadcast();
    for left in [batches, rows] {
        let copy = dev.tensor_from_vec(left.to_vec(), left.shape())?;
        assert_eq!(left.matmul(&right).array(), copy.matmul(&right).array());
    }
    Ok(())
}

#[test]
fn run_time_sizes_are_compared() -> Result<(), Error> {
    let dev = Cpu::default();
    let (row, matrix) = (dev.zeros_shaped::<_, f32>((4,))?, dev.zeros_shaped::<_, f32>((3, 6))?);
    assert_panics(&["[4]", "[3, 6]"], || row.clone().broadcast_shaped((3, 6)));
    assert_panics(&["[4]", "[3, 6]"], || &row + &matrix);
    assert_panics(&["[4]", "[3, 6]"], || matrix.clone().matmul(&row));

    // A size that happens to be 1 does not stretch.
    let single = dev.zeros_shaped::<_, f32>((1,))?;
    assert_panics(&["[1]", "[4]"], || &row * &single);
    assert_panics(&["[1]", "[4]"], || row.lt(&single));
    assert_panics(&["[1]", "[4]"], || row.is_nan() | single.is_nan());
    assert_panics(&["[1]", "[4]"], || single.is_nan().choose(&row, 0.0));
    assert_panics(&["[1]", "[4]"], || row.clone().mask_fill(single.is_nan(), 0.0));
    assert_panics(&["[1]", "[4]"], || single.clone().broadcast_shaped((4,)));
    Ok(())
}

#[test]
fn an_activation_does_not_overflow_inside() {
    let x = Cpu::default().tensor([-200.0, 0.0, 200.0]);
    let y = x.clone().softplus().array();
    assert_close(&[y[0], y[1], y[2] - 200.0], &[0.0, std::f64::consts::LN_2, 0.0], 1e-6);
    assert_close(&slope(&x, |x| x.softplus()), &[0.0, 0.5, 1.0], 1e-6);
}

#[test]
fn empty_tensors_give_zeros() {
    let dev = Cpu::default();
    let nothing: Tensor2D<0, 3> = dev.zeros();
    assert_eq!(nothing.clone().sum_axis::<0>().array(), [0.0; 3]);
    assert!(slope(&nothing, |x| x.sum_axis::<0>()).is_empty());

    let (a, b): (Tensor2D<2, 0>, Tensor2D<0, 2>) = (dev.zeros(), dev.zeros());
    let product = a.trace().matmul(b.trace());
    assert_eq!(product.array(), [[0.0; 2]; 2]);
    let gradients = product.sum().backward();
    assert_eq!([gradients.get(&a).dims(), gradients.get(&b).dims()], [[2, 0], [0, 2]]);
}

#[test]
fn an_empty_product_may_stretch_its_operand_past_any_count() -> Result<(), Error> {
    let (dev, side) = (Cpu::default(), 1usize << 31);
    let one: Tensor<(One, One)> = dev.ones();
    let a = one.broadcast_shaped((side, side));
    let b = dev.zeros_shaped::<_, f32>((8usize, side, 0usize))?;
    assert_eq!(a.matmul(b).dims(), [8, side, 0]);
    Ok(())
}

#[test]
fn a_bad_index_is_named_with_the_size() {
    let dev = Cpu::default();
    let table: Embedding<5, 2> = dev.build();
    assert_fails(&["index -1", "size 5"], table.try_forward(dev.tensor([0i64, -1])));
    assert_fails(
        &["index 5 is out of range for an axis of size 5"],
        table.try_forward(dev.tensor([5i64, 0])),
    );
}
