//! Optimizers whose formula the user writes.

use super::Optimizer;
use super::engine::Engine;
use super::member::Member;
use super::recording::rule_numbers;
use super::settings::Settings;
use crate::array::Array;
use crate::autodiff::{Gradients, Var};
use crate::element::{Float, Working};
use crate::error::{Error, OrPanic, Result};
use crate::graph::{Lent, hooks};
use crate::kernel::Rule;
use crate::module::{
    AsConstant, Convert, Converter, Differentiable, Mapping, ParamInfo, Params, Visitor, VisitorMut,
};
use crate::shape::Dims;
use crate::tensor::{Cpu, Device, Tensor};

/// The formula of a [`CustomOptimizer`], written in tensor ops.
///
/// ```
/// # use shapegrad::prelude::*;
/// /// Steps by the sign of a running average of the gradient.
/// struct Signum;
///
/// impl UpdateRule for Signum {
///     const STATE: &[&str] = &["average"];
///
///     fn update<E: Float, D: Device>(&self, step: UpdateStep<E, D>) -> Tensor<(usize,), E, D> {
///         step.state[0] = step.state[0].clone() * 0.9 + step.gradient * 0.1;
///         step.weight - step.state[0].clone().sign() * step.lr
///     }
/// }
///
/// let dev = Cpu::default();
/// let mut weight = dev.tensor([1.0f32, -1.0]);
/// let mut optimizer = CustomOptimizer::new(&dev, &weight, Signum, 0.25);
/// let gradients = weight.trace().square().sum().backward();
/// optimizer.update(&mut weight, &gradients)?;
/// assert_eq!(weight.array(), [0.75, -0.75]);
/// # Ok::<(), Error>(())
/// ```
pub trait UpdateRule {
    /// A name for each number that is kept per weight. They start at zero, and are saved under
    /// these names. `step` and `master` are taken.
    const STATE: &'static [&'static str];

    /// Advances the state of one parameter, and returns its new values. `E` is `f64` for an `f64`
    /// parameter, and otherwise `f32`.
    fn update<E: Float, D: Device>(&self, step: UpdateStep<'_, E, D>) -> Tensor<(usize,), E, D>;
}

/// One parameter's turn in an [`UpdateRule`]. Its tensors are constants, flattened in row-major
/// order.
#[derive(Debug)]
#[non_exhaustive]
pub struct UpdateStep<'a, E: Float, D: Device> {
    /// The parameter, after its group's decoupled weight decay.
    pub weight: Tensor<(usize,), E, D>,
    /// The gradient, with its group's L2 weight decay added.
    pub gradient: Tensor<(usize,), E, D>,
    /// A tensor for each name in [`UpdateRule::STATE`].
    pub state: &'a mut [Tensor<(usize,), E, D>],
    /// The learning rate of this parameter.
    pub lr: f64,
    /// Which update of this parameter it is, counted from 1.
    pub count: u64,
    /// The parameter's path and true shape.
    pub info: &'a ParamInfo,
}

/// An optimizer with the formula `R`, for a model on the device `D`.
///
/// All else is as for the built-in ones: ties, the refusals, `f32` master weights, groups, schedules
/// and saving.
#[derive(Clone, Debug)]
pub struct CustomOptimizer<R, D = Cpu> {
    /// The formula, whose settings can be changed between steps.
    pub rule: R,
    device: D,
    engine: Engine,
    /// [`apply`], once it has been used. `Params` does not have the bounds to name it.
    apply: Option<Apply<R, D>>,
}

/// Takes a parameter's [`rule_numbers`], and its weight, gradient and state in the working type. Returns
/// the new weight and state.
type Apply<R, D> = fn(&R, &D, &ParamInfo, &[f64], Vec<Array>) -> Result<Vec<Array>>;

/// The rule as a compiled step calls it back, with the address by which that finds it.
fn lent<'a, R, D>(
    rule: &'a R,
    device: &'a D,
    apply: &'a Option<Apply<R, D>>,
) -> Option<(usize, Lent<'a>)> {
    let address = std::ptr::from_ref(apply).addr();
    let apply = (*apply)?;
    let function: Lent<'a> = Box::new(move |info, numbers, arrays| {
        apply(rule, device, info.downcast_ref().expect("`update` passes it"), numbers, arrays)
    });
    Some((address, function))
}

impl<R, D> Params for CustomOptimizer<R, D> {
    fn visit<'a>(&'a self, visitor: &mut Visitor<'a>) {
        self.engine.visit(visitor);
    }

    fn visit_mut<'a>(&'a mut self, visitor: &mut VisitorMut<'a>) {
        visitor.lenders.extend(lent(&self.rule, &self.device, &self.apply));
        self.engine.visit_mut(visitor);
    }
}

impl<R, D> Differentiable for CustomOptimizer<R, D> {
    type Role = AsConstant;
}

