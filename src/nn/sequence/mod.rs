//! Layers for sequences, which are `[batch, length, width]`.

mod attention;
mod cache;
mod embedding;
mod rotary;

pub use attention::{attention, causal_attention, masked_attention};
pub use cache::KeyValueCache;
pub use embedding::{Embedding, Lookup};
pub use rotary::Rotary;
