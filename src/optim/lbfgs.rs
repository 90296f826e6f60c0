//! Limited-memory BFGS.

use super::LbfgsConfig;
use super::line_search::{LineSearch, Point};
use super::parameters::parameters;
use crate::array::{Array, Place};
use crate::autodiff::{Goal, Gradients, Var};
use crate::element::{DType, Float};
use crate::error::{Error, Result, catch};
use crate::kernel::Reduction;
use crate::module::{Params, Paths, set_vector, to_vector, trainable_ids, trainables};
use crate::shape::{Axes, Dims, IsScalar, Shape};
use crate::tensor::{Device, IsTraced, Tensor};
use crate::user_line::note_caller;
use std::fmt;

/// A step whose product with the change of the gradient is under this says nothing of the curvature.
const LEAST_CURVATURE: f64 = 1e-10;
/// Each pair has its place in the state from the start, so their number has a limit.
const MAX_HISTORY: usize = 100_000;

/// A quasi-Newton method for a smooth loss that is the same at each call, as with a full batch. It
/// tries the same points as PyTorch's `LBFGS`.
///
/// It evaluates the loss several times in a step, and so is no [`Optimizer`](super::Optimizer). It
/// keeps `2 · history_size` vectors of the model's size, which are saved and loaded as any
/// [`Params`] is.
///
/// ```
/// # use shapegrad::prelude::*;
/// let dev = Cpu::default();
/// let mut model: Linear<1, 1, f64> = dev.build();
/// let (x, y) = (dev.tensor([[0.0], [1.0], [2.0]]), dev.tensor([[1.0], [3.0], [5.0]]));
/// let mut lbfgs = Lbfgs::new(&model, LbfgsConfig::default())?;
/// let loss = lbfgs.step(&mut model, |model| mse_loss(model.forward(x.trace()), &y))?;
/// assert!(loss < 1e-8 && (model.weight.array()[0][0] - 2.0).abs() < 1e-4);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Lbfgs {
    config: LbfgsConfig,
    /// The number of directions so far.
    iterations: u64,
    /// The newest is last. Those that are still unused are zeros, which take no memory.
    history: Vec<Pair>,
    /// What the identity is multiplied by, as the first guess at the inverse Hessian.
    scale: f64,
    last_step: Var,
    /// The gradient before that step.
    last_gradient: Var,
}

/// One step, and how the gradient changed over it.
#[derive(Clone)]
struct Pair {
    step: Var,
    change: Var,
    /// The product of the two, or 0 if the pair is unused.
    curvature: f64,
}

crate::__params!([] [Pair] [] AsConstant {
    buffer step "step",
    buffer change "change",
    state curvature "curvature",
});

crate::__params!([] [Lbfgs] [] AsConstant {
    state iterations "iterations",
    field history "history",
    state scale "scale",
    buffer last_step "last_step",
    buffer last_gradient "last_gradient",
});

/// The loss and its gradient, for a model that has first been given these weights, if any.
type Evaluate<'a> = &'a mut dyn FnMut(Option<Var>) -> Result<(f64, Var)>;

fn dot(a: &Var, b: &Var) -> Result<f64> {
    (a.detach() * b.detach()).sum(Axes::one(0)).array().item()
}

fn largest_magnitude(x: &Var) -> Result<f64> {
    x.detach().abs().extreme(Reduction::Max, Axes::one(0)).array().item()
}

/// A constant that can be a part of the state.
fn kept(x: Var) -> Var {
    Var::leaf(x.into_array(), false)
}

/// The length, the type and the device of the vectors for `model`.
fn form(model: &dyn Params) -> Result<(usize, DType, Place)> {
    let vars: Vec<&Var> = trainables(model, Paths::Unnamed).map(|(_, var)| var).collect();
    let length = vars.iter().map(|var| var.dims().count()).sum();
    if length == 0 {
        return Err(Error::Argument("Lbfgs: the model has nothing to train".into()));
    }
    let is_wide = vars.iter().any(|var| var.dtype() == DType::F64);
    Ok((length, if is_wide { DType::F64 } else { DType::F32 }, vars[0].array().place()))
}

