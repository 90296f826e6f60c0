//! Making, reading, converting and printing tensors, and the edges of the ops on them.

#[path = "../common/mod.rs"]
mod common;
mod distributions;
mod elements;
mod geometry;
mod making;
mod ops;
mod printing;
mod routing;
mod sampling;

use common::{assert_close, assert_fails, assert_panics};
use shapegrad::prelude::*;
