//! Connectionist temporal classification: the likelihood of a sequence of labels, summed over all
//! the ways to align it with a longer sequence of steps.

use super::terms::Reduce;
use crate::autodiff::{Record, Save, Var};
use crate::element::{DType, Scalar};
use crate::error::{Error, Result};
use crate::kernel::Binary;
use crate::ops::{checks::same_device, index::gather, logic::refuse_any};
use crate::shape::{Axes, Dims};

/// Stands for the logarithm of 0. It is finite, so the difference of two is a number.
const NEVER: f64 = -1e30;

/// The options of [`ctc_loss`](crate::loss::ctc_loss), and its other reductions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ctc {
    pub(crate) blank: usize,
    pub(crate) zero_infinity: bool,
}

/// `ln(eᵃ + eᵇ)`, for finite floats of one shape.
fn log_add(a: Var, b: Var) -> Var {
    let record = Record::of("ctc_loss", [&a, &b], Save::Inputs);
    let (a, b) = (a.detach(), b.detach());
    let (larger, smaller) =
        (a.clone().binary(Binary::Maximum, b.clone()), a.binary(Binary::Minimum, b));
    let y = (smaller - larger.clone()).softplus() + larger;
    record.finish(y.into_array(), |cx, dy| {
        let share = (cx.input(0) - cx.input(1)).sigmoid() * dy.clone();
        [Some(share.clone()), Some(dy - share)]
    })
}

/// The log-likelihood that the steps so far have spelt each prefix of a target, for each sequence.
struct Prefixes {
    /// `[labels + 1, batch]`: of the first `n` labels, where the last step was a blank.
    blank: Var,
    /// `[labels, batch]`: of the first `n + 1` labels, where the last step was that label.
    label: Var,
}

impl Prefixes {
    /// `[labels + 1, batch]`: of the first `n` labels, whatever the last step was.
    fn complete(&self) -> Var {
        let label = self.label.clone().pad(0, 1, 1, self.blank.dims()[0], NEVER);
        log_add(self.blank.clone(), label)
    }

    /// After a step with these log-probabilities of a `blank` and of each of the target's `labels`.
    /// A label that `repeats` the one before it can only follow a blank.
    fn step(self, blank: Var, labels: Var, repeats: &Var) -> Self {
        let (complete, count) = (self.complete(), labels.dims()[0]);
        let unfinished = |prefixes: Var| prefixes.slice(0, 0, count, 1);
        let before = repeats.clone().select(unfinished(self.blank), unfinished(complete.clone()));
        Self { blank: complete + blank, label: log_add(self.label, before) + labels }
    }
}

/// `[size, batch]` `bool`s, which are true from each of the `[batch]` `lengths` on.
fn past_the_end(lengths: &Var, size: usize, fault: &'static str) -> Result<Var> {
    let limited = lengths.clone().clamp(0, Scalar::Int(size as i64));
    refuse_any(limited.binary(Binary::NotEqual, lengths.clone()), fault)?;
    Ok(lengths.clone().binary(Binary::LessOrEqual, lengths.arange(size).unsqueeze(1)))
}

impl Ctc {
    /// `[batch, steps, classes, labels]`, if the operands fit together.
    fn sizes(
        self,
        x: &Var,
        [targets, input_lengths, target_lengths]: &[Var; 3],
    ) -> Result<[usize; 4]> {
        let dims = [x, targets, input_lengths, target_lengths].map(|operand| &operand.dims()[..]);
        let sizes = match dims {
            [&[batch, steps, classes], &[a, labels], &[b], &[c]] if [a, b, c] == [batch; 3] => {
                [batch, steps, classes, labels]
            }
            _ => {
                return Err(Error::Shape(format!(
                    "ctc_loss: expected [batch, steps, classes], [batch, labels], [batch] and \
                     [batch], not the shapes {dims:?}"
                )));
            }
        };
        let (blank, [batch, steps, classes, labels]) = (self.blank, sizes);
        if blank >= classes {
            let message = format!("ctc_loss: the blank {blank} is not one of {classes} classes");
            return Err(Error::Index(message));
        }
        Dims::checked(&[batch, steps, labels.saturating_add(1)]).map(|_| sizes)
    }

    /// `x` holds float log-probabilities, and the result has its type. The `integers` are the
    /// targets, the input lengths and the target lengths.
    pub(crate) fn run(self, x: Var, integers: [Var; 3], reduce: Reduce) -> Result<Var> {
        integers.iter().try_for_each(|operand| same_device("ctc_loss", &x, operand))?;
        let [batch, steps, _, labels] = self.sizes(&x, &integers)?;
        let [targets, input_lengths, target_lengths] =
            integers.map(|n| n.detach().cast(DType::I64));
        let ended = past_the_end(
            &input_lengths,
            steps,
            "ctc_loss: an input length is negative, or more than the steps",
        )?;
        let padding = past_the_end(
            &target_lengths,
            labels,
            "ctc_loss: a target length is negative, or more than the labels",
        )?;

        let blank = Scalar::Int(self.blank as i64);
        let targets = padding.clone().fill_where(targets.transposed(), blank);
        let is_blank = targets.clone().with_scalar(Binary::Equal, blank);
        refuse_any(padding.binary(Binary::Less, is_blank), "ctc_loss: a target holds the blank")?;
        let previous = targets.clone().pad(0, 1, 1, labels + 1, blank).slice(0, 0, labels, 1);
        let repeats = targets.clone().binary(Binary::Equal, previous);

        // From here on the batch is the last axis. Past its end, a sequence is certain of a blank.
        let (dtype, x, ended) = (x.dtype(), x.permute(&[1, 2, 0]), ended.unsqueeze(1));
        let of_each_step = |picked: Var, afterwards: f64| {
            ended.clone().fill_where(picked.widen(), afterwards).clamp(NEVER, f64::INFINITY)
        };
        let of_blank = of_each_step(x.clone().slice(1, self.blank, 1, 1), 0.0);
        let of_labels = gather(x, &targets.broadcast(Dims::new(&[steps, labels, batch])), 1)?;
        let of_labels = of_each_step(of_labels, NEVER);

        // A sum of nothing is 0, and gives `x` a gradient even if there are no steps.
        let certain = of_blank.clone().slice(0, 0, 0, 1).sum(Axes::one(0)).squeeze(Axes::one(0));
        let mut prefixes = Prefixes {
            label: certain.full_like(Dims::new(&[labels, batch]), NEVER),
            blank: certain.pad(0, 0, 1, labels + 1, NEVER),
        };
        let in_turn =
            |x: Var| x.split(0, &vec![1; steps]).into_iter().map(|x| x.squeeze(Axes::one(0)));
        for (blank, labels) in in_turn(of_blank).zip(in_turn(of_labels)) {
            prefixes = prefixes.step(blank, labels, &repeats);
        }
        let whole = gather(prefixes.complete(), &target_lengths.clone().unsqueeze(0), 0)?;
        let losses = -whole.squeeze(Axes::one(0));

        let impossible = losses.scalar_like(-NEVER / 2.0).binary(Binary::Less, losses.clone());
        let mut losses =
            impossible.fill_where(losses, if self.zero_infinity { 0.0 } else { f64::INFINITY });
        if reduce == Reduce::Mean {
            let lengths =
                target_lengths.with_scalar(Binary::Maximum, 1.into()).cast(losses.dtype());
            losses = losses / lengths;
        }
        Ok(reduce.of(losses).cast(dtype))
    }
}
