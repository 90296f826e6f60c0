//! Whisper, from the stock transformer blocks. Every size comes from `config.json`.

use crate::repository::{Repository, require};
use crate::spectrogram::Spectrogram;
use serde::Deserialize;
use serde_json::json;
use shapegrad::prelude::*;

/// `[1, length, width]`
pub type Hidden = Tensor<(One, usize, usize)>;
/// One block's caches: for the tokens so far, and for the sound.
pub type Caches = [KeyValueCache; 2];

/// The part of `config.json` that describes the network.
#[derive(Clone, Debug, Deserialize)]
pub struct Config {
    pub vocab_size: usize,
    pub num_mel_bins: usize,
    pub d_model: usize,
    pub encoder_layers: usize,
    pub encoder_attention_heads: usize,
    pub encoder_ffn_dim: usize,
    pub decoder_layers: usize,
    pub decoder_attention_heads: usize,
    pub decoder_ffn_dim: usize,
    pub max_source_positions: usize,
    pub max_target_positions: usize,
}

/// From a spectrogram, and the tokens so far, to the next token's logits.
#[derive(Params)]
pub struct Whisper {
    /// Reads the sound, once.
    pub encoder: Encoder,
    /// Writes the text, a token at a time.
    pub decoder: Decoder,
}

/// The first half of a [`Whisper`].
#[derive(Params)]
pub struct Encoder {
    conv1: Convolution<usize, usize, (ConstWindow<3, 1, 1>,)>,
    conv2: Convolution<usize, usize, (ConstWindow<3, 2, 1>,)>,
    embed_positions: Lookup<usize, usize>,
    layers: Vec<EncoderBlock<usize, usize, usize, Gelu>>,
    layer_norm: RowNorm<usize>,
}

/// The second half of a [`Whisper`].
#[derive(Params)]
pub struct Decoder {
    embed_tokens: Lookup<usize, usize>,
    embed_positions: Lookup<usize, usize>,
    layers: Vec<DecoderBlock<usize, usize, usize, Gelu>>,
    layer_norm: RowNorm<usize>,
}

impl Encoder {
    fn new(dev: &Cpu, config: &Config) -> Result<Self, Error> {
        let width = config.d_model;
        let block = |_| {
            let sizes = (width, config.encoder_attention_heads, config.encoder_ffn_dim);
            let mut block = EncoderBlock::new(dev, sizes)?;
            block.norm_first = true;
            Ok(block)
        };
        Ok(Self {
            conv1: Convolution::new(dev, (config.num_mel_bins, width))?,
            conv2: Convolution::new(dev, (width, width))?,
            embed_positions: Lookup::new(dev, (config.max_source_positions, width))?,
            layers: (0..config.encoder_layers).map(block).collect::<Result<_, Error>>()?,
            layer_norm: RowNorm::new(dev, width)?,
        })
    }

    /// How many bands it takes.
    pub fn bands(&self) -> usize {
        self.conv1.weight.dims()[1]
    }

    /// Features for each pair of frames.
    pub fn encode(&self, sound: Spectrogram) -> Result<Hidden, Error> {
        let x = (&self.conv1, Gelu, &self.conv2, Gelu).try_forward(sound)?.transpose::<0, 1>();
        let x = (x + &self.embed_positions.weight).unsqueeze::<0>();
        (&self.layers, &self.layer_norm).try_forward(x)
    }
}

impl Decoder {
    fn new(dev: &Cpu, config: &Config) -> Result<Self, Error> {
        let width = config.d_model;
        let block = |_| {
            let sizes = (width, config.decoder_attention_heads, config.decoder_ffn_dim);
            let mut block = DecoderBlock::new(dev, sizes)?;
            block.norm_first = true;
            block.self_attn.causal = true;
            Ok(block)
        };
        Ok(Self {
            embed_tokens: Lookup::new(dev, (config.vocab_size, width))?,
            embed_positions: Lookup::new(dev, (config.max_target_positions, width))?,
            layers: (0..config.decoder_layers).map(block).collect::<Result<_, Error>>()?,
            layer_norm: RowNorm::new(dev, width)?,
        })
    }

    /// The most tokens that it can attend to.
    pub fn context(&self) -> usize {
        self.embed_positions.weight.dims()[0]
    }

    /// Empty caches for each block.
    pub fn caches(&self) -> Vec<Caches> {
        vec![Caches::default(); self.layers.len()]
    }

    /// The logits of the token after `ids`, which follow what `caches` hold and are added to them.
    pub fn predict(
        &self,
        sound: &Hidden,
        ids: &[i64],
        caches: &mut [Caches],
    ) -> Result<Tensor<(usize,)>, Error> {
        let seen = caches.first().map_or(0, |[text, _]| text.len());
        let positions = self.embed_positions.weight.clone().slice::<0>(seen..seen + ids.len());
        let tokens = sound.device().tensor_from_slice(ids, (One, ids.len()))?;
        let mut x = self.embed_tokens.try_forward(tokens)? + positions;
        for (block, caches) in self.layers.iter().zip(caches) {
            let [own, other] = caches.each_mut().map(|it| AttentionOptions::default().cache(it));
            x = block.try_forward((x, sound.clone(), own, other))?;
        }
        let last = self.layer_norm.try_forward(x.select::<1>(ids.len() - 1))?;
        // The head is the embedding, transposed.
        Ok(last.matmul(self.embed_tokens.weight.clone().transpose::<0, 1>()).squeeze::<0>())
    }
}

impl Whisper {
    /// A model with random weights.
    pub fn new(dev: &Cpu, config: &Config) -> Result<Self, Error> {
        Ok(Self { encoder: Encoder::new(dev, config)?, decoder: Decoder::new(dev, config)? })
    }

    /// How transformers stores the weights. Its keys have no bias, so ours stays zero.
    pub fn layout() -> Safetensors {
        let rename = |path: &str| {
            let second_norm = match path.starts_with("encoder.") {
                true => ".final_layer_norm.",
                false => ".encoder_attn_layer_norm.",
            };
            let names = [
                (".multihead_attn.", ".encoder_attn."),
                (".linear", ".fc"),
                (".norm1.", ".self_attn_layer_norm."),
                (".norm2.", second_norm),
                (".norm3.", ".final_layer_norm."),
            ];
            names.iter().fold(format!("model.{path}"), |path, (ours, its)| path.replace(ours, its))
        };
        let is_stored = |param: &ParamInfo| !param.path.ends_with("k_proj.bias");
        Safetensors::new().separate_qkv().rename(rename).only(is_stored)
    }

    /// The model with the weights in `files`.
    pub fn pretrained(dev: &Cpu, files: &Repository) -> Result<Self, Error> {
        let built_in = json!({
            "model_type": "whisper",
            "activation_function": "gelu",
            "scale_embedding": false,
            "tie_word_embeddings": true,
            "max_source_positions": 1500,
        });
        require(&files.config()?, built_in)?;
        let config: Config = files.config()?;
        Ok(Self::layout().load_new(files.weights()?, || Self::new(dev, &config))?.0)
    }
}
