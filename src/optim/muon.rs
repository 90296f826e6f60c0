//! Muon for a model's hidden matrices, with AdamW for its other tensors.

use super::engine::Engine;
use super::member::Member;
use super::recording::rule_numbers;
use super::settings::Settings;
use super::{MuonConfig, MuonScaling, Optimizer, WeightDecay};
use crate::array::Array;
use crate::autodiff::{Gradients, Var};
use crate::error::{Error, OrPanic, Result, catch};
use crate::graph::{Lent, hooks};
use crate::kernel::{Binary, Rule};
use crate::module::{AsConstant, Convert, Converter, Differentiable, Kind, Mapping, ParamInfo};
use crate::module::{Params, Visitor, VisitorMut, none_picked};
use crate::ops::reduce::norm;
use crate::shape::Dims;

/// Steps each matrix that you pick along its average gradient, with all singular values set to about
/// 1. The model's other tensors get [`AdamW`](super::AdamW)'s step.
///
/// Pick the hidden layers' weights, and leave out embeddings and the last layer. Both kinds of step
/// have the same rate and weight decay, unless a [group](Self::add_group) changes that.
///
/// It is PyTorch's `Muon`, except that it orthogonalizes in `f32` or `f64`, and not in `bf16`.
///
/// ```
/// # use shapegrad::prelude::*;
/// let dev = Cpu::default();
/// let mut model: (Linear<4, 8>, ReLU, Linear<8, 2>) = dev.build();
/// let config = MuonConfig { scaling: MuonScaling::MatchAdamW, ..Default::default() };
/// let mut muon = Muon::new(&model, config, |param| param.path.starts_with("0."))?;
/// let gradients = model.forward_mut(dev.tensor([1.0; 4]).traced()).square().sum().backward();
/// muon.update(&mut model, &gradients)?;
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Muon {
    config: MuonConfig,
    /// A picked matrix has only the first of the two moments, and is known by that.
    engine: Engine,
}

impl Muon {
    /// An optimizer for `model`, whose float tensors become trainable unless they are frozen or
    /// buffers. `pick` is shown those of two axes or more, and each is a matrix of its first axis by
    /// the others.
    ///
    /// It is an error if nothing is picked, or if a setting is out of range.
    #[track_caller]
    pub fn new(
        model: &(impl Params + ?Sized),
        config: MuonConfig,
        mut pick: impl FnMut(&ParamInfo) -> bool,
    ) -> Result<Self, Error> {
        let mut matrices = model.params();
        matrices.retain(|param| param.kind == Kind::Trainable && param.dims.len() >= 2);
        let picked: Vec<_> = matrices.iter().filter(|param| pick(param)).map(|p| p.id).collect();
        if picked.is_empty() {
            return Err(none_picked("Muon", "trainable matrix", &matrices));
        }
        let moments = |param: &ParamInfo| if picked.contains(&param.id) { 1 } else { 2 };
        let names = &["exp_avg", "exp_avg_sq"];
        Ok(Self {
            config,
            engine: Engine::with_moments(&model, settings(config)?, names, &moments)?,
        })
    }

    engine_methods!();
}

/// Plain descent's coefficients are just the rate and the weight decay.
fn settings(config: MuonConfig) -> Result<Settings> {
    let MuonConfig { lr, momentum, eps, adamw_betas, adamw_eps, .. } = config;
    let weight_decay = Some(WeightDecay::Decoupled(config.weight_decay));
    let settings = Settings { rule: Rule::Sgd, lr, decays: [momentum, 0.0], eps, weight_decay };
    Settings { decays: adamw_betas, eps: adamw_eps, ..settings }.check()?;
    match config.ns_coefficients.iter().all(|coefficient| coefficient.is_finite()) {
        true => Ok(settings),
        false => Err(Error::Argument(format!("ns_coefficients are {:?}", config.ns_coefficients))),
    }
}

/// The step as a compiled one calls it back, with the address by which that finds it.
fn lent(config: &MuonConfig) -> (usize, Lent<'_>) {
    let function: Lent<'_> = Box::new(|_, numbers, arrays| catch(|| step(config, numbers, arrays)));
    (std::ptr::from_ref(config).addr(), function)
}

