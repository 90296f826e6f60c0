//! A model as data: freezing, its tensors as a vector, computed weights, files by name, and the
//! schemes and optimizers that rest on those.

#[path = "../common/mod.rs"]
mod common;

mod basics;
mod computed;
mod containers;
mod files;
mod freezing;
mod init;
mod optimizers;
mod vectors;
mod vmap;

use shapegrad::prelude::*;

/// What `make_fixtures.py` had PyTorch work out.
const PYTORCH: &[u8] = include_bytes!("pytorch.safetensors");

/// The values that PyTorch saved as `name`.
fn pytorch(name: &str) -> Vec<f64> {
    SafetensorsReader::from_bytes(PYTORCH).unwrap().read(name).unwrap().to_vec().unwrap()
}

/// Loads what PyTorch saved under `prefix`.
fn load_pytorch(value: &mut impl Params, prefix: &str) {
    Safetensors::new().prefix(prefix).load_bytes(value, PYTORCH).unwrap();
}

/// The model's vector.
fn vector(model: &impl Params) -> Vec<f64> {
    model.to_vector::<f64, _>(&Cpu::default()).unwrap().to_vec()
}

type Pair = (Linear<2, 2, f64>, Tanh, Linear<2, 2, f64>);
/// The network of the fixtures.
type Network = (Linear<3, 5, f64>, Tanh, Linear<5, 2, f64>);

/// The fixtures' inputs and targets.
fn data() -> (Tensor<Rank2<6, 3>, f64>, Tensor<Rank2<6, 2>, f64>) {
    let mut data = (Cpu::default().zeros(), Cpu::default().zeros());
    load_pytorch(&mut data, "data");
    data
}

/// The loss before each of four steps on the fixtures' data.
fn train<M>(model: &mut M, optimizer: &mut dyn Optimizer) -> Vec<f64>
where
    M: Module<
            Tensor<Rank2<6, 3>, f64, Cpu, OwnedTape>,
            Output = Tensor<Rank2<6, 2>, f64, Cpu, OwnedTape>,
        >,
{
    let (x, y) = data();
    let step = |_| {
        let loss = mse_loss(model.forward_mut(x.trace()), &y);
        let value = loss.item();
        optimizer.update(model, &loss.backward()).unwrap();
        value
    };
    (0..4).map(step).collect()
}

/// Two layers with one weight.
fn tied_pair(dev: &Cpu) -> Pair {
    let mut model: Pair = dev.build();
    model.2.weight = model.0.weight.tied();
    model
}
