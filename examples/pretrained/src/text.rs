//! Continuing a text, a token at a time, with any of the language models.

use crate::{gpt2::Gpt2, hub::Repository, smollm2::SmolLm2};
use shapegrad::prelude::*;

/// The token ids of one text.
pub type Ids<D> = Tensor<(Const<1>, usize), i64, D>;
/// `C` features for each token of one text.
pub type Hidden<const C: usize, D> = Tensor<(Const<1>, usize, Const<C>), f32, D>;

/// A model that predicts the next token.
pub trait LanguageModel<D: Device> {
    /// The most tokens that it can attend to.
    fn context(&self) -> usize;

    /// An empty cache for each layer.
    fn caches(&self) -> Vec<KeyValueCache>;

    /// The logits of the token after `ids`, which follow what `caches` hold and are added to them.
    fn predict(
        &self,
        ids: Ids<D>,
        caches: &mut [KeyValueCache],
    ) -> Result<Tensor<(usize,), f32, D>, Error>;
}

/// The logits after the last token, from a head that shares the weight of the `embedding`.
pub fn tied_head<const V: usize, const C: usize, D: Device>(
    hidden: Hidden<C, D>,
    embedding: &Embedding<V, C, f32, D>,
) -> Result<Tensor<(usize,), f32, D>, Error> {
    let last = hidden.dims()[1] - 1;
    let weight = embedding.weight.clone().transpose::<0, 1>();
    hidden.select::<1>(last).matmul(weight).select::<0>(0).realize()
}

/// The model whose type fits the repository's `config.json`, with its weights.
pub fn load<D: Device>(dev: &D, files: &Repository) -> Result<Box<dyn LanguageModel<D>>, Error> {
    let config = files.config()?;
    let layers = config["n_layer"].as_u64().or(config["num_hidden_layers"].as_u64());
    let width = config["n_embd"].as_u64().or(config["hidden_size"].as_u64());
    Ok(match (config["model_type"].as_str(), layers, width) {
        (Some("gpt2"), Some(6), Some(768)) => Box::new(Gpt2::<6, D>::pretrained(dev, files)?),
        (Some("gpt2"), Some(12), Some(768)) => Box::new(Gpt2::<12, D>::pretrained(dev, files)?),
        (Some("llama"), Some(30), Some(576)) => Box::new(SmolLm2::pretrained(dev, files)?),
        _ => Err("config.json describes none of distilgpt2, gpt2 and SmolLM2-135M")?,
    })
}

/// The next `count` tokens after `prompt`: the likeliest ones at temperature 0, and otherwise
/// draws from the device's generator.
pub fn continuation<D: Device>(
    dev: &D,
    model: &dyn LanguageModel<D>,
    prompt: &[u32],
    count: usize,
    temperature: f64,
) -> Result<impl Iterator<Item = Result<u32, Error>>, Error> {
    let (length, context) = (prompt.len(), model.context());
    if length == 0 {
        return Err("the prompt is empty".into());
    }
    if length.saturating_add(count) > context {
        Err(format!("{length} tokens of prompt and {count} more pass the context of {context}"))?;
    }
    if !(0.0..f64::INFINITY).contains(&temperature) {
        Err(format!("the temperature is {temperature}, but must be finite and at least 0"))?;
    }
    let mut caches = model.caches();
    // What the caches have not seen: first the whole prompt, and then one token at a time.
    let mut unseen: Vec<i64> = prompt.iter().map(|&id| id.into()).collect();
    Ok((0..count).map(move |_| {
        let ids = dev.tensor_from_slice(&unseen, (Const, unseen.len()))?;
        let logits = model.predict(ids, &mut caches)?;
        let next = match temperature {
            0.0 => logits.argmax::<0>().item(),
            _ => logits.sample_logits::<0>(temperature).item(),
        };
        unseen = vec![next];
        Ok(next as u32)
    }))
}
