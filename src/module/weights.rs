//! A model as data: its tensors by name, and as one vector.

use super::rewrite::{freeze, map_tensors, unfreeze};
use super::vector::{set_vector, to_vector};
use super::{ParamInfo, Params, Paths, entries};
use crate::element::Float;
use crate::error::Error;
use crate::shape::Axis;
use crate::tensor::{Device, IntoTensor, Tensor};
use crate::user_line::note_caller;
use crate::value::Value;

/// Reads and changes the tensors of any model, without naming its fields.
///
/// The prelude brings in its methods. A model's *vector* holds its trainable tensors end to end: in
/// the model's order, each in row-major order, and a tied one once. To run the model on another
/// vector, use [`with_weights`](super::Duplicate::with_weights).
pub trait Weights: Params {
    /// Stops the parameters that `pick` chooses from learning: they get no gradient, and optimizers
    /// leave them as they are. Unlike in [`Frozen`](crate::nn::Frozen), dropout and running
    /// statistics go on.
    ///
    /// The ids stay, so their ties and plain clones are frozen too. It is an error if no parameter
    /// is picked.
    ///
    /// ```
    /// # use shapegrad::prelude::*;
    /// let mut model: (Linear<4, 8>, Linear<8, 2>) = Cpu::default().build();
    /// model.freeze(|param| param.path.starts_with("0."))?;
    /// assert_eq!(model.params()[0].kind, Kind::Frozen);
    /// # Ok::<(), Error>(())
    /// ```
    fn freeze(&mut self, mut pick: impl FnMut(&ParamInfo) -> bool) -> Result<(), Error> {
        freeze(&mut &mut *self, &mut pick)
    }

    /// Undoes [`freeze`](Self::freeze) for the parameters that `pick` chooses. An optimizer takes
    /// them up again if it was made before they were frozen.
    ///
    /// The parameters inside a [`Frozen`](crate::nn::Frozen) stay frozen. It is an error if no other
    /// is picked.
    fn unfreeze(&mut self, mut pick: impl FnMut(&ParamInfo) -> bool) -> Result<(), Error> {
        unfreeze(&mut &mut *self, &mut pick)
    }

    /// [`params`](Params::params), each with its tensor. That is a handle with the same id, so a
    /// loss that is computed from its `trace` trains the model.
    fn tensors(&self) -> Vec<(ParamInfo, Value)> {
        let entries = entries(self, Paths::Named).into_iter();
        let with_value = |entry: super::Entry<_, _>| {
            let var = *entry.tensor()?;
            Some((ParamInfo::of(entry.path, entry.kind, var), Value::of_var(Clone::clone(var))))
        };
        entries.filter_map(with_value).collect()
    }

    /// Gives each tensor the values that `change` returns for it, and keeps the ids. Frozen tensors
    /// and buffers are shown too, and a tied tensor once, under its first path.
    ///
    /// A result moves to its tensor's device, and float types convert. It is an error, and nothing
    /// changes, if one is an error or has another shape or kind.
    ///
    /// ```
    /// # use shapegrad::prelude::*;
    /// let mut model: (Linear<4, 8>, Linear<8, 2>) = Cpu::default().build();
    /// model.map_tensors(|param, x| if param.path.ends_with("bias") { x * 0.0 } else { x })?;
    /// assert_eq!(model.1.bias.array(), [0.0; 2]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    fn map_tensors(
        &mut self,
        mut change: impl FnMut(&ParamInfo, Value) -> Value,
    ) -> Result<(), Error> {
        let _line = note_caller();
        map_tensors("map_tensors", &mut &mut *self, &mut change)
    }

    /// The model's vector, converted to `E`. It is an error unless the tensors are on `device`.
    ///
    /// It is a tensor of its own, and no gradient passes from it to the model. If a loss depends on
    /// both, to ask for the model's gradient is a [warning](crate::warnings), unless the vector was
    /// detached.
    #[track_caller]
    fn to_vector<E: Float, D: Device>(&self, device: &D) -> Result<Tensor<(usize,), E, D>, Error> {
        let _line = note_caller();
        Tensor::try_wrap(to_vector(&self, E::DTYPE, device.place()), device.clone())
    }

    /// Takes the values of the trainable tensors from `vector`, and keeps the ids.
    ///
    /// It is an error, and nothing changes, if its length or its device is not the model's.
    #[track_caller]
    fn set_vector<A: Axis>(
        &mut self,
        vector: impl IntoTensor<Shape = (A,), Element: Float>,
    ) -> Result<(), Error> {
        let _line = note_caller();
        set_vector(&mut &mut *self, vector.into_tensor().var)
    }
}

impl<M: Params + ?Sized> Weights for M {}
