//! `generate`, on models of one layer.

use crate::*;
use pretrained::language::{self, LanguageModel, Rows};
use pretrained::text::{Writer, end_tokens};
use pretrained::{gpt2::Gpt2, repository::Repository, smollm2::SmolLm2};

const WORDS: [&str; 8] = ["a", "b", "c", "d", "e", "f", "g", "h"];

/// A GPT-2 with random weights, and a head of its own.
pub fn small_gpt2() -> Outcome<(Folder, Gpt2<Cpu>)> {
    let (folder, model) = (Folder::new()?, Gpt2::new(&Cpu::seeded(1), 1, WORDS.len())?);
    Gpt2::<Cpu>::layout("transformer.").save(&model, folder.path("model.safetensors"))?;
    let config = json!({ "model_type": "gpt2", "n_embd": 768, "n_layer": 1, "vocab_size": 8 });
    folder.write("config.json", config)?;
    folder.write("tokenizer.json", tokenizer(&WORDS))?;
    Ok((folder, model))
}

fn small_smollm2() -> Outcome<(Folder, SmolLm2<Cpu>)> {
    let (folder, model) = (Folder::new()?, SmolLm2::new(&Cpu::seeded(1), 1, WORDS.len())?);
    model.save(folder.path("model.safetensors"))?;
    let config = json!({
        "model_type": "llama", "hidden_size": 576, "num_hidden_layers": 1, "vocab_size": 8,
        "rope_theta": 10_000, "tie_word_embeddings": true,
    });
    folder.write("config.json", config)?;
    Ok((folder, model))
}

fn load(folder: &Folder) -> Result<Box<dyn LanguageModel<Cpu>>, Error> {
    language::load(&Cpu::default(), &Repository::open(folder.root())?)
}

fn logits(model: &dyn LanguageModel<Cpu>, ids: &[i64]) -> Result<Rows<Cpu>, Error> {
    language::logits(model, Cpu::default().tensor_from_slice(ids, (1, ids.len()))?)
}

/// The six words that follow the prompt.
fn generate(folder: &Folder, prompt: &str) -> Outcome<String> {
    let text = run(GENERATE, &["--model", folder.root(), "--prompt", prompt, "--tokens", "6"])?;
    Ok(text.trim_end().strip_prefix(prompt).ok_or("the prompt is not printed")?.into())
}

#[test]
fn the_caches_give_the_tokens_of_the_whole_text() -> Outcome {
    for folder in [small_gpt2()?.0, small_smollm2()?.0] {
        let writer = Writer::new(&Cpu::default(), load(&folder)?);
        let mut text = vec![5, 6, 7];
        for token in writer.continuation(&[5, 6, 7], 12, 0.0)? {
            text.push(token?.into());
        }
        let likeliest = logits(&*load(&folder)?, &text[..14])?.argmax::<2>().to_vec();
        assert_eq!(text[3..], likeliest[2..]);

        assert_fails(writer.continuation(&[], 1, 0.0), "empty");
        assert_fails(writer.continuation(&[1], 8192, 0.0), "pass the context");
        assert_fails(writer.continuation(&[1], 1, -1.0), "is -1");
    }
    Ok(())
}

#[test]
fn int8_is_a_flag_that_rounds_the_model() -> Outcome {
    // Some of many draws fall where the rounding has moved the line between two tokens.
    let folder = small_gpt2()?.0;
    let sample =
        ["--model", folder.root(), "--prompt", "b", "--temperature", "1", "--tokens", "500"];
    let floats = run(GENERATE, &sample)?;
    let bytes = run(GENERATE, &[&sample[..], &["--int8"]].concat())?;
    assert_eq!(floats[..6], bytes[..6]);
    assert_ne!(floats, bytes);
    Ok(())
}

#[test]
fn a_head_of_its_own_is_used() -> Outcome {
    let ((gpt2_folder, gpt2), (smollm2_folder, smollm2)) = (small_gpt2()?, small_smollm2()?);
    let saved: [(_, &dyn LanguageModel<Cpu>); 2] =
        [(gpt2_folder, &gpt2), (smollm2_folder, &smollm2)];
    for (folder, model) in saved {
        assert!(distance(&logits(&*load(&folder)?, &[1, 2])?, &logits(model, &[1, 2])?) < 1e-3);
    }
    Ok(())
}

#[test]
fn a_stale_index_yields_to_the_single_file() -> Outcome {
    let folder = small_smollm2()?.0;
    let stale = json!({ "weight_map": { "lm_head.weight": "gone.safetensors" } });
    folder.write("model.safetensors.index.json", stale)?;
    load(&folder)?;

    fs::remove_file(folder.path("model.safetensors"))?;
    assert_fails(load(&folder), "gone.safetensors");
    Ok(())
}

#[test]
fn gpt2_takes_an_added_token() -> Outcome {
    let (folder, dev) = (small_gpt2()?.0, Cpu::default());
    Gpt2::<Cpu>::layout("").save(&Gpt2::new(&dev, 1, 50_258)?, folder.path("model.safetensors"))?;
    folder.set("config.json", "vocab_size", json!(50_258))?;
    assert_eq!(logits(&*load(&folder)?, &[50_257])?.dims(), [1, 1, 50_258]);

    folder.set("config.json", "model_type", json!("bert"))?;
    assert_fails(load(&folder), "none of distilgpt2");
    Ok(())
}

#[test]
fn a_prompt_is_neither_padded_nor_cut() -> Outcome {
    let folder = small_gpt2()?.0;
    let plain = generate(&folder, "b c d")?;
    let truncation = json!({ "max_length": 2, "strategy": "LongestFirst", "stride": 0 });
    let padding = json!({
        "strategy": { "Fixed": 5 }, "direction": "Right", "pad_id": 0, "pad_type_id": 0, "pad_token": "a",
    });
    for (key, setting, misread) in
        [("truncation", truncation, "b c"), ("padding", padding, "b c d a a")]
    {
        folder.write("tokenizer.json", tokenizer(&WORDS))?;
        assert_ne!(generate(&folder, misread)?, plain);
        folder.set("tokenizer.json", key, setting)?;
        assert_eq!(generate(&folder, "b c d")?, plain, "{key}");
    }
    Ok(())
}

#[test]
fn generation_stops_at_any_end_token() -> Outcome {
    let folder = small_gpt2()?.0;
    let endless = generate(&folder, "b c d")?;
    let last = &endless[endless.len() - 1..];
    let id = WORDS.iter().position(|&word| word == last);
    let stopped = endless.split(last).next().unwrap_or_default();

    folder.set("config.json", "eos_token_id", json!([99, id]))?;
    assert_eq!(generate(&folder, "b c d")?, stopped);
    folder.set("config.json", "eos_token_id", json!(99))?;
    folder.write("generation_config.json", json!({ "eos_token_id": id }))?;
    assert_eq!(generate(&folder, "b c d")?, stopped);

    let files = Repository::open(folder.root())?;
    folder.write("generation_config.json", json!({ "do_sample": true }))?;
    assert_eq!(end_tokens(&files)?, [99]);
    folder.write("generation_config.json", json!({ "eos_token_id": "</s>" }))?;
    assert_fails(end_tokens(&files), "generation_config.json's eos_token_id");
    Ok(())
}
