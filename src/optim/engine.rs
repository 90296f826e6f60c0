//! What the built-in optimizers share: their state, and the step.

use super::WeightDecay;
use super::parameters::{Parameter, Refusal, gradient, parameters};
use crate::array::Array;
use crate::autodiff::{Gradients, Id, IdMap, Var};
use crate::element::DType;
use crate::error::{Error, Result};
use crate::kernel::{Binary, Coefficients, Rule, Update};
use crate::module::{Params, Paths, Visitor, VisitorMut, entries};
use std::fmt;

#[derive(Clone, Copy, Debug)]
pub(super) struct Settings {
    pub rule: Rule,
    pub lr: f64,
    /// Of the first moment, and of the second.
    pub decays: [f64; 2],
    pub eps: f64,
    pub weight_decay: Option<WeightDecay>,
}

impl Settings {
    /// The L2 and the decoupled decay.
    fn weight_decays(&self) -> [f64; 2] {
        match self.weight_decay {
            None => [0.0, 0.0],
            Some(WeightDecay::L2(decay)) => [decay, 0.0],
            Some(WeightDecay::Decoupled(decay)) => [0.0, decay],
        }
    }

    fn check(&self) -> Result<()> {
        let ([first, second], [l2, decoupled]) = (self.decays, self.weight_decays());
        let ranges = [
            ("lr", self.lr, f64::INFINITY),
            ("eps", self.eps, f64::INFINITY),
            ("weight_decay", l2 + decoupled, f64::INFINITY),
            ("the momentum or first beta", first, 1.0),
            ("alpha or the second beta", second, 1.0),
        ];
        match ranges.into_iter().find(|(_, value, limit)| !(0.0..*limit).contains(value)) {
            None => Ok(()),
            Some((name, value, limit)) => Err(Error::Argument(format!(
                "{name} is {value}, but must be at least 0 and under {limit}"
            ))),
        }
    }

    /// For a tensor's `step`th update, counted from 1.
    fn coefficients(&self, step: u64) -> Coefficients<f64> {
        let [l2, decoupled] = self.weight_decays();
        let [first, second] = self.decays.map(|decay| [decay, 1.0 - decay]);
        let [first_bias, second_bias] = match self.rule {
            Rule::Adam => self.decays.map(|decay| 1.0 - decay.powf(step as f64)),
            _ => [1.0; 2],
        };
        let (rate, keep) = (self.lr / first_bias, 1.0 - self.lr * decoupled);
        Coefficients {
            rate,
            l2,
            keep,
            first,
            second,
            unbias: second_bias.sqrt().recip(),
            epsilon: self.eps,
        }
    }
}

/// What is kept for one parameter.
#[derive(Clone)]
struct Member {
    path: String,
    step: u64,
    /// One for each of the rule's `state_names`.
    moments: Vec<Var>,
    /// A half-type parameter in `f32`, where small steps are not rounded away.
    master: Option<Var>,
    /// The parameter's version when `master` last agreed with it.
    version: Option<Id>,
}

impl Member {
    fn new(path: String, var: &Var, rule: Rule) -> Result<Self> {
        let (weight, working) = (var.array(), var.dtype().working());
        let zeros =
            |_| Ok(Var::leaf(Array::full(weight.place(), *var.dims(), working, 0.into())?, false));
        let moments = rule.state_names().iter().map(zeros).collect::<Result<_>>()?;
        let master =
            (working != var.dtype()).then(|| Var::leaf(weight.clone().cast(working), false));
        Ok(Self { path, step: 0, moments, master, version: var.version() })
    }

    /// Where the user has written the parameter since the last step, the master takes its value.
    fn catch_up(&mut self, var: &Var) {
        if let Some(master) = self.master.as_mut().filter(|_| self.version != var.version()) {
            let agrees = master.detach().cast(var.dtype()).binary(Binary::Equal, var.detach());
            *master.array_mut() =
                agrees.select(master.detach(), var.detach().cast(DType::F32)).into_array();
        }
    }
}

