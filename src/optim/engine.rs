//! What the optimizers share: their state, and the checks before a step.

use super::member::Member;
use super::parameters::{Parameter, Refusal, gradient, parameters};
use super::recording::announce_update;
use super::settings::{ParamGroup, Settings};
use super::step::{Composed, Task, composed_step, fused_step};
use crate::array::Place;
use crate::autodiff::{Detached, Gradients, IdMap, IdSet, Var};
use crate::error::{Error, Result};
use crate::graph::{Counter, hooks};
use crate::module::{
    Entry, Kind, ParamInfo, Params, Paths, Visitor, VisitorMut, entries, trainables,
};
use crate::user_line::note_caller;
use crate::warnings::warn;
use std::collections::{HashMap, HashSet};
use std::fmt;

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
}

impl Engine {
    #[track_caller]
    pub fn new(
        model: &dyn Params,
        settings: Settings,
        names: &'static [&'static str],
    ) -> Result<Self> {
        Self::with_moments(model, settings, names, &|_| names.len())
    }

    /// One in which each tensor has only the first few of the moments.
    #[track_caller]
    pub fn with_moments(
        model: &dyn Params,
        settings: Settings,
        names: &'static [&'static str],
        moments: &dyn Fn(&ParamInfo) -> usize,
    ) -> Result<Self> {
        let _line = note_caller();
        settings.check()?;
        let (groups, members, positions) = Default::default();
        let mut engine = Self { settings, allow_missing: false, groups, names, members, positions };
        let tensors = trainables(model, Paths::Named).collect();
        engine.enrol(model, tensors, |info, var| {
            let moments = moments(&info);
            Member::new(info, var, moments)
        })?;
        Ok(engine)
    }

    /// Replaces the members with one for each of `tensors`, and makes those of `model` trainable.
    fn enrol(
        &mut self,
        model: &dyn Params,
        tensors: Vec<(String, &Var)>,
        member: impl Fn(ParamInfo, &Var) -> Result<Member>,
    ) -> Result<()> {
        warn_of_detached_parts(model);
        let enrolled = |(path, var)| member(ParamInfo::of(path, Kind::Trainable, var), var);
        self.members = tensors.into_iter().map(enrolled).collect::<Result<_>>()?;
        self.positions = self.members.iter().map(|member| member.info.id).zip(0..).collect();
        trainables(model, Paths::Unnamed).for_each(|(_, var)| var.make_trainable());
        Ok(())
    }

    #[track_caller]
    pub fn attach(&mut self, model: &dyn Params) -> Result<()> {
        let _line = note_caller();
        let old: HashMap<_, _> =
            self.members.iter().map(|member| (member.info.path.clone(), member.clone())).collect();
        // A member that has been frozen keeps its state, for when it learns again.
        let mut seen = IdSet::default();
        let belongs = |entry: Entry<_, _>| {
            let var: &Var = *entry.tensor()?;
            let waits = var.is_frozen() && old.contains_key(&entry.path);
            let learns = entry.kind == Kind::Trainable;
            ((learns || waits) && seen.insert(var.id())).then_some((entry.path, var))
        };
        let tensors: Vec<_> =
            entries(model, Paths::Named).into_iter().filter_map(belongs).collect();
        let new: HashSet<_> = tensors.iter().map(|(path, _)| path).collect();
        let lacking = |path: &str, whole: &str| {
            Error::Argument(format!("attach: the {whole} has no trainable tensor `{path}`"))
        };
        if let Some(member) = self.members.iter().find(|old| !new.contains(&old.info.path)) {
            return Err(lacking(&member.info.path, "model"));
        }
        self.enrol(model, tensors, |info, var| {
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

    pub fn lr(&self) -> f64 {
        hooks::reveal("lr", Counter::at(&self.settings.lr, self.settings.lr));
        self.settings.lr
    }

    pub fn set_lr(&mut self, lr: f64) {
        self.settings.lr = lr;
        hooks::assign(Counter::at(&self.settings.lr, lr));
    }

    #[track_caller]
    pub fn update(
        &mut self,
        model: &mut dyn Params,
        gradients: &Gradients,
        composed: Option<Composed<'_>>,
    ) -> Result<()> {
        let _line = note_caller();
        hooks::refuse_update_in_vmap()?;
        self.settings.check_with(&self.groups)?;
        if self.positions.len() != self.members.len() {
            self.attach(model)?;
        }
        self.step(model, gradients, composed).map_err(|refusal| refusal.explain(model))
    }

    fn step(
        &mut self,
        model: &mut dyn Params,
        gradients: &Gradients,
        composed: Option<Composed<'_>>,
    ) -> Result<(), Refusal> {
        let mut members: Vec<Option<&mut Member>> = self.members.iter_mut().map(Some).collect();
        let mut tasks = Vec::with_capacity(members.len());
        let mut coefficients = self.settings.next_coefficients(&self.groups);
        let parameters = parameters(model)?;
        if parameters.is_empty() {
            warn(|| {
                "update: the model has no trainable tensor, so nothing learns. Its tensors are \
                 frozen, buffers or integers; `thaw` or `unfreeze` what should learn"
                    .into()
            });
        }
        for parameter in parameters {
            let id = parameter.var.id();
            let position = *self.positions.get(&id).ok_or(Refusal::Unknown(id))?;
            let member = members[position].take().expect("each parameter comes once");
            if let Some(gradient) = gradient(gradients, parameter.var, self.allow_missing)? {
                warn_of_slips(&parameter, &member.info, gradients);
                let coefficients = coefficients(member.group, member.step);
                tasks.push(Task::new(parameter, member, gradient, coefficients));
            }
        }
        if hooks::is_recording() {
            let members = tasks.iter().map(Task::member);
            announce_update(&self.settings, &self.groups, members, composed.is_some());
        }
        match composed {
            None => fused_step(self.settings.rule, &mut tasks)?,
            Some(rule) => composed_step(rule, &mut tasks)?,
        }
        tasks.iter_mut().for_each(Task::finish);
        Ok(())
    }
}

/// To hand an optimizer nothing but tensors from `detach` is a way to make parameters of them.
fn warn_of_detached_parts(model: &dyn Params) {
    let tensors = || trainables(model, Paths::Named);
    let all_alone = tensors().all(|(_, var)| var.how_detached() == Some(Detached::Alone));
    if !all_alone && let Some((path, _)) = tensors().find(|(_, var)| var.how_detached().is_some()) {
        warn(|| {
            format!(
                "`{path}` was detached, but an optimizer trains each float tensor of its model. To \
                 keep it as it is, use `Frozen`; to train it, use `trainable` or `deep_copy`"
            )
        });
    }
}

#[inline]
fn warn_of_slips(
    parameter: &Parameter<'_>,
    ParamInfo { path, .. }: &ParamInfo,
    gradients: &Gradients,
) {
    if parameter.var.is_tied_beyond(&parameter.ties) {
        warn(|| {
            format!(
                "update: `{path}` is tied to a tensor outside this model, which keeps the old \
                 values. Give one optimizer both sides, as in `(&mut actor, &mut critic)`; or untie \
                 them with `deep_copy`"
            )
        });
    }
    if gradients.is_stale(parameter.var) {
        warn(|| {
            format!(
                "update: the gradient of `{path}` is from before its last update. Compute it from \
                 the model itself, since a clone keeps the old values; or put it in with \
                 `Gradients::set` if the delay is meant"
            )
        });
    }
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
