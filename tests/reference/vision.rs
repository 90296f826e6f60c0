//! The cases for convolution, pooling, resizing, PReLU and the losses.

use super::Call;
use crate::erased::Any;
use shapegrad::prelude::*;

/// The result of `call`, if its op is one of these.
pub fn apply<E: Float>(_call: &Call<E>) -> Option<Any> {
    None
}
