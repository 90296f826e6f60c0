//! GPT-2, SmolLM2 and ResNet-18 as statically typed models that load their published weights.

pub mod gpt2;
mod hub;
pub mod language;
pub mod picture;
pub mod repository;
pub mod resnet;
pub mod smollm2;
pub mod table;
pub mod text;
