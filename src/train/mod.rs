//! What surrounds a training loop: its progress, its metrics and their plot.

mod metrics;
mod monitor;
mod plot;

pub use monitor::Monitor;
