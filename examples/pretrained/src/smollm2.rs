//! SmolLM2-135M, a small Llama. The fields have the names of its published weights.

use crate::language::{Head, Hidden, Ids, LanguageModel, Rows, head_is_tied};
use crate::repository::{Repository, require, size};
use serde_json::{Value, json};
use shapegrad::prelude::*;

const CONTEXT: usize = 8192;
const WIDTH: usize = 576;
const INNER: usize = 1536;
const HEADS: usize = 9;
/// Each three heads of queries share one of keys and values.
const KEY_HEADS: usize = 3;
const KEY_WIDTH: usize = WIDTH / HEADS * KEY_HEADS;
const EPSILON: f64 = 1e-5;

/// The base model, or the one that was tuned on instructions.
#[derive(Params)]
pub struct SmolLm2<D: Device> {
    #[shapegrad(rename = "model.embed_tokens")]
    embed_tokens: Lookup<usize, Const<WIDTH>, f32, D>,
    #[shapegrad(rename = "model.layers")]
    layers: Vec<Layer<D>>,
    #[shapegrad(rename = "model.norm")]
    norm: RmsNorm<WIDTH, f32, D>,
    lm_head: Head<WIDTH, D>,
    rotary: Rotary,
}

#[derive(Params, Build)]
struct Layer<D: Device> {
    input_layernorm: RmsNorm<WIDTH, f32, D>,
    self_attn: Attention<D>,
    post_attention_layernorm: RmsNorm<WIDTH, f32, D>,
    mlp: GatedMlp<D>,
}

#[derive(Params, Build)]
struct Attention<D: Device> {
    q_proj: LinearNoBias<WIDTH, WIDTH, f32, D>,
    k_proj: LinearNoBias<WIDTH, KEY_WIDTH, f32, D>,
    v_proj: LinearNoBias<WIDTH, KEY_WIDTH, f32, D>,
    o_proj: LinearNoBias<WIDTH, WIDTH, f32, D>,
}

#[derive(Params, Build)]
struct GatedMlp<D: Device> {
    gate_proj: LinearNoBias<WIDTH, INNER, f32, D>,
    up_proj: LinearNoBias<WIDTH, INNER, f32, D>,
    down_proj: LinearNoBias<INNER, WIDTH, f32, D>,
}

impl<D: Device> Attention<D> {
    fn attend(
        &self,
        x: Hidden<WIDTH, D>,
        rotary: &Rotary,
        cache: Option<&mut KeyValueCache>,
    ) -> Result<Hidden<WIDTH, D>, Error> {
        let q = rotary.forward(self.q_proj.forward(x.clone()).split_heads::<HEADS>());
        let k = rotary.forward(self.k_proj.forward(x.clone()).split_heads::<KEY_HEADS>());
        let v = self.v_proj.forward(x).split_heads::<KEY_HEADS>();
        let (k, v) = match cache {
            Some(cache) => cache.append(k, v)?,
            None => (k, v),
        };
        Ok(self.o_proj.forward(causal_attention(q, k, v).merge_heads()))
    }
}

impl<D: Device> Module<Hidden<WIDTH, D>> for GatedMlp<D> {
    type Output = Hidden<WIDTH, D>;

    fn try_forward(&self, x: Self::Output) -> Result<Self::Output, Error> {
        let gate = self.gate_proj.try_forward(x.clone())?.silu();
        self.down_proj.try_forward(gate * self.up_proj.try_forward(x)?)
    }
}

impl<D: Device> SmolLm2<D> {
    /// A model with random weights, and a head of its own.
    pub fn new(dev: &D, layers: usize, vocabulary: usize) -> Result<Self, Error> {
        Ok(Self {
            embed_tokens: Lookup::new(dev, (vocabulary, Const))?,
            layers: (0..layers).map(|_| dev.build()).collect(),
            norm: dev.build(),
            lm_head: Dense::new(dev, (Const, vocabulary))?,
            rotary: dev.build(),
        })
    }

    /// The model with the weights in `files`, which become `f32` as they load.
    pub fn pretrained(dev: &D, files: &Repository) -> Result<Self, Error> {
        let config: Value = files.config()?;
        let built_in = json!({
            "num_attention_heads": HEADS,
            "hidden_act": "silu",
            "rms_norm_eps": EPSILON,
            "rope_scaling": null,
        });
        require(&config, built_in)?;
        // Version 5 of transformers moved the rotary settings into an object of their own.
        let rope = config.get("rope_parameters").unwrap_or(&config);
        require(rope, json!({ "rope_type": "default" }))?;

        let layers = size(&config, "num_hidden_layers")?;
        let (vocabulary, tied) = (size(&config, "vocab_size")?, head_is_tied(files)?);
        let (mut model, _) = Safetensors::new().load_new(files.weights()?, || {
            let mut model = Self::new(dev, layers, vocabulary)?;
            if tied {
                model.lm_head.weight = model.embed_tokens.weight.tied();
            }
            Ok(model)
        })?;
        model.rotary.base = rope["rope_theta"].as_f64().ok_or("config.json has no rope_theta")?;
        model.norm.eps = EPSILON;
        for layer in &mut model.layers {
            layer.input_layernorm.eps = EPSILON;
            layer.post_attention_layernorm.eps = EPSILON;
        }
        Ok(model)
    }
}

impl<D: Device> LanguageModel<D> for SmolLm2<D> {
    fn context(&self) -> usize {
        CONTEXT
    }

    fn caches(&self) -> Vec<KeyValueCache> {
        vec![KeyValueCache::default(); self.layers.len()]
    }

    fn features(&self, ids: Ids<D>, caches: &mut [KeyValueCache]) -> Result<Rows<D>, Error> {
        let rotary = self.rotary.at(caches.first().map_or(0, KeyValueCache::len));
        let mut x = self.embed_tokens.try_forward(ids)?;
        for (n, layer) in self.layers.iter().enumerate() {
            let normed = layer.input_layernorm.forward(x.clone());
            x = layer.self_attn.attend(normed, &rotary, caches.get_mut(n))? + x;
            x = layer.mlp.forward(layer.post_attention_layernorm.forward(x.clone())) + x;
        }
        self.norm.forward(x).realize()
    }

    fn head(&self, features: Rows<D>) -> Result<Rows<D>, Error> {
        self.lm_head.try_forward(features)
    }
}
