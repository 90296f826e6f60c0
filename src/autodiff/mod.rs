//! The tape, the reverse sweep, and the gradients that it leaves.
//!
//! An op on traced values records a node: the edges to its inputs, the arrays that its derivative
//! needs, and a closure. A traced value points at its node, so the tape is a shared graph and there
//! is no global state. This layer knows no op but the add that accumulates gradients.

mod anomaly;
mod context;
mod gradients;
mod graph;
mod identity;
mod record;
mod sweep;
mod var;

pub use anomaly::detect_anomaly;
pub use context::Context;
pub use gradients::Gradients;
pub use graph::Edge;
pub use identity::{Id, IdMap, IdSet};
pub use record::{Record, Save};
pub use sweep::{Found, Goal, Order, sweep};
pub use var::{Var, share_tape};
