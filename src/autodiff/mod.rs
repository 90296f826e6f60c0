//! The tape, the reverse sweep, and the gradients that it leaves.
//!
//! An op on traced values records a node: the edges to its inputs, the arrays that its derivative
//! needs, and a closure. A traced value points at its node, so the tape is a shared graph and there
//! is no global state. This layer knows no op but the add and the cast that sum gradients.
//!
//! Each file imports only from those declared before it, with one exception that the types force:
//! a value points at a node, whose closure takes values, so `graph` names its closure's arguments.

// What a value is.
mod identity;

mod lineage;

mod graph;

mod origin;

mod var;

mod parameter;

// The forward pass.
mod rules;

mod anomaly;

mod context;

mod boundary;

mod record;

mod tracing;

mod stand_in;

// The backward pass.
mod sums;

mod plan;

mod gradients;

mod sweep;

mod nested;

mod scaled;

pub use anomaly::{detect_anomaly, is_watching_for_anomalies};
pub use boundary::Boundary;
pub use context::{Context, Pass};
pub use gradients::{Gradients, Swept};
pub use graph::{Edge, Form};
pub use identity::{Detached, Id, IdMap, IdSet, oldest_first};
pub use origin::Origin;
pub use plan::Goal;
pub use record::{Record, Save};
pub use sweep::sweep;
pub use tracing::share_tape;
pub use var::Var;
