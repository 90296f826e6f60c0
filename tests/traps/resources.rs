//! The stack and threads.

use super::*;
use common::on_a_stack_of;
use shapegrad::kernels_run;

#[test]
fn a_long_tape_needs_no_stack() {
    on_a_stack_of(256 << 10, || {
        let x = Cpu::default().tensor(0.0f32);
        let chain = || (0..1_000_000).fold(x.trace(), |y, _| y + 1.0);
        assert_eq!(chain().backward().get(&x).item(), 1.0);
        assert_eq!(chain().item(), 1e6);
    });
}

#[test]
fn a_large_const_shape_needs_no_stack() {
    on_a_stack_of(256 << 10, || {
        let (dev, folder) = (Cpu::default(), tempfile::tempdir().unwrap());
        let path = folder.path().join("large.safetensors");
        let (mut x, mut loaded): (Tensor2D<2048, 2048>, Tensor2D<2048, 2048>) =
            (dev.ones(), dev.zeros());
        let clone = x.clone();
        x.set([2047, 2047], 7.0);
        x.save(&path).unwrap();
        loaded.load(&path).unwrap();
        assert_eq!(loaded.get([2047, 2047]), 7.0);
        assert_eq!((loaded - clone).sum().item(), 6.0);
        assert_eq!(dev.full::<Rank2<2048, 2048>, f32>(3.0).get([2047, 2047]), 3.0);
    });
}

#[test]
fn threads_do_not_change_the_bits() {
    type Features = (Conv2d<3, 8, 3, 1, 1>, BatchNorm2d<8>, ReLU, MaxPool2d<2>, Flatten);
    type Model = (Features, Linear<512, 256>, LayerNorm<256>, Gelu, Dropout<25>, Linear<256, 10>);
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

/// Part of the public API, which a private field could take away unnoticed.
#[test]
fn the_main_types_are_send_and_sync() {
    fn check<T: Send + Sync>() {}
    check::<Tensor2D<2, 3>>();
    check::<Tensor2D<2, 3, OwnedTape>>();
    check::<Gradients>();
    check::<Value>();
    check::<Error>();
    check::<Cpu>();
    check::<(Linear<2, 4>, BatchNorm1d<4>, Dropout<10>, Rotary)>();
    check::<Adam>();
    check::<KeyValueCache>();
    check::<Safetensors>();
    check::<Batches<(Tensor2D<8, 3>, Tensor<Rank1<8>, i64>)>>();
}

#[test]
fn a_long_untraced_history_needs_no_stack() {
    on_a_stack_of(256 << 10, || {
        let mut states = vec![Cpu::default().tensor(0.0f32)];
        (0..200_000).for_each(|n| states.push(&states[n] + 1.0));
        assert_eq!(states[200_000].item(), 2e5);
    });
}

/// How many of `kernels` make a whole new gradient of a tensor that parts were picked from.
fn dense_gradients(kernels: &[String]) -> usize {
    kernels.iter().filter(|name| ["Pad", "Fill", "Copy"].contains(&name.as_str())).count()
}

#[test]
fn rows_that_are_selected_in_a_loop_share_one_dense_gradient() {
    let dense_for = |rows: usize| {
        let x = Cpu::default().ones_shaped::<_, f32>((rows, Const::<3>)).unwrap();
        let terms = (0..rows).map(|row| x.trace().select::<0>(row).square().sum() * row as f64);
        let loss = terms.reduce(|a, b| a + b).unwrap();
        let (gradients, kernels) = kernels_run(|| loss.backward());
        let expected: Vec<f32> = (0..rows).flat_map(|row| [2.0 * row as f32; 3]).collect();
        assert_eq!(gradients.get(&x).to_vec(), expected);
        dense_gradients(&kernels)
    };
    assert_eq!(dense_for(400), dense_for(1));
}

#[test]
fn many_lookups_in_an_embedding_share_one_dense_gradient() {
    let dev = Cpu::default();
    let table: Embedding<50, 4> = dev.build();
    let dense_for = |lookups: i64| {
        let terms = (0..lookups).map(|n| table.forward(dev.tensor([n % 50, 7]).traced()).square());
        let loss = terms.reduce(|a, b| a + b).unwrap().sum();
        let (gradients, kernels) = kernels_run(|| loss.backward());
        let uses = 1 + (lookups - 1) / 50;
        let expected = 2.0 * uses as f32 * table.weight.get([0, 0]);
        assert_eq!(gradients.get(&table.weight).get([0, 0]), expected);
        dense_gradients(&kernels)
    };
    assert_eq!(dense_for(100), dense_for(1));
}

#[test]
fn a_step_runs_its_kernels_in_the_same_order_whatever_the_ids() {
    let dev = Cpu::default();
    let model: (Linear<2, 3, bf16>, Tanh, Linear<3, 2, bf16>) = dev.build();
    let step = || {
        let inputs = [(); 4].map(|()| dev.ones::<Rank1<2>, bf16>());
        let extra = [(); 4].map(|()| dev.ones::<(), f32>());
        let loss = |n: usize| {
            let twice = model.forward(model.forward(inputs[n].trace()));
            twice.cast::<f32>().sum() * extra[n].trace()
        };
        let mut total = (loss(0) + loss(1)).backward();
        total.accumulate((loss(1) + loss(2) + loss(3)).backward());
        total.scale(0.5);
    };
    let first = kernels_run(step).1;
    assert!((0..20).all(|_| kernels_run(step).1 == first));
}
