//! The ops behind the layers and losses.

pub mod attention;
pub mod conv;
pub mod dropout;
pub mod loss;
pub mod norm;
pub mod pool;
pub mod recurrent;
mod resample;
pub mod resize;
pub mod rotary;
mod windows;
