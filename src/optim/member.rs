//! What an optimizer keeps for one parameter.

use crate::array::{Array, Place};
use crate::autodiff::{Id, Var};
use crate::element::DType;
use crate::error::{Error, Result, catch};
use crate::graph::hooks::is_recording;
use crate::kernel::Binary;
use crate::module::ParamInfo;

#[derive(Clone)]
pub(super) struct Member {
    pub info: ParamInfo,
    /// Its position among the optimizer's groups.
    pub group: Option<usize>,
    pub step: u64,
    /// One for each name of the rule's state.
    pub moments: Vec<Var>,
    /// A half-type parameter in `f32`, where small steps are not rounded away.
    pub master: Option<Var>,
    /// The parameter's version when `master` last agreed with it.
    pub version: Option<Id>,
}

/// A new constant leaf with the values of `var`.
fn copied(var: &Var, place: Place, dtype: DType) -> Result<Var> {
    catch(|| Ok(Var::leaf(var.array().to_place(place)?.cast(dtype), false)))
}

/// The `f32` twin that `var` needs if it is of a half type, with the values of `source`.
pub(super) fn master(var: &Var, source: &Var) -> Result<Option<Var>> {
    let place = var.array().place();
    let working = var.dtype().working();
    (working != var.dtype()).then(|| copied(source, place, working)).transpose()
}

impl Member {
    pub fn new(info: ParamInfo, var: &Var, moments: usize) -> Result<Self> {
        let place = var.array().place();
        let working = var.dtype().working();
        let zeros = |_| Ok(Var::leaf(Array::full(place, *var.dims(), working, 0.into())?, false));
        let moments = (0..moments).map(zeros).collect::<Result<_>>()?;
        let master = master(var, var)?;
        let version = var.version();
        Ok(Self { info, group: None, step: 0, moments, master, version })
    }

    /// The same state for `var`, which is a copy of this parameter.
    pub fn attached(&self, info: ParamInfo, var: &Var) -> Result<Self> {
        let ParamInfo { path, dims, .. } = &self.info;
        if *dims != info.dims {
            return Err(Error::mismatch(&format!("attach `{path}`"), dims, &info.dims));
        }
        let place = var.array().place();
        let working = var.dtype().working();
        let moments = self.moments.iter().map(|moment| copied(moment, place, working));
        Ok(Self {
            info,
            moments: moments.collect::<Result<_>>()?,
            master: master(var, self.master.as_ref().unwrap_or(var))?,
            // Unlike any version, so the next step compares the master with the parameter.
            version: Some(Id::fresh()),
            ..*self
        })
    }

    /// Moves the state, ahead of the parameter.
    pub fn move_to(&mut self, place: Place) -> Result<()> {
        for var in self.moments.iter_mut().chain(&mut self.master) {
            *var = copied(var, place, var.dtype())?;
        }
        Ok(())
    }

    /// If the user has written the parameter since the last step: the master, with the new values
    /// in the places that were changed. A recorded step always looks, since it cannot know.
    #[inline]
    pub fn caught_up_master(&self, var: &Var) -> Result<Option<Array>> {
        let master =
            self.master.as_ref().filter(|_| self.version != var.version() || is_recording());
        master.map(|master| catch(|| Ok(merged(master, var)))).transpose()
    }
}

#[cold]
fn merged(master: &Var, var: &Var) -> Array {
    let agrees = master.detach().cast(var.dtype()).binary(Binary::Equal, var.detach());
    agrees.select(master.detach(), var.detach().widen()).into_array().contiguous()
}
