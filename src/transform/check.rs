//! Gradients compared with central differences.

use super::frame::{for_tuples, into_array};
use crate::array::Array;
use crate::autodiff::{Goal, IdMap, Pass, Swept, Var, sweep};
use crate::element::{DType, Distribution};
use crate::element::{random::Key, replay::Draws};
use crate::error::{Error, Result};
use crate::module::{Differentiable, Kind, Params, Paths, Slot, entries_mut};
use crate::shape::Shape;
use crate::tensor::{Device, IsTraced, OwnedTape, Tape, Tensor};
use crate::user_line::note_caller;

/// The step of a difference, relative to an element or to 1, whichever is larger.
const STEP: f64 = 1e-6;
/// How far two derivatives may differ: by this much,
const ABSOLUTE: f64 = 1e-6;
/// and this much of the larger,
const RELATIVE: f64 = 1e-5;
/// and by what this much rounding in the function's value does to a difference.
const ROUNDING: f64 = 1e-14;

/// Checks the gradient of `f` against central differences, for every element of its inputs.
///
/// The inputs are `f64` tensors and modules, or tuples, arrays and `Vec`s of them. `f` gets each
/// tensor traced, and its own clone of each module, whose trainable tensors are checked. It is
/// called twice for each element, with the same random draws each time, so dropout can be checked.
/// An output that is not a scalar is summed with fixed, unequal weights.
///
/// The two derivatives must agree within `1e-6` plus `1e-5` of their size. Otherwise the error
/// names the input, the index and both values. Keep the inputs away from kinks, such as `relu`'s
/// at 0, where there is no one derivative.
///
/// ```
/// # use shapegrad::prelude::*;
/// let dev = Cpu::default();
/// let layer: Linear<3, 2, f64> = dev.build();
/// let x = dev.tensor([0.5, -1.0, 2.0]);
/// gradcheck((&layer, &x), |(layer, x)| layer.forward(x).tanh())?;
/// assert!(gradcheck(&x, |x| x.detach() * x).is_err());
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn gradcheck<I: Checkable, S: Shape, D: Device, T: IsTraced>(
    inputs: I,
    mut f: impl FnMut(I::Args) -> Tensor<S, f64, D, T>,
) -> Result<(), Error> {
    let _line = note_caller();
    check(&mut |probe| Ok(f(inputs.lend(probe)?).var))
}

fn check(f: &mut dyn FnMut(&mut Probe) -> Result<Var>) -> Result<()> {
    let mut probe = Probe::default();
    let (output, draws) = Draws::record(|| f(&mut probe));
    let (swept, weights) = differentiate(output?, &probe)?;

    for (input, (name, leaf)) in probe.leaves.iter().enumerate() {
        let (dims, mut values) = (leaf.dims(), leaf.array().to_vec::<f64>()?);
        for (position, slope) in
            swept.or_zeros(leaf)?.array().to_vec::<f64>()?.into_iter().enumerate()
        {
            let centre = values[position];
            let step = STEP * centre.abs().max(1.0);
            let mut output_at = |value| {
                values[position] = value;
                let moved = Array::from_slice(leaf.array().place(), dims, &values)?;
                let mut probe = Probe { moved: Some((input, moved)), ..Probe::default() };
                draws.replay("gradcheck", || f(&mut probe))??.array().to_vec::<f64>()
            };
            let (above, below) = (output_at(centre + step)?, output_at(centre - step)?);
            values[position] = centre;

            // An output that stays put adds nothing, even if it is infinite.
            let moving = above.iter().zip(&below).zip(&weights).filter(|((a, b), _)| a != b);
            let (rise, size) = moving.fold((0.0, 0.0), |(rise, size), ((a, b), weight)| {
                (rise + (a - b) * weight, size + a.abs() * weight)
            });
            let numeric = rise / (2.0 * step);
            let tolerance =
                ABSOLUTE + RELATIVE * slope.abs().max(numeric.abs()) + ROUNDING * size / step;
            let gap = (slope - numeric).abs();
            if !gap.is_finite() || gap > tolerance {
                return Err(Error::Gradient(format!(
                    "gradcheck: {name}, at index {:?}: the backward pass gives {slope}, but central \
                     differences give {numeric}",
                    dims.index_of(position)
                )));
            }
        }
    }
    Ok(())
}

/// The gradients of a weighted sum of `output`, and the weights.
fn differentiate(output: Var, probe: &Probe) -> Result<(Swept, Vec<f64>)> {
    let spread = Distribution::Uniform { low: 0.5, high: 1.5 };
    let weight = |n| if output.rank() == 0 { 1.0 } else { spread.at(Key(0), n as u64, 53) };
    let weights: Vec<f64> = (0..output.dims().count()).map(weight).collect();
    let seed = Array::from_slice(output.array().place(), output.dims(), &weights)?;
    let ids = probe.leaves.iter().map(|(_, leaf)| leaf.id()).collect();
    Ok((sweep(vec![(output, seed.into())], Goal::Only(&ids), Pass::Plain)?, weights))
}

