//! The cases again, through `Value`.

use super::Call;
use crate::erased::Any;
use shapegrad::prelude::*;

/// The result of `call`, if `Value` has its op.
pub fn apply<E: Float>(_call: &Call<E>) -> Option<Any> {
    None
}
