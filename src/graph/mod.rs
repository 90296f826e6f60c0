//! A step as data: recorded at the door, improved by passes, and replayed.
//!
//! The door lies below the tape, so a [`Graph`] has the backward pass and the optimizer's update as
//! ordinary kernel calls.
//!
//! | file | job |
//! | --- | --- |
//! | `recorded.rs` | the graph, and whether two are the same |
//! | `recorder.rs` | makes one by watching the door |
//! | `host.rs` | what a step does besides kernels: counts, rates, draws and callbacks |
//! | `hooks.rs` | how later layers tell the recorder of those |
//! | `summary.rs` | what an op means, for a graph that is to serve every size |
//! | `program.rs`, `passes/` | the graph's work as a list of tasks, and the passes over that |
//! | `replay.rs` | runs the result |
//! | `sample.rs`, `batch/` | `vmap`: records one sample, and runs that graph on the whole batch |

mod batch;
pub mod hooks;
mod host;
mod passes;
mod program;
mod recorded;
mod recorder;
mod replay;
mod sample;
mod step;
mod summary;

pub use batch::Join;
pub use host::{Counter, Lent};
#[cfg(feature = "onnx")]
pub use recorded::{Action, Source};
pub use recorded::{Difference, Graph};
pub use recorder::{Draw, Recorder, Refusal};
pub use replay::Replay;
pub use sample::Sample;
pub use step::KernelInfo;
pub use summary::Summary;
