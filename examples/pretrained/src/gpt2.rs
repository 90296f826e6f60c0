//! GPT-2. The fields have the names of its published weights.

use crate::language::{Head, Hidden, Ids, LanguageModel, Rows, head_is_tied};
use crate::repository::{Repository, has_tensor, require, size};
use serde_json::{Value, json};
use shapegrad::prelude::*;

const CONTEXT: usize = 1024;
const WIDTH: usize = 768;
const HEADS: usize = 12;

/// GPT-2 has 12 layers, and DistilGPT-2 has 6. Fine-tuning often adds tokens to the vocabulary.
#[derive(Params)]
pub struct Gpt2<D: Device> {
    wte: Lookup<usize, Const<WIDTH>, f32, D>,
    wpe: Embedding<CONTEXT, WIDTH, f32, D>,
    h: Vec<Block<D>>,
    ln_f: LayerNorm<WIDTH, f32, D>,
    lm_head: Head<WIDTH, D>,
}

#[derive(Params, Build)]
struct Block<D: Device> {
    ln_1: LayerNorm<WIDTH, f32, D>,
    attn: Attention<D>,
    ln_2: LayerNorm<WIDTH, f32, D>,
    mlp: Mlp<D>,
}

#[derive(Params, Build)]
struct Attention<D: Device> {
    c_attn: Dense<Const<WIDTH>, Scaled<3, WIDTH>, f32, D>,
    c_proj: Linear<WIDTH, WIDTH, f32, D>,
}

#[derive(Params, Build, Sequential)]
struct Mlp<D: Device> {
    c_fc: Linear<WIDTH, { 4 * WIDTH }, f32, D>,
    activation: GeluTanh,
    c_proj: Linear<{ 4 * WIDTH }, WIDTH, f32, D>,
}

impl<D: Device> Attention<D> {
    fn attend(
        &self,
        x: Hidden<WIDTH, D>,
        cache: Option<&mut KeyValueCache>,
    ) -> Result<Hidden<WIDTH, D>, Error> {
        let [q, k, v] = self.c_attn.forward(x).chunk::<-1, 3>().map(|x| x.split_heads::<HEADS>());
        let (k, v) = match cache {
            Some(cache) => cache.append(k, v)?,
            None => (k, v),
        };
        Ok(self.c_proj.forward(causal_attention(q, k, v).merge_heads()))
    }
}

impl<D: Device> Gpt2<D> {
    /// A model with random weights, and a head of its own.
    pub fn new(dev: &D, layers: usize, vocabulary: usize) -> Result<Self, Error> {
        Ok(Self {
            wte: Lookup::new(dev, (vocabulary, Const))?,
            wpe: dev.build(),
            h: (0..layers).map(|_| dev.build()).collect(),
            ln_f: dev.build(),
            lm_head: Dense::new(dev, (Const, vocabulary))?,
        })
    }

    /// How transformers stores the weights, with `prefix` before the names of all but the head's.
    pub fn layout(prefix: &'static str) -> Safetensors {
        Safetensors::new()
            .rename(move |path| {
                if path == "lm_head.weight" { "" } else { prefix }.to_owned() + path
            })
            .transpose(|path| path.contains(".c_")) // these layers are stored as [in, out]
            .ignore(|name| name.ends_with(".attn.bias") || name.ends_with(".masked_bias")) // masks
    }

    /// The model with the weights in `files`.
    pub fn pretrained(dev: &D, files: &Repository) -> Result<Self, Error> {
        let config: Value = files.config()?;
        let built_in = json!({
            "n_head": HEADS,
            "activation_function": "gelu_new",
            "layer_norm_epsilon": 1e-5,
            "scale_attn_weights": true,
            "scale_attn_by_inverse_layer_idx": false,
        });
        require(&config, built_in)?;

        let (layers, vocabulary) = (size(&config, "n_layer")?, size(&config, "vocab_size")?);
        let tied = head_is_tied(files)?;
        let build = || {
            let mut model = Self::new(dev, layers, vocabulary)?;
            if tied {
                model.lm_head.weight = model.wte.weight.tied();
            }
            Ok(model)
        };
        // Some files were saved from the model with its head, and some from the model inside it.
        let path = files.weights()?;
        let nested = has_tensor(&path, |name| name.starts_with("transformer."))?;
        Ok(Self::layout(if nested { "transformer." } else { "" }).load_new(path, build)?.0)
    }
}

impl<D: Device> LanguageModel<D> for Gpt2<D> {
    fn context(&self) -> usize {
        CONTEXT
    }

    fn caches(&self) -> Vec<KeyValueCache> {
        vec![KeyValueCache::default(); self.h.len()]
    }

    fn features(&self, ids: Ids<D>, caches: &mut [KeyValueCache]) -> Result<Rows<D>, Error> {
        let seen = caches.first().map_or(0, KeyValueCache::len);
        let positions = self.wpe.weight.clone().slice::<0>(seen..seen + ids.dims()[1]);
        let mut x = self.wte.try_forward(ids)? + positions;
        for (n, block) in self.h.iter().enumerate() {
            x = block.attn.attend(block.ln_1.forward(x.clone()), caches.get_mut(n))? + x;
            x = block.mlp.forward(block.ln_2.forward(x.clone())) + x;
        }
        self.ln_f.forward(x).realize()
    }

    fn head(&self, features: Rows<D>) -> Result<Rows<D>, Error> {
        self.lm_head.try_forward(features)
    }
}
