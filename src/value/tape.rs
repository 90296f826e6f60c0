//! Tracing a value, and differentiating it.

use super::Value;
use super::mapping::attempt;
use crate::autodiff::{Goal, Gradients, Pass, Var, sweep};
use crate::error::{Error, Result, catch};
use crate::user_line::note_caller;

impl Value {
    /// A traced handle with the same ids. Ops on it are recorded, and its floats get gradients.
    #[track_caller]
    pub fn trace(&self) -> Value {
        self.clone().traced()
    }

    /// [`trace`](Self::trace) by value.
    #[track_caller]
    pub fn traced(self) -> Value {
        self.map(|x| Ok(x.traced()))
    }

    /// Whether any of its tensors is traced.
    pub fn is_traced(&self) -> bool {
        self.leaves().is_ok_and(|leaves| leaves.iter().any(|leaf| leaf.var.is_traced()))
    }

    /// The same numbers as untraced constants, with new ids.
    #[track_caller]
    pub fn detach(&self) -> Value {
        self.clone().map(|x| Ok(x.detach_for_user()))
    }

    /// Makes each float tensor a parameter, which gets a gradient whenever it meets a traced one. A
    /// traced value is an error.
    #[track_caller]
    pub fn trainable(self) -> Value {
        self.map(|x| match x.is_traced() {
            true => {
                Err(Error::Gradient("trainable: the value is traced; `detach` it first".into()))
            }
            false => {
                x.make_trainable();
                Ok(x)
            }
        })
    }

    /// The traced float scalar that this must be.
    fn into_loss(self, op: &str) -> Result<Var> {
        let loss = self.into_leaf(op)?.var;
        if loss.rank() > 0 || !loss.dtype().is_float() {
            let dtype = loss.dtype();
            let dims = loss.dims();
            return Err(Error::Shape(format!("{op} needs a float scalar, not {dtype}{dims:?}")));
        }
        loss.is_traced().then_some(loss).ok_or_else(|| {
            Error::Gradient(format!("{op}: the value is not traced; start from `trace`"))
        })
    }

    /// [`Tensor::backward`](crate::Tensor::backward), for a traced float scalar.
    ///
    /// ```
    /// # use shapegrad::prelude::*;
    /// let x = Value::from(vec![1.0f32, 2.0]);
    /// let gradients = x.trace().square().sum().backward()?;
    /// assert_eq!(gradients.get_value(&x).to_vec::<f32>()?, [2.0, 4.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn backward(self) -> Result<Gradients, Error> {
        self.backward_to(Goal::Held)
    }

    #[track_caller]
    pub(crate) fn backward_to(self, goal: Goal<'_>) -> Result<Gradients> {
        let _line = note_caller();
        catch(|| Gradients::of(self.into_loss("backward")?, goal))
    }

    /// [`Tensor::grad`](crate::Tensor::grad): the traced gradient of this scalar, in the structure
    /// of `x`.
    #[track_caller]
    pub fn grad(&self, x: &Value) -> Value {
        attempt(|| {
            let loss = self.clone().into_loss("grad")?;
            let ids = x.leaves()?.iter().map(|leaf| leaf.var.id()).collect();
            let swept = sweep(loss.seeded(), Goal::Each(&ids), Pass::Recorded)?;
            Ok(x.clone().map(|x| Ok(swept.or_zeros(&x)?.traced_if(true, "grad", "the gradient"))))
        })
    }
}

impl Gradients {
    /// The gradient of each tensor in `x`, in the same structure. If one has none, the result is an
    /// error that says why.
    pub fn get_value(&self, x: &Value) -> Value {
        x.clone().map(|x| Ok(self.find(&x)?.clone().cast(x.dtype()).into()))
    }
}
