//! Embeddings, attention, transformers and recurrent layers.
