//! What surrounds a training loop: a summary of the model, progress, metrics and their plot.

mod history;
mod metrics;
mod monitor;
mod plot;
mod summary;

pub use monitor::Monitor;
pub use summary::Summary;
