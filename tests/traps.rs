//! Faults that users of other frameworks have met, each with the right answer.

mod common;

use common::{assert_close, assert_fails, assert_panics};
use shapegrad::prelude::*;
use std::thread;

/// The gradient of `sum(f(x))`.
fn slope<S: Shape, R: Shape>(
    x: &Tensor<S>,
    f: impl FnOnce(Tensor<S, f32, Cpu, OwnedTape>) -> Tensor<R, f32, Cpu, OwnedTape>,
) -> Vec<f32> {
    f(x.trace()).sum().backward().get(x).to_vec()
}

mod gradients {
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
    fn a_fused_norm_has_a_gradient_in_any_layout() {
        let dev = Cpu::default();
        let mut norm: RmsNorm<2> = dev.build();
        norm.eps = 0.0;
        let contiguous = slope(&dev.tensor([3.0, 4.0]), |x| norm.forward(x).select::<0>(0));
        assert_close(&contiguous, &[0.181019, -0.135765], 1e-6);

        let columns = dev.tensor([[3.0, 9.0], [4.0, 9.0]]);
        let strided = slope(&columns, |x| norm.forward(x.select::<1>(0)).select::<0>(0));
        assert_close(&strided, &[0.181019, 0.0, -0.135765, 0.0], 1e-6);
    }

    #[test]
    fn a_max_pool_does_not_scale_its_gradient() {
        let x = Cpu::default().tensor([[[1.0, 2.0], [3.0, 4.0]]]);
        assert_eq!(slope(&x, |x| MaxPool2d::<2>::default().forward(x)), [0.0, 0.0, 0.0, 1.0]);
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
}

mod no_silent_gradients {
    use super::*;

    fn sgd(model: &impl Params) -> Sgd {
        Sgd::new(model, SgdConfig { lr: 1.0, ..Default::default() })
    }

    #[test]
    fn a_value_from_off_the_tape_cannot_join_it() {
        let dev = Cpu::default();
        let (layer, x) = (dev.build::<Linear<2, 2>>(), dev.tensor([1.0f32, 2.0]));
        let (y, cure) = (layer.forward(x.clone()).relu(), &["`trace`", "`detach`"]);
        assert_panics(cure, || y.trace());
        assert_panics(cure, || x.trace() * &y);
        assert_panics(cure, || x.trace().matmul(&y));
        assert_panics(cure, || x.trace().concat::<0>(&y));
        assert_panics(cure, || x.gt(1.0).choose(&y, x.trace()));
        assert_panics(cure, || y.clone().index_select::<0>(dev.tensor([0]).traced()));
        assert_eq!(slope(&x, |x| x * y.detach()), y.to_vec());
    }

    #[test]
    fn a_missing_gradient_says_why() {
        let dev = Cpu::default();
        let [x, data, unused] = [1.0f32, 2.0, 3.0].map(|value| dev.tensor(value));
        let (gradients, unused) = ((x.trace() * &data).backward(), unused.trainable());
        assert_panics(&["no gradient", "`trace`"], || gradients.get(&data));
        assert_panics(&["no gradient", "does not depend"], || gradients.get(&unused));
        assert!(gradients.try_get(&data).is_none());
        assert_eq!(gradients.try_get(&x).map(|slope| slope.item()), Some(2.0));
    }

    #[test]
    fn a_split_tape_must_come_back() {
        let x = Cpu::default().tensor(3.0f32);
        let (square, tape) = x.trace().square().split_tape();
        assert_panics(&["`put_tape`"], || (x.trace() * &square).backward());

        let (cube, own) = (x.trace() * &square).split_tape();
        assert_eq!(cube.put_tape(own.merge(tape)).backward().get(&x).item(), 27.0);
    }

    #[test]
    fn a_stale_clone_cannot_share_a_tape_with_its_parameter() -> Result<(), Error> {
        let dev = Cpu::default();
        let (mut online, x) = (dev.build::<Linear<2, 1>>(), dev.tensor([1.0f32, 2.0]));
        let (stale, copy) = (online.clone(), online.deep_copy());
        let gradients = online.forward(x.trace()).sum().backward();
        sgd(&online).update(&mut online, &gradients)?;

        let gap =
            |target: &Linear<2, 1>| (online.forward(x.trace()) - target.forward(x.trace())).sum();
        assert_panics(&["`deep_copy`"], || gap(&stale).backward());
        assert_eq!(gap(&copy).backward().get(&online.weight).array(), [[1.0, 2.0]]);
        Ok(())
    }

    #[test]
    fn a_repeated_clone_is_refused_with_both_paths() {
        let dev = Cpu::default();
        let mut model = vec![dev.build::<Linear<2, 2>>(); 2];
        let gradients = model.forward(dev.tensor([1.0, 2.0]).traced()).sum().backward();
        assert_fails(
            &["`0.weight`", "`1.weight`", "`tied`"],
            sgd(&model).update(&mut model, &gradients),
        );
    }

    #[test]
    fn a_parameter_with_no_gradient_stops_the_whole_step() -> Result<(), Error> {
        let dev = Cpu::default();
        let mut model: (Linear<2, 1>, Linear<2, 1>) = dev.build();
        let weights =
            |model: &(Linear<2, 1>, Linear<2, 1>)| (model.0.weight.array(), model.1.weight.array());
        let before = weights(&model);
        let gradients = model.0.forward(dev.tensor([1.0, 2.0]).traced()).sum().backward();
        assert_fails(&["`1.weight`"], sgd(&model).update(&mut model, &gradients));
        assert_eq!(weights(&model), before);

        sgd(&model).allow_missing_gradients().update(&mut model, &gradients)?;
        assert!(weights(&model).0 != before.0 && weights(&model).1 == before.1);
        Ok(())
    }

