//! From a recording to tokens: Whisper's prompt, and greedy decoding as transformers does it.

use crate::repository::Repository;
use crate::sound::Sound;
use crate::spectrogram::log_mel;
use crate::whisper::{Hidden, Whisper};
use serde::Deserialize;
use shapegrad::prelude::*;
use std::collections::BTreeMap;

/// The part of `generation_config.json` that names the special tokens.
#[derive(Deserialize)]
struct Tokens {
    decoder_start_token_id: i64,
    eos_token_id: i64,
    no_timestamps_token_id: i64,
    /// Keyed as `<|en|>`. A model that knows only English has none, and no tasks.
    #[serde(default)]
    lang_to_id: BTreeMap<String, i64>,
    #[serde(default)]
    task_to_id: BTreeMap<String, i64>,
    /// Never written.
    #[serde(default)]
    suppress_tokens: Vec<i64>,
    /// Never written first.
    #[serde(default)]
    begin_suppress_tokens: Vec<i64>,
}

impl Tokens {
    /// The token for the language with this `code`. A model that knows only English needs none.
    fn language(&self, code: &str) -> Result<Option<i64>, Error> {
        let known = &self.lang_to_id;
        match known.get(&format!("<|{code}|>")) {
            Some(&token) => Ok(Some(token)),
            None if known.is_empty() && code == "en" => Ok(None),
            None if known.is_empty() => Err(format!("the model knows only `en`, not `{code}`"))?,
            None => {
                let codes = known.keys().map(|key| key.trim_matches(['<', '|', '>']));
                let codes: Vec<_> = codes.collect();
                Err(format!("there is no language `{code}`; the model can choose among {codes:?}"))?
            }
        }
    }

    /// The likeliest of the tokens that may be written now, unless that ends the text.
    fn next(&self, mut logits: Vec<f32>, is_first: bool) -> Option<i64> {
        let barred_first = if is_first { &self.begin_suppress_tokens[..] } else { &[] };
        for &id in self.suppress_tokens.iter().chain(barred_first) {
            if let Some(logit) = logits.get_mut(id as usize) {
                *logit = f32::NEG_INFINITY;
            }
        }
        let allowed = (0..logits.len() as i64).filter(|&id| logits[id as usize].is_finite());
        likeliest(&logits, allowed).filter(|&id| id != self.eos_token_id)
    }
}

/// A [`Whisper`] that is set up for one task.
pub struct Transcriber {
    device: Cpu,
    model: Whisper,
    tokens: Tokens,
    /// `None` to detect it.
    language: Option<i64>,
}

impl Transcriber {
    /// The model in `files`, for speech in the `language` with this code, or else in any.
    pub fn new(dev: &Cpu, files: &Repository, language: Option<&str>) -> Result<Self, Error> {
        let model = Whisper::pretrained(dev, files)?;
        let tokens: Option<Tokens> = files.vital_settings("generation_config.json")?;
        let tokens = tokens.ok_or("the model has no generation_config.json")?;
        let language = language.map_or(Ok(None), |code| tokens.language(code))?;
        Ok(Self { device: dev.clone(), model, tokens, language })
    }

    /// The tokens of what is said in `sound`, which lasts at most 30 seconds.
    pub fn transcribe(&self, sound: &Sound) -> Result<Vec<u32>, Error> {
        let Whisper { encoder, decoder } = &self.model;
        let sound = encoder.encode(log_mel(&self.device, sound, encoder.bands())?)?;
        let mut unseen = self.prompt(&sound)?;
        let (mut caches, mut written) = (decoder.caches(), Vec::new());
        for _ in unseen.len()..decoder.context() {
            let logits = finite(decoder.predict(&sound, &unseen, &mut caches)?.to_vec())?;
            let Some(next) = self.tokens.next(logits, written.is_empty()) else { break };
            unseen = vec![next];
            written.push(next as u32);
        }
        Ok(written)
    }

    /// The start, the language, the task, and the wish for no timestamps. The language is the one
    /// that the model expects after the start, unless it was given.
    fn prompt(&self, sound: &Hidden) -> Result<Vec<i64>, Error> {
        let (tokens, decoder) = (&self.tokens, &self.model.decoder);
        let mut prompt = vec![tokens.decoder_start_token_id];
        let mut language = self.language;
        if language.is_none() {
            let logits = finite(decoder.predict(sound, &prompt, &mut decoder.caches())?.to_vec())?;
            language = likeliest(&logits, tokens.lang_to_id.values().copied());
        }
        prompt.extend(language);
        prompt.extend(tokens.task_to_id.get("transcribe"));
        prompt.push(tokens.no_timestamps_token_id);
        Ok(prompt)
    }
}

fn finite(logits: Vec<f32>) -> Result<Vec<f32>, Error> {
    match logits.iter().find(|logit| !logit.is_finite()) {
        Some(logit) => Err(format!(
            "the model scores a token as {logit}: its weights are damaged, or the samples are far too large"
        ))?,
        None => Ok(logits),
    }
}

fn likeliest(logits: &[f32], ids: impl Iterator<Item = i64>) -> Option<i64> {
    let scored = ids.filter_map(|id| Some((id, logits.get(id as usize)?)));
    scored.max_by(|(_, a), (_, b)| a.total_cmp(b)).map(|(id, _)| id)
}
