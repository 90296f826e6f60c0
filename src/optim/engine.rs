//! What the optimizers share: their state, and the step.

use super::member::Member;
use super::parameters::{Parameter, Refusal, gradient, parameters};
use super::settings::{ParamGroup, Settings};
use crate::array::{Array, Place};
use crate::autodiff::{Gradients, IdMap, Var};
use crate::error::{Error, Result};
use crate::kernel::{Coefficients, Op, Operand};
use crate::module::{Kind, ParamInfo, Params, Paths, Visitor, VisitorMut, trainables};
use crate::user_line::note_caller;
use std::{collections::HashMap, fmt};

/// A user's rule in place of the fused one. From a member, its weight and gradient in the working
/// type, and the coefficients, it makes the new weight and the new moments.
pub(super) type Composed<'a> =
    &'a dyn Fn(&Member, Var, Var, Coefficients<f64>) -> Result<(Array, Vec<Array>)>;

/// One tensor's part in a step.
struct Task<'a> {
    parameter: Parameter<'a>,
    member: &'a mut Member,
    position: usize,
    gradient: &'a Array,
    coefficients: Coefficients<f64>,
}

#[derive(Clone)]
pub(super) struct Engine {
    pub settings: Settings,
    pub allow_missing: bool,
    pub groups: Vec<ParamGroup>,
    /// What each member's moments are called in a file.
    names: &'static [&'static str],
    members: Vec<Member>,
    /// Empty after a conversion, until a model is attached.
    positions: IdMap<usize>,
    /// The members that the last update moved, in its order.
    moved: Vec<usize>,
}

impl Engine {
    pub fn new(
        model: &dyn Params,
        settings: Settings,
        names: &'static [&'static str],
    ) -> Result<Self> {
        settings.check()?;
        let (groups, members, positions, moved) = Default::default();
        let mut engine =
            Self { settings, allow_missing: false, groups, names, members, positions, moved };
        engine.enrol(model, |info, var| Member::new(info, var, names.len()))?;
        Ok(engine)
    }

    /// Replaces the members with one for each of `model`'s tensors, and makes those trainable.
    fn enrol(
        &mut self,
        model: &dyn Params,
        member: impl Fn(ParamInfo, &Var) -> Result<Member>,
    ) -> Result<()> {
        let enrolled = |(path, var)| member(ParamInfo::of(path, Kind::Trainable, var), var);
        self.members = trainables(model, Paths::Named).map(enrolled).collect::<Result<_>>()?;
        self.positions = self.members.iter().map(|member| member.info.id).zip(0..).collect();
        self.moved.clear();
        trainables(model, Paths::Unnamed).for_each(|(_, var)| var.make_trainable());
        Ok(())
    }

    pub fn attach(&mut self, model: &dyn Params) -> Result<()> {
        let old: HashMap<_, _> =
            self.members.iter().map(|member| (member.info.path.clone(), member.clone())).collect();
        let new: HashMap<_, _> = trainables(model, Paths::Named).collect();
        let lacking = |path: &str, whole: &str| {
            Error::Argument(format!("attach: the {whole} has no trainable tensor `{path}`"))
        };
        if let Some(member) = self.members.iter().find(|old| !new.contains_key(&old.info.path)) {
            return Err(lacking(&member.info.path, "model"));
        }
        self.enrol(model, |info, var| {
            old.get(&info.path).ok_or_else(|| lacking(&info.path, "optimizer"))?.attached(info, var)
        })
    }

    /// A copy that waits for a model to attach to.
    pub fn converted(&self, place: Option<Place>) -> Result<Self> {
        let mut copy = Self { positions: IdMap::default(), ..self.clone() };
        if let Some(place) = place {
            copy.members.iter_mut().try_for_each(|member| member.move_to(place))?;
        }
        Ok(copy)
    }

    pub fn add_group(
        &mut self,
        name: &str,
        select: &dyn Fn(&ParamInfo) -> bool,
    ) -> Result<&mut ParamGroup> {
        let refuse = |reason: &str| Err(Error::Argument(format!("group `{name}`: {reason}")));
        let picked: Vec<_> =
            self.members.iter_mut().filter(|member| select(&member.info)).collect();
        if self.groups.iter().any(|group| group.name == name) {
            return refuse("there is already one of that name");
        } else if picked.is_empty() {
            return refuse("no trainable tensor was selected");
        } else if let Some((info, other)) = picked.iter().find_map(|m| Some((&m.info, m.group?))) {
            let other = &self.groups[other].name;
            return refuse(&format!("`{}` is already in the group `{other}`", info.path));
        }
        let (position, weight_decay) = (self.groups.len(), self.settings.weight_decay);
        picked.into_iter().for_each(|member| member.group = Some(position));
        self.groups.push(ParamGroup { name: name.into(), lr_scale: 1.0, weight_decay });
        Ok(&mut self.groups[position])
    }

    /// Settings can be changed and loaded, so each step checks them.
    fn check(&self) -> Result<()> {
        self.settings.check()?;
        self.groups.iter().try_for_each(|group| {
            let checked = self.settings.within(Some(group)).check();
            checked.map_err(|reason| Error::Argument(format!("group `{}`: {reason}", group.name)))
        })
    }

    #[track_caller]
    pub fn update(
        &mut self,
        model: &mut dyn Params,
        gradients: &Gradients,
        composed: Option<Composed<'_>>,
    ) -> Result<()> {
        let _line = note_caller();
        self.check()?;
        if self.positions.len() != self.members.len() {
            self.attach(model)?;
        }
        self.step(model, gradients, composed).map_err(|refusal| refusal.explain(model))
    }

    pub fn repeat_update(&mut self) -> Result<Vec<Coefficients<f64>>> {
        self.check()?;
        let mut coefficients = next_coefficients(self.settings, &self.groups);
        let repeat = |&position: &usize| {
            let member = &mut self.members[position];
            let next = coefficients(member);
            member.step += 1;
            next
        };
        Ok(self.moved.iter().map(repeat).collect())
    }

    fn step(
        &mut self,
        model: &mut dyn Params,
        gradients: &Gradients,
        composed: Option<Composed<'_>>,
    ) -> Result<(), Refusal> {
        let mut members: Vec<Option<&mut Member>> = self.members.iter_mut().map(Some).collect();
        let mut tasks = Vec::with_capacity(members.len());
        let mut coefficients = next_coefficients(self.settings, &self.groups);
        for parameter in parameters(model)? {
            let id = parameter.var.id();
            let position = *self.positions.get(&id).ok_or(Refusal::Unknown(id))?;
            let member = members[position].take().expect("each parameter comes once");
            if let Some(gradient) = gradient(gradients, parameter.var, self.allow_missing)? {
                member.catch_up(parameter.var);
                let coefficients = coefficients(member);
                tasks.push(Task { parameter, member, position, gradient, coefficients });
            }
        }

        // Everything has been checked, so from here on things change.
        match composed {
            None => fused_step(&self.settings, &mut tasks)?,
            Some(rule) => composed_step(rule, &mut tasks)?,
        }
        self.moved.clear();
        for Task { mut parameter, member, position, .. } in tasks {
            if let Some(master) = &member.master {
                let weight = writable(parameter.var);
                weight.write(*weight.layout(), master.array());
            }
            (member.step, member.version) = (member.step + 1, parameter.var.version());
            parameter.restore_ties();
            self.moved.push(position);
        }
        Ok(())
    }
}

