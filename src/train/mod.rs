//! What surrounds a training loop: a summary of the model, progress, metrics and their plot.

#[cfg(not(target_arch = "wasm32"))]
mod bar;
mod curve;
#[cfg(target_arch = "wasm32")]
mod headless;
mod history;
mod metrics;
mod monitor;
#[cfg(not(target_arch = "wasm32"))]
mod plot;
mod summary;

pub use monitor::Monitor;
pub use summary::Summary;
