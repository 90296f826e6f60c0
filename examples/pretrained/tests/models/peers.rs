//! The real models beside their Python peers. These tests download them.

use crate::*;
use image::{Rgb, RgbImage};
use pretrained::picture::Preparation;
use pretrained::{language, repository::Repository, resnet::ResNet18, text::Writer};

const GPT2: &str = "openai-community/gpt2";
const RESNET: &str = "timm/resnet18.a1_in1k";

/// What a function of `peers.py` returns.
fn python(arguments: &[&str]) -> Outcome<Value> {
    let python = std::env::var("SHAPEGRAD_PYTHON").map_err(|_| "set SHAPEGRAD_PYTHON")?;
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/models/peers.py");
    Ok(serde_json::from_str(&run(&python, &[&[script], arguments].concat())?)?)
}

#[test]
#[ignore = "needs the network, and Python with transformers"]
fn greedy_text_equals_that_of_transformers() -> Outcome {
    let (dev, prompt) = (Cpu::default(), "In 1859, a naïve lighthouse keeper  wrote:\n\"The sea");
    for id in ["distilbert/distilgpt2", GPT2, "HuggingFaceTB/SmolLM2-135M-Instruct"] {
        let printed = run(GENERATE, &["--model", id, "--prompt", prompt, "--tokens", "40"])?;
        let peer = python(&["text", id, prompt, "40"])?;
        assert_eq!(printed.strip_suffix('\n'), peer["text"].as_str(), "{id}");

        let ids = |key: &str| serde_json::from_value::<Vec<u32>>(peer[key].clone());
        let (prompt, expected) = (ids("prompt")?, ids("new")?);
        let writer = Writer::new(&dev, language::load(&dev, &Repository::open(id)?)?);
        let tokens = writer.continuation(&prompt, expected.len(), 0.0)?;
        assert_eq!(tokens.collect::<Result<Vec<_>, _>>()?, expected, "{id}");
        println!("{id}: {} tokens agree: {printed:?}", expected.len());
    }
    Ok(())
}

#[test]
#[ignore = "needs the network, and Python with timm"]
fn resnet_logits_are_those_of_timm() -> Outcome {
    let (dev, files, folder) = (Cpu::default(), Repository::open(RESNET)?, Folder::new()?);
    let model = ResNet18::pretrained(&dev, &files)?;
    let [image, output] = ["waves.png", "out"].map(|name| folder.path(name));
    let wave = |phase: u32| (127.0 + 100.0 * (phase as f32 / 23.0).sin()) as u8;
    RgbImage::from_fn(403, 300, |x, y| Rgb([wave(x), wave(3 * y), wave(x * y / 50)]))
        .save(&image)?;
    let others = [
        json!({ "interpolation": "bilinear", "mean": [0.5, 0.5, 0.5], "std": [0.3, 0.4, 0.5] }),
        json!({ "interpolation": "lanczos", "crop_mode": "squash", "crop_pct": 1.0 }),
        json!({ "crop_mode": "border", "input_size": [3, 160, 160] }),
        json!({ "input_size": [3, 128, 192] }),
    ];
    let mut pictures = vec![Preparation::of(&files)?.read(&dev, image.as_ref())?];
    for settings in &others {
        pictures.push(images::prepared(settings, &image)?);
    }

    python(&["image", RESNET, &image, &json!(others).to_string(), &output])?;
    let mut peer_pictures: Vec<_> = pictures.iter().map(Tensor::zeros_like).collect();
    let mut peer_logits: Tensor<Rank1<1000>> = dev.zeros();
    (&mut peer_pictures, &mut peer_logits).load(output)?;
    let logits = model.forward(peer_pictures[0].clone().unsqueeze::<0>()).select::<0>(0);
    println!("the logits differ by {:e}", distance(&logits, &peer_logits));
    assert!(distance(&logits, &peer_logits) < 1e-3);
    for (ours, theirs) in pictures.iter().zip(&peer_pictures) {
        println!("the prepared pixels differ by {:e}", distance(ours, theirs));
        assert!(distance(ours, theirs) < 1.5 / 255.0 / 0.224, "more than one level of brightness");
    }
    Ok(())
}
