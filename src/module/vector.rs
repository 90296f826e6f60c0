//! A model's trainable tensors, or their gradients, end to end in one vector.
//!
//! All of it is made of ordinary ops, and reads no value on the host, so it can be recorded.

use super::rewrite::assign;
use super::{Params, Paths, entries, tensors_mut};
use crate::array::{Array, Place};
use crate::autodiff::{Gradients, Id, IdMap, Var};
use crate::element::{DType, Float};
use crate::error::{Error, Result, catch};
use crate::shape::{Axis, Dims};
use crate::tensor::{Device, IntoTensor, Tensor};
use crate::user_line::note_caller;

/// The first path of the tensor `id`, for an error.
#[cold]
fn path(model: &dyn Params, id: Id) -> String {
    model.params().into_iter().find(|param| param.id == id).map(|p| p.path).unwrap_or_default()
}

/// The tensors that make up the vector, which is at `place`.
fn members<'a>(op: &str, model: &'a dyn Params, place: Place) -> Result<Vec<&'a Var>> {
    let (mut members, mut versions) = (Vec::new(), IdMap::default());
    for &var in entries(model, Paths::Unnamed).iter().filter_map(|entry| entry.trainable()) {
        let (id, home) = (var.id(), var.array().place());
        if home != place {
            let path = path(model, id);
            return Err(Error::Device(format!("{op}: `{path}` is on {home:?}, not on {place:?}")));
        }
        match versions.insert(id, var.version()) {
            None => members.push(var),
            Some(version) if version == var.version() => {}
            Some(_) => {
                return Err(Error::Argument(format!(
                    "{op}: `{}` stands in the model twice, and one of the two has been written \
                     since. Make them independent with `deep_copy`",
                    path(model, id)
                )));
            }
        }
    }
    Ok(members)
}

fn join(parts: Vec<Var>, dtype: DType, place: Place) -> Result<Var> {
    if parts.is_empty() {
        return Ok(Array::full(place, Dims::new(&[0]), dtype, 0.into())?.into());
    }
    let flat = |part: Var| {
        let line = Dims::new(&[part.dims().count()]);
        part.reshape(line).cast(dtype)
    };
    catch(|| Ok(Var::concat(parts.into_iter().map(flat).collect(), 0)))
}

/// For the id of each member, what `finish` makes of it and of its part of `vector`.
fn cut<T>(
    op: &str,
    model: &dyn Params,
    vector: Var,
    finish: impl Fn(&Var, Var) -> Result<T>,
) -> Result<Vec<(Id, T)>> {
    let members = members(op, model, vector.array().place())?;
    let sizes: Vec<usize> = members.iter().map(|member| member.dims().count()).collect();
    let (given, needed) = (vector.dims()[0], sizes.iter().sum::<usize>());
    if given != needed {
        return Err(Error::Shape(format!(
            "{op}: the vector has {given} elements, but the model's trainable tensors have {needed}"
        )));
    }
    let shaped = |(member, part): (&Var, Var)| {
        Ok((member.id(), finish(member, part.reshape(*member.dims()))?))
    };
    catch(|| members.into_iter().zip(vector.split(0, &sizes)).map(shaped).collect())
}

pub(crate) fn to_vector(model: &dyn Params, dtype: DType, place: Place) -> Result<Var> {
    join(members("to_vector", model, place)?.into_iter().map(Var::snapshot).collect(), dtype, place)
}

pub(crate) fn set_vector(model: &mut dyn Params, vector: Var) -> Result<()> {
    // A view would keep the whole vector alive.
    let copied = |member: &Var, mut part: Var| {
        *part.array_mut_unversioned() = part.array().copy_to_write()?.cast(member.dtype());
        Ok(part)
    };
    let parts = cut("set_vector", model, vector, copied)?;
    let mut handles = IdMap::<Vec<&mut Var>>::default();
    tensors_mut(model)?.into_iter().for_each(|var| handles.entry(var.id()).or_default().push(var));
    for (id, part) in parts {
        assign(handles.remove(&id).expect("`visit_mut` shows what `visit` does"), part);
    }
    Ok(())
}

/// The part of `vector` that takes the place of each trainable tensor.
pub(super) fn stand_ins(model: &dyn Params, vector: Var) -> Result<IdMap<Var>> {
    let vector = vector.traced_if_parameter("with_weights");
    let stand_in = |member: &Var, part: Var| part.cast(member.dtype()).into_stand_in();
    Ok(cut("with_weights", model, vector, stand_in)?.into_iter().collect())
}

impl Gradients {
    /// The gradients of `model`, laid out as its [vector](super::Weights::to_vector) is.
    ///
    /// It is an error if a trainable tensor has none, or is not on `device`.
    ///
    /// ```
    /// # use shapegrad::prelude::*;
    /// let dev = Cpu::default();
    /// let model: Linear<2, 1> = dev.build();
    /// let gradients = model.forward(dev.tensor([3.0, 4.0]).traced()).sum().backward();
    /// let vector: Tensor<(usize,)> = gradients.to_vector(&model, &dev)?;
    /// assert_eq!(vector.to_vec(), [3.0, 4.0, 1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn to_vector<E: Float, D: Device>(
        &self,
        model: &(impl Params + ?Sized),
        device: &D,
    ) -> Result<Tensor<(usize,), E, D>, Error> {
        let _line = note_caller();
        Tensor::try_wrap(self.joined(&model, E::DTYPE, device.place()), device.clone())
    }

    pub(crate) fn joined(&self, model: &dyn Params, dtype: DType, place: Place) -> Result<Var> {
        let gradient = |member: &Var| match self.find(member) {
            Ok(gradient) => Ok(gradient.clone().into()),
            Err(reason) => {
                Err(Error::Gradient(format!("`{}`: {reason}", path(model, member.id()))))
            }
        };
        let parts = members("to_vector", model, place)?.into_iter().map(gradient);
        join(parts.collect::<Result<_>>()?, dtype, place)
    }

    /// The inverse of [`to_vector`](Self::to_vector): gradients that an optimizer of `model` takes.
    ///
    /// It is an error if the length or the device of `vector` is not the model's.
    #[track_caller]
    pub fn from_vector<A: Axis>(
        model: &(impl Params + ?Sized),
        vector: impl IntoTensor<Shape = (A,), Element: Float>,
    ) -> Result<Self, Error> {
        let _line = note_caller();
        Self::of_parts(&model, vector.into_tensor().var.detach())
    }

    fn of_parts(model: &dyn Params, vector: Var) -> Result<Self> {
        let widened = |member: &Var, part: Var| Ok(part.cast(member.dtype().working()));
        let mut gradients = Self::default();
        for (id, part) in cut("from_vector", model, vector, widened)? {
            gradients.replace(id, part.into_array());
        }
        Ok(gradients)
    }
}
