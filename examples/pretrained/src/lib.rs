//! GPT-2, SmolLM2 and ResNet-18 as statically typed models that load their published weights.

pub mod gpt2;
pub mod hub;
pub mod picture;
pub mod resnet;
pub mod smollm2;
pub mod text;