impl<R: UpdateRule, D: Device> CustomOptimizer<R, D> {
    /// An optimizer for `model`, whose float tensors become trainable unless they are frozen or
    /// buffers.
    ///
    /// # Panics
    /// If `lr` is negative or not finite, or a name in [`UpdateRule::STATE`] is repeated or taken.
    #[track_caller]
    pub fn new(device: &D, model: &(impl Params + ?Sized), rule: R, lr: f64) -> Self {
        for (n, name) in R::STATE.iter().enumerate() {
            let taken = R::STATE[..n].contains(name) || ["step", "master"].contains(name);
            assert!(!taken, "the name `{name}` in `UpdateRule::STATE` is taken");
        }
        // Plain descent's coefficients are just the rate and the weight decay.
        let settings =
            Settings { rule: Rule::Sgd, lr, decays: [0.0; 2], eps: 0.0, weight_decay: None };
        let engine = Engine::new(&model, settings, R::STATE).or_panic();
        Self { rule, device: device.clone(), engine, apply: None }
    }

    engine_methods!();
}

fn apply<R: UpdateRule, D: Device>(
    rule: &R,
    device: &D,
    info: &ParamInfo,
    numbers: &[f64],
    arrays: Vec<Array>,
) -> Result<Vec<Array>> {
    match arrays[0].dtype().working_type() {
        Working::F64 => apply_as::<f64, D>(rule, device, info, numbers, arrays),
        Working::F32 => apply_as::<f32, D>(rule, device, info, numbers, arrays),
        Working::I64 => unreachable!("parameters are floats"),
    }
}

fn apply_as<E: Float, D: Device>(
    rule: &impl UpdateRule,
    device: &D,
    info: &ParamInfo,
    numbers: &[f64],
    arrays: Vec<Array>,
) -> Result<Vec<Array>> {
    let mut vars = arrays.into_iter().map(Var::from);
    let (Some(mut weight), Some(mut gradient), &[lr, l2, keep, count]) =
        (vars.next(), vars.next(), numbers)
    else {
        unreachable!("`update` passes these")
    };
    let (path, dims) = (&info.path, *weight.dims());
    if weight.array().place() != device.place() {
        return Err(Error::Device(format!("`{path}` is not on the optimizer's device")));
    }
    if l2 != 0.0 {
        gradient = gradient + weight.clone() * l2;
    }
    if keep != 1.0 {
        weight = weight * keep;
    }
    let line = Dims::new(&[dims.count()]);
    let flat = |var: &Var| Tensor::from_array(Ok(var.array().clone().reshape(line)), device);
    let shaped = |tensor: Tensor<(usize,), E, D>| match *tensor.var.dims() == line {
        true => Ok(tensor.var.into_array().reshape(dims)),
        false => Err(Error::mismatch(&format!("the update of `{path}`"), &line, tensor.dims())),
    };
    let mut state = vars.map(|moment| flat(&moment)).collect::<Result<Vec<_>>>()?;
    let (weight, gradient, count) = (flat(&weight)?, flat(&gradient)?, count as u64);
    let weight = rule.update(UpdateStep { weight, gradient, state: &mut state, lr, count, info });
    [weight].into_iter().chain(state).map(shaped).collect()
}

impl<R: UpdateRule, D: Device> Optimizer for CustomOptimizer<R, D> {
    fn update(&mut self, model: &mut dyn Params, gradients: &Gradients) -> Result<(), Error> {
        self.apply = Some(apply);
        let (lender, function) = lent(&self.rule, &self.device, &self.apply).expect("it is set");
        let rule = |member: &Member, weight, gradient, coefficients| {
            let moments = member.moments.iter().map(|moment| moment.array().clone());
            let arrays = [weight, gradient].into_iter().chain(moments).collect();
            let numbers = rule_numbers(coefficients, member.step);
            hooks::call_back("an `UpdateRule`", lender, &function, &member.info, &numbers, arrays)
        };
        self.engine.update(model, gradients, Some(&rule))
    }

    fn lr(&self) -> f64 {
        self.engine.lr()
    }

    fn set_lr(&mut self, lr: f64) {
        self.engine.set_lr(lr);
    }
}

/// The copy is for a converted model, and [attaches](Self::attach) to the first one that it updates.
impl<R: Clone, D: Device> Convert for CustomOptimizer<R, D> {
    type To<M: Mapping> = CustomOptimizer<R, M::Device<D>>;

    fn convert<M: Mapping>(&self, converter: &mut Converter<M>) -> Self::To<M> {
        let Converter { mapping, .. } = converter;
        let engine = self.engine.converted(mapping.place()).or_panic();
        CustomOptimizer {
            rule: self.rule.clone(),
            device: mapping.device(&self.device),
            engine,
            apply: None,
        }
    }
}
