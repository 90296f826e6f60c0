//! Gradients that are easy to get wrong.

use super::*;

#[test]
fn branches_join_in_either_order() {
    let x = Cpu::default().tensor(3.0);
    for (first, second) in [(2.0, 5.0), (5.0, 2.0)] {
        let joined = |x: Tensor0D<OwnedTape>| {
            let h = x.square();
            &h * first + &h * second
        };
        assert_eq!(slope(&x, joined), [42.0]);
    }
}

/// The op table checks this for every op.
#[test]
fn the_uses_of_an_input_add_up() {
    let x = Cpu::default().tensor([1.0, 2.0]);
    assert_eq!(slope(&x, |x| x.clone().max() + (x * 3.0).sum()), [3.0, 4.0]);
    assert_eq!(slope(&x, |x| (&x * 3.0).sum() + x.max()), [3.0, 4.0]);
}

#[test]
fn one_tensor_may_stand_on_both_sides() {
    let x = Cpu::default().tensor(3.0);
    assert_eq!(slope(&x, |x| &x * &x), [6.0]);
    assert_eq!(slope(&x, |x| &x - &x), [0.0]);
    assert_eq!(slope(&x, |traced| &x * traced), [6.0]);
}

#[test]
fn ties_share_the_gradient() {
    assert_eq!(slope(&Cpu::default().tensor([1.0, 3.0, 3.0]), |x| x.max()), [0.0, 0.5, 0.5]);
}

#[test]
fn an_output_may_go_unused() {
    let x = Cpu::default().tensor(3.0);
    let traced = x.trace();
    let (_unused, used) = (&traced * 3.0, &traced * 5.0);
    assert_eq!(used.backward().get(&x).item(), 5.0);
}

#[test]
fn a_penalty_counts_or_panics() {
    let dev = Cpu::default();
    let w = dev.tensor([1.0f32, -2.0]).trainable();
    let loss = || (dev.tensor([10.0, 10.0]).traced() * &w).sum();
    let gradients = (loss() + w.trace().square().sum()).backward();
    assert_eq!(gradients.get(&w).array(), [12.0, 6.0]);

    let penalty = w.clone().square().sum();
    assert_panics(&["`trace`", "`detach`"], || loss() + &penalty);
    assert_panics(&["`trace`", "`detach`"], || loss() + penalty.trace());
}

#[test]
fn tied_weights_stay_equal() -> Result<(), Error> {
    let dev = Cpu::default();
    let mut model: (Linear<3, 3>, Tanh, Linear<3, 3>) = dev.build();
    model.2.weight = model.0.weight.tied();
    let (before, x) = (model.0.weight.array(), dev.sample_normal::<Rank2<4, 3>, f32>());
    let mut adam = Adam::new(&model, AdamConfig::default());
    for _ in 0..10 {
        let gradients = model.forward_mut(x.trace()).square().sum().backward();
        adam.update(&mut model, &gradients)?;
    }
    assert_eq!(model.0.weight.array(), model.2.weight.array());
    assert_ne!(model.0.weight.array(), before);
    Ok(())
}

#[test]
fn singular_points_have_the_derivatives_of_their_limits() {
    let dev = Cpu::default();
    assert_eq!(slope(&dev.tensor([2.0, 2.0]), |x| x.std(0)), [0.0, 0.0]);
    assert_eq!(slope(&dev.tensor([0.0, 2.0]), |x| x.clone().pow(x.zeros_like())), [0.0, 0.0]);

    let curvature = hessian(&dev.tensor([0.0, 0.0, 3.0]), |x| x.prod());
    assert_eq!(curvature.array(), [[0.0, 3.0, 0.0], [3.0, 0.0, 0.0], [0.0, 0.0, 0.0]]);

    // ∂²(aᵇ) / ∂a∂b is 1 / a where b is 0, in either order.
    let power =
        hessian(&dev.tensor([2.0, 0.0]), |x| x.clone().select::<0>(0).pow(x.select::<0>(1)));
    assert_close(&power.to_vec(), &[0.0, 0.5, 0.5, 2f64.ln().powi(2)], 1e-12);
}

#[test]
fn the_norm_of_zeros_has_a_gradient_of_zeros() {
    let x = Cpu::default().tensor([[0.0f32, 0.0], [3.0, 4.0]]);
    let lengths = x.trace().norm_axis::<1>();
    assert_eq!(lengths.array(), [0.0, 5.0]);
    assert_eq!(lengths.sum().backward().get(&x).array(), [[0.0, 0.0], [0.6, 0.8]]);
}

#[test]
fn noise_in_the_shape_of_a_traced_tensor_is_a_fresh_constant() {
    let x = Cpu::default().tensor([1.0f32, 2.0]);
    let noise = x.trace().sample_normal_like();
    assert_ne!(noise.array(), x.sample_normal_like().array());
    assert_eq!((x.trace() * &noise).sum().backward().get(&x).array(), noise.array());
}

