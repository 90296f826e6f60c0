//! Each sample's gradient as one vector, by `vmap`, as `benches/peers/torch_per_sample.py` defines it.

use crate::Options;
use shapegrad::prelude::*;

pub const NAMES: [&str; 2] = ["mlp_per_sample", "cnn_per_sample"];

const SAMPLES: usize = 256;

type Mlp = (Linear<784, 64>, ReLU, Linear<64, 64>, ReLU, Linear<64, 10>);

type Cnn = (
    (Conv2d<1, 16, 3, 1, 1>, ReLU, MaxPool2d<2>),
    (Conv2d<16, 32, 3, 1, 1>, ReLU, MaxPool2d<2>),
    (Flatten, Linear<1568, 10>),
);

type Images = Tensor<(usize, Const<1>, Const<28>, Const<28>)>;

pub fn run(name: &str, options: &Options) -> Result<(), Error> {
    match name {
        _ if options.bf16 => Err(format!("--bf16 is for training steps, and not {name}").into()),
        "mlp_per_sample" => measure::<(Flatten, Mlp)>(name, options, 55_050),
        _ => measure::<Cnn>(name, options, 20_490),
    }
}

fn measure<M>(name: &str, options: &Options, parameters: usize) -> Result<(), Error>
where
    M: Build<Cpu>
        + Module<Tensor4D<1, 1, 28, 28, OwnedTape>, Output = Tensor2D<1, 10, OwnedTape>>
        + Params,
{
    let (dev, samples) = (Cpu::default(), SAMPLES * options.batch_factor);
    let model: M = dev.build();
    assert_eq!(model.num_params(), parameters, "{name} differs from the peer's");
    let normal = Distribution::Normal { mean: 0.0, std: 1.0 };
    let images: Images = dev.sample_shaped((samples, Const, Const, Const), normal)?;
    let classes = Distribution::Uniform { low: 0.0, high: 10.0 };
    let labels: Tensor<(usize,), i64> = dev.sample_shaped((samples,), classes)?;

    let each = |(images, labels): (Images, Tensor<(usize,), i64>)| {
        vmap((images, labels), |(image, label)| -> Result<Tensor<(usize,)>, Error> {
            let logits = model.forward(image.reshape::<Rank4<1, 1, 28, 28>>().traced());
            let loss = cross_entropy(logits, label.reshape::<Rank1<1>>());
            loss.backward_for(&model).to_vector(&model, &dev)
        })
    };
    let batch = (images, labels);
    if let Some(path) = &options.export {
        (&model, &batch).save(path)?;
        let norms = each(batch)?.square().sum_axis::<1>().sqrt().to_vec();
        norms.iter().for_each(|norm| println!("{norm}"));
        return Ok(());
    }
    let time = if options.compiled {
        let mut step = compile((), |(), batch| each(batch));
        options.median(|| step.run(batch.clone()).map(drop))?
    } else {
        options.median(|| each(batch.clone()).map(drop))?
    };
    println!("{name} {:.1}", time.as_secs_f64() * 1e6);
    Ok(())
}
