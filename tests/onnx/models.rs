//! Whole models, with the names and the operators that their files have.

use crate::cases::Cases;
use crate::{Encoder, Ids, embed, ids, normal};
use shapegrad::prelude::*;

type Images = Tensor<(usize, Const<3>, usize, usize)>;
type Steps<const C: usize> = Tensor<(usize, usize, Const<C>)>;
type Mask = Tensor<(usize, usize), bool>;

pub fn add(cases: &mut Cases) {
    encoders(cases);
    decoder(cases);
    images(cases);
    recurrences(cases);
    wrappers(cases);
    other_types(cases);
}

/// Ids, and a mask that pads each row by its number.
fn padded(rows: usize, length: usize) -> (Ids, Mask) {
    let padding = (0..rows * length).map(|n| n % length + n / length >= length && n % length > 0);
    (ids(rows, length), Cpu::default().tensor_from_vec(padding.collect(), (rows, length)).unwrap())
}

#[derive(Params, Build)]
struct Bert {
    words: Embedding<100, 16>,
    positions: Embedding<24, 16>,
    norm: LayerNorm<16>,
    layer: TransformerEncoderLayer<16, 4, 32, Gelu>,
}

fn pooled(bert: &Bert, (ids, padding): (Ids, Mask)) -> Result<Tensor<(usize, Const<16>)>, Error> {
    let positions = bert.positions.weight.clone().slice::<0>(..ids.dims()[1]);
    let x = bert.norm.forward(bert.words.try_forward(ids)? + positions);
    let x = bert.layer.try_forward((x, AttentionOptions::default().padding(&padding)))?;
    let weights = (!padding).cast::<f32>().unsqueeze::<2>();
    Ok((x * &weights).sum_axis::<1>() / weights.sum_axis::<1>())
}

fn encoders(cases: &mut Cases) {
    let encoder: Encoder = Cpu::seeded(1).build();
    let paths = crate::common::paths(&encoder);
    let served = compile_inference(encoder, embed);
    let others = || [ids(1, 1), ids(5, 3), ids(3, 70)];
    cases
        .add("encoder", &served, Onnx::new(), ids(2, 7), others())
        .expect("signature", ["input: input_0, input_1", "output: input_0, 64"])
        .expect("operators", ["Gather", "MatMul", "Softmax", "LayerNormalization", "Gelu"])
        .expect("initializers", paths.clone());
    cases.add("encoder from sizes of 1", &served, Onnx::new(), ids(1, 1), others());
    cases
        .add(
            "encoder in two files",
            &served,
            Onnx::new().largest_file(100_000),
            ids(2, 7),
            others(),
        )
        .expect("external", true)
        .expect("initializers", paths);

    // The last is longer than the table of positions, and must fail.
    let served = compile_inference(Cpu::seeded(2).build::<Bert>(), pooled);
    let others = || [padded(1, 1), padded(3, 9), padded(2, 24), padded(2, 25)];
    let named = Onnx::new().inputs(["ids", "padding"]).outputs(["embedding"]);
    let named = named.axis("ids", 0, "batch").axis("padding", 1, "length");
    for (rows, length) in [(2, 6), (4, 4), (1, 1), (1, 24)] {
        let name = format!("masked encoder from {rows} by {length}");
        cases.add(&name, &served, named.clone(), padded(rows, length), others()).expect(
            "signature",
            ["ids: batch, length", "padding: batch, length", "embedding: batch, 16"],
        );
    }
}

#[derive(Params, Build)]
struct Decoder {
    words: Embedding<100, 16>,
    norm: RmsNorm<16>,
    projection: LinearNoBias<16, 16>,
    head: LinearNoBias<16, 100>,
}

type Heads = Tensor<(usize, Const<2>, usize, Const<8>)>;

/// The logits, and the keys so far, which also serve as the values.
fn decode(model: &Decoder, (ids, past): (Ids, Heads)) -> Result<(Steps<100>, Heads), Error> {
    let x = model.words.try_forward(ids)?;
    let (batch, length) = (x.dims()[0], x.dims()[1]);
    let heads = model.projection.forward(model.norm.forward(x.clone()));
    let heads = heads.reshape_shaped((batch, length, Const::<2>, Const::<8>)).transpose::<1, 2>();
    let new = Rotary::default().at(past.dims()[2]).try_forward(heads)?;
    let mut cache = KeyValueCache::default();
    let _ = cache.append(past.clone(), past)?;
    let (keys, values) = cache.append(new.clone(), new.clone())?;
    let mixed = causal_attention(new, keys.clone(), values).transpose::<1, 2>();
    Ok((model.head.forward(mixed.reshape_shaped(x.shape()) + x), keys))
}

fn decoder(cases: &mut Cases) {
    let mut model: Decoder = Cpu::seeded(3).build();
    model.head.weight = model.words.weight.tied();
    let step = |batch, length, past| (ids(batch, length), normal((batch, Const, past, Const)));
    let others = [step(1, 5, 0), step(1, 1, 5), step(3, 300, 2), step(1, 2, 2000)];
    let options = Onnx::new().inputs(["ids", "past"]).outputs(["logits", "present"]);
    cases
        .add("decoder", &compile_inference(model, decode), options, step(2, 3, 4), others)
        .expect("initializers", ["words.weight", "norm.weight", "projection.weight"])
        .expect(
            "signature",
            [
                "ids: ids_0, ids_1",
                "past: ids_0, 2, past_2, 8",
                "logits: ids_0, ids_1, 100",
                "present: ids_0, 2, present_2, 8",
            ],
        );
}

