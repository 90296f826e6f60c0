//! What the wrappers share.

use crate::autodiff::{IdMap, Var};
use crate::error::{Error, OrPanic, Result, catch};
use crate::module::{Kind, Params, Paths, entries, map_tensors};
use crate::value::Value;

/// Each handle of a tensor in `model`.
pub(super) fn tensors(model: &dyn Params) -> Vec<&Var> {
    entries(model, Paths::Unnamed).iter().filter_map(|entry| entry.tensor().copied()).collect()
}

/// A weight that a norm acts on.
#[derive(Clone, Debug)]
pub(super) struct Site {
    pub path: String,
    /// Those of its handles among the model's tensors. There are several if it is tied.
    pub positions: Vec<usize>,
}

impl Site {
    /// Each parameter of `model` that has two axes or more.
    pub fn all<'a>(op: &str, model: &'a dyn Params) -> Result<Vec<(Self, &'a Var)>> {
        let mut sites = Vec::<(Self, &Var)>::new();
        for (position, (param, var)) in model.params().into_iter().zip(tensors(model)).enumerate() {
            if param.kind == Kind::Buffer || var.rank() < 2 {
                continue;
            }
            match sites.iter_mut().find(|(_, earlier)| earlier.id() == var.id()) {
                Some((site, _)) => site.positions.push(position),
                None => sites.push((Self { path: param.path, positions: vec![position] }, var)),
            }
        }
        match sites.is_empty() {
            true => Err(Error::Argument(format!("{op}: no parameter has two axes or more"))),
            false => Ok(sites),
        }
    }
}

/// What `compute` gives, by the id of the weight that it replaces, as stand-ins.
pub(super) fn stand_ins(compute: impl FnOnce() -> Result<Vec<(Var, Var)>>) -> Result<IdMap<Var>> {
    let ready = |(old, new): (Var, Var)| Ok((old.id(), new.cast(old.dtype()).into_stand_in()?));
    catch(|| compute()?.into_iter().map(ready).collect())
}

/// Writes the values of `stand_ins` over the weights that they stand for.
#[track_caller]
pub(super) fn write(model: &mut dyn Params, stand_ins: Result<IdMap<Var>>) {
    let stand_ins = stand_ins.or_panic();
    let written = map_tensors("merge", model, &mut |param, old| match stand_ins.get(&param.id) {
        Some(new) => Value::of_var(new.detach_for_user()),
        None => old,
    });
    written.or_panic();
}

/// The ways to run a wrapper with a field `model` and a method `stand_ins`.
macro_rules! wrapper {
    ($Name:ident) => {
        impl<M: Params + Clone> $Name<M> {
            /// Calls `run` with the model as it now acts, for one with other methods than `forward`.
            /// The weights are computed once for the call, and gradients flow back through them.
            #[track_caller]
            pub fn with_model<R>(&self, run: impl FnOnce(&M) -> R) -> Result<R, Error> {
                let _line = $crate::user_line::note_caller();
                $crate::module::with_substitutes(&self.model, &self.stand_ins()?, run)
            }
        }

        impl<X, M: $crate::module::Module<X> + Clone> $crate::module::Module<X> for $Name<M> {
            type Output = M::Output;

            fn try_forward(&self, x: X) -> Result<M::Output, Error> {
                let run = |model: &M| model.try_forward(x);
                $crate::module::with_substitutes(&self.model, &self.stand_ins()?, run)?
            }
        }

        impl<M: Params> $crate::module::Differentiable for $Name<M> {
            type Role = $crate::module::AsModel;
        }

        impl<M: std::fmt::Debug> std::fmt::Debug for $Name<M> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_tuple(stringify!($Name)).field(&self.model).finish()
            }
        }
    };
}
