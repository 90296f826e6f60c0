//! Running statistics, half types and bad sizes in the norms.

use super::*;

#[test]
fn training_moves_the_running_statistics_and_evaluation_uses_them() {
    let dev = Cpu::default();
    let mut norm: BatchNorm1d<1, f64> = dev.build();
    assert_eq!(paths(&norm).join(" "), "weight bias running_mean running_var num_batches_tracked");
    assert_eq!(norm.num_params(), 2);
    norm.eps = 0.0;
    let x = dev.tensor([[2.0f64], [6.0]]);

    assert_same(&norm.forward(x.trace()).to_vec(), &[2.0, 6.0]);
    assert_eq!(norm.num_batches_tracked.item(), 0);
    assert_same(&norm.forward_mut(x.clone()).to_vec(), &[-1.0, 1.0]);
    assert_same(&[norm.running_mean.get([0]), norm.running_var.get([0])], &[0.4, 1.7]);
    assert_same(&norm.forward(x.clone()).to_vec(), &[1.6 / 1.7f64.sqrt(), 5.6 / 1.7f64.sqrt()]);

    // Two uses in one pass are two updates.
    let _ = norm.training(|norm| [norm.forward(x.clone()), norm.forward(x)]);
    assert_same(&norm.running_mean.to_vec(), &[4.0 * (1.0 - 0.9f64.powi(3))]);
    assert_eq!(norm.num_batches_tracked.item(), 3);
}

#[test]
fn a_half_type_layer_keeps_its_statistics_in_f32() {
    let dev = Cpu::default();
    let mut norm: BatchNorm1d<1> = dev.build();
    norm.running_mean.assign(dev.tensor([1.001f32]));
    norm.momentum = 1e-3;
    let mut half = norm.cast::<bf16>();
    assert_eq!(half.running_mean.array(), [1.001f32]);

    // In bf16 this step would be rounded away.
    let _ = half.forward_mut(dev.tensor([[1.0f32], [3.0]]).cast::<bf16>());
    assert!((half.running_mean.get([0]) - 1.001999).abs() < 1e-6);
}

#[test]
fn batch_norm_2d_takes_a_lone_image_and_skips_an_empty_batch() {
    let dev = Cpu::default();
    let mut norm: BatchNorm2d<2, f64> = dev.build();
    let _ = norm.forward_mut(dev.zeros::<Rank4<0, 2, 3, 3>, f64>());
    assert_eq!(norm.running_var.array(), [1.0, 1.0]);

    let image: Tensor<Rank3<2, 3, 3>, f64> = dev.sample_normal();
    let batch = image.clone().reshape::<Rank4<1, 2, 3, 3>>();
    assert_same(&norm.forward_mut(image).to_vec(), &norm.forward_mut(batch).to_vec());
}

#[test]
fn rms_norm_has_a_gradient_in_any_layout() {
    let dev = Cpu::default();
    let mut norm: RmsNorm<2> = dev.build();
    norm.eps = 0.0;
    let strided = dev.tensor([[3.0f32, 9.0], [4.0, 9.0]]).select::<1>(0);
    for x in [dev.tensor([3.0f32, 4.0]), strided] {
        let [a, b] = norm.forward(x.trace()).select::<0>(0).backward().get(&x).array();
        assert!((a - 0.181019).abs() < 1e-6 && (b + 0.135765).abs() < 1e-6);
    }

    let columns = dev.tensor([[3.0f32, 9.0], [4.0, 9.0]]);
    let gradients = norm.forward(columns.trace().select::<1>(0)).select::<0>(0).backward();
    assert_close(&gradients.get(&columns).to_vec(), &[0.181019, 0.0, -0.135765, 0.0], 1e-6);
}

#[test]
fn bad_sizes_and_settings_are_errors_with_numbers() -> Result<(), Error> {
    let dev = Cpu::default();
    let x = dev.zeros_shaped::<_, f32>((1, 5))?;
    let mut layer: RowNorm<usize> = RowNorm::new(&dev, 4)?;
    assert_fails(&["axis 1 of shape [1, 5] must have size 4"], layer.try_forward(x.clone()));
    layer.eps = -1.0;
    assert_fails(&["not -1"], layer.try_forward(x.clone()));
    assert_fails(
        &["6 channels do not divide into 4 groups"],
        GroupedNorm::<_, _>::new(&dev, (4, 6)),
    );
    assert_fails(
        &["6 channels do not divide into 0 groups"],
        GroupedNorm::<_, _>::new(&dev, (0, 6)),
    );

    let mut batch: BatchNorm<usize> = BatchNorm::new(&dev, 5)?;
    assert_fails(&["shape [1, 5] has 1 value a channel"], batch.try_forward_mut(x.clone()));
    batch.momentum = 1.5;
    assert_fails(&["not 1.5"], batch.try_forward_mut(x));
    assert_eq!(batch.num_batches_tracked.item(), 0);
    Ok(())
}