impl Lbfgs {
    /// An optimizer for `model`, whose float tensors become trainable unless they are frozen or
    /// buffers. It is an error if it has none, or if a setting is out of range.
    pub fn new(model: &(impl Params + ?Sized), config: LbfgsConfig) -> Result<Self, Error> {
        Self::erased(&model, config)
    }

    fn erased(model: &dyn Params, config: LbfgsConfig) -> Result<Self> {
        check(&config)?;
        let (length, dtype, place) = form(model)?;
        let zero = Array::full(place, Dims::default(), dtype, 0.into())?;
        let zeros = || Var::leaf(zero.clone().broadcast(Dims::new(&[length])), false);
        let unused = |_| Pair { step: zeros(), change: zeros(), curvature: 0.0 };
        let history = (0..config.history_size).map(unused).collect();
        trainables(model, Paths::Unnamed).for_each(|(_, var)| var.make_trainable());
        let (last_step, last_gradient) = (zeros(), zeros());
        Ok(Self { config, iterations: 0, history, scale: 1.0, last_step, last_gradient })
    }

    /// Moves `model` along up to `max_iter` directions, and returns the loss where it ends.
    ///
    /// The line search backs away from a loss that is infinite or NaN. Any other such loss is an
    /// error, as is a trainable tensor with no gradient, and the weights and the optimizer are then
    /// as before the step.
    #[track_caller]
    pub fn step<M: Params, S: Shape + IsScalar, E: Float, D: Device, T: IsTraced>(
        &mut self,
        model: &mut M,
        mut loss: impl FnMut(&mut M) -> Tensor<S, E, D, T>,
    ) -> Result<f64, Error> {
        let _line = note_caller();
        let start = self.starting_point(model)?;
        let (dtype, place) = (start.dtype(), start.array().place());
        let mut evaluate = |weights: Option<Var>| {
            weights.map_or(Ok(()), |weights| set_vector(model, weights))?;
            let loss = loss(model).var;
            let value = loss.array().item()?;
            let gradients = Gradients::of(loss, Goal::Only(&trainable_ids(model)))?;
            Ok((value, gradients.joined(model, dtype, place)?))
        };
        let mut next = self.clone();
        match catch(|| next.descend(start.clone(), &mut evaluate)) {
            Ok((weights, loss)) => {
                set_vector(model, weights)?;
                *self = next;
                Ok(loss)
            }
            Err(error) => set_vector(model, start).and(Err(error)),
        }
    }

    fn starting_point(&self, model: &mut dyn Params) -> Result<Var> {
        parameters(model).map(drop).map_err(|refusal| refusal.explain(model))?;
        let (found, own) = (form(model)?, self.last_step.array());
        let (length, dtype, place) = (own.count(), own.dtype(), own.place());
        if found != (length, dtype, place) {
            return Err(Error::Argument(format!(
                "Lbfgs was made for {length} trainable numbers in {dtype} on {place:?}, but the \
                 model has {} in {} on {:?}",
                found.0, found.1, found.2
            )));
        }
        Ok(to_vector(model, dtype, place)?.detach())
    }

