//! Layers for sequences.

mod attention;
mod cache;
mod cache_buffer;
mod embedding;
mod multi_head;
mod options;
mod recurrent;
mod rotary;
mod stacked;
mod transformer;

pub use attention::{attention, attention_with, causal_attention, masked_attention};
pub use cache::KeyValueCache;
pub use embedding::{Embedding, Lookup};
pub use multi_head::{
    GroupedQueryAttention, MultiHead, MultiHeadAttention, MultiHeadAttentionNoBias,
};
pub use options::AttentionOptions;
pub use recurrent::{Gru, GruCell, Lstm, LstmCell, Recurrent, RecurrentCell};
pub use rotary::Rotary;
pub use stacked::{BiGru, BiLstm, Directions, StackedGru, StackedLstm, StackedRecurrent};
pub use transformer::{
    DecoderBlock, EncoderBlock, FeedForward, TransformerDecoderLayer, TransformerEncoderLayer,
};

/// `[batch, length, width]`
type Steps<B, L, C, E, D, T> = crate::tensor::Tensor<(B, L, C), E, D, T>;
