//! The rotary position embedding, as a layer.

use crate::autodiff::Var;
use crate::element::Float;
use crate::error::Error;
use crate::module::Module;
use crate::ops::layers::rotary::{Table, rotary};
use crate::shape::{HasAxis, assertions};
use crate::tensor::{Device, Tape, Tensor};
use std::sync::{Arc, Mutex, PoisonError};

/// Marks the positions of `[.., length, width]` queries or keys by turning pairs of features.
///
/// At position `p`, pair `i` turns by the angle `(offset + p) / base^(2i / width)`, which is worked
/// out in `f64` whatever the element type. The width must be even. There are no parameters.
///
/// ```
/// # use shapegrad::prelude::*;
/// let x = Cpu::default().tensor([[1.0f32, 0.0]]);
/// let turned = Rotary::default().at(1).forward(x).array();
/// assert!((turned[0][1] - 1f32.sin()).abs() < 1e-6);
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rotary {
    /// Sets the longest wavelength; 10,000 by default.
    pub base: f64,
    /// Whether pair `i` is features `2i` and `2i + 1`, as in GPT-J. By default it is features `i`
    /// and `i + width / 2`, as in Llama's Hugging Face weights.
    pub interleaved: bool,
    /// The position of the first row; 0 by default.
    pub offset: usize,
    /// The sines and cosines last used, which clones share.
    table: Arc<Mutex<Option<Table>>>,
}

impl Rotary {
    /// A layer with this base, that pairs the two halves of the width.
    pub fn new(base: f64) -> Self {
        Self { base, interleaved: false, offset: 0, table: Arc::default() }
    }

    /// A cheap copy whose first position is `offset`, such as the length of a
    /// [`KeyValueCache`](super::KeyValueCache).
    pub fn at(&self, offset: usize) -> Self {
        Self { offset, ..self.clone() }
    }

    pub(crate) fn run(&self, x: Var) -> Result<Var, Error> {
        let mut table = self.table.lock().unwrap_or_else(PoisonError::into_inner);
        rotary(x, self.offset, self.base, self.interleaved, &mut table)
    }
}

impl Default for Rotary {
    fn default() -> Self {
        Self::new(10_000.0)
    }
}

crate::non_trainable_module!(Rotary);

impl<S: HasAxis<-2>, E: Float, D: Device, T: Tape> Module<Tensor<S, E, D, T>> for Rotary {
    type Output = Tensor<S, E, D, T>;

    fn try_forward(&self, x: Self::Output) -> Result<Self::Output, Error> {
        const {
            let message = "rotary: a width of # cannot be split into groups of #";
            assertions::divisible(message, S::SIZES[S::INDEX + 1], 2);
        }
        x.try_apply(|x| self.run(x))
    }
}