/// Makes the arguments for one call of the function.
#[derive(Default)]
pub struct Probe {
    /// Where in the inputs' structure it is.
    path: Vec<String>,
    /// The tensors so far, with their names.
    leaves: Vec<(String, Var)>,
    /// Which of them takes other values in this call.
    moved: Option<(usize, Array)>,
}

impl Probe {
    fn within<R>(&mut self, segment: impl ToString, inside: impl FnOnce(&mut Self) -> R) -> R {
        self.path.push(segment.to_string());
        let result = inside(self);
        self.path.pop();
        result
    }

    /// A leaf with a new id in place of `var`.
    pub(super) fn leaf(&mut self, var: &Var, trainable: bool) -> Result<Var> {
        let name = match self.path.is_empty() {
            true => "the input".to_string(),
            false => format!("input {}", self.path.join(".")),
        };
        if var.dtype() != DType::F64 {
            let message = format!("gradcheck: {name} is {}; `cast` it to f64", var.dtype());
            return Err(Error::Type(message));
        }
        let moved = self.moved.take_if(|(input, _)| *input == self.leaves.len());
        let leaf =
            Var::leaf(moved.map_or_else(|| var.array().clone(), |(_, array)| array), trainable);
        self.leaves.push((name, leaf.clone()));
        Ok(leaf)
    }

    fn model(&mut self, model: &mut dyn Params) -> Result<()> {
        let mut made: IdMap<Var> = IdMap::default();
        for entry in entries_mut(model, Paths::Named)? {
            if let (Slot::Tensor(var), Kind::Trainable) = (entry.slot, entry.kind) {
                let leaf = match made.get(&var.id()) {
                    Some(twin) => twin.clone(),
                    None => self.within(entry.path, |probe| probe.leaf(var, true))?,
                };
                made.insert(var.id(), leaf.clone());
                *var = leaf.with_tie(var.is_tied());
            }
        }
        Ok(())
    }

    pub(super) fn each<'a, I: Checkable + 'a>(
        &mut self,
        items: impl IntoIterator<Item = &'a I>,
    ) -> Result<Vec<I::Args>> {
        items
            .into_iter()
            .enumerate()
            .map(|(n, item)| self.within(n, |probe| item.lend(probe)))
            .collect()
    }
}

/// The inputs of [`gradcheck`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the input of `gradcheck`",
    label = "expected `f64` tensors, and borrowed modules that are `Clone`"
)]
pub trait Checkable {
    /// What the function gets: each tensor traced, and a clone of each module.
    type Args;

    #[doc(hidden)]
    fn lend(&self, probe: &mut Probe) -> Result<Self::Args>;
}

macro_rules! tensor {
    ($($Type:ty),*) => {$(
        impl<S: Shape, D: Device, T: Tape> Checkable for $Type {
            type Args = Tensor<S, f64, D, OwnedTape>;

            fn lend(&self, probe: &mut Probe) -> Result<Self::Args> {
                Tensor::try_wrap(probe.leaf(&self.var, false).map(Var::traced), self.device.clone())
            }
        }
    )*};
}
tensor!(Tensor<S, f64, D, T>, &Tensor<S, f64, D, T>);

#[diagnostic::do_not_recommend]
impl<M: Differentiable + Params + Clone> Checkable for &M {
    type Args = M;

    fn lend(&self, probe: &mut Probe) -> Result<M> {
        let mut model = M::clone(self);
        probe.model(&mut model).map(|()| model)
    }
}

impl<I: Checkable> Checkable for Vec<I> {
    type Args = Vec<I::Args>;

    fn lend(&self, probe: &mut Probe) -> Result<Self::Args> {
        probe.each(self)
    }
}

impl<I: Checkable, const N: usize> Checkable for [I; N] {
    type Args = [I::Args; N];

    fn lend(&self, probe: &mut Probe) -> Result<Self::Args> {
        probe.each(self).map(into_array)
    }
}

impl<I: Checkable> Checkable for Option<I> {
    type Args = Option<I::Args>;

    fn lend(&self, probe: &mut Probe) -> Result<Self::Args> {
        self.as_ref().map(|item| item.lend(probe)).transpose()
    }
}

macro_rules! tuple {
    ($($A:ident $n:tt)*) => {
        impl<$($A: Checkable),*> Checkable for ($($A,)*) {
            type Args = ($($A::Args,)*);

            fn lend(&self, _probe: &mut Probe) -> Result<Self::Args> {
                Ok(($(_probe.within($n, |probe| self.$n.lend(probe))?,)*))
            }
        }
    };
}
for_tuples!(tuple);
