//! The real models beside their Python peers. These tests download them.

use crate::*;
use image::{Rgb, RgbImage};
use pretrained::{batcher::Batcher, bert::Bert, classifier::Classifier, tuning::Tuning};
use pretrained::{language, repository::Repository, resnet::ResNet18, text::Writer};
use pretrained::{picture::Preparation, sentences, table};
use pretrained::{sound::Sound, spectrogram::log_mel, transcriber::Transcriber};

const GPT2: &str = "openai-community/gpt2";
const MINILM: &str = "sentence-transformers/all-MiniLM-L6-v2";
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

fn topics() -> Outcome<Vec<table::Example>> {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/topics.csv");
    Ok(table::read(path.as_ref(), "text", "label")?)
}

/// Prints how far a result is from its peer's, and requires that to be within `tolerance`.
#[track_caller]
fn agree<S: Shape>(what: &str, ours: &Tensor<S>, theirs: &Tensor<S>, tolerance: f32) {
    println!("{what}: off by {:e}", distance(ours, theirs));
    assert!(distance(ours, theirs) <= tolerance, "{what}");
}

/// The same with `tolerance` as a share of the largest value or of 1, as in the reference cases.
/// GPT-2's logits pass 128, where neighbouring `f32`s are 1.5e-5 apart.
#[track_caller]
fn agree_to_scale<S: Shape>(what: &str, ours: &Tensor<S>, theirs: &Tensor<S>, tolerance: f32) {
    let scale = distance(theirs, &theirs.zeros_like()).max(1.0);
    agree(&format!("{what}, up to {scale:.1}"), ours, theirs, tolerance * scale);
}

#[test]
#[ignore = "needs the network, and Python with transformers"]
fn bert_equals_that_of_transformers_on_a_padded_batch() -> Outcome {
    let (dev, folder, topics) = (Cpu::default(), Folder::new()?, topics()?);
    let texts = [0, 33, 94, 95, 96].map(|row| topics[row].text.as_str());
    for id in [MINILM, "google-bert/bert-base-uncased"] {
        let files = Repository::open(id)?;
        let (ids, mask) = Batcher::of(&files)?.batch(&dev, &texts)?;
        let features = Bert::pretrained(&dev, &files)?.forward((ids, mask));
        let vectors = encoders::embed(id, &texts)?;

        let peer = python(&["encode", id, &json!(texts).to_string(), &folder.path("out")])?;
        let mut theirs = (vectors.zeros_like(), features.zeros_like());
        theirs.load(folder.path("out"))?;
        println!("{id}: transformers' own rounding is {peer}");
        agree("sentence vectors", &vectors, &theirs.0, 1e-5);
        agree_to_scale("features of each token", &features, &theirs.1, 1e-5);
    }
    Ok(())
}

#[test]
#[ignore = "needs the network, and Python with transformers and peft"]
fn lora_takes_the_steps_of_peft_and_its_files_load_there() -> Outcome {
    // The two sides would draw different dropout masks, so the base is a copy with none.
    let (dev, base, original) = (Cpu::seeded(3), Folder::new()?, Repository::open(MINILM)?);
    for file in ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"] {
        fs::write(base.path(file), fs::read(original.file(file)?)?)?;
    }
    base.set("config.json", "hidden_dropout_prob", json!(0.0))?;
    base.set("config.json", "attention_probs_dropout_prob", json!(0.0))?;
    let files = Repository::open(base.root())?;
    let [before, after, merged] = [Folder::new()?, Folder::new()?, Folder::new()?];

    let classes = ["food", "software", "sport", "weather"].map(String::from);
    let model = Classifier::with_new_head(&dev, &files, classes.to_vec())?;
    let mut tuning = Tuning::new(&dev, model, LoraConfig { rank: 8, alpha: 16.0 }, 1e-3)?;
    tuning.save_adapters(&files, before.root().as_ref())?;

    let (topics, batcher) = (topics()?, Batcher::of(&files)?);
    let number = |label| classes.iter().position(|class| class == label).map_or(-1, |n| n as i64);
    let batches: Vec<(Vec<_>, Vec<_>)> = (topics.chunks(10))
        .map(|rows| rows.iter().map(|row| (&row.text, number(&row.label))).unzip())
        .collect();
    let mut losses = Vec::new();
    for (texts, labels) in &batches {
        let labels = dev.tensor_from_slice(labels, (labels.len(),))?;
        losses.push(tuning.step(batcher.batch(&dev, texts)?, &labels)?);
    }
    println!("the losses are {losses:?}");
    let losses: Tensor1D<10> = dev.tensor_from_vec(losses, Default::default())?;
    let logits = tuning.model.forward(batcher.batch(&dev, &batches[0].0)?);
    tuning.save_adapters(&files, after.root().as_ref())?;
    tuning.model.merge().save_pretrained(&files, merged.root().as_ref())?;

    let (batches, out) = (json!(batches).to_string(), base.path("out"));
    let labels =
        python(&["lora", base.root(), before.root(), after.root(), merged.root(), &batches, &out])?;
    assert_eq!(labels, json!(classes));
    let mut theirs = (losses.zeros_like(), logits.zeros_like(), logits.zeros_like());
    theirs.load(out)?;
    agree("ten losses", &losses, &theirs.0, 1e-5);
    agree("logits of our adapters in PEFT", &logits, &theirs.1, 1e-5);
    agree("logits of our merged model in transformers", &logits, &theirs.2, 1e-5);
    Ok(())
}