#[test]
fn a_half_weight_that_is_used_many_times_gets_its_whole_gradient() {
    fn gradient_of<E: Float>(uses: usize) -> [f64; 3] {
        let dev = Cpu::default();
        let (layer, x): (LinearNoBias<1, 1, E>, Tensor<Rank1<1>, E>) = (dev.build(), dev.ones());
        let total = |term: &dyn Fn() -> Tensor<Rank1<1>, E, Cpu, OwnedTape>| {
            (0..uses).map(|_| term().cast::<f32>().sum()).reduce(|a, b| a + b).unwrap()
        };
        let plain = total(&|| layer.forward(x.trace())).backward_for(&layer).get(&layer.weight);
        // Through a result on the tape, in a recorded pass; and through slices.
        let hidden = layer.forward(x.trace());
        let recorded = total(&|| hidden.clone()).grad(&layer.weight);
        let picked = total(&|| layer.weight.trace().select::<0>(0)).backward().get(&layer.weight);
        [plain, recorded.detach(), picked].map(|gradient| gradient.get([0, 0]).to())
    }
    assert_eq!(gradient_of::<bf16>(1000), [1000.0; 3]);
    assert_eq!(gradient_of::<f16>(3000), [3000.0; 3]);
}

#[test]
fn a_half_lstm_has_the_same_gradient_step_by_step() {
    let lstm: Lstm<1, 1, bf16> = Cpu::seeded(1).build();
    let x: Tensor<Rank3<1, 1000, 1>, bf16> = Cpu::default().ones();
    let whole = lstm.forward(x.trace()).cast::<f32>().sum().backward_for(&lstm);
    let (mut state, mut terms) = (None, Vec::new());
    for time in 0..1000 {
        let (y, next) = lstm.forward((x.clone().narrow::<1, 1>(time).traced(), state));
        state = Some(next);
        terms.push(y.cast::<f32>().sum());
    }
    let stepped = terms.into_iter().reduce(|a, b| a + b).unwrap().backward_for(&lstm);
    let [stepped, whole] =
        [stepped, whole].map(|all| all.get(&lstm.bias_ih).cast::<f64>().to_vec());
    let close = |(a, b): (&f64, &f64)| (a - b).abs() <= 0.05 * b.abs();
    assert!(stepped.iter().zip(&whole).all(close), "{stepped:?} and {whole:?}");
}

#[test]
fn an_impossible_path_in_logsumexp_gets_no_gradient() {
    let x = Cpu::default().tensor([[f32::NEG_INFINITY; 2], [0.0; 2]]);
    let rows = x.trace().logsumexp_axis::<1>();
    assert_eq!(rows.array(), [f32::NEG_INFINITY, 2f32.ln()]);
    assert_eq!(rows.logsumexp().backward().get(&x).array(), [[0.0; 2], [0.5; 2]]);
}

#[test]
fn overlapping_picks_add_up_to_any_order() -> Result<(), Error> {
    let dev = Cpu::default();
    let (x, rows) = (dev.sample_normal::<Rank2<4, 3>, f64>(), dev.tensor([2i64, 0, 2]));
    let picks = |x: Tensor<Rank2<4, 3>, f64, Cpu, OwnedTape>| {
        let slices = x.clone().select::<0>(1).sin().sum() * x.clone().slice::<1>(1..).cos().sum();
        let lookups = x.clone().index_select::<0>(&rows) * x.clone().index_select::<0>(&rows).sin();
        x.clone().sum() + slices + lookups.sum() + x.sum()
    };
    gradcheck(&x, picks)?;
    gradcheck(&x, |x| picks(x.clone()).grad(&x))
}

#[test]
fn a_total_keeps_only_the_gradients_that_can_be_asked_for() {
    let dev = Cpu::default();
    let (layer, kept) = (dev.build::<Linear<1, 1>>(), dev.tensor([1.0f32]));
    let mut total = layer.forward(kept.trace()).sum().backward();
    for _ in 0..100 {
        let x = dev.tensor([2.0f32]);
        total.accumulate(layer.forward(x.trace()).sum().backward());
    }
    // The weight, the bias, the input that is kept, and the last, which was held at the time.
    assert_eq!(total.len(), 4);
    assert_eq!(total.get(&layer.weight).array(), [[201.0]]);
    assert_eq!([total.get(&kept).array()], layer.weight.array());

    // A large total is searched less often, but still drops them.
    let inputs: Vec<_> = (0..1000).map(|_| dev.tensor([1.0f32])).collect();
    for x in inputs.iter().cloned().chain((0..1000).map(|_| dev.tensor([2.0f32]))) {
        total.accumulate(layer.forward(x.trace()).sum().backward());
    }
    assert!(total.len() < 1050 && inputs.iter().all(|x| total.try_get(x).is_some()));
}
