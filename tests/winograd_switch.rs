//! `Cpu::allow_winograd` holds for the whole process, so its test has a program to itself.

use shapegrad::prelude::*;

#[test]
fn with_winograd_off_an_infinity_reaches_only_the_outputs_whose_window_holds_it() {
    const CHANNELS: usize = 16;
    const SIDE: usize = 24;
    let dev = Cpu::default();
    let mut values = vec![1.0; CHANNELS * SIDE * SIDE];
    values[9 * SIDE + 9] = f32::INFINITY;
    let spiked: Tensor<Rank4<1, CHANNELS, SIDE, SIDE>> =
        dev.tensor_from_vec(values, Default::default()).unwrap();
    let weight = dev.ones::<Rank4<CHANNELS, CHANNELS, 3, 3>, f32>();
    let window = SquareWindow::<3, 1, 1>::default();
    let count =
        |values: Vec<f32>, kind: fn(f32) -> bool| values.into_iter().filter(|&x| kind(x)).count();
    // The output, and both gradients when the spike is in the output's gradient too.
    let results = || {
        let y = spiked.trace().conv(weight.trace(), None, window, 1);
        let output = y.to_vec();
        let gradients = (y * spiked.detach()).sum().backward();
        [output, gradients.get(&spiked).to_vec(), gradients.get(&weight).to_vec()]
    };
    let nans = || results().map(|values| count(values, f32::is_nan));

    assert!(nans().iter().all(|&nans| nans > 0), "these sizes do not take Winograd's method");
    Cpu::allow_winograd(false);
    assert_eq!(nans(), [0; 3]);
    let [output, ..] = results();
    assert_eq!(count(output, f32::is_infinite), 9 * CHANNELS);
    Cpu::allow_winograd(true);
    assert!(nans().iter().all(|&nans| nans > 0));
}
