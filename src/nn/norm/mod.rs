//! The normalisation layers. Each starts with a weight of ones and a bias of zeros.

mod batch;
mod group;
mod row;

pub use batch::{BatchNorm, BatchNorm1d, BatchNorm2d};
pub use group::{GroupNorm, GroupedNorm};
pub use row::{LayerNorm, LayerNormNoBias, RmsNorm, RowNorm};

/// PyTorch's default, for every norm that centres.
const EPSILON: f64 = 1e-5;
