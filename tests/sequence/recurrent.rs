//! Carried state, padding and direction in the recurrent layers.

use super::*;

#[test]
fn carried_state_continues_the_sequence_and_its_gradient() {
    let dev = Cpu::default();
    let lstm: Lstm<2, 3, f64> = dev.build();
    assert_eq!(paths(&lstm).join(" "), "weight_ih_l0 weight_hh_l0 bias_ih_l0 bias_hh_l0");
    let x = steps::<2>(&dev, 2, 5);
    let whole = lstm.forward(x.trace()).slice::<1>(2..);
    let (_, state) = lstm.forward((x.trace().slice::<1>(..2), None));
    let (rest, _) = lstm.forward((x.trace().slice::<1>(2..), Some(state)));
    assert_same(&rest.to_vec(), &whole.to_vec());
    let [a, b] = [rest, whole].map(|y| y.square().sum().backward().get(&x).to_vec());
    assert_same(&a, &b);
}

#[test]
fn detached_state_crosses_an_optimizer_step() -> Result<(), Error> {
    let dev = Cpu::default();
    let mut gru: Gru<2, 3, f64> = dev.build();
    let mut adam = Adam::new(&gru, AdamConfig { lr: 0.05, ..Default::default() });
    let (mut state, mut losses) = (None, Vec::new());
    for _ in 0..30 {
        let (y, last) = gru.forward_mut((steps::<2>(&dev, 4, 3).traced(), state));
        let loss = (y - 0.5).square().mean();
        losses.push(loss.item());
        adam.update(&mut gru, &loss.backward())?;
        state = Some(last.detach().traced());
    }
    assert!(losses[29] < 0.1 * losses[0], "{losses:?}");
    Ok(())
}

#[test]
fn a_padded_batch_equals_its_sequences_alone() {
    let dev = Cpu::default();
    let mut lstm: Lstm<2, 3, f64> = dev.build();
    let (mut x, lengths) = (steps::<2>(&dev, 3, 4), [4, 2, 0]);
    x.set([1, 3, 0], f64::NAN);
    for reverse in [false, true] {
        lstm.reverse = reverse;
        let (y, (_, cell)) = lstm.forward((x.trace(), None, lengths));
        for (row, length) in lengths.into_iter().enumerate() {
            let alone = x.clone().slice::<0>(row..=row).slice::<1>(..length);
            let (alone, (_, alone_cell)) = lstm.forward((alone, None));
            let mut expected = alone.to_vec();
            expected.resize(4 * 3, 0.0);
            assert_same(&y.detach().select::<0>(row).to_vec(), &expected);
            assert_same(&cell.detach().select::<0>(row).to_vec(), &alone_cell.to_vec());
        }
        let gradient = y.sum().backward().get(&lstm.weight_ih).to_vec();
        assert!(gradient.iter().all(|value| value.is_finite()));
    }
}

#[test]
fn a_reversed_layer_reads_from_the_end() {
    let dev = Cpu::default();
    let mut gru: Gru<2, 3, f64> = dev.build();
    let x = steps::<2>(&dev, 2, 4);
    let expected = gru.forward(x.clone().flip::<1>()).flip::<1>();
    gru.reverse = true;
    assert_same(&gru.forward(x).to_vec(), &expected.to_vec());
}

#[test]
fn bad_lengths_and_states_are_errors_with_numbers() -> Result<(), Error> {
    let dev = Cpu::default();
    let (gru, x) = (dev.build::<Gru<2, 3, f64>>(), steps::<2>(&dev, 2, 4));
    assert_fails(
        &["1 lengths are given for a batch of 2"],
        gru.try_forward((x.clone(), None, [4])),
    );
    assert_fails(
        &["length 5 is more than the 4 steps"],
        gru.try_forward((x.clone(), None, [4, 5])),
    );
    let state = dev.zeros_shaped((1, Const))?;
    assert_fails(&["[2, 3] and [1, 3]"], gru.try_forward((x, Some(state))));
    Ok(())
}
