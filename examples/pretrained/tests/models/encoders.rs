//! `embed`, `lora`, `label` and `export`, on a small BERT.

use crate::*;
use pretrained::bert::{Bert, Config};
use pretrained::classifier::Classifier;
use pretrained::{batcher::Batcher, repository::Repository, sentences::Vectors};

/// A BERT with random weights and no pooler, stored with this layout.
fn small_bert(layout: Safetensors) -> Outcome<Folder> {
    let (folder, words) = (Folder::new()?, ["?", "soup", "bread", "rain", "snow", "more", "no"]);
    let config = json!({
        "model_type": "bert", "vocab_size": words.len(), "hidden_size": 48, "intermediate_size": 64,
        "num_hidden_layers": 2, "num_attention_heads": 3, "max_position_embeddings": 6,
        "type_vocab_size": 2, "hidden_dropout_prob": 0.1, "attention_probs_dropout_prob": 0.1,
    });
    folder.write("config.json", config)?;
    folder.write("tokenizer.json", tokenizer(&words))?;
    let model = Bert::new(&Cpu::seeded(1), &Config::of(&Repository::open(folder.root())?)?)?;
    layout.save(&model, folder.path("model.safetensors"))?;
    Ok(folder)
}

pub fn embed(model: &str, arguments: &[&str]) -> Outcome<Vectors> {
    let lines = run(EMBED, &[&["--model", model], arguments].concat())?;
    let rows: Vec<Vec<f32>> = lines.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    Ok(Cpu::default().tensor_from_vec(rows.concat(), (rows.len(), rows[0].len()))?)
}

#[test]
fn a_sentence_has_one_vector_in_any_batch() -> Outcome {
    let folder = small_bert(Safetensors::new())?;
    let (model, long) = (folder.root(), "no more rain no more snow");
    let alone = [embed(model, &["soup"])?, embed(model, &[long])?];
    assert!(distance(&alone[0], &alone[1]) > 0.1);
    let alone = Vec::from(alone).concat::<0>();
    assert!(distance(&embed(model, &["soup", long])?, &alone) < 1e-6);
    assert!((alone.clone().norm_axis::<1>() - 1.0).abs().max().item() < 1e-6);

    // The seventh word is past the model's positions.
    folder.write("lines.txt", format!("\u{feff}soup\r\n{long} bread\r\n"))?;
    assert!(distance(&embed(model, &["--file", &folder.path("lines.txt")])?, &alone) < 1e-6);

    let rounding = distance(&embed(model, &["--int8", "soup", long])?, &alone);
    assert!(1e-5 < rounding && rounding < 0.02, "{rounding}");

    let googles = Safetensors::new()
        .prefix("bert")
        .rename(|path| path.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"));
    assert!(distance(&embed(small_bert(googles)?.root(), &["soup", long])?, &alone) < 1e-6);
    Ok(())
}

#[test]
fn the_settings_of_a_sentence_model_are_obeyed_or_refused() -> Outcome {
    let (dev, folder) = (Cpu::default(), small_bert(Safetensors::new())?);
    let (files, model) = (Repository::open(folder.root())?, folder.root());
    let batch = Batcher::of(&files)?.batch(&dev, &["no more soup"])?;
    let first = Bert::pretrained(&dev, &files)?.forward(batch).select::<1>(0);
    let first = &first / first.clone().norm();

    folder.write("sentence_bert_config.json", json!({ "max_seq_length": 3 }))?;
    fs::create_dir(folder.path("1_Pooling"))?;
    let flags = json!({ "pooling_mode_cls_token": true, "pooling_mode_mean_tokens": false });
    for pooling in [flags, json!({ "pooling_mode": "cls" })] {
        folder.write("1_Pooling/config.json", pooling)?;
        assert!(distance(&embed(model, &["no more soup bread"])?, &first) < 1e-6);
    }

    folder.set("config.json", "num_attention_heads", json!(5))?;
    assert_fails(embed(model, &["soup"]), "does not divide into 5 heads");
    folder.set("config.json", "hidden_act", json!("relu"))?;
    assert_fails(embed(model, &["soup"]), "hidden_act");
    folder.write("1_Pooling/config.json", json!({ "pooling_mode_max_tokens": true }))?;
    assert_fails(embed(model, &["soup"]), "max_tokens");
    folder.write("modules.json", json!([{ "type": "sentence_transformers.models.Dense" }]))?;
    assert_fails(embed(model, &["soup"]), "`Dense`");
    Ok(())
}

#[test]
fn adapters_learn_a_table_and_merge() -> Outcome {
    let (dev, folder) = (Cpu::default(), small_bert(Safetensors::new())?);
    let rows = "more soup;food\nmore rain;sky\nno bread;food\nno snow;sky\n".repeat(5);
    folder.write("data.csv", format!("text;topic\n{rows}"))?;
    let [table, out, merged] = ["data.csv", "out", "out/merged"].map(|name| folder.path(name));
    let lora =
        |arguments: &[&str]| run(LORA, &[&["--model", folder.root(), &table], arguments].concat());
    assert_fails(lora(&["--save", &out]), "no column `label`");
    assert_fails(lora(&["--label", "topic", "--save", &table]), "data.csv/adapters");
    assert_fails(run(LABEL, &["--model", folder.root(), "soup"]), "no head");

    let report = lora(&["--label", "topic", "--save", &out, "--epochs", "40", "--lr", "0.01"])?;
    assert!(report.ends_with("test accuracy 1.0000\n"), "{report}");
    let labels = run(LABEL, &["--model", &merged, "no snow", "more soup"])?;
    assert_eq!(labels.split_whitespace().skip(1).step_by(2).collect::<Vec<_>>(), ["sky", "food"]);

    // Of the encoder, only the adapted matrices have changed.
    let base = Bert::pretrained(&dev, &Repository::open(folder.root())?)?;
    let tuned = Classifier::pretrained(&dev, &Repository::open(&merged)?)?;
    for ((param, before), (_, after)) in base.tensors().into_iter().zip(tuned.tensors()) {
        let adapted = param.path.ends_with("query.weight") || param.path.ends_with("value.weight");
        assert_eq!(before.to_vec::<f32>()? != after.to_vec::<f32>()?, adapted, "{}", param.path);
    }
    let adapters = folder.path("out/adapters/adapter_model.safetensors");
    let stored = shapegrad::io::SafetensorsReader::open(adapters)?.list();
    let names: Vec<_> = stored.into_iter().map(|tensor| tensor.name).collect();
    assert_eq!(names.len(), 2 * 2 * 2 + 4, "{names:?}");
    assert_eq!(
        names[0],
        "base_model.model.bert.encoder.layer.0.attention.self.query.lora_A.weight"
    );
    Ok(())
}

#[test]
fn an_export_names_its_inputs_and_weights() -> Outcome {
    let (bert, gpt2) = (small_bert(Safetensors::new())?, texts::small_gpt2()?.0);
    for (folder, names) in
        [(bert, ["attention_mask", "self.query.weight"]), (gpt2, ["input_ids", "c_attn.weight"])]
    {
        run(EXPORT, &["--model", folder.root(), &folder.path("model.onnx")])?;
        let file = fs::read(folder.path("model.onnx"))?;
        for name in names {
            assert!(file.windows(name.len()).any(|bytes| bytes == name.as_bytes()), "{name}");
        }
    }
    Ok(())
}
