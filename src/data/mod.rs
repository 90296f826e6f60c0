//! Datasets, and the batches that a training loop draws from them.

mod batches;
mod dataset;
mod order;
mod prefetch;

pub use batches::Batches;
pub use dataset::{Dataset, Subset};
