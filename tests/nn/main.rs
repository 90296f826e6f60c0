//! The layers for images, the basic layers and the losses: their types, settings and errors.
//! Their numbers are checked against PyTorch in `reference`, and by differences in `op_table`.

mod architectures;
mod basic;
#[path = "../common/mod.rs"]
mod common;
mod images;
mod losses;

use common::{assert_close, assert_fails, assert_panics, paths};
use shapegrad::prelude::*;

#[track_caller]
fn close(found: &[f64], expected: &[f64]) {
    assert_close(found, expected, 1e-10);
}
