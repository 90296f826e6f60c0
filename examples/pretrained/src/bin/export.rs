//! Writes a pretrained model as an ONNX file.

use pretrained::{
    language, picture::Preparation, repository::Repository, resnet::ResNet18, sentences,
};
use serde_json::Value;
use shapegrad::onnx::Onnx;
use shapegrad::prelude::*;
use std::path::PathBuf;

/// Exports a model of `generate`, `embed` or `classify` to ONNX, with inputs of any size.
#[derive(argh::FromArgs)]
struct Arguments {
    /// a folder or a Hugging Face id
    #[argh(option)]
    model: String,
    /// the file to write
    #[argh(positional)]
    file: PathBuf,
}

fn main() -> Result<(), Error> {
    let Arguments { model, file } = argh::from_env();
    let (dev, files) = (Cpu::default(), Repository::open(&model)?);
    let config: Value = files.settings("config.json")?.unwrap_or_default();
    let ids = dev.ones_shaped((2, 5))?;
    let text_axes = |onnx: Onnx, input| onnx.axis(input, 0, "batch").axis(input, 1, "length");

    match config["model_type"].as_str() {
        Some("bert") => {
            let inputs = ["input_ids", "attention_mask"];
            let onnx = Onnx::new().inputs(inputs).outputs(["sentence_embedding"]);
            let onnx = inputs.into_iter().fold(onnx, text_axes);
            onnx.save(&sentences::embedder(&dev, &files)?, file, (ids.clone(), ids))
        }
        Some(_) => {
            let model = language::load(&dev, &files)?;
            let model = compile_inference(model, |model, ids| language::logits(&**model, ids));
            let onnx = Onnx::new().inputs(["input_ids"]).outputs(["logits"]);
            text_axes(onnx, "input_ids").save(&model, file, ids)
        }
        // timm's files name no type.
        None => {
            let (channels, height, width) = Preparation::of(&files)?.shape();
            let model =
                compile_inference(ResNet18::pretrained(&dev, &files)?, ResNet18::try_forward);
            Onnx::new()
                .inputs(["pixel_values"])
                .outputs(["logits"])
                .axis("pixel_values", 0, "batch")
                .axis("pixel_values", 2, "height")
                .axis("pixel_values", 3, "width")
                .save(&model, file, dev.zeros_shaped::<_, f32>((1, channels, height, width))?)
        }
    }
}
