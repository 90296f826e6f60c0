//! BERT. Every size comes from `config.json`, so one type serves MiniLM and bert-base alike.

use crate::repository::{Repository, has_tensor, require};
use serde::Deserialize;
use serde_json::json;
use shapegrad::prelude::*;

/// `[batch, length]` token ids, or a mask that is 1 for a token and 0 for padding.
pub type Ids<T = NoneTape> = Tensor<(usize, usize), i64, Cpu, T>;
/// `[batch, length, width]`
pub type Hidden<T = NoneTape> = Tensor<(usize, usize, usize), f32, Cpu, T>;

/// The part of `config.json` that describes the network.
#[derive(Clone, Debug, Deserialize)]
pub struct Config {
    pub vocab_size: usize,
    pub hidden_size: usize,
    pub intermediate_size: usize,
    pub num_hidden_layers: usize,
    pub num_attention_heads: usize,
    pub max_position_embeddings: usize,
    pub type_vocab_size: usize,
    #[serde(default = "usual_epsilon")]
    pub layer_norm_eps: f64,
    pub hidden_dropout_prob: f64,
    pub attention_probs_dropout_prob: f64,
    pub classifier_dropout: Option<f64>,
}

fn usual_epsilon() -> f64 {
    1e-12
}

impl Config {
    /// That of the model in `files`.
    pub fn of(files: &Repository) -> Result<Self, Error> {
        let built_in = json!({
            "model_type": "bert",
            "hidden_act": "gelu",
            "position_embedding_type": "absolute",
            "is_decoder": false,
        });
        require(&files.config()?, built_in)?;
        let config: Self = files.config()?;
        let (width, heads) = (config.hidden_size, config.num_attention_heads);
        if width.checked_rem(heads) != Some(0) {
            Err(format!("config.json's width of {width} does not divide into {heads} heads"))?;
        }
        Ok(config)
    }

    fn norm(&self, dev: &Cpu) -> Result<RowNorm<usize>, Error> {
        let mut norm = RowNorm::new(dev, self.hidden_size)?;
        norm.eps = self.layer_norm_eps;
        Ok(norm)
    }
}

/// From ids and their mask to features for each token. Each row is one text, of token type 0.
#[derive(Clone, Params)]
pub struct Bert {
    embeddings: Embeddings,
    #[shapegrad(rename = "encoder.layer")]
    layers: Vec<Layer>,
}

#[derive(Clone, Params)]
struct Embeddings {
    word_embeddings: Lookup<usize, usize>,
    position_embeddings: Lookup<usize, usize>,
    token_type_embeddings: Lookup<usize, usize>,
    #[shapegrad(rename = "LayerNorm")]
    norm: RowNorm<usize>,
    dropout: Dropout,
}

#[derive(Clone, Params)]
struct Layer {
    #[shapegrad(rename = "attention.self")]
    attention: Attention,
    #[shapegrad(rename = "attention.output")]
    attention_output: AddAndNorm,
    #[shapegrad(rename = "intermediate.dense")]
    intermediate: Dense<usize, usize>,
    output: AddAndNorm,
}

#[derive(Clone, Params)]
struct Attention {
    query: Dense<usize, usize>,
    key: Dense<usize, usize>,
    value: Dense<usize, usize>,
    dropout: Dropout,
    #[shapegrad(skip)]
    heads: usize,
}

/// What ends each half of a layer.
#[derive(Clone, Params)]
struct AddAndNorm {
    dense: Dense<usize, usize>,
    dropout: Dropout,
    #[shapegrad(rename = "LayerNorm")]
    norm: RowNorm<usize>,
}

impl Embeddings {
    fn new(dev: &Cpu, config: &Config) -> Result<Self, Error> {
        let table = |rows| Lookup::new(dev, (rows, config.hidden_size));
        Ok(Self {
            word_embeddings: table(config.vocab_size)?,
            position_embeddings: table(config.max_position_embeddings)?,
            token_type_embeddings: table(config.type_vocab_size)?,
            norm: config.norm(dev)?,
            dropout: Dropout::new(dev, config.hidden_dropout_prob)?,
        })
    }

