//! Connectionist temporal classification.

use super::promotion::{as_float, require};
use super::{Value, ValueKind};
use crate::ops::layers::loss::{Ctc, Reduce};

impl Value {
    /// Each sequence's loss, as [`Ctc::each`] gives it, for these log-probabilities.
    #[track_caller]
    pub fn ctc_loss(
        self,
        targets: impl Into<Value>,
        input_lengths: impl Into<Value>,
        target_lengths: impl Into<Value>,
        options: Ctc,
    ) -> Value {
        let operands = [self, targets.into(), input_lengths.into(), target_lengths.into()];
        Self::combine("ctc_loss", operands, |[x, integers @ ..]| {
            for (role, leaf) in ["targets", "input lengths", "target lengths"].iter().zip(&integers)
            {
                require("ctc_loss", role, ValueKind::Int, &leaf.var)?;
            }
            options.run(as_float(x.var), integers.map(|leaf| leaf.var), Reduce::Each)
        })
    }
}
