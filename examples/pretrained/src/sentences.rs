//! A vector for each sentence, as sentence-transformers makes it.

use crate::batcher::Batch;
use crate::bert::Bert;
use crate::repository::Repository;
use serde_json::{Map, Value};
use shapegrad::prelude::*;

/// `[batch, width]`. Each row has length 1, so the product of two is their cosine.
pub type Vectors = Tensor<(usize, usize)>;

/// A BERT that is compiled to embed sentences.
pub type Embedder = Inference<Bert, Batch, Vectors>;

/// The model in `files`. It takes the mean over the tokens, unless it was trained to use the first.
pub fn embedder(dev: &Cpu, files: &Repository) -> Result<Embedder, Error> {
    let modules: Vec<Value> = files.vital_settings("modules.json")?.unwrap_or_default();
    let mut kinds = modules.iter().filter_map(|module| module["type"].as_str()?.rsplit('.').next());
    if let Some(kind) = kinds.find(|kind| !["Transformer", "Pooling", "Normalize"].contains(kind)) {
        Err(format!("modules.json has a step `{kind}`, which this program lacks"))?;
    }

    let pooling: Map<String, Value> =
        files.vital_settings("1_Pooling/config.json")?.unwrap_or_default();
    // The mode is either a name or a set of flags.
    let named = pooling.get("pooling_mode").map(|mode| mode.as_str().unwrap_or("several"));
    let flags = pooling.iter().filter(|(_, on)| **on == true);
    let flags = flags.filter_map(|(key, _)| key.strip_prefix("pooling_mode_"));
    let pool = match named.into_iter().chain(flags).collect::<Vec<_>>()[..] {
        [] | ["mean" | "mean_tokens"] => mean_of_tokens,
        ["cls" | "cls_token"] => first_token,
        ref modes => Err(format!("the model pools by {modes:?}, and not by mean or cls"))?,
    };
    Ok(compile_inference(Bert::pretrained(dev, files)?, pool))
}

fn mean_of_tokens(bert: &Bert, (ids, mask): Batch) -> Result<Vectors, Error> {
    let features = bert.try_forward((ids, mask.clone()))?;
    // The sum has the mean's direction.
    Ok(unit((features * mask.cast::<f32>().unsqueeze::<2>()).sum_axis::<1>()))
}

fn first_token(bert: &Bert, batch: Batch) -> Result<Vectors, Error> {
    Ok(unit(bert.try_forward(batch)?.select::<1>(0)))
}

fn unit(vectors: Vectors) -> Vectors {
    &vectors / vectors.clone().norm_keep::<1>().maximum(1e-12)
}
