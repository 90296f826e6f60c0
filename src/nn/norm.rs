//! Normalisation layers.
