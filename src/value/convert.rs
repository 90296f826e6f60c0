//! To a value from numbers, vectors and typed tensors, and back.

use super::mapping::attempt;
use super::{Content, Leaf, Value};
use crate::array::{Array, Place};
use crate::backend::fallible;
use crate::element::Element;
use crate::error::{Error, Result, catch};
use crate::shape::Shape;
use crate::tensor::{Cpu, Device, Tape, Tensor};
use crate::user_line::note_caller;
use std::any::{Any, type_name};
use std::sync::{Arc, LazyLock};

/// The device of the values that come from no typed tensor. They share it so that each draw is a
/// new one, and its seed is one that a program's own device is unlikely to have.
static SHARED_CPU: LazyLock<Cpu> = LazyLock::new(|| Cpu::seeded(u64::from_be_bytes(*b"untyped!")));

impl Value {
    /// A tensor on the CPU of row-major `values`, whose length must fit `dims`.
    #[track_caller]
    pub fn from_slice<E: Element>(values: &[E], dims: &[usize]) -> Value {
        attempt(|| Leaf::new(Array::from_slice(Place::Cpu, dims, values)?.into()).published())
    }

    /// The elements of all its tensors, depth first and row-major, converted to `E`.
    #[track_caller]
    pub fn to_vec<E: Element>(&self) -> Result<Vec<E>, Error> {
        let _line = note_caller();
        let mut values = fallible::with_capacity(self.num_elements())?;
        for leaf in self.leaves()? {
            catch(|| {
                leaf.var.array().clone().cast(E::DTYPE).read_bytes(&mut |bytes| {
                    values.extend(bytes.chunks_exact(size_of::<E>()).map(E::read_bytes));
                    Ok(())
                })
            })?;
        }
        Ok(values)
    }

    /// Its only element, converted to `E`.
    #[track_caller]
    pub fn item<E: Element>(&self) -> Result<E, Error> {
        match self.num_elements() {
            count if count != 1 && self.leaves().is_ok() => {
                Err(Error::Shape(format!("item needs one element, but there are {count}")))
            }
            _ => Ok(self.to_vec()?[0]),
        }
    }
}

/// A number. Beside a tensor it takes that one's type, unless its own kind is higher.
impl<E: Element> From<E> for Value {
    fn from(number: E) -> Self {
        let value = Self::from_slice(&[number], &[]);
        value.map_leaves(|leaf| Leaf { number: Some(number.into()), ..leaf }.published())
    }
}

/// A tensor of rank 1 on the CPU.
impl<E: Element> From<Vec<E>> for Value {
    fn from(values: Vec<E>) -> Self {
        Self::from_slice(&values, &[values.len()])
    }
}

impl From<&Value> for Value {
    fn from(value: &Value) -> Self {
        value.clone()
    }
}

impl From<Error> for Value {
    fn from(error: Error) -> Self {
        Self::error(error)
    }
}

/// It keeps the buffer, the id and the tape.
impl<S, E, D: Device, T> From<Tensor<S, E, D, T>> for Value {
    fn from(Tensor { var, device, .. }: Tensor<S, E, D, T>) -> Self {
        Self(Content::Tensor(Leaf { var, device: Some(Arc::new(device)), number: None }))
    }
}

impl<S, E, D: Device, T> From<&Tensor<S, E, D, T>> for Value {
    fn from(tensor: &Tensor<S, E, D, T>) -> Self {
        tensor.clone().into()
    }
}

/// It keeps the buffer, the id and the tape, so the element type, the shape and the device must be
/// the value's own, and a traced value needs `OwnedTape`. A value that comes from no typed tensor
/// is on a `Cpu` whose stream of random numbers all such values in the process share.
impl<S: Shape, E: Element, D: Device, T: Tape> TryFrom<Value> for Tensor<S, E, D, T> {
    type Error = Error;

    fn try_from(value: Value) -> Result<Self, Error> {
        let Leaf { var, device, .. } = value.into_leaf("the conversion to `Tensor`")?;
        if var.dtype() != E::DTYPE {
            return Err(Error::Type(format!(
                "expected {} elements, not {}",
                E::DTYPE,
                var.dtype()
            )));
        }
        if var.is_traced() && !T::TRACED {
            let message =
                "the value is traced; convert it to a tensor with `OwnedTape`, or `detach` it";
            return Err(Error::Gradient(message.into()));
        }
        let device = device.unwrap_or_else(|| Arc::new(SHARED_CPU.clone()));
        let place = var.array().place();
        match <dyn Any>::downcast_ref::<D>(&*device).filter(|device| device.place() == place) {
            Some(device) => Self::try_wrap(Ok(var), device.clone()),
            None => {
                Err(Error::Device(format!("a value on {place:?} is not on a {}", type_name::<D>())))
            }
        }
    }
}
