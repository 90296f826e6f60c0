//! What the language models have in common.

use crate::repository::{Repository, has_tensor};
use crate::{gpt2::Gpt2, smollm2::SmolLm2};
use serde_json::Value;
use shapegrad::prelude::*;

/// `[batch, length]` token ids.
pub type Ids<D> = Tensor<(usize, usize), i64, D>;
/// `C` features for each token.
pub type Hidden<const C: usize, D> = Tensor<(usize, usize, Const<C>), f32, D>;
/// `[batch, length, any width]`
pub type Rows<D> = Tensor<(usize, usize, usize), f32, D>;
/// From `C` features to a logit for each token of the vocabulary.
pub type Head<const C: usize, D> = Dense<Const<C>, usize, f32, D, NoBias>;

/// A model that predicts the next token.
pub trait LanguageModel<D: Device>: Params {
    /// The most tokens that it can attend to.
    fn context(&self) -> usize;

    /// An empty cache for each layer.
    fn caches(&self) -> Vec<KeyValueCache>;

    /// The features of `ids`, which follow what `caches` hold and are added to them. A whole text
    /// needs no caches.
    fn features(&self, ids: Ids<D>, caches: &mut [KeyValueCache]) -> Result<Rows<D>, Error>;

    /// From each token's features to the logits of the token after it.
    fn head(&self, features: Rows<D>) -> Result<Rows<D>, Error>;
}

/// The logits after each token of whole texts.
pub fn logits<D: Device>(model: &dyn LanguageModel<D>, ids: Ids<D>) -> Result<Rows<D>, Error> {
    model.head(model.features(ids, &mut [])?)
}

/// The model whose type fits the repository's `config.json`, with its weights.
pub fn load<D: Device>(dev: &D, files: &Repository) -> Result<Box<dyn LanguageModel<D>>, Error> {
    let config: Value = files.config()?;
    let width = config["n_embd"].as_u64().or(config["hidden_size"].as_u64());
    Ok(match (config["model_type"].as_str(), width) {
        (Some("gpt2"), Some(768)) => Box::new(Gpt2::pretrained(dev, files)?),
        (Some("llama"), Some(576)) => Box::new(SmolLm2::pretrained(dev, files)?),
        _ => Err("config.json describes none of distilgpt2, gpt2 and SmolLM2-135M")?,
    })
}

/// Whether the head shares the embedding's weight. It does unless the config says otherwise, or the
/// weights have one for it.
pub(crate) fn head_is_tied(files: &Repository) -> Result<bool, Error> {
    let has_its_own = has_tensor(&files.weights()?, |name| name == "lm_head.weight")?;
    Ok(!has_its_own && files.config::<Value>()?["tie_word_embeddings"] != false)
}
