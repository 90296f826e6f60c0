//! The edges of the ops: empty inputs, ties, cuts and bad positions.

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
    assert_eq!([nothing().prod().item(), nothing().logsumexp().item()], [1.0, f32::NEG_INFINITY]);
    assert_eq!([nothing().is_nan().all().item(), nothing().is_nan().any().item()], [true, false]);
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
    assert_eq!(x.clone().chunk::<1, 2>().concat::<0>().array(), [[1, 2], [5, 6], [3, 4], [7, 8]]);
    assert_eq!(x.clone().narrow::<1, 2>(1).pad::<1, 1, 0>(0).array(), [[0, 2, 3], [0, 6, 7]]);
    assert_eq!(x.clone().slice_step::<1>(1.., 2).to_vec(), [2, 4, 6, 8]);
    assert_eq!(x.clone().split::<1>(&[3, 0, 1])[2].to_vec(), [4, 8]);
    assert_eq!(x.clone().unstack::<1>().stack::<0>().to_vec(), [1, 5, 2, 6, 3, 7, 4, 8]);
    assert_eq!(x.clone().flatten::<0>().array(), [1, 2, 3, 4, 5, 6, 7, 8]);

    let heads = x.clone().unsqueeze::<0>().split_heads::<2>();
    assert_eq!((heads.dims(), heads.to_vec()), (&[1, 2, 2, 2][..], vec![1, 2, 5, 6, 3, 4, 7, 8]));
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
    assert_panics(&["[2, 5]", "[2, 4]"], || [x().slice::<1>(..), x().slice::<1>(1..)].stack::<0>());
    assert_panics(&["no tensors"], || Vec::<Tensor1D<2>>::new().concat::<0>());
    assert_eq!(x().slice::<1>(5..).dims(), [2, 0]);
}

#[test]
fn parts_of_one_buffer_join_in_the_order_given() {
    let x = Cpu::default().tensor([[1, 2, 3], [4, 5, 6]]);
    let [a, b, c] = x.clone().chunk::<1, 3>();
    assert_eq!([&b, &c].concat::<1>().array(), [[2, 3], [5, 6]]);
    assert_eq!([&b, &a].concat::<1>().array(), [[2, 1], [5, 4]]);
    assert_eq!([&a, &c].concat::<1>().array(), [[1, 3], [4, 6]]);
    assert_eq!([&c, &c].concat::<0>().to_vec(), [3, 6, 3, 6]);
    let mut whole = [a, b, c].concat::<1>();
    whole.set([0, 0], 9);
    assert_eq!((whole.get([0, 0]), x.get([0, 0])), (9, 1));
}
