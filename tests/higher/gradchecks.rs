//! `gradcheck` passes what is right, and names what is wrong.

use crate::common::assert_fails;
use crate::pair;
use shapegrad::prelude::*;

#[test]
fn it_names_the_input_the_index_and_both_values() {
    let (a, b) = (pair(1.0, 2.0), pair(0.0, 4.0));
    let wrong = gradcheck((&a, &b), |(a, b)| (a + b.detach() * b).sum());
    assert_fails(&["input 1", "index [1]", "gives 4,", "give 8.0000"], wrong.map_err(rounded));
}

/// With the last number of the message at four decimals.
fn rounded(error: Error) -> Error {
    let message = error.to_string();
    let (text, number) = message.rsplit_once(' ').unwrap();
    format!("{text} {:.4}", number.parse::<f64>().unwrap()).into()
}

#[test]
fn it_checks_each_parameter_of_a_module() -> Result<(), Error> {
    let dev = Cpu::default();
    let model: (Linear<2, 3, f64>, Dropout<50>, BatchNorm1d<3, f64>) = dev.build();
    let x: Tensor<Rank2<4, 2>, f64> = dev.sample_normal();
    gradcheck((&model, &x), |(mut model, x)| model.forward_mut(x))?;
    assert_eq!(model.2.num_batches_tracked.item(), 0);

    let lost = gradcheck(&model, |model| model.forward(x.trace()) + model.0.bias.detach());
    assert_fails(&["input 0.bias", "index [0]"], lost);
    Ok(())
}

#[test]
fn it_sees_a_small_error_and_swapped_outputs() {
    let x = pair(1.0, 1.0);
    assert_fails(&["index [0]"], gradcheck(&x, |x| x.detach() * 1e-4 + x));
    let swapped = gradcheck(&x, |x| x.detach() + x.clone().flip::<0>() - x.detach().flip::<0>());
    assert_fails(&["index [0]"], swapped);
    assert_fails(&["NaN"], gradcheck(pair(-1.0, 1.0), |x| x.sqrt()));
}

#[test]
fn it_refuses_a_module_that_is_not_f64() {
    let layer: Linear<2, 1> = Cpu::default().build();
    let x = Cpu::default().tensor([1.0, 2.0]);
    assert_fails(&["weight", "f32"], gradcheck(&layer, |layer| layer.forward(x.trace()).cast()));
}