/// From a tensor's [`rule_numbers`], and its weight, gradient and moments: the new weight and moments.
fn step(config: &MuonConfig, numbers: &[f64], arrays: Vec<Array>) -> Result<Vec<Array>> {
    let mut vars = arrays.into_iter().map(Var::from);
    let (Some(weight), Some(mut gradient), Some(average), &[lr, l2, keep, count]) =
        (vars.next(), vars.next(), vars.next(), numbers)
    else {
        unreachable!("`update` passes these")
    };
    if l2 != 0.0 {
        gradient = gradient + weight.clone() * l2;
    }
    let (direction, moments) = match vars.next() {
        None => muon(config, gradient, average)?,
        Some(square) => adamw(config, gradient, [average, square], count),
    };
    let weight = weight * keep - direction * lr;
    Ok([weight].into_iter().chain(moments).map(|var| var.into_array().contiguous()).collect())
}

fn blend(old: Var, new: Var, decay: f64) -> Var {
    old * decay + new * (1.0 - decay)
}

fn muon(config: &MuonConfig, gradient: Var, average: Var) -> Result<(Var, Vec<Var>)> {
    let dims = *gradient.dims();
    let (rows, columns) = (dims[0], dims[1..].iter().product::<usize>());
    let average = blend(average, gradient.clone(), config.momentum);
    let direction = match config.nesterov {
        true => blend(average.clone(), gradient, config.momentum),
        false => average.clone(),
    };
    let matrix = direction.reshape(Dims::new(&[rows, columns]));
    let orthogonal = match rows > columns {
        true => newton_schulz(config, matrix.transposed())?.transposed(),
        false => newton_schulz(config, matrix)?,
    };
    let scale = match config.scaling {
        MuonScaling::Original => (rows as f64 / columns.max(1) as f64).max(1.0).sqrt(),
        MuonScaling::MatchAdamW => 0.2 * (rows.max(columns) as f64).sqrt(),
    };
    Ok((orthogonal.reshape(dims) * scale, vec![average]))
}

/// Applies `a·σ + b·σ³ + c·σ⁵` to the singular values of a wide matrix again and again, which takes
/// them from anywhere under 1 to about 1.
fn newton_schulz(config: &MuonConfig, matrix: Var) -> Result<Var> {
    let [a, b, c] = config.ns_coefficients;
    let length = norm(matrix.clone(), (0..2).collect())?;
    let mut x = matrix / length.with_scalar(Binary::Maximum, config.eps.into());
    for _ in 0..config.ns_steps {
        let gram = x.clone().matmul(x.clone().transposed());
        let polynomial = gram.clone() * b + gram.clone().matmul(gram) * c;
        x = x.clone() * a + polynomial.matmul(x);
    }
    Ok(x)
}

fn adamw(config: &MuonConfig, gradient: Var, moments: [Var; 2], count: f64) -> (Var, Vec<Var>) {
    let ([average, square], [first, second]) = (moments, config.adamw_betas);
    let average = blend(average, gradient.clone(), first);
    let square = blend(square, gradient.square(), second);
    let spread = (square.clone() / (1.0 - second.powf(count))).sqrt() + config.adamw_eps;
    (average.clone() / (1.0 - first.powf(count)) / spread, vec![average, square])
}

impl Optimizer for Muon {
    fn update(&mut self, model: &mut dyn Params, gradients: &Gradients) -> Result<(), Error> {
        let (lender, function) = lent(&self.config);
        let rule = |member: &Member, weight, gradient, coefficients| {
            let moments = member.moments.iter().map(|moment| moment.array().clone());
            let arrays = [weight, gradient].into_iter().chain(moments).collect();
            let numbers = rule_numbers(coefficients, member.step);
            hooks::call_back("a `Muon`", lender, &function, &(), &numbers, arrays)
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

impl Params for Muon {
    fn visit<'a>(&'a self, visitor: &mut Visitor<'a>) {
        self.engine.visit(visitor);
    }

    fn visit_mut<'a>(&'a mut self, visitor: &mut VisitorMut<'a>) {
        visitor.lenders.push(lent(&self.config));
        self.engine.visit_mut(visitor);
    }
}

impl Differentiable for Muon {
    type Role = AsConstant;
}

/// The copy is for a converted model, and [attaches](Self::attach) to the first one that it updates.
impl Convert for Muon {
    type To<M: Mapping> = Self;

    fn convert<M: Mapping>(&self, converter: &mut Converter<M>) -> Self {
        let engine = self.engine.converted(converter.mapping.place()).or_panic();
        Self { config: self.config, engine }
    }
}
