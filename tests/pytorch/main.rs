//! Files go both ways between shapegrad and PyTorch. These tests are opt-in, and need a Python with
//! torch, safetensors and huggingface_hub:
//!
//! `SHAPEGRAD_PYTHON=python3 cargo test --features npy --test pytorch -- --ignored`

#[path = "../common/mod.rs"]
mod common;

use common::Outcome;
use shapegrad::prelude::*;
use std::{fs, path::Path, process::Command};

fn python(command: &str, folder: &Path) -> Outcome {
    let python = std::env::var_os("SHAPEGRAD_PYTHON").ok_or("set SHAPEGRAD_PYTHON")?;
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/pytorch/twins.py");
    assert!(Command::new(python).args([script, command]).arg(folder).status()?.success());
    Ok(())
}

/// A layer and its input, with the types hidden.
trait Twin {
    fn inputs(&self) -> &dyn Params;
    fn layer(&mut self) -> &mut dyn Params;
    fn output(&self) -> Box<dyn Output>;
}

trait Output: Params {
    fn values(&self) -> Vec<f32>;
}

impl<S: Shape> Output for Tensor<S> {
    fn values(&self) -> Vec<f32> {
        self.to_vec()
    }
}

impl<M: Params + Module<X, Output: Output + 'static>, X: Params + Clone> Twin for (M, X) {
    fn inputs(&self) -> &dyn Params {
        &self.1
    }

    fn layer(&mut self) -> &mut dyn Params {
        &mut self.0
    }

    fn output(&self) -> Box<dyn Output> {
        Box::new(self.0.forward(self.1.clone()))
    }
}

/// Each layer, beside the Python that makes its twin.
fn twins(dev: &Cpu) -> Vec<(&'static str, Box<dyn Twin>)> {
    let rows: Tensor<Rank2<5, 4>> = dev.sample_normal();
    let signals: Tensor<Rank3<2, 4, 9>> = dev.sample_normal();
    let images: Tensor<Rank4<2, 4, 9, 8>> = dev.sample_normal();
    let steps: Tensor<Rank3<2, 5, 8>> = dev.sample_normal();
    let with_memory = (steps.clone(), dev.sample_normal::<Rank3<2, 3, 8>, f32>());
    let ids = dev.tensor([[3i64, 0, 6]]);

    macro_rules! twins {
        ($($input:ident: $Layer:ty = $python:literal $(, $setup:expr)?;)*) => {
            vec![$({
                #[allow(unused_mut)]
                let mut layer: $Layer = dev.build();
                $(($setup as fn(&mut $Layer))(&mut layer);)?
                ($python, Box::new((layer, $input.clone())) as Box<dyn Twin>)
            }),*]
        };
    }
    twins! {
        rows: Linear<4, 3> = "nn.Linear(4, 3)";
        rows: LinearNoBias<4, 3> = "nn.Linear(4, 3, bias=False)";
        rows: (Linear<4, 4>, Dropout<50>, [Linear<4, 4>; 1]) =
            "nn.Sequential(nn.Linear(4, 4), nn.Dropout(), nn.Sequential(nn.Linear(4, 4)))";
        ids: Embedding<7, 4> = "nn.Embedding(7, 4)";

        signals: Conv1d<4, 3, 3, 2, 1> = "nn.Conv1d(4, 3, 3, 2, 1)";
        images: Conv2d<4, 3, 3, 2, 1> = "nn.Conv2d(4, 3, 3, 2, 1)";
        images: Conv2dNoBias<4, 4, 2> = "nn.Conv2d(4, 4, 2, bias=False)";
        images: GroupedConv2d<4, 6, 2, 3> = "nn.Conv2d(4, 6, 3, groups=2)";
        images: Convolution<Const<4>, Const<2>, (ConstWindow<3, 1, 2, 2>, ConstWindow<2, 2>)> =
            "nn.Conv2d(4, 2, (3, 2), (1, 2), (2, 0), (2, 1))";
        images: ConvTranspose2d<4, 3, 3, 2, 1, 1> = "nn.ConvTranspose2d(4, 3, 3, 2, 1, 1)";

        rows: BatchNorm1d<4> = "nn.BatchNorm1d(4)";
        signals: BatchNorm1d<4> = "nn.BatchNorm1d(4)";
        images: BatchNorm2d<4> = "nn.BatchNorm2d(4)";
        images: GroupNorm<2, 4> = "nn.GroupNorm(2, 4)";
        steps: LayerNorm<8> = "nn.LayerNorm(8)";
        steps: LayerNormNoBias<8> = "nn.LayerNorm(8, bias=False)";
        steps: RmsNorm<8> = "nn.RMSNorm(8)";

        steps: MultiHeadAttention<8, 2> = "nn.MultiheadAttention(8, 2, batch_first=True)";
        with_memory: MultiHeadAttentionNoBias<8, 2> =
            "nn.MultiheadAttention(8, 2, bias=False, batch_first=True)";
        steps: TransformerEncoderLayer<8, 2, 12> =
            "nn.TransformerEncoderLayer(8, 2, 12, batch_first=True)";
        steps: TransformerEncoderLayer<8, 2, 12, Gelu> =
            "nn.TransformerEncoderLayer(8, 2, 12, 0, 'gelu', batch_first=True, norm_first=True)",
            |layer| layer.norm_first = true;
        with_memory: TransformerDecoderLayer<8, 2, 12> =
            "nn.TransformerDecoderLayer(8, 2, 12, batch_first=True)";
        steps: Lstm<8, 3> = "nn.LSTM(8, 3, batch_first=True)";
        steps: Gru<8, 3> = "nn.GRU(8, 3, batch_first=True)";

        signals: MaxPool1d<2> = "nn.MaxPool1d(2)";
        signals: AvgPool1d<3, 2, 1> = "nn.AvgPool1d(3, 2, 1)";
        images: MaxPool2d<3, 2, 1> = "nn.MaxPool2d(3, 2, 1)";
        images: AvgPool2d<2> = "nn.AvgPool2d(2)";
        images: AdaptiveAvgPool2d<4, 3> = "nn.AdaptiveAvgPool2d((4, 3))";
        images: AdaptiveMaxPool2d<4, 3> = "nn.AdaptiveMaxPool2d((4, 3))";
        images: Upsample<2> = "nn.Upsample(scale_factor=2)";
        images: Upsample<2, Bilinear> = "nn.Upsample(scale_factor=2, mode='bilinear')";
        images: Flatten = "nn.Flatten()";

        images: PReLU = "nn.PReLU()";
        images: PReLU<4> = "nn.PReLU(4)";
        rows: ReLU = "nn.ReLU()";
        rows: LeakyReLU = "nn.LeakyReLU()";
        rows: Elu = "nn.ELU()";
        rows: Gelu = "nn.GELU()";
        rows: GeluTanh = "nn.GELU('tanh')";
        rows: Silu = "nn.SiLU()";
        rows: Sigmoid = "nn.Sigmoid()";
        rows: LogSigmoid = "nn.LogSigmoid()";
        rows: Softplus = "nn.Softplus()";
        rows: Tanh = "nn.Tanh()";
        rows: Softmax = "nn.Softmax(-1)";
        rows: LogSoftmax = "nn.LogSoftmax(-1)";
    }
}

