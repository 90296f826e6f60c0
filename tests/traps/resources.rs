//! The stack and threads.

use super::*;
use common::on_a_stack_of;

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
