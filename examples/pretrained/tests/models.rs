//! The programs on random weights, and (opt-in) on the real ones beside transformers and timm.
//!
//! The opt-in tests download the models, and need a Python with those packages:
//! `SHAPEGRAD_PYTHON=python3 cargo test --release -p pretrained -- --ignored`

use image::{Rgb, RgbImage};
use pretrained::text::{self, LanguageModel};
use pretrained::{gpt2::Gpt2, hub::Repository, picture, resnet::ResNet18};
use shapegrad::prelude::*;
use std::{fs, process::Command};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

const GENERATE: &str = env!("CARGO_BIN_EXE_generate");
const CLASSIFY: &str = env!("CARGO_BIN_EXE_classify");
const FINETUNE: &str = env!("CARGO_BIN_EXE_finetune");

/// The standard output, or else the standard error of a program that fails.
fn run(program: &str, arguments: &[&str]) -> Outcome<String> {
    let output = Command::new(program).args(arguments).output()?;
    match output.status.success() {
        true => Ok(String::from_utf8(output.stdout)?),
        false => Err(String::from_utf8(output.stderr)?.into()),
    }
}

fn python(arguments: &[&str]) -> Outcome<String> {
    let python = std::env::var("SHAPEGRAD_PYTHON").map_err(|_| "set SHAPEGRAD_PYTHON")?;
    run(&python, &[&[concat!(env!("CARGO_MANIFEST_DIR"), "/tests/peers.py")], arguments].concat())
}

fn distance<S: Shape>(a: Tensor<S>, b: Tensor<S>) -> f32 {
    let gaps = a.to_vec().into_iter().zip(b.to_vec()).map(|(a, b)| (a - b).abs());
    gaps.max_by(f32::total_cmp).expect("there are elements")
}

#[test]
fn the_cache_gives_the_logits_of_the_whole_text() -> Outcome {
    let dev = Cpu::default();
    let model: Gpt2<1, Cpu> = dev.build();
    let ids = |ids: &[i64]| dev.tensor_from_slice(ids, (Const, ids.len()));
    let whole = model.predict(ids(&[5, 6, 7])?, &mut model.caches())?;
    let mut caches = model.caches();
    let earlier = model.predict(ids(&[5, 6])?, &mut caches)?;
    assert!(distance(model.predict(ids(&[7])?, &mut caches)?, whole.clone()) < 1e-3);
    assert!(distance(earlier, whole) > 1.0);

    for (prompt, count, temperature, cause) in
        [(&[][..], 1, 0.0, "empty"), (&[1], 1024, 0.0, "context of 1024"), (&[1], 1, -1.0, "is -1")]
    {
        let error = text::continuation(&dev, &model, prompt, count, temperature).err();
        assert!(error.is_some_and(|error| error.to_string().contains(cause)), "{cause}");
    }
    Ok(())
}

#[test]
fn a_new_head_learns_and_classifies() -> Outcome {
    let folder = tempfile::tempdir()?;
    let root = folder.path().to_str().ok_or("the path is not text")?;
    let model: ResNet18 = Cpu::default().build();
    ResNet18::layout().save(&model, format!("{root}/model.safetensors"))?;
    for (class, channel) in [("red", 0), ("blue", 2)] {
        fs::create_dir_all(format!("{root}/data/{class}"))?;
        fs::write(format!("{root}/data/{class}/._0.png"), "what macOS leaves behind")?;
        for (n, name) in ["0.png", "1.JPG"].into_iter().enumerate() {
            let colour = std::array::from_fn(|c| if c == channel { 250 - 9 * n as u8 } else { 0 });
            RgbImage::from_pixel(3, 90, Rgb(colour)).save(format!("{root}/data/{class}/{name}"))?;
        }
    }
    let (data, head) = (format!("{root}/data"), format!("{root}/head.safetensors"));
    for bad in [format!("{root}/missing/head"), format!("{root}/missing/"), data.clone()] {
        let error = run(FINETUNE, &["--model", root, "--save", &bad, &data]).unwrap_err();
        assert!(error.to_string().contains(&format!("--save {bad}")), "{error}");
    }
    let report = run(FINETUNE, &["--model", root, "--save", &head, &data])?;
    assert!(report.ends_with("test accuracy 1.0000\n"), "{report}");

    let image = format!("{data}/red/0.png");
    let classes = run(CLASSIFY, &["--model", root, "--head", &head, &image])?;
    assert!(classes.lines().next().is_some_and(|line| line.ends_with(" red")), "{classes}");
    assert_eq!(run(CLASSIFY, &["--model", root, &image])?.lines().count(), 5);

    fs::write(format!("{root}/config.json"), r#"{"model_type": "bert"}"#)?;
    let error = run(GENERATE, &["--model", root, "--prompt", "a"]).unwrap_err();
    assert!(error.to_string().contains("none of distilgpt2"), "{error}");
    Ok(())
}

#[test]
#[ignore = "needs the network, and Python with transformers"]
fn greedy_text_equals_that_of_transformers() -> Outcome {
    let (dev, prompt) = (Cpu::default(), "In 1859, a naïve lighthouse keeper  wrote:\n\"The sea");
    for id in
        ["distilbert/distilgpt2", "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]
    {
        let printed = run(GENERATE, &["--model", id, "--prompt", prompt, "--tokens", "40"])?;
        let peer: serde_json::Value = serde_json::from_str(&python(&["text", id, prompt, "40"])?)?;
        assert_eq!(printed.strip_suffix('\n'), peer["text"].as_str(), "{id}");

        let ids = |key: &str| serde_json::from_value::<Vec<u32>>(peer[key].clone());
        let (model, expected) = (text::load(&dev, &Repository::open(id)?)?, ids("new")?);
        let prompt = ids("prompt")?;
        let tokens = text::continuation(&dev, &*model, &prompt, expected.len(), 0.0)?;
        assert_eq!(tokens.collect::<Result<Vec<_>, _>>()?, expected, "{id}");
        println!("{id}: {} tokens agree: {printed:?}", expected.len());
    }
    Ok(())
}

#[test]
#[ignore = "needs the network, and Python with timm"]
fn resnet_logits_are_those_of_timm() -> Outcome {
    let (dev, id, folder) = (Cpu::default(), "timm/resnet18.a1_in1k", tempfile::tempdir()?);
    let model = ResNet18::pretrained(&dev, &Repository::open(id)?)?;
    let [image, output] =
        ["waves.png", "out"].map(|name| format!("{}/{name}", folder.path().display()));
    let wave = |phase: u32| (127.0 + 100.0 * (phase as f32 / 23.0).sin()) as u8;
    RgbImage::from_fn(403, 300, |x, y| Rgb([wave(x), wave(3 * y), wave(x * y / 50)]))
        .save(&image)?;

    python(&["image", id, &image, &output])?;
    let mut peer: (Tensor<Rank3<3, 224, 224>>, Tensor<Rank2<1, 1000>>) = (dev.zeros(), dev.zeros());
    peer.load(output)?;
    let pixels = distance(picture::read(&dev, image.as_ref())?, peer.0.clone());
    let logits = distance(model.forward(peer.0.reshape::<Rank4<1, 3, 224, 224>>()), peer.1);
    println!("the logits differ by {logits:e}, and the prepared pixels by {pixels:e}");
    assert!(logits < 1e-3);
    assert!(pixels < 1.5 / 255.0 / 0.224, "more than one level of brightness");
    Ok(())
}
