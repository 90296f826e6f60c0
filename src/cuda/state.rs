//! What a graph assumes of the model and the optimizer, and whether that still holds.

use crate::array::{Array, Place};
use crate::autodiff::{Id, Var};
use crate::element::DType;
use crate::error::{Error, Result};
use crate::module::{Params, Paths, Slot, entries, tensors_mut};
use crate::shape::Dims;

#[cold]
pub fn uncapturable(reason: &str) -> Error {
    Error::Argument(format!("the step cannot be captured: {reason}"))
}

/// Gives `array` to the tensor at `position` and to its ties.
pub fn assign(vars: &mut [&mut Var], position: usize, array: Array) {
    *vars[position].array_mut() = array;
    let leader = vars[position].clone();
    vars.iter_mut().filter(|var| var.id() == leader.id()).for_each(|var| var.follow(&leader));
}

/// A copy in a buffer of its own, in the same memory order.
pub fn copy_of(array: &Array) -> Result<Array> {
    array.try_copy(array.layout().packed(), array.dtype())
}

#[derive(PartialEq)]
enum Mark {
    /// The version differs after each write that the host knows of, which a replay's are not.
    Tensor {
        id: Id,
        version: Option<Id>,
        dims: Dims,
        dtype: DType,
        on_gpu: bool,
    },
    Number(Vec<u8>),
    /// A generator, or a number of the optimizer's. Each replay takes its present value.
    Live,
}

/// A graph may be replayed as long as this stays the same.
#[derive(PartialEq)]
pub struct Snapshot {
    /// One for each entry of the state.
    marks: Vec<Mark>,
    inputs: Vec<Dims>,
}

impl Snapshot {
    /// Of a model and its optimizer, in that order, for the GPU at `place`.
    ///
    /// A replay writes their tensors where they are, so any that shares its buffer is first moved to
    /// one of its own, and its clones keep their values.
    pub fn take<M: Params, O: Params>(
        state: &mut (M, O),
        inputs: &dyn Params,
        place: Place,
    ) -> Result<Self> {
        unshare(&mut tensors_mut(state)?, place)?;
        Self::of(&state.0, &state.1, inputs, place)
    }

    fn of(
        model: &dyn Params,
        optimizer: &dyn Params,
        inputs: &dyn Params,
        place: Place,
    ) -> Result<Self> {
        let mut marks = Vec::new();
        for (part, is_model) in [(model, true), (optimizer, false)] {
            for entry in entries(part, Paths::Unnamed) {
                marks.push(match entry.slot {
                    Slot::Tensor(var) => Mark::Tensor {
                        id: var.id(),
                        version: var.version(),
                        dims: *var.dims(),
                        dtype: var.dtype(),
                        on_gpu: var.array().place() == place,
                    },
                    Slot::State(state) if is_model => Mark::of_number(&state.pack()?)?,
                    Slot::State(_) => Mark::Live,
                });
            }
        }
        let inputs = entries(inputs, Paths::Unnamed);
        let inputs =
            inputs.iter().filter_map(|entry| entry.tensor()).map(|var| match var.array().place() {
                found if found == place => Ok(*var.dims()),
                found => Err(Error::Device(format!(
                    "the step is on {place:?}, but an input is on {found:?}"
                ))),
            });
        Ok(Self { marks, inputs: inputs.collect::<Result<_>>()? })
    }
}

impl Mark {
    /// A generator is packed as a vector, and a number as a scalar.
    fn of_number(packed: &Array) -> Result<Self> {
        let mut mark = Self::Live;
        if packed.rank() == 0 {
            packed.read_bytes(&mut |bytes| {
                mark = Self::Number(bytes.to_vec());
                Ok(())
            })?;
        }
        Ok(mark)
    }

    /// Whether a graph can make this change again.
    fn may_become(&self, after: &Self) -> bool {
        match (self, after) {
            (
                Self::Tensor { dims, dtype, on_gpu: true, .. },
                Self::Tensor { dims: new_dims, dtype: new_dtype, on_gpu: true, .. },
            ) => (dims, dtype) == (new_dims, new_dtype),
            _ => self == after,
        }
    }
}

fn unshare(vars: &mut [&mut Var], place: Place) -> Result<()> {
    for position in 0..vars.len() {
        let (id, array) = (vars[position].id(), vars[position].array());
        if array.place() != place {
            continue;
        }
        let ties =
            || vars.iter().filter(|var| var.id() == id && var.array().is_same(array)).count();
        if array.layout().repeats() || !(array.is_unique() || array.holders() == ties()) {
            let copy = copy_of(array)?;
            assign(vars, position, copy);
        }
    }
    Ok(())
}

/// An error if the step from `before` to `after` did something that a replay would not.
pub fn changed_state(state: &dyn Params, before: &Snapshot, after: &Snapshot) -> Result<()> {
    if before.marks.len() != after.marks.len() {
        return Err(uncapturable("it changes which tensors the model or the optimizer has"));
    }
    let mut marks = before.marks.iter().zip(&after.marks);
    let Some(position) = marks.position(|(before, after)| !before.may_become(after)) else {
        return Ok(());
    };
    let path = entries(state, Paths::Named).swap_remove(position).path;
    // The first segment only tells the model from the optimizer.
    let path = path.split_once('.').map_or("", |(_, rest)| rest);
    Err(uncapturable(&format!("it changes `{path}` on the host, or changes its shape")))
}
