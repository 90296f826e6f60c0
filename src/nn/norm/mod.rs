//! The normalisation layers. A weight starts as ones, and a bias as zeros.

mod batch;
mod group;
mod instance;
mod row;

pub use batch::{BatchNorm, BatchNorm1d, BatchNorm2d, BatchNorm3d};
pub use group::{GroupNorm, GroupedNorm};
pub use instance::{InstanceNorm, InstanceNorm1d, InstanceNorm2d, InstanceNorm3d};
pub use row::{LayerNorm, LayerNormNoBias, RmsNorm, RowNorm};

/// PyTorch's default, for every norm that centres.
const EPSILON: f64 = 1e-5;
