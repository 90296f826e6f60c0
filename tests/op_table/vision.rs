//! The rows for convolution, pooling, resizing, the basic layers and the losses.

use super::table::Table;
use shapegrad::prelude::*;

pub fn rows<E: Float>(_table: &mut Table<E>) {}
