//! Continuing a text, a token at a time, with any of the language models.

use crate::language::{Ids, LanguageModel};
use crate::repository::Repository;
use serde_json::Value;
use shapegrad::prelude::*;

/// A tensor, and each layer's cache.
type Cached<T> = (T, Vec<KeyValueCache>);
type Logits<D> = Tensor<(usize,), f32, D>;

/// A language model that is compiled to predict one token at a time.
pub struct Writer<D: Device> {
    device: D,
    context: usize,
    empty_caches: Vec<KeyValueCache>,
    predict: Inference<Box<dyn LanguageModel<D>>, Cached<Ids<D>>, Cached<Logits<D>>>,
}

impl<D: Device> Writer<D> {
    /// Takes over a `model` that is on `device`.
    pub fn new(device: &D, model: Box<dyn LanguageModel<D>>) -> Self {
        Self {
            device: device.clone(),
            context: model.context(),
            empty_caches: model.caches(),
            predict: compile_inference(model, |model, (ids, mut caches)| {
                let length = ids.dims()[1];
                let last = model.features(ids, &mut caches)?.slice::<1>(length - 1..length);
                Ok((model.head(last)?.select::<0>(0).select::<0>(0), caches))
            }),
        }
    }

    /// The same with its weights in 8 bits. The model must be on the CPU.
    pub fn int8(self) -> Self {
        Self { predict: self.predict.int8(), ..self }
    }

    /// The next `count` tokens after `prompt`: the likeliest ones at temperature 0, and otherwise
    /// draws from the device's generator.
    pub fn continuation(
        &self,
        prompt: &[u32],
        count: usize,
        temperature: f64,
    ) -> Result<impl Iterator<Item = Result<u32, Error>>, Error> {
        let (length, context) = (prompt.len(), self.context);
        if length == 0 {
            return Err("the prompt is empty".into());
        }
        if length.saturating_add(count) > context {
            Err(format!(
                "{length} tokens of prompt and {count} more pass the context of {context}"
            ))?;
        }
        if !(0.0..f64::INFINITY).contains(&temperature) {
            Err(format!("the temperature is {temperature}, but must be finite and at least 0"))?;
        }
        let mut caches = self.empty_caches.clone();
        // What the caches have not seen: first the whole prompt, and then one token at a time.
        let mut unseen: Vec<i64> = prompt.iter().map(|&id| id.into()).collect();
        Ok((0..count).map(move |_| {
            let ids = self.device.tensor_from_slice(&unseen, (1, unseen.len()))?;
            let logits;
            (logits, caches) = self.predict.run((ids, std::mem::take(&mut caches)))?;
            let next = match temperature {
                0.0 => logits.argmax::<0>().item(),
                _ => logits.sample_logits::<0>(temperature).item(),
            };
            unseen = vec![next];
            Ok(next as u32)
        }))
    }
}

/// The tokens that end a text. As in transformers, `generation_config.json` overrules `config.json`.
pub fn end_tokens(files: &Repository) -> Result<Vec<u32>, Error> {
    for file in ["generation_config.json", "config.json"] {
        let list = match files.settings::<Value>(file)?.unwrap_or_default().get("eos_token_id") {
            None | Some(Value::Null) => continue,
            Some(list @ Value::Array(_)) => list.clone(),
            Some(one) => [one.clone()].into(),
        };
        return Ok(serde_json::from_value(list).map_err(|e| format!("{file}'s eos_token_id: {e}"))?);
    }
    Ok(Vec::new())
}
