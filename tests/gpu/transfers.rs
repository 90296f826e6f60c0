//! Tensors, models and checkpoints between the devices, and the errors that a GPU reports.

use crate::common::{assert_close, assert_fails, assert_panics};
use crate::device;
use shapegrad::prelude::*;

type Net<D> = (Linear<4, 8, f32, D>, BatchNorm1d<8, f32, D>, Dropout<50>, Linear<8, 1, f32, D>);

fn start<D: Device>(dev: D) -> (D, Net<D>, Adam) {
    let net: Net<D> = dev.build();
    let adam = Adam::new(&net, AdamConfig::default());
    (dev, net, adam)
}

fn train<D: Device>((dev, net, adam): &mut (D, Net<D>, Adam)) -> Vec<f64> {
    let step = |_| {
        let (x, y) =
            (dev.sample_normal::<Rank2<16, 4>, f32>(), dev.sample_normal::<Rank2<16, 1>, f32>());
        let loss = mse_loss(net.forward_mut(x.traced()), y);
        let value = loss.item().into();
        adam.update(net, &loss.backward()).unwrap();
        value
    };
    (0..3).map(step).collect()
}

#[test]
#[ignore = "needs a GPU"]
fn a_checkpoint_resumes_on_the_other_device() -> Result<(), Error> {
    let (mut cpu, mut gpu) = (start(Cpu::seeded(1)), start(Cuda::seeded(0, 2)?));
    train(&mut cpu);
    gpu.load_bytes(&cpu.save_bytes()?)?;
    assert_close(&train(&mut gpu), &train(&mut cpu), 1e-4);
    let mut back = start(Cpu::seeded(3));
    back.load_bytes(&gpu.save_bytes()?)?;
    assert_close(&train(&mut back), &train(&mut cpu), 1e-4);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_model_and_its_optimizer_go_there_and_back() -> Result<(), Error> {
    let (mut here, dev) = (start(Cpu::default()), device());
    train(&mut here);
    let mut there = (dev.clone(), here.1.to_device(&dev), here.2.to_device(&dev));
    let back = (there.1.to_device(&here.0), there.2.to_device(&here.0));
    assert_eq!(back.0.0.weight.array(), here.1.0.weight.array());
    assert_eq!(back.1.save_bytes()?, here.2.save_bytes()?);
    there.0.load_bytes(&here.0.save_bytes()?)?;
    assert_close(&train(&mut there), &train(&mut here), 1e-4);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn an_index_out_of_range_is_reported_at_the_next_read() -> Result<(), Error> {
    let dev = device();
    let table = dev.ones::<Rank2<5, 3>, f32>();
    for bad in [-1, 5, 1 << 40] {
        let words = [&format!("index {bad} "), "size 5"];
        let rows = table.trace().index_select::<0>(dev.tensor([0i64, bad]));
        assert_panics(&words, || rows.to_vec());
        let gradients = rows.sum().backward();
        assert_fails(&words, dev.synchronize());
        assert_eq!(gradients.get(&table).sum().item(), 3.0);
        let _loss = cross_entropy(dev.ones::<Rank2<1, 5>, f32>(), dev.tensor([bad]));
        assert_fails(&words, dev.synchronize());
    }
    dev.synchronize()
}

#[test]
#[ignore = "needs a GPU"]
fn out_of_memory_names_the_sizes() {
    let dev = device();
    let huge = dev.zeros_shaped::<_, f32>((1usize << 20, 1usize << 20));
    assert_fails(&["out of memory", "[1048576, 1048576]", "4398046511104 bytes"], huge);
    assert_eq!(dev.ones::<Rank1<3>, f32>().sum().item(), 3.0);
}
