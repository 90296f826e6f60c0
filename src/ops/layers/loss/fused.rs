//! A loss on each element as one formula, and its gradient as another.

use super::terms::{equals, expected, total};
use crate::array::Array;
use crate::autodiff::{Record, Save, Var};
use crate::element::DType;
use crate::kernel::{Binary, Formula, Loss, Op, Operand, Reduction};
use crate::shape::{Axes, Dims};

/// A loss between a float prediction and a target that broadcasts to it. The losses have the working
/// type of the prediction.
#[derive(Clone, Copy)]
pub(super) struct Fused {
    pub name: &'static str,
    pub loss: Loss,
    /// Where Huber's loss turns into a line. The others have none.
    pub delta: Option<f64>,
}

impl Fused {
    /// Each element's loss.
    pub fn each(self, x: Var, y: Var) -> Var {
        let (record, working) =
            (Record::of(self.name, [&x, &y], Save::Inputs), x.dtype().working());
        let arrays = [x, y].map(|var| var.into_array().into());
        let losses = self.map(Formula::Loss(self.loss), arrays, working, working);
        self.finish(record, losses, None)
    }

    /// The sum of the losses over `divisor`.
    pub fn total(self, x: Var, y: Var, divisor: f64) -> Var {
        let (record, working) =
            (Record::of(self.name, [&x, &y], Save::Inputs), x.dtype().working());
        let (formula, axes) = (Formula::Loss(self.loss), Axes::all(x.rank()));
        let mut operands = self.operands([x, y].map(|var| var.into_array().into()));
        let [sum] = Op::MapSum { formula }.fused(&mut operands).unwrap_or_else(|| {
            let losses = Array::map(formula, &mut operands, working, working);
            [losses.reduce(Reduction::Sum, axes).reshape(Dims::default())]
        });
        self.finish(record, sum.binary(Binary::Div, divisor), Some(divisor))
    }

    fn operands<const N: usize>(self, arrays: [Operand<'_>; N]) -> Vec<Operand<'_>> {
        arrays.into_iter().chain(self.delta.map(Operand::from)).collect()
    }

    fn map<const N: usize>(
        self,
        formula: Formula,
        arrays: [Operand<'_>; N],
        working: DType,
        dtype: DType,
    ) -> Array {
        Array::map(formula, &mut self.operands(arrays), working, dtype)
    }

    /// `result` is the total over `divisor`, or with none the separate losses.
    fn finish(self, record: Record, result: Array, divisor: Option<f64>) -> Var {
        record.finish(result, move |cx, dy| {
            if cx.is_recording() || cx.wants(1) {
                return cx.through(dy, |inputs| {
                    let losses = self.composed(inputs[0].clone(), inputs[1].clone());
                    match divisor {
                        Some(divisor) => total(losses, divisor),
                        None => losses,
                    }
                });
            }
            let dy = if let Some(divisor) = divisor { dy / divisor } else { dy };
            let (x, y) = (cx.array(0), cx.array(1));
            let arrays = [dy.into_array().into(), x.into(), y.into()];
            let dx = self.map(Formula::LossGradient(self.loss), arrays, x.dtype(), x.dtype());
            vec![Some(dx.into()), None]
        })
    }

    /// The definition, which gives the target's gradient and the higher derivatives.
    fn composed(self, x: Var, y: Var) -> Var {
        let x = x.widen();
        let y = y.cast(x.dtype());
        match self.loss {
            Loss::Squared => (x - y).square(),
            Loss::Absolute => (x - y).abs(),
            Loss::Huber => {
                let (difference, delta) = (x - y, self.delta.expect("Huber's loss has one"));
                let limited = difference.clone().clamp(-delta, delta);
                (difference - limited.clone() * 0.5) * limited
            }
            Loss::BceWithLogits => {
                let no = expected(-y.clone() + 1.0, (-x.clone()).log_sigmoid());
                -(expected(y, x.log_sigmoid()) + no)
            }
            Loss::KlDiv => -expected(y.clone(), x - equals(&y, 0.0).fill_where(y, 1).ln()),
            Loss::LogLikelihood => -expected(y, x),
        }
    }
}