/// The coefficients of a member's next step. Neighbours mostly have the same, so the last is kept.
fn next_coefficients(
    settings: Settings,
    groups: &[ParamGroup],
) -> impl FnMut(&Member) -> Coefficients<f64> {
    let mut last = (None, Coefficients::default());
    move |&Member { group, step, .. }| {
        if last.0 != Some((group, step)) {
            let settings = settings.within(group.map(|position| &groups[position]));
            last = (Some((group, step)), settings.coefficients(step + 1));
        }
        last.1
    }
}

fn writable(var: &mut Var) -> &mut Array {
    let array = var.array_mut();
    array.make_writable();
    array
}

/// One kernel call for each run of tensors that are on one device.
fn fused_step(settings: &Settings, tasks: &mut [Task<'_>]) -> Result<()> {
    let rule = settings.rule;
    for run in tasks.chunk_by_mut(|a, b| a.gradient.place() == b.gradient.place()) {
        let coefficients = run.iter().map(|task| task.coefficients).collect();
        let mut operands = Vec::with_capacity(run.len() * rule.operands());
        for Task { parameter, member, gradient, .. } in run {
            parameter.release_ties();
            let weight = writable(member.master.as_mut().unwrap_or(parameter.var));
            let gradient = (*gradient).clone().contiguous_as(weight.dtype());
            operands.extend([Operand::Target(weight), gradient.into()]);
            operands.extend(member.moments.iter_mut().map(writable).map(Operand::Target));
        }
        Op::Update { rule, coefficients }.call(&mut operands)?;
    }
    Ok(())
}

/// Works out every tensor before it writes any, so a rule that fails changes nothing.
fn composed_step(rule: Composed<'_>, tasks: &mut [Task<'_>]) -> Result<()> {
    let outcome = |Task { parameter, member, gradient, coefficients, .. }: &Task<'_>| {
        let weight = member.master.as_ref().unwrap_or(parameter.var).detach();
        let gradient = (*gradient).clone().cast(weight.dtype());
        rule(member, weight, gradient.into(), *coefficients)
    };
    let outcomes = tasks.iter().map(outcome).collect::<Result<Vec<_>>>()?;
    for (Task { parameter, member, .. }, (weight, moments)) in tasks.iter_mut().zip(outcomes) {
        *member.master.as_mut().unwrap_or(parameter.var).array_mut() = weight;
        member.moments.iter_mut().zip(moments).for_each(|(old, new)| *old.array_mut() = new);
    }
    Ok(())
}

/// On disk: `lr`, `groups.NAME.lr_scale` for each group, and `state.PATH.NAME` for each parameter.
macro_rules! visit {
    ($visit:ident, $Visitor:ident $(, $mut:tt)?) => {
        fn $visit<'a>(&'a $($mut)? self, visitor: &mut $Visitor<'a>) {
            visitor.state("lr", &$($mut)? self.settings.lr);
            for ParamGroup { name, lr_scale, .. } in &$($mut)? self.groups {
                visitor.state(format_args!("groups.{name}.lr_scale"), lr_scale);
            }
            for Member { info, step, moments, master, .. } in &$($mut)? self.members {
                let (path, dot) = (&info.path, if info.path.is_empty() { "" } else { "." });
                visitor.state(format_args!("state.{path}{dot}step"), step);
                let master = master.into_iter().zip(&["master"]);
                for (var, name) in moments.into_iter().zip(self.names).chain(master) {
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
