//! One call of a trained model, for the workloads that `benches/peers/ort_calls.py` defines.

use crate::Options;
use crate::resnet::{Basic, ConvNorm, Halving};
use shapegrad::prelude::*;

type Policy = (Linear<4, 64>, Tanh, Linear<64, 64>, Tanh, Linear<64, 2>);

type Stage<const I: usize, const O: usize> = (Halving<I, O, f32, Cpu>, Basic<O, f32, Cpu>);

type ResNet18 = (
    (ConvNorm<3, 64, 7, 2, 3, f32, Cpu>, ReLU, MaxPool2d<3, 2, 1>, [Basic<64, f32, Cpu>; 2]),
    (Stage<64, 128>, Stage<128, 256>, Stage<256, 512>),
    (GlobalAvgPool, Linear<512, 1000>),
);

type MiniLm = [TransformerEncoderLayer<384, 12, 1536, Gelu>; 6];

pub const NAMES: [&str; 4] = ["policy", "resnet18", "minilm_1x16", "minilm_8x128"];

/// Times one of the `NAMES`.
pub fn run(name: &str, options: &Options) -> Result<(), Error> {
    let dev = Cpu::default();
    let tokens = |rows: usize, length: usize| {
        let normal = Distribution::Normal { mean: 0.0, std: 1.0 };
        dev.sample_shaped((rows, length, Const::<384>), normal)
    };
    match name {
        "policy" => {
            time(name, options, dev.build::<Policy>(), dev.sample_normal::<Rank2<1, 4>, _>())
        }
        "resnet18" => {
            let image: Tensor4D<1, 3, 224, 224> = dev.sample_normal();
            time(name, options, dev.build::<ResNet18>(), image)
        }
        "minilm_1x16" => time(name, options, dev.build::<MiniLm>(), tokens(1, 16)?),
        _ => time(name, options, dev.build::<MiniLm>(), tokens(8, 128)?),
    }
}

/// As in the peer, the input is made once, and each call makes a new output.
fn time<M, S: Shape, T: Shape>(
    name: &str,
    options: &Options,
    model: M,
    x: Tensor<S>,
) -> Result<(), Error>
where
    M: Params + Module<Tensor<S>, Output = Tensor<T>>,
{
    let right = model.try_forward(x.clone())?;
    let measure = |call: &dyn Fn(Tensor<S>) -> Result<Tensor<T>, Error>| {
        let call = || call(x.clone());
        let time = options.median(|| call().map(drop))?;
        let error = ((call()? - &right).norm() / right.clone().norm()).item();
        if error < if options.int8 { 0.05 } else { 1e-4 } {
            println!("{name} {:.2}", time.as_secs_f64() * 1e6);
            return Ok(());
        }
        Err(Error::from(format!("{name}: the result is off by {error} of its size")))
    };
    if !options.compiled && !options.kernels && !options.int8 {
        return measure(&|x| model.try_forward(x));
    }
    let served = compile_inference(model, |model, x| model.try_forward(x));
    let mut served = if options.int8 { served.int8() } else { served };
    served.time_kernels(options.kernels);
    measure(&|x| served.run(x))?;
    if options.kernels {
        print!("{served}");
    }
    Ok(())
}