    /// The weights after one step from `weights`, and their loss.
    fn descend(&mut self, mut weights: Var, evaluate: Evaluate<'_>) -> Result<(Var, f64)> {
        let LbfgsConfig { lr, max_iter, tolerance_grad, tolerance_change, .. } = self.config;
        let max_eval = self.config.max_eval.unwrap_or(max_iter.saturating_mul(5) / 4);
        let (mut loss, mut gradient) = finite(evaluate(None)?)?;
        let mut evaluations = 1;
        for _ in 0..max_iter {
            if largest_magnitude(&gradient)? <= tolerance_grad {
                break;
            }
            let direction = self.direction(&gradient)?;
            let slope = dot(&gradient, &direction)?;
            self.last_gradient = kept(gradient.clone());
            if slope > -tolerance_change {
                self.last_step = kept(direction * 0.0);
                break;
            }
            let distance = match self.iterations {
                1 => lr / gradient.clone().abs().sum(Axes::one(0)).array().item::<f64>()?.max(1.0),
                _ => lr,
            };
            let retries = max_eval.saturating_sub(evaluations);
            let mut point_at = |distance: f64| {
                evaluations += 1;
                let (loss, gradient) =
                    evaluate(Some(direction.clone() * distance + weights.clone()))?;
                Ok(Point { distance, loss, slope: dot(&gradient, &direction)?, gradient })
            };
            let end = match self.config.line_search {
                true => {
                    let start = Point { distance: 0.0, loss, slope, gradient };
                    let resolution = tolerance_change / largest_magnitude(&direction)?;
                    LineSearch { start, retries, resolution, evaluate: &mut point_at }
                        .run(distance)?
                }
                false => point_at(distance)?,
            };
            self.last_step = kept(direction * end.distance);
            weights = self.last_step.detach() + weights;
            let has_stalled = (end.loss - loss).abs() < tolerance_change
                || largest_magnitude(&self.last_step)? <= tolerance_change;
            (loss, gradient) = finite((end.loss, end.gradient))?;
            if has_stalled || evaluations >= max_eval {
                break;
            }
        }
        Ok((weights, loss))
    }

    /// Learns from the last step, and gives `−H⁻¹ · gradient` by the two-loop recursion.
    fn direction(&mut self, gradient: &Var) -> Result<Var> {
        self.iterations += 1;
        let change = gradient.detach() - self.last_gradient.detach();
        let curvature = dot(&change, &self.last_step)?;
        if curvature > LEAST_CURVATURE {
            self.scale = curvature / dot(&change, &change)?;
            let step = kept(self.last_step.detach());
            self.history[0] = Pair { step, change: kept(change), curvature };
            self.history.rotate_left(1);
        }
        let pairs = || self.history.iter().filter(|pair| pair.curvature > 0.0);
        let (mut direction, mut shares) = (-gradient.detach(), Vec::new());
        for Pair { step, change, curvature } in pairs().rev() {
            let share = dot(step, &direction)? / curvature;
            direction = direction - change.detach() * share;
            shares.push(share);
        }
        direction = direction * self.scale;
        for (Pair { step, change, curvature }, share) in pairs().zip(shares.into_iter().rev()) {
            let correction = share - dot(change, &direction)? / curvature;
            direction = direction + step.detach() * correction;
        }
        Ok(direction)
    }
}

fn finite((loss, gradient): (f64, Var)) -> Result<(f64, Var)> {
    let largest = largest_magnitude(&gradient)?;
    match loss.is_finite() && largest.is_finite() {
        true => Ok((loss, gradient)),
        false => Err(Error::Gradient(format!(
            "Lbfgs: the loss is {loss}, and its largest gradient {largest}. Find the cause with \
             `detect_anomaly`"
        ))),
    }
}

fn check(config: &LbfgsConfig) -> Result<()> {
    let &LbfgsConfig { lr, tolerance_grad, tolerance_change, max_iter, history_size, .. } = config;
    let numbers =
        [("lr", lr), ("tolerance_grad", tolerance_grad), ("tolerance_change", tolerance_change)];
    if let Some((name, value)) = numbers.iter().find(|(_, x)| !(0.0..f64::INFINITY).contains(x)) {
        return Err(Error::Argument(format!(
            "{name} is {value}, but must be finite and at least 0"
        )));
    }
    match (max_iter, history_size) {
        (0, _) => Err(Error::Argument("max_iter is 0, but must be at least 1".into())),
        (_, 1..=MAX_HISTORY) => Ok(()),
        _ => Err(Error::Argument(format!(
            "history_size is {history_size}, but must be from 1 to {MAX_HISTORY}"
        ))),
    }
}

impl fmt::Debug for Lbfgs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} after {} directions", self.config, self.iterations)
    }
}