#[test]
#[ignore = "needs Python with torch"]
fn every_layer_goes_both_ways_and_gives_the_same_outputs() -> Outcome {
    let (mut twins, folder) = (twins(&Cpu::default()), tempfile::tempdir()?);
    let file = |n: usize, kind: &str| folder.path().join(format!("{n}.{kind}"));
    let sources: Vec<&str> = twins.iter().map(|twin| twin.0).collect();
    fs::write(folder.path().join("twins.json"), serde_json::to_vec(&sources)?)?;
    for (n, (_, twin)) in twins.iter().enumerate() {
        twin.inputs().save(file(n, "inputs"))?;
    }

    python("give", folder.path())?;
    for (n, (source, twin)) in twins.iter_mut().enumerate() {
        twin.layer().load(file(n, "theirs"))?;
        let (ours, mut theirs) = (twin.output(), twin.output());
        theirs.load(file(n, "their_output"))?;
        for (a, b) in ours.values().into_iter().zip(theirs.values()) {
            assert!((a - b).abs() <= 1e-5 * (1.0 + b.abs()), "{source}: {a} is not {b}");
        }
        twin.layer().save(file(n, "ours"))?;
        ours.save(file(n, "our_output"))?;
    }
    python("take", folder.path())?;
    println!("{} layers agree", twins.len());
    Ok(())
}

#[test]
#[ignore = "needs Python with torch"]
fn python_reads_tied_weights_and_shards() -> Outcome {
    let (dev, folder) = (Cpu::default(), tempfile::tempdir()?);
    let mut model: (Embedding<3, 2>, LinearNoBias<2, 3>) = dev.build();
    model.0.weight = dev.arange::<6, f32>().reshape();
    model.1.weight = model.0.weight.tied();
    model.save(folder.path().join("twice"))?;
    Safetensors::new().ties_once().save(&model, folder.path().join("once"))?;
    fs::create_dir(folder.path().join("shards"))?;
    let index = folder.path().join("shards/model.safetensors.index.json");
    Safetensors::new().shard_size(1).save(&model, index)?;
    python("tied", folder.path())
}

#[cfg(feature = "npy")]
#[test]
#[ignore = "needs Python with numpy"]
fn numpy_reads_every_element_type() -> Outcome {
    let (dev, folder) = (Cpu::default(), tempfile::tempdir()?);
    let x = dev.arange::<6, i64>().reshape::<Rank2<2, 3>>().transpose::<0, 1>();
    x.save_npy(folder.path().join("x.npy"))?;
    let file = NpzWriter::new()
        .with("scalar", &dev.tensor(1.0f32))
        .with("empty", &dev.zeros::<Rank2<0, 2>, f32>())
        .with("float64", &x.clone().cast::<f64>())
        .with("float32", &x.clone().cast::<f32>())
        .with("float16", &x.clone().cast::<f16>())
        .with("bfloat16", &x.clone().cast::<bf16>())
        .with("int64", &x)
        .with("int32", &x.clone().cast::<i32>())
        .with("int16", &x.clone().cast::<i16>())
        .with("int8", &x.clone().cast::<i8>())
        .with("uint8", &x.clone().cast::<u8>())
        .with("bool", &x.cast::<bool>());
    file.save(folder.path().join("stored.npz"))?;
    file.compressed().save(folder.path().join("compressed.npz"))?;
    python("numpy", folder.path())
}
