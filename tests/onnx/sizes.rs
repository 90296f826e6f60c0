//! Functions that use their inputs' sizes, and ops that the op table lacks since they have no gradient.

use crate::cases::Cases;
use crate::{Ids, device, ids, normal};
use shapegrad::prelude::*;

type Matrix = Tensor<(usize, usize)>;

/// The example, and then sizes on each side of those that an export records.
fn matrices() -> [Matrix; 5] {
    [(3, 6), (1, 1), (2, 3), (4, 4), (45, 131)].map(normal)
}

pub fn add(cases: &mut Cases) {
    numbers(cases);
    positions(cases);
    without_gradients(cases);
}

fn numbers(cases: &mut Cases) {
    cases.function("numbers from sizes", matrices(), |x| {
        let (rows, columns) = (x.dims()[0] as f32, x.dims()[1] as f32);
        Ok(x * (3.0 / columns.sqrt()) + 1.0 / (rows + 2.0) + (rows - columns) * 0.01)
    });
    cases.function("half of an axis", matrices(), |x| Ok(x.clone().slice::<1>(x.dims()[1] / 2..)));
    cases.function("padding to a multiple", matrices(), |x| {
        let columns = x.dims()[1];
        Ok(x.pad_shaped::<1>(0, columns.next_multiple_of(4) - columns, 0.0))
    });
    cases.function("a harmless shortcut for one column", matrices(), |x| {
        Ok(if x.dims()[1] == 1 { x } else { x.cumsum::<1>() })
    });
    cases.function("a stride beyond the example", [(2, 3), (1, 2500)].map(normal), |x: Matrix| {
        let few = x.clone().pad::<1, 0, 4>(0.0).slice_step::<1>(..4, 2);
        Ok((x.slice_step::<1>(.., 1000).mean_axis::<1>(), few))
    });
    cases.function("an empty example", [(0, 4), (3, 2)].map(normal), |x: Matrix| {
        Ok(x.flatten::<0>())
    });
}

fn positions(cases: &mut Cases) {
    cases.function("positions from the host", matrices(), |x| {
        let (rows, columns) = x.shape();
        let backwards = (0..rows * columns).map(|n| (columns - n % columns) as f32);
        let ones = device().tensor_from_vec(vec![1.0; columns], (columns,))?;
        Ok(x + device().tensor_from_vec(backwards.collect(), (rows, columns))? + ones)
    });
    cases.function("moves by more than the example's size", matrices(), |x| {
        let moved = vec![x.clone().roll::<1>(50), x.clone().shift::<1>(-50, 0.5)];
        Ok((moved, vec![x.clone().tril(50), x.slice_step::<1>(.., 7)]))
    });
    let images = [(4, 6), (1, 1), (7, 41), (50, 3)].map(|(h, w)| normal((Const::<2>, h, w)));
    cases.function(
        "pools with wide padding",
        images[..1].iter().chain(&images[2..3]).cloned(),
        |x| {
            let window = Window::new(2).dilation(4).padding(2).square();
            Ok(vec![x.clone().max_pool(window), x.avg_pool(window)])
        },
    );
    cases.function("resizing by odd ratios", images, |x| {
        let (height, width) = (x.dims()[1], x.dims()[2]);
        let larger = vec![
            x.clone().upsample((height + 3, 47), Nearest),
            x.clone().upsample((3 * height, 7 * width), Nearest),
            x.clone().upsample((height + 3, 5), Bilinear),
        ];
        Ok((larger, vec![x.clone().adaptive_avg_pool((3, 4)), x.adaptive_max_pool((5, 1))]))
    });
}

fn without_gradients(cases: &mut Cases) {
    cases.function("positions of extremes", matrices(), |x| {
        Ok((vec![x.clone().argmax::<1>(), x.clone().argmin::<0>()], x.floor().sort::<1>().1))
    });
    cases.function("logic", matrices(), |x| {
        let (a, b) = (x.gt(0.0), x.clone().abs().le(0.5));
        let lines = vec![a.clone().any_axis::<1>(), b.clone().all_axis::<0>()];
        Ok((vec![&a & &b, &a | &b, &a ^ &b, !a, x.clone().ln().is_nan()], lines))
    });
    cases.function("integers", [ids(2, 3), ids(4, 9)], |x: Ids| {
        let x = x - 50;
        let wrapped = (x.clone().cast::<i8>() * 5).cast::<i64>();
        Ok(vec![&x / 7, &x % -7, x.clone().abs(), x.clone().clamp(-3, 9), x.cumsum::<1>(), wrapped])
    });
    cases.function("one-hot rows", [ids(2, 3), ids(4, 9)], |x: Ids| Ok(x.one_hot::<100, f32>()));
    cases.function("a gradient", matrices(), |x| {
        Ok(grad(x, |x| (x.clone().softmax::<1>() * x.tanh()).mean()))
    });
    cases.function("accuracy near zero", matrices(), |x| {
        Ok(vec![(&x * 1e-9).exp_m1() * 1e9, (x * 1e-9).ln_1p() * 1e9])
    });
}