type Stem = (Conv2dNoBias<3, 8, 7, 2, 3>, BatchNorm2d<8>, ReLU, MaxPool2d<3, 2, 1>);
type Block = Residual<(Conv2d<8, 8, 3, 1, 1>, GroupNorm<2, 8>, Silu)>;
type Down = Conv2d<8, 8, 3, 2, 1>;
type ResNet = (Stem, Block, [Down; 3], GlobalAvgPool, Linear<8, 5>);
type UNet = (
    Conv2d<3, 4, 3, 1, 1>,
    AvgPool2d<2, 2>,
    MaxPool2d<2, 2>,
    Upsample<2, Bilinear>,
    Upsample<2>,
    ConvTranspose2d<4, 3, 3, 1, 1>,
);

fn images(cases: &mut Cases) {
    let images = |batch, height, width| -> Images { normal((batch, Const, height, width)) };
    let mut net: ResNet = Cpu::seeded(4).build();
    let _ = net.forward_mut(images(2, 16, 16).traced());
    let served = compile_inference(net, |net, x: Images| net.try_forward(x));
    // Every image up to 32 pixels a side ends as one pixel, so the mean's divisor must not be fixed.
    cases
        .add(
            "residual network",
            &served,
            Onnx::new(),
            images(1, 8, 8),
            [images(3, 17, 40), images(1, 130, 65)],
        )
        .expect(
            "operators",
            ["Conv", "BatchNormalization", "GroupNormalization", "MaxPool", "Gemm"],
        );
    let square = Onnx::new().fix("input", 2).fix("input", 3);
    cases
        .add(
            "residual network of one size",
            &served,
            square,
            images(1, 40, 40),
            [images(3, 40, 40)],
        )
        .expect("signature", ["input: input_0, 3, 40, 40", "output: input_0, 5"]);

    // It takes only multiples of 4.
    let served = compile_inference(Cpu::seeded(5).build::<UNet>(), |net, x: Images| {
        Ok(net.try_forward(x.clone())? + x)
    });
    cases
        .add("U-Net", &served, Onnx::new(), images(1, 8, 8), [images(2, 4, 36), images(1, 64, 12)])
        .expect("operators", ["AveragePool", "Resize", "ConvTranspose"]);
}

fn recurrences(cases: &mut Cases) {
    let mut layers: (Lstm<3, 4>, Gru<4, 5>) = Cpu::seeded(6).build();
    layers.1.reverse = true;
    let served = compile_inference(layers, |(lstm, gru), x: Steps<3>| {
        let (y, (_, cell)) = lstm.try_forward((x, None))?;
        Ok((gru.try_forward(y)?, cell))
    });
    let steps = |batch, length| normal((batch, length, Const));
    cases
        .add("LSTM and GRU", &served, Onnx::new(), steps(2, 2), [steps(1, 1), steps(3, 50)])
        .expect("operators", ["LSTM", "GRU"]);
}

fn wrappers(cases: &mut Cases) {
    let dev = Cpu::seeded(8);
    let signals: (WeightNorm<Conv1d<2, 3, 3>>, BatchNorm1d<3>, MaxPool1d<2, 2>, AvgPool1d<2, 1>) =
        dev.build();
    let served =
        compile_inference(signals, |net, x: Tensor<(usize, Const<2>, usize)>| net.try_forward(x));
    let signal = |batch, length| normal((batch, Const, length));
    cases.add("signals", &served, Onnx::new(), signal(1, 8), [signal(3, 6), signal(2, 101)]);

    let adapted =
        Lora::new(&dev, dev.build::<Linear<4, 4>>(), LoraConfig::default(), |it: &ParamInfo| {
            it.path == "weight"
        });
    let layers = (adapted.unwrap(), SpectralNorm::new(&dev, dev.build::<Linear<4, 2>>()).unwrap());
    let served = compile_inference(layers, |net, x: Steps<4>| net.try_forward(x));
    cases.add(
        "LoRA and spectral norm",
        &served,
        Onnx::new(),
        normal((1, 2, Const)),
        [normal((3, 5, Const))],
    );
}

fn other_types(cases: &mut Cases) {
    type Net<E> = (Embedding<100, 8, E>, LayerNorm<8, E>, Linear<8, 8, E>, Gelu, Softmax);
    fn add<E: Float>(cases: &mut Cases, tolerance: f64) {
        let net: Net<E> = Cpu::seeded(7).build();
        let served =
            compile_inference(net, |net, ids: Ids| Ok(net.try_forward(ids)?.cast::<f32>()));
        let name = format!("a model in {}", E::DTYPE);
        cases
            .add(&name, &served, Onnx::new(), ids(2, 3), [ids(3, 9)])
            .expect("tolerance", tolerance);
    }
    let net: (Embedding<100, 8, f64>, LayerNorm<8, f64>, Linear<8, 8, f64>, Silu, Softmax) =
        Cpu::seeded(7).build();
    let served = compile_inference(net, |net, ids: Ids| net.try_forward(ids));
    cases
        .add("a model in f64", &served, Onnx::new(), ids(2, 3), [ids(3, 9)])
        .expect("tolerance", 1e-12);
    // Two units in the last place of 1.
    add::<f16>(cases, 2.0 * f64::from(f16::EPSILON));
    add::<bf16>(cases, 2.0 * f64::from(bf16::EPSILON));
}
