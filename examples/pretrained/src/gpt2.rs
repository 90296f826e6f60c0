//! GPT-2. The fields have the names of its published weights.

use crate::hub::{Repository, contents, require};
use crate::text::{Hidden, Ids, LanguageModel, tied_head};
use serde_json::json;
use shapegrad::prelude::*;

const VOCABULARY: usize = 50257;
const CONTEXT: usize = 1024;
const WIDTH: usize = 768;
const HEADS: usize = 12;

/// GPT-2 has 12 layers, and DistilGPT-2 has 6.
#[derive(Params, Build)]
pub struct Gpt2<const LAYERS: usize, D: Device> {
    wte: Embedding<VOCABULARY, WIDTH, f32, D>,
    wpe: Embedding<CONTEXT, WIDTH, f32, D>,
    h: [Block<D>; LAYERS],
    ln_f: LayerNorm<WIDTH, f32, D>,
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
        cache: &mut KeyValueCache,
    ) -> Result<Hidden<WIDTH, D>, Error> {
        let [q, k, v] = self.c_attn.forward(x).chunk::<-1, 3>().map(|x| x.split_heads::<HEADS>());
        let (k, v) = cache.append(k, v)?;
        Ok(self.c_proj.forward(causal_attention(q, k, v).merge_heads()))
    }
}

impl<const LAYERS: usize, D: Device> Gpt2<LAYERS, D> {
    /// The model with the weights in `files`.
    pub fn pretrained(dev: &D, files: &Repository) -> Result<Self, Error> {
        let built_in = json!({
            "n_head": HEADS,
            "activation_function": "gelu_new",
            "layer_norm_epsilon": 1e-5,
            "scale_attn_weights": true,
            "scale_attn_by_inverse_layer_idx": false,
            "tie_word_embeddings": true,
        });
        require(&files.config()?, built_in)?;

        // Some files were saved from the model with its head, and some from the model inside it.
        let path = files.weights()?;
        let nested = contents(&path)?.extra.iter().any(|name| name.starts_with("transformer."));
        let mut model: Self = dev.build();
        Safetensors::new()
            .prefix(if nested { "transformer" } else { "" })
            .transpose(|path| path.contains(".c_")) // these layers are stored as [in, out]
            .ignore(|name| name.ends_with(".attn.bias") || name.ends_with(".masked_bias")) // masks
            .load(&mut model, path)?;
        Ok(model)
    }
}

impl<const LAYERS: usize, D: Device> LanguageModel<D> for Gpt2<LAYERS, D> {
    fn context(&self) -> usize {
        CONTEXT
    }

    fn caches(&self) -> Vec<KeyValueCache> {
        vec![KeyValueCache::default(); LAYERS]
    }

    fn predict(
        &self,
        ids: Ids<D>,
        caches: &mut [KeyValueCache],
    ) -> Result<Tensor<(usize,), f32, D>, Error> {
        let seen = caches[0].len();
        let positions = self.wpe.weight.clone().slice::<0>(seen..seen + ids.dims()[1]);
        let mut x = self.wte.try_forward(ids)? + positions;
        for (block, cache) in self.h.iter().zip(caches) {
            x = block.attn.attend(block.ln_1.forward(x.clone()), cache)? + x;
            x = block.mlp.forward(block.ln_2.forward(x.clone())) + x;
        }
        tied_head(self.ln_f.forward(x), &self.wte)
    }
}