    #[test]
    fn constants_never_panic() {
        let dev = Cpu::default();
        let (layer, x) = (dev.build::<Linear<2, 2>>(), dev.tensor([1.0f32, 2.0]));
        let y = layer.forward(x.clone());
        let constants: [Tensor1D<2>; 8] = [
            y.detach(),
            y.ones_like(),
            y.gt(0.0).cast(),
            y.cast::<i32>().cast(),
            y.clone().argmax::<0>().one_hot(),
            y.sample_logits::<0>(1.0).one_hot(),
            layer.detached().forward(x.clone()),
            Frozen::new(layer.clone()).forward(x.clone()),
        ];
        for constant in constants {
            assert_eq!(slope(&x, |x| x * &constant), constant.to_vec());
        }
        let gradients = mse_loss(x.trace(), &y).backward();
        assert_eq!(gradients.get(&x).array(), (&x - y).array());
        assert!(gradients.try_get(&layer.weight).is_none());
    }
}

mod values {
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
        let (row, matrix) =
            (dev.zeros_shaped::<_, f32>((4,))?, dev.zeros_shaped::<_, f32>((3, 6))?);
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
    fn a_logit_may_be_minus_infinity() {
        let dev = Cpu::default();
        let (logits, label) = (dev.tensor([[0.0, f32::NEG_INFINITY, 0.0]]), dev.tensor([0i64]));
        let loss = cross_entropy(logits.clone(), &label);
        assert_close(&loss.to_vec(), &[std::f64::consts::LN_2], 1e-6);
        assert_close(&slope(&logits, |x| cross_entropy(x, &label)), &[-0.5, 0.0, 0.5], 1e-6);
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
    fn a_bad_index_is_named_with_the_size() {
        let dev = Cpu::default();
        let table: Embedding<5, 2> = dev.build();
        assert_fails(&["-1", "size 5"], table.try_forward(dev.tensor([0i64, -1])));
        assert_fails(&["index 5", "size 5"], table.try_forward(dev.tensor([5i64, 0])));
    }
}

mod resources {
    use super::*;
    use common::memory::{Counting, live_bytes};

    #[global_allocator]
    static ALLOCATOR: Counting = Counting;

    fn on_a_small_stack(body: impl FnOnce() + Send + 'static) {
        thread::Builder::new().stack_size(256 << 10).spawn(body).unwrap().join().unwrap();
    }

    #[test]
    fn a_long_tape_needs_no_stack() {
        on_a_small_stack(|| {
            let x = Cpu::default().tensor(0.0f32);
            let chain = || (0..1_000_000).fold(x.trace(), |y, _| y + 1.0);
            assert_eq!(chain().backward().get(&x).item(), 1.0);
            assert_eq!(chain().item(), 1e6);
        });
    }

    #[test]
    fn a_large_const_shape_needs_no_stack() {
        on_a_small_stack(|| {
            let (dev, folder) = (Cpu::default(), tempfile::tempdir().unwrap());
            let path = folder.path().join("large.safetensors");
            let (mut x, mut loaded): (Tensor2D<2048, 2048>, Tensor2D<2048, 2048>) =
                (dev.ones(), dev.zeros());
            let clone = x.clone();
            x.set([2047, 2047], 7.0);
            x.save(&path).unwrap();
            loaded.load(&path).unwrap();
            assert_eq!((loaded - clone).sum().item(), 6.0);
        });
    }

    /// The network is too small for the thread pool, so this thread does all the allocating.
    #[test]
    fn dropped_traces_are_freed() {
        let dev = Cpu::default();
        let (model, x) =
            (dev.build::<(Linear<4, 8>, Tanh, Linear<8, 2>)>(), dev.ones::<Rank1<4>, f32>());
        let growth = |passes: usize, kept: &mut dyn FnMut(Tensor1D<2, OwnedTape>)| {
            let before = live_bytes();
            (0..passes).for_each(|_| kept(model.forward(x.trace())));
            live_bytes() - before
        };
        // The buffer pool is shared with the other tests, which may take a few of its blocks.
        let (leaked, mut held) = (growth(10_000, &mut drop), Vec::new());
        let hundred_traces = growth(100, &mut |y| held.push(y));
        assert!(leaked < hundred_traces, "{leaked} bytes, and 100 traces take {hundred_traces}");
    }

    #[test]
    fn threads_do_not_change_the_bits() {
        type Features = (Conv2d<3, 8, 3, 1, 1>, BatchNorm2d<8>, ReLU, MaxPool2d<2>, Flatten);
        type Model =
            (Features, Linear<512, 256>, LayerNorm<256>, Gelu, Dropout<25>, Linear<256, 10>);
        let train = || -> Result<Vec<u8>, Error> {
            let dev = Cpu::seeded(5);
            let mut model: Model = dev.build();
            let mut adam = Adam::new(&model, AdamConfig::default());
            let images: Tensor4D<384, 3, 16, 16> = dev.sample_normal();
            let labels: Tensor<Rank1<384>, i64> =
                dev.sample(Distribution::Uniform { low: 0.0, high: 10.0 });
            for batch in Batches::new((images, labels), 128)?.shuffled(1) {
                let (images, labels) = batch?;
                let loss = cross_entropy(model.forward_mut(images.traced()), &labels);
                adam.update(&mut model, &loss.backward())?;
            }
            model.save_bytes()
        };
        let [one, two, three] = [1, 2, 3].map(|threads| {
            rayon::ThreadPoolBuilder::new()
                .num_threads(threads)
                .build()
                .unwrap()
                .install(train)
                .unwrap()
        });
        assert!(one == two && one == three);
    }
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