fn writable(var: &mut Var) -> &mut Array {
    let array = var.array_mut();
    array.make_writable();
    array
}

#[derive(Clone)]
pub(super) struct Engine {
    pub settings: Settings,
    pub allow_missing: bool,
    members: Vec<Member>,
    positions: IdMap<usize>,
}

impl Engine {
    pub fn new(model: &dyn Params, settings: Settings) -> Result<Self> {
        settings.check()?;
        let (mut members, mut positions) = (Vec::new(), IdMap::default());
        for entry in entries(model, Paths::Named) {
            if let Some(var) = entry.trainable().filter(|var| !positions.contains_key(&var.id())) {
                var.make_trainable();
                positions.insert(var.id(), members.len());
                members.push(Member::new(entry.path.clone(), var, settings.rule)?);
            }
        }
        Ok(Self { settings, allow_missing: false, members, positions })
    }

    pub fn update(&mut self, model: &mut dyn Params, gradients: &Gradients) -> Result<()> {
        self.settings.check()?;
        self.step(model, gradients).map_err(|refusal| refusal.explain(model))
    }

    fn step(&mut self, model: &mut dyn Params, gradients: &Gradients) -> Result<(), Refusal> {
        let mut members: Vec<Option<&mut Member>> = self.members.iter_mut().map(Some).collect();
        let mut work: Vec<(Parameter<'_>, &mut Member, &Array)> = Vec::with_capacity(members.len());
        for parameter in parameters(model)? {
            let id = parameter.var.id();
            let member = self.positions.get(&id).and_then(|&n| members[n].take());
            let member = member.ok_or(Refusal::Unknown(id))?;
            let gradient = gradient(gradients, parameter.var, self.allow_missing)?;
            work.extend(gradient.map(|gradient| (parameter, member, gradient)));
        }

        // Everything has been checked, so from here on things change.
        let mut updates = Vec::with_capacity(work.len());
        for (parameter, member, gradient) in &mut work {
            member.catch_up(parameter.var);
            parameter.release_ties();
            member.step += 1;
            let weight = writable(member.master.as_mut().unwrap_or(parameter.var));
            updates.push(Update {
                gradient: (*gradient).clone().contiguous_as(weight.dtype()),
                weight,
                state: member.moments.iter_mut().map(writable).collect(),
                coefficients: self.settings.coefficients(member.step),
            });
        }
        for run in updates.chunk_by_mut(|a, b| a.weight.place() == b.weight.place()) {
            run[0].weight.backend().update(self.settings.rule, run);
        }
        for (mut parameter, member, _) in work {
            if let Some(master) = &member.master {
                let weight = writable(parameter.var);
                let whole = *weight.layout();
                weight.backend().write(weight, &whole, &master.array().clone().into());
            }
            member.version = parameter.var.version();
            parameter.restore_ties();
        }
        Ok(())
    }
}

/// On disk: `lr`, and `state.PATH.NAME` for each parameter.
macro_rules! visit {
    ($visit:ident, $Visitor:ident $(, $mut:tt)?) => {
        fn $visit<'a>(&'a $($mut)? self, visitor: &mut $Visitor<'a>) {
            let names = self.settings.rule.state_names();
            visitor.state("lr", &$($mut)? self.settings.lr);
            for Member { path, step, moments, master, .. } in &$($mut)? self.members {
                let dot = if path.is_empty() { "" } else { "." };
                visitor.state(format_args!("state.{path}{dot}step"), step);
                let kept = moments.into_iter().zip(names).chain(master.into_iter().zip(&["master"]));
                for (var, name) in kept {
                    visitor.buffer(format_args!("state.{path}{dot}{name}"), var);
                }
            }
        }
    };
}

#[allow(clippy::into_iter_on_ref)] // the macro's one spelling serves `&` and `&mut`
impl Params for Engine {
    visit!(visit, Visitor);
    visit!(visit_mut, VisitorMut, mut);
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} for {} tensors", self.settings, self.members.len())
    }
}
