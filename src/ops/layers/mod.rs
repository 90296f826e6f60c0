//! The ops behind the layers and losses.

pub mod attention;
mod ceil_mode;
pub mod conv;
pub mod dropout;
pub mod grid_sample;
pub mod loss;
pub mod norm;
pub mod pool;
pub mod recurrent;
mod resample;
pub mod resize;
pub mod rotary;
pub mod shuffle;
pub mod volumes;
mod windows;
