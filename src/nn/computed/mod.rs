//! Models whose weights are computed from other tensors in each pass.
//!
//! Each wrapper runs a copy of its model that has stand-ins for those weights, so it serves any
//! layer. It knows a weight by its position among the model's tensors, which a copy keeps.

#[macro_use]
mod wrapper;

mod lora;
mod spectral_norm;
mod weight_norm;

pub use lora::{Lora, LoraConfig};
pub use spectral_norm::SpectralNorm;
pub use weight_norm::WeightNorm;
