//! Conversions to and from `ndarray`.

use super::*;

#[test]
fn ndarray_views_convert_in_logical_order() -> Outcome {
    let dev = Cpu::default();
    let array = ndarray::Array::from_iter(0..6i32).into_shape_with_order((2, 3))?;
    let view = array.slice(ndarray::s![..;-1, ..;2]);
    let x: Tensor<(usize, Const<2>), i32> = from_ndarray(&dev, &view)?;
    assert_eq!(x.to_vec(), [3, 5, 0, 2]);
    assert_eq!(x.transpose::<0, 1>().to_ndarray(), view.t().into_dyn());
    assert_eq!(dev.tensor(true).to_ndarray(), ndarray::arr0(true).into_dyn());
    assert_fails(&["[3, 2]", "[2, 3]"], from_ndarray::<Rank2<3, 2>, _, _>(&dev, &array));
    Ok(())
}
