//! The rows for norms, embeddings, attention and recurrent layers.

use super::table::Table;
use shapegrad::prelude::*;

pub fn rows<E: Float>(_table: &mut Table<E>) {}
