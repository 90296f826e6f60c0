//! GPT-2, SmolLM2, BERT, Whisper and ResNet-18 as models that load their published weights.

pub mod batcher;
pub mod bert;
pub mod classifier;
pub mod gpt2;
mod hub;
pub mod language;
pub mod picture;
pub mod repository;
pub mod resnet;
pub mod sentences;
pub mod smollm2;
pub mod sound;
pub mod spectrogram;
pub mod table;
pub mod text;
pub mod transcriber;
pub mod tuning;
pub mod whisper;