    fn embed<T: Tape>(&self, ids: Ids<T>) -> Result<Hidden<T>, Error> {
        let (dev, length) = (ids.device(), ids.dims()[1]);
        let positions = dev.arange_shaped::<_, i64>((length,))?.trace_as::<T>();
        let first_type = dev.zeros::<Rank0, i64>().trace_as::<T>();
        let x = self.word_embeddings.try_forward(ids)?
            + self.token_type_embeddings.try_forward(first_type)?
            + self.position_embeddings.try_forward(positions)?;
        (&self.norm, &self.dropout).try_forward(x)
    }
}

impl Attention {
    fn new(dev: &Cpu, config: &Config) -> Result<Self, Error> {
        let square = || Dense::new(dev, (config.hidden_size, config.hidden_size));
        Ok(Self {
            query: square()?,
            key: square()?,
            value: square()?,
            dropout: Dropout::new(dev, config.attention_probs_dropout_prob)?,
            heads: config.num_attention_heads,
        })
    }

    fn attend<T: Tape>(&self, x: &Hidden<T>, padding: &Tensor<(usize, usize), bool>) -> Hidden<T> {
        let [q, k, v] = [&self.query, &self.key, &self.value]
            .map(|projection| projection.forward(x.clone()).split_heads_shaped(self.heads));
        let options = AttentionOptions::default().padding(padding).dropout(&self.dropout);
        attention_with(q, k, v, options).merge_heads()
    }
}

impl AddAndNorm {
    fn new(dev: &Cpu, config: &Config, inputs: usize) -> Result<Self, Error> {
        Ok(Self {
            dense: Dense::new(dev, (inputs, config.hidden_size))?,
            dropout: Dropout::new(dev, config.hidden_dropout_prob)?,
            norm: config.norm(dev)?,
        })
    }

    fn add<T: Tape>(&self, update: Hidden<T>, x: Hidden<T>) -> Hidden<T> {
        self.norm.forward((&self.dense, &self.dropout).forward(update) + x)
    }
}

impl Layer {
    fn new(dev: &Cpu, config: &Config) -> Result<Self, Error> {
        Ok(Self {
            attention: Attention::new(dev, config)?,
            attention_output: AddAndNorm::new(dev, config, config.hidden_size)?,
            intermediate: Dense::new(dev, (config.hidden_size, config.intermediate_size))?,
            output: AddAndNorm::new(dev, config, config.intermediate_size)?,
        })
    }
}

impl Bert {
    /// A model with random weights.
    pub fn new(dev: &Cpu, config: &Config) -> Result<Self, Error> {
        let layers = (0..config.num_hidden_layers).map(|_| Layer::new(dev, config));
        Ok(Self {
            embeddings: Embeddings::new(dev, config)?,
            layers: layers.collect::<Result<_, _>>()?,
        })
    }

    /// How `files` stores the encoder: alone, or beside the head for some task.
    pub(crate) fn layout(files: &Repository) -> Result<Safetensors, Error> {
        let path = files.weights()?;
        let nested = has_tensor(&path, |name| name.starts_with("bert."))?;
        let layout = Safetensors::new()
            .prefix(if nested { "bert" } else { "" })
            .ignore(|name| name.contains("pooler.") || name.ends_with(".position_ids"));
        // Google's own files have the names that TensorFlow gave a norm's parameters.
        Ok(match has_tensor(&path, |name| name.ends_with("LayerNorm.gamma"))? {
            true => layout.rename(|path| {
                path.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")
            }),
            false => layout,
        })
    }

    /// The model with the weights in `files`.
    pub fn pretrained(dev: &Cpu, files: &Repository) -> Result<Self, Error> {
        let config = Config::of(files)?;
        Ok(Self::layout(files)?.load_new(files.weights()?, || Self::new(dev, &config))?.0)
    }
}

impl<T: Tape> Module<(Ids<T>, Ids)> for Bert {
    type Output = Hidden<T>;

    fn try_forward(&self, (ids, mask): (Ids<T>, Ids)) -> Result<Hidden<T>, Error> {
        let padding = mask.eq(0);
        let mut x = self.embeddings.embed(ids)?;
        for layer in &self.layers {
            x = layer.attention_output.add(layer.attention.attend(&x, &padding), x);
            x = layer.output.add(layer.intermediate.forward(x.clone()).gelu(), x);
        }
        Ok(x)
    }
}