#[test]
#[ignore = "needs the network, espeak-ng, sox, and Python with transformers and soundfile"]
fn whisper_writes_the_tokens_of_transformers() -> Outcome {
    let (dev, folder, id) = (Cpu::default(), Folder::new()?, "openai/whisper-tiny");
    let transcriber = Transcriber::new(&dev, &Repository::open(id)?, None)?;
    let [spoken, plain, other, out] = ["a.wav", "b.wav", "c.wav", "out"].map(|it| folder.path(it));
    for (voice, words) in [
        ("en-us", "The weather is cold today, so we will stay at home and read a book."),
        ("de", "Guten Morgen. Heute ist das Wetter sehr schön."),
    ] {
        run("espeak-ng", &["-v", voice, "-s", "140", "-w", &spoken, words])?;
        run("sox", &["-R", &spoken, "-r", "16000", &plain])?;
        let expected: Vec<u32> = serde_json::from_value(python(&["listen", id, &plain, &out])?)?;
        let ours = log_mel(&dev, &Sound::read(plain.as_ref())?.0, 80)?;
        let mut theirs = (ours.zeros_like(),);
        theirs.load(&out)?;
        agree("the spectrogram", &ours, &theirs.0, 1e-4);

        run("sox", &["-R", &spoken, "-r", "44100", "-c", "2", "-b", "24", &other])?;
        for file in [&plain, &spoken, &other] {
            assert_eq!(transcriber.transcribe(&Sound::read(file.as_ref())?.0)?, expected, "{file}");
        }
        println!("{} tokens agree: {}", expected.len(), run(TRANSCRIBE, &[&other])?);
    }
    Ok(())
}

/// Exports `id`, and runs the file in ONNX Runtime on each of the `cases`.
fn exported<X: Params + Clone, S: Shape>(
    id: &str,
    cases: Vec<X>,
    model: impl Fn(X) -> Result<Tensor<S>, Error>,
) -> Outcome {
    let folder = Folder::new()?;
    let [file, inputs, outputs] = ["model.onnx", "in", "out"].map(|name| folder.path(name));
    run(EXPORT, &["--model", id, &file])?;
    cases.save(&inputs)?;
    python(&["run_onnx", &file, &inputs, &outputs])?;

    let ours = cases.into_iter().map(model).collect::<Result<Vec<_>, _>>()?;
    let mut theirs: Vec<_> = ours.iter().map(Tensor::zeros_like).collect();
    theirs.load(outputs)?;
    for (ours, theirs) in ours.iter().zip(&theirs) {
        agree_to_scale(&format!("{id} in ONNX Runtime, {:?}", ours.dims()), ours, theirs, 1e-4);
    }
    Ok(())
}

#[test]
#[ignore = "needs the network, and Python with onnx and onnxruntime"]
fn resnet_runs_in_onnx_runtime() -> Outcome {
    let dev = Cpu::seeded(1);
    let model = ResNet18::pretrained(&dev, &Repository::open(RESNET)?)?;
    let normal = Distribution::Normal { mean: 0.0, std: 1.0 };
    let mut cases = Vec::new();
    for (batch, height, width) in [(3_usize, 160_usize, 201_usize), (1, 288, 288), (2, 33, 64)] {
        cases.push((dev.sample_shaped::<_, f32>((batch, Const::<3>, height, width), normal)?,));
    }
    exported(RESNET, cases, |(x,)| model.try_forward(x))
}

#[test]
#[ignore = "needs the network, and Python with onnx and onnxruntime"]
fn minilm_runs_in_onnx_runtime() -> Outcome {
    let (dev, files) = (Cpu::default(), Repository::open(MINILM)?);
    let (model, batcher) = (sentences::embedder(&dev, &files)?, Batcher::of(&files)?);
    let texts: Vec<String> = topics()?.into_iter().map(|row| row.text).collect();
    let cases = [&texts[32..33], &texts[90..97], &[texts.join(" "), texts[0].clone()]];
    let cases = cases.into_iter().map(|texts| batcher.batch(&dev, texts));
    exported(MINILM, cases.collect::<Result<_, _>>()?, |batch| model.run(batch))
}

#[test]
#[ignore = "needs the network, and Python with onnx and onnxruntime"]
fn gpt2_runs_in_onnx_runtime() -> Outcome {
    let (dev, files) = (Cpu::default(), Repository::open(GPT2)?);
    let model = language::load(&dev, &files)?;
    let text: Vec<String> = topics()?.into_iter().map(|row| row.text).collect();
    let text =
        files.tokenizer()?.encode(text.join(" "), true).map_err(|error| error.to_string())?;
    let mut cases = Vec::new();
    for (batch, length) in [(1, 1), (3, 11), (1, 70)] {
        let ids = text.get_ids()[..batch * length].iter().map(|&id| i64::from(id));
        cases.push((dev.tensor_from_vec(ids.collect(), (batch, length))?,));
    }
    exported(GPT2, cases, |(ids,)| language::logits(&*model, ids))
}
